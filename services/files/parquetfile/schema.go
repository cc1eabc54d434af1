package parquetfile

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/tidemark/tidemark/internal/sql/thrift"
)

// deepest is how far groups may nest. A list or a map takes two levels.
const deepest = 200

// The numbers of a schema element's fields, and the values of their enums.
const (
	elementType, elementLength, elementRepetition, elementName, elementChildren = 1, 2, 3, 4, 5
	elementConverted, elementScale, elementPrecision, elementLogical            = 6, 7, 8, 10

	required, repeated = 0, 2

	logicalString, logicalMap, logicalList, logicalEnum, logicalDecimal, logicalDate = 1, 2, 3, 4, 5, 6
	logicalInteger, logicalJSON, logicalVariant                                      = 10, 12, 16

	convertedString, convertedMap, convertedEntries, convertedList, convertedEnum, convertedDecimal = 0, 1, 2, 3, 4, 5
	convertedDate, convertedMillis, convertedMicros, convertedUint8, convertedJSON, convertedBSON   = 6, 9, 10, 11, 19, 20
)

// convertedOf has the older annotation for the logical types that DuckDB knows only by that.
var convertedOf = map[int]int{
	logicalString: convertedString, logicalMap: convertedMap, logicalList: convertedList, logicalEnum: convertedEnum,
	logicalDecimal: convertedDecimal, logicalDate: convertedDate, logicalJSON: convertedJSON,
}

// field is an element of the schema, which is a group if it has children.
type field struct {
	thrift.Struct
	children []*field
}

func (f *field) is(converted int64) bool {
	return f.Has(elementConverted) && f.Struct[elementConverted].Int() == converted
}

func (f *field) isRepeated() bool { return f.Struct[elementRepetition].Int() == repeated }

func (f *field) name() string { return f.Struct[elementName].Text() }

func (f *Footer) readSchema() error {
	elements := f.fields[fileSchema].List()
	if len(elements) < 2 {
		return errors.New("this Parquet file has no columns")
	}
	root, _, err := readField(elements, 0)
	if err != nil {
		return err
	}
	if root.modernise() {
		f.fields[fileSchema], f.NeedsRecoding = thrift.List(root.elements(nil)...), true
	}
	var above ancestry
	above.julian, above.julianInt96 = f.julian()
	for _, child := range root.children {
		f.addLeaves(child, above)
	}
	return nil
}

// readField takes one field off a tree that is stored depth first.
func readField(elements []thrift.Value, depth int) (f *field, rest []thrift.Value, err error) {
	switch {
	case len(elements) == 0:
		return nil, nil, damaged(errors.New("its schema is cut short"))
	case depth > deepest:
		return nil, nil, fmt.Errorf("its columns nest more than %d levels deep", deepest)
	}
	f, rest = &field{Struct: elements[0].Struct()}, elements[1:]
	for range f.Struct[elementChildren].Int() {
		var child *field
		if child, rest, err = readField(rest, depth+1); err != nil {
			return nil, nil, err
		}
		f.children = append(f.children, child)
	}
	return f, rest, nil
}

func (f *field) elements(before []thrift.Value) []thrift.Value {
	before = append(before, f.Value())
	for _, child := range f.children {
		before = child.elements(before)
	}
	return before
}

// modernise respells the fields below a group that Parquet's rules of backward compatibility allow, and that
// DuckDB refuses or misreads. No level of any value changes. It says whether there were any.
func (f *field) modernise() (changed bool) {
	for _, child := range f.children {
		changed = child.annotate() || changed
		if child.isStructOfOne(f) {
			// DuckDB would take the group for the wrapper of a list's element.
			element := thrift.Struct{elementRepetition: thrift.Int32(required), elementName: thrift.String("element"), elementChildren: thrift.Int32(1)}
			child.children, changed = []*field{{element, child.children}}, true
			child = child.children[0]
		}
		changed = child.modernise() || changed
	}
	return changed
}

// annotate gives a field the annotation by which DuckDB knows its type, and says whether it had another.
func (f *field) annotate() (changed bool) {
	set := func(converted int) { f.Struct[elementConverted], changed = thrift.Int32(converted), true }
	if !f.Has(elementConverted) {
		for logical, value := range f.Struct[elementLogical].Struct() {
			if converted, ok := convertedOf[logical]; ok {
				set(converted)
			}
			switch details := value.Struct(); {
			case logical == logicalDecimal:
				f.Struct[elementScale], f.Struct[elementPrecision] = details[1], details[2]
			case logical == logicalInteger && !details[2].Bool():
				set(convertedUint8 + bits.Len64(uint64(details[1].Int()/16)))
			}
		}
	}
	if f.is(convertedEntries) && !f.isRepeated() {
		set(convertedMap)
	}
	switch {
	case f.is(convertedBSON):
		delete(f.Struct, elementConverted)
	case f.is(convertedMap) && len(f.children) == 1 && len(f.children[0].children) == 1: // a set, which has only keys
		set(convertedList)
		delete(f.children[0].Struct, elementConverted)
	default:
		return changed
	}
	delete(f.Struct, elementLogical)
	return true
}

// isStructOfOne says whether a repeated group of one field is itself a list's element.
func (f *field) isStructOfOne(parent *field) bool {
	if !f.isRepeated() || len(f.children) != 1 || f.Has(elementConverted) {
		return false
	}
	return !parent.is(convertedList) || f.children[0].isRepeated() || f.name() == "array" || f.name() == parent.name()+"_tuple"
}

// ancestry is what a field has from its file and from the groups around it.
type ancestry struct {
	julian, julianInt96, variant bool
	levels                       int
}

func (f *Footer) addLeaves(own *field, above ancestry) {
	if own.isRepeated() {
		above.levels = 2
	} else if own.Struct[elementRepetition].Int() != required {
		above.levels = max(above.levels, 1)
	}
	logical, isInt96 := own.Struct[elementLogical].Struct(), own.Struct[elementType].Int() == typeInt96
	if !above.variant && (own.children == nil || logical.Has(logicalVariant)) {
		isTimestamp := own.is(convertedMillis) || own.is(convertedMicros)
		f.Leaves = append(f.Leaves, Leaf{
			Instant: isInt96 || isTimestamp && len(logical) == 0,
			Julian:  isInt96 && above.julianInt96 || (isTimestamp || own.is(convertedDate)) && above.julian,
			Digits:  int(own.Struct[elementPrecision].Int()),
		})
		above.variant = own.children != nil
	}
	if own.children == nil {
		f.columns = append(f.columns, column{name: own.name(), leaf: len(f.Leaves) - 1, width: int(own.Struct[elementLength].Int()), levels: above.levels})
	}
	for _, child := range own.children {
		f.addLeaves(child, above)
	}
}
