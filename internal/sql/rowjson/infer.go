package rowjson

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	mostInferredFields = 10000
	deepestInferred    = 16
	// unsigned holds any whole number of 64 bits.
	unsigned operator.Type = "DECIMAL(20,0)"
)

// wideNumbers says which numbers a type cannot hold, and what a field that has one becomes.
var wideNumbers = []struct {
	from, to operator.Type
	pattern  string
}{
	{operator.Double, operator.String, `-?(?:9\d{15}|\d{17,})`}, // from just below 2^53 up
	{operator.BigInt, unsigned, `\d{20}|` + above(strconv.Itoa(math.MaxInt64))},
}

// above matches the greater numbers with as many digits.
func above(number string) string {
	var patterns []string
	for i, digit := range number {
		if digit < '9' {
			patterns = append(patterns, fmt.Sprintf(`%s[%c-9]\d{%d}`, number[:i], digit+1, len(number)-i-1))
		}
	}
	return strings.Join(patterns, "|")
}

// Infer works out a schema that fits the objects in a relation's [TextColumn], and passes over other rows.
// Columns come in the order they were met. Whole numbers are bigint, or decimal(20,0) if they take all 64 bits,
// and others double; text stays string, as does a field that has several types, only nulls, or a whole number
// that a double would round. The schema is empty if no object has a field.
//
// Fields that differ only in case are one column, with the first spelling that was met.
// Beside the schema it tells, by column, of two such fields in one object, such as e and E. The column,
// or the field within it, holds the first of them.
func Infer(ctx context.Context, db *operator.DB, relation string) (operator.Schema, map[string][2]string, error) {
	var root shape
	err := root.mergeAll(ctx, db, TextColumn, relation, &pass{scalar: (*shape).mergeScalar})
	for _, wide := range wideNumbers {
		if err != nil || !strings.Contains(string(root.dataType()), string(wide.from)) {
			continue
		}
		// With true in the place of each such number, the fields that had one stand out.
		value := `([:\[,]\s*)(?:` + wide.pattern + `)(\s*[,}\]])`
		marked := fmt.Sprintf(`regexp_replace(%s, '%s', '\1true\2', 'g')`, TextColumn, value)
		having := fmt.Sprintf(`(from %s where regexp_matches(%s, '%s'))`, relation, TextColumn, value)
		err = root.mergeAll(ctx, db, marked, having, &pass{scalar: func(s *shape, name string) {
			if s.scalar == wide.from && (name == "BOOLEAN" || name == "JSON") {
				s.scalar = wide.to
			}
		}})
	}
	twins := map[string][2]string{}
	for _, f := range root.fields {
		if pair, ok := f.twins(""); ok {
			twins[f.name] = pair
		}
	}
	return root.schema(), twins, err
}

// pass is one reading of all the objects.
type pass struct {
	fields int
	// scalar takes in the name that json_structure gives a value's type.
	scalar func(*shape, string)
}

func (s *shape) mergeAll(ctx context.Context, db *operator.DB, text, relation string, p *pass) error {
	var structure string
	query := fmt.Sprintf(`select s from (select try(json_structure(%s))::varchar as s, row_number() over () as n from %s)
		where prefix(s, '{') group by s order by min(n)`, text, relation)
	return db.Each(ctx, query, []any{&structure}, func() error {
		if err := s.merge(json.NewDecoder(strings.NewReader(structure)), 0, p); err != nil {
			return err
		}
		if p.fields > mostInferredFields {
			return fmt.Errorf(`the JSON has over %d different fields; name those you need with schema="…", where a map<string,…> takes any keys`, mostInferredFields)
		}
		return nil
	})
}

// shape is all that has been seen at one place in the objects.
type shape struct {
	name string
	// twin is another spelling of name, which stood beside it in an object.
	twin string
	// inList says that the place is within an array, whose elements json_structure has merged.
	inList  bool
	scalar  operator.Type
	element *shape
	fields  []*shape
	byName  map[string]*shape
}

// merge adds one value of json_structure's answer.
func (s *shape) merge(structure *json.Decoder, depth int, p *pass) error {
	if depth > deepestInferred {
		s.widen(operator.String)
		return structure.Decode(new(json.RawMessage))
	}
	token, err := structure.Token()
	if name, ok := token.(string); ok || err != nil {
		p.scalar(s, name)
		return err
	}
	if token == json.Delim('{') {
		err = s.mergeFields(structure, depth, p)
	} else if structure.More() {
		if s.element == nil {
			s.element = &shape{inList: true}
		}
		err = s.element.merge(structure, depth+1, p)
	}
	if err == nil {
		_, err = structure.Token()
	}
	return err
}

// mergeFields adds an object's fields, but for those that will lose to the column's own spelling.
func (s *shape) mergeFields(structure *json.Decoder, depth int, p *pass) error {
	var names []string
	values := map[string]json.RawMessage{}
	for structure.More() {
		key, err := structure.Token()
		var value json.RawMessage
		if err = cmp.Or(err, structure.Decode(&value)); err != nil {
			return err
		}
		names = append(names, fmt.Sprint(key))
		values[fmt.Sprint(key)] = value
	}
	for _, name := range names {
		f := s.field(name, &p.fields)
		if name != f.name && values[f.name] != nil && !s.inList {
			f.twin = name
		} else if err := f.merge(json.NewDecoder(bytes.NewReader(values[name])), depth+1, p); err != nil {
			return err
		}
	}
	return nil
}

// twins finds the first two fields, here or below, that differ only in case.
func (s *shape) twins(prefix string) (pair [2]string, ok bool) {
	if s.twin != "" {
		return [2]string{prefix + s.name, prefix + s.twin}, true
	}
	if _, isStruct := s.dataType().Fields(); isStruct {
		for _, f := range s.fields {
			if pair, ok = f.twins(prefix + s.name + "."); ok {
				break
			}
		}
	}
	return pair, ok
}

func (s *shape) mergeScalar(name string) {
	switch t := operator.Type(name); {
	case t == "NULL":
	case t.IsInteger():
		s.widen(operator.BigInt)
	case t == operator.Double || t == operator.Boolean:
		s.widen(t)
	default:
		s.widen(operator.String)
	}
}

func (s *shape) widen(t operator.Type) {
	isNumber := func(t operator.Type) bool { return t == operator.BigInt || t == operator.Double }
	switch {
	case s.scalar == "" || s.scalar == t:
		s.scalar = t
	case isNumber(s.scalar) && isNumber(t):
		s.scalar = operator.Double
	default:
		s.scalar = operator.String
	}
}

func (s *shape) field(name string, count *int) *shape {
	key := strings.ToLower(name)
	if key == "" || strings.HasPrefix(key, operator.HiddenPrefix) || strings.ContainsRune(key, 0) {
		return &shape{name: name} // no column can have this name; it will be counted as unknown
	}
	if s.byName == nil {
		s.byName = map[string]*shape{}
	}
	if s.byName[key] == nil {
		*count++
		s.byName[key] = &shape{name: name, inList: s.inList}
		s.fields = append(s.fields, s.byName[key])
	}
	return s.byName[key]
}

func (s *shape) schema() (schema operator.Schema) {
	for _, f := range s.fields {
		schema = append(schema, operator.Column{Name: f.name, Type: f.dataType()})
	}
	return schema
}

func (s *shape) dataType() operator.Type {
	switch scalar, list, record := s.scalar != "", s.element != nil, s.fields != nil; {
	case scalar && !list && !record:
		return s.scalar
	case list && !scalar && !record:
		return s.element.dataType() + "[]"
	case record && !scalar && !list:
		return s.schema().Struct()
	}
	return operator.String
}
