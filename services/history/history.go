// Package history has the operators that go through append-only rows in the order of event time, and remember what
// later rows of each key will ask for: window functions, and the as-of join. The planner makes them of a script's selects.
//
// They work on packed rows, whose expressions a row-by-row select before them has worked out.
// What they store is those bytes, so their encodings belong to the stored format.
package history

import (
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

// The operators. A script cannot name them.
const (
	// WindowFunctions has an [Over] as its settings.
	WindowFunctions = operator.HiddenPrefix + "over"
	// AsOfJoin has an [AsOf].
	AsOfJoin = operator.HiddenPrefix + "asof join"
)

// Specs declares the operators.
func Specs() []*operator.Spec {
	return []*operator.Spec{
		{Verb: operator.Run, Name: WindowFunctions, Operator: newOver},
		{Verb: operator.Run, Name: AsOfJoin, Operator: newAsOf},
	}
}

// Times are in microseconds. Those of rows lie between -forever and forever, which leaves room to add an offset of up to Farthest, twice.
const (
	forever = operator.All / 2
	// Farthest is the most that a [Bound] may reach, in rows or microseconds.
	Farthest = forever / 8
)

// columns is the places of some of a table's.
type columns []int

// placesOf takes columns by their exact names, which the planner has checked.
func placesOf(schema operator.Schema, names ...string) (places columns) {
	for _, name := range names {
		places = append(places, placeOf(schema, name))
	}
	return places
}

// placeOf is -1 for the name "".
func placeOf(schema operator.Schema, name string) int { return slices.Index(schema.Names(), name) }

func (c columns) append(to []byte, values [][]byte) []byte {
	for _, place := range c {
		to = append(to, values[place]...)
	}
	return to
}

// appendKey is append, in bytes that are the same for equal values.
func (c columns) appendKey(to []byte, layout *packed.Layout, values [][]byte) []byte {
	for _, place := range c {
		to = layout.AppendKey(to, place, values[place])
	}
	return to
}
