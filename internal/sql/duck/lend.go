package duck

/*
#include <stdint.h>
void tidemarkLentRows(void *, void *, void *);
void tidemarkLentRowsBound(void *);
void tidemarkForgetFunction(void *);
static inline void *asPointer(uintptr_t handle) { return (void *)handle; }
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/cgo"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Rows in memory reach SQL through a scalar function, which gives all of them as one list of structs.
// That is the only source over which DuckDB keeps a physical plan: over a table, a file or a table function
// it plans again at each execution, which takes ten times as long as a small batch does.
//
// Its argument comes out of an UNNEST, so that DuckDB does not fold the call into a constant. Declaring it volatile
// would do that too, but a correlated subquery would then take all the rows again for each outer value.

const rowsFunctionPrefix = operator.HiddenPrefix + "rows_"

// lender has the rows that a database's queries may read, and a function for each list of types.
type lender struct {
	mutex     sync.Mutex
	functions map[string]*rowsFunction
	loans     map[int64]*loan
	serial    int64
}

type rowsFunction struct {
	database *Database
	name     string
}

type loan struct {
	number   int64
	pin      runtime.Pinner
	function *rowsFunction
	rows     *packed.Rows
	first    int64
}

// Shape is some columns, with all that is needed to take their rows out of DuckDB and to put them back.
type Shape struct {
	*packed.Layout
	Columns operator.Schema

	function *rowsFunction
	// relation is the SQL before the number of a loan.
	relation string
}

// Shape prepares the database for rows of some columns.
func (s *Session) Shape(columns operator.Schema) (*Shape, error) {
	function, err := s.function(columns.Join(func(c operator.Column) string { return "null::" + string(packed.Carrier(c.Type)) }))
	if err != nil {
		return nil, err
	}
	var list []string
	for i, column := range columns {
		list = append(list, packed.Unpack("__tm_r.c"+strconv.Itoa(i), column.Type)+" as "+operator.Ident(column.Name))
	}
	if _, has := columns.Find(operator.RowColumn); !has {
		list = append(list, fmt.Sprintf("__tm_r.c%d as %s", len(columns), operator.RowColumn))
	}
	relation := "(select " + strings.Join(list, ", ") + " from (select unnest(" + function.name + "(__tm_loan)) as __tm_r from (select unnest(["
	return &Shape{Layout: packed.LayoutOf(columns), Columns: columns, function: function, relation: relation}, nil
}

// function gives the one whose structs have the types of a select list, and a BIGINT.
func (s *Session) function(list string) (*rowsFunction, error) {
	l := &s.database.lender
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if known := l.functions[list]; known != nil {
		return known, nil
	}
	var result capi.Result
	defer capi.DestroyResult(&result)
	if capi.Query(s.connection, "select "+strings.TrimPrefix(list+", 0::bigint", ", "), &result) == capi.StateError {
		return nil, failure(&result)
	}
	var names []string
	var types []capi.LogicalType
	for i := range capi.ColumnCount(&result) {
		names, types = append(names, fmt.Sprint("c", i)), append(types, capi.ColumnLogicalType(&result, i))
	}
	row := capi.CreateStructType(types, names)
	rows, number := capi.CreateListType(row), capi.CreateLogicalType(capi.TypeBigInt)
	defer func() {
		for _, t := range append(types, row, rows, number) {
			capi.DestroyLogicalType(&t)
		}
	}()

	f := &rowsFunction{database: s.database, name: fmt.Sprint(rowsFunctionPrefix, len(l.functions))}
	declared := capi.CreateScalarFunction()
	defer capi.DestroyScalarFunction(&declared)
	capi.ScalarFunctionSetName(declared, f.name)
	capi.ScalarFunctionAddParameter(declared, number)
	capi.ScalarFunctionSetReturnType(declared, rows)
	capi.ScalarFunctionSetExtraInfo(declared, C.asPointer(C.uintptr_t(cgo.NewHandle(f))), C.tidemarkForgetFunction)
	capi.ScalarFunctionSetBind(declared, C.tidemarkLentRowsBound)
	capi.ScalarFunctionSetFunction(declared, C.tidemarkLentRows)
	if capi.RegisterScalarFunction(s.connection, declared) == capi.StateError {
		return nil, errors.New("DuckDB refuses the function " + f.name)
	}
	l.functions[list] = f
	return f, nil
}

// Lend gives a relation of packed rows, which any connection of the database can read until Reclaim.
// Unless the shape has a RowColumn they get one, which counts from first. data must not change.
func (s *Session) Lend(shape *Shape, data []byte, first int64) (relation string, err error) {
	rows, err := shape.Check(data)
	if err != nil {
		return "", err
	}
	lent := &loan{function: shape.function, rows: rows, first: first}
	if len(data) > 0 {
		lent.pin.Pin(&data[0])
	}
	l := &s.database.lender
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.serial++
	lent.number, l.loans[l.serial], s.loans = l.serial, lent, append(s.loans, lent)
	return shape.relation + operator.Varying(l.serial) + "]) as __tm_loan)))", nil
}

// Reclaim ends all of the session's loans. No query may be reading them.
func (s *Session) Reclaim() {
	for len(s.loans) > 0 {
		s.ReclaimLast()
	}
}

// ReclaimLast ends the latest loan.
func (s *Session) ReclaimLast() {
	l, last := &s.database.lender, len(s.loans)-1
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.loans, s.loans[last].number)
	s.loans[last].pin.Unpin()
	s.loans = slices.Delete(s.loans, last, last+1)
}

func functionOf(extraInfo unsafe.Pointer) *rowsFunction {
	return cgo.Handle(extraInfo).Value().(*rowsFunction)
}

//export tidemarkLentRows
func tidemarkLentRows(info, in, out unsafe.Pointer) {
	call := capi.FunctionInfo{Ptr: info}
	if err := functionOf(capi.ScalarFunctionGetExtraInfo(call)).fill(capi.DataChunk{Ptr: in}, capi.Vector{Ptr: out}); err != nil {
		capi.ScalarFunctionSetError(call, err.Error())
	}
}

func (f *rowsFunction) fill(arguments capi.DataChunk, result capi.Vector) error {
	var lent *loan
	// A plan that repeats the call does so with the same loan.
	calls := int(capi.DataChunkGetSize(arguments))
	if calls > 0 {
		l := &f.database.lender
		l.mutex.Lock()
		lent = l.loans[*(*int64)(capi.VectorGetData(capi.DataChunkGetVector(arguments, 0)))]
		l.mutex.Unlock()
	}
	if lent == nil || lent.function != f {
		return errors.New("the rows of a step are read after that step has ended")
	}
	return lent.rows.Fill(result, calls, lent.first)
}

//export tidemarkLentRowsBound
func tidemarkLentRowsBound(info unsafe.Pointer) {
	functionOf(capi.ScalarFunctionBindGetExtraInfo(capi.BindInfo{Ptr: info})).database.plans.Add(1)
}

//export tidemarkForgetFunction
func tidemarkForgetFunction(extraInfo unsafe.Pointer) { cgo.Handle(extraInfo).Delete() }
