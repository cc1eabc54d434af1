package changing

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Sort is a term of an order.
type Sort struct {
	Column string `json:"column"`
	packed.Order
}

func sortColumns(order []Sort) (names []string) {
	for _, term := range order {
		names = append(names, term.Column)
	}
	return names
}

// columns is some of a table's, in an order of their own.
type columns struct {
	schema operator.Schema
	places []int
	layout *packed.Layout
	// values is reused by split.
	values [][]byte
}

// pick takes columns by their exact names, which the planner has checked.
func pick(from operator.Schema, names ...[]string) *columns {
	c := &columns{}
	for _, name := range slices.Concat(names...) {
		place := slices.Index(from.Names(), name)
		c.schema, c.places = append(c.schema, from[place]), append(c.places, place)
	}
	c.layout = packed.LayoutOf(c.schema)
	return c
}

// append appends these columns of a row of the table.
func (c *columns) append(to []byte, values [][]byte) []byte {
	for _, place := range c.places {
		to = append(to, values[place]...)
	}
	return to
}

// appendKey is append, in bytes that are the same for equal values.
func (c *columns) appendKey(to []byte, values [][]byte) []byte {
	for i, place := range c.places {
		to = c.layout.AppendKey(to, i, values[place])
	}
	return to
}

// appendSortKey is append, in bytes that sort in an order which has a term for each column.
func (c *columns) appendSortKey(to []byte, values [][]byte, order []Sort) []byte {
	for i, place := range c.places {
		to = c.layout.AppendSortKey(to, i, values[place], order[i].Order)
	}
	return to
}

// split gives the values of a row that begins with these columns, until the next call, and the rest of it.
func (c *columns) split(row []byte) (values [][]byte, rest []byte) {
	c.values, rest = c.layout.Split(c.values[:0], row)
	return c.values, rest
}

// input is the columns that an operator reads of one of its inputs.
type input struct {
	*columns
	place    int
	changing bool
}

// inputOf takes each column once, however often it is named.
func inputOf(node *operator.Node, place int, names ...[]string) input {
	var distinct []string
	for _, name := range slices.Concat(names...) {
		if !slices.Contains(distinct, name) {
			distinct = append(distinct, name)
		}
	}
	return input{pick(node.Inputs[place].Schema, distinct), place, node.Inputs[place].Changing}
}

// changes lists those of the step. An update of a column that is not read cancels out here, and costs nothing more.
func (in input) changes(ctx context.Context, s *step) ([]zset.Change, error) {
	return s.Changes(ctx, in.place, in.places)
}

// groups is a step's changes by their keys, which are numbered in their order of arrival.
type groups struct {
	keys    [][]byte
	changes []zset.Change
	// keyOf has the key of each change, and members the changes of each key.
	keyOf   []int
	members [][]int
}

// groups reads the changes, by a key that was picked from the input's own columns.
func (in input) groups(ctx context.Context, s *step, key *columns) (*groups, error) {
	changes, err := in.changes(ctx, s)
	g := &groups{changes: changes, keyOf: make([]int, len(changes))}
	var keys zset.Keys
	var spelled []byte
	for i, change := range changes {
		values, _ := in.split(change.Row)
		spelled = key.appendKey(spelled[:0], values)
		g.keyOf[i] = keys.Number(spelled)
	}
	g.keys, g.members = keys.List, membersOf(g.keyOf, len(keys.List))
	return g, err
}

// membersOf inverts a list that gives each item its group.
func membersOf(groupOf []int, count int) [][]int {
	sizes, members, all := make([]int, count), make([][]int, count), make([]int, len(groupOf))
	for _, group := range groupOf {
		sizes[group]++
	}
	for group, size := range sizes {
		members[group], all = all[:0:size], all[size:]
	}
	for item, group := range groupOf {
		members[group] = append(members[group], item)
	}
	return members
}

// stored reads the values of some keys, or nil for a key without one.
func stored(table zset.Values, keys [][]byte) ([][]byte, error) {
	var arena zset.Arena
	values := make([][]byte, len(keys))
	return values, table.Get(keys, func(key int, value []byte) { values[key] = arena.Copy(value) })
}

// counts reads the weights of some keys of an index whose rows are empty.
func counts(index zset.Index, keys [][]byte) ([]int64, error) {
	found := make([]int64, len(keys))
	return found, index.Seek(keys, nil, func(key int, _ []byte, weight int64) bool {
		found[key] = weight
		return false
	})
}

// An index sorts rows by their bytes. So a sorted row is a sort key, the row, and then the key's length, to tell them apart.

// appendSorted appends the rest of a sorted row to its sort key.
func appendSorted(sortKey, row []byte) []byte {
	length := len(sortKey)
	if length < 0xff {
		return append(append(sortKey, row...), byte(length))
	}
	return append(binary.BigEndian.AppendUint32(append(sortKey, row...), uint32(length)), 0xff)
}

func splitSorted(sorted []byte) (sortKey, row []byte) {
	end := len(sorted) - 1
	length := int(sorted[end])
	if length == 0xff {
		end -= 4
		length = int(binary.BigEndian.Uint32(sorted[end:]))
	}
	return sorted[:length:length], sorted[length:end:end]
}
