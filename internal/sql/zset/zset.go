// Package zset has the changes of a changing table as Go sees them: packed rows, each with a weight.
// A positive weight inserts that many copies of a row, and a negative one deletes them.
//
// Rows are opaque here. Operators match, count and sort them by their bytes, and leave every expression to SQL.
package zset

import (
	"slices"
	"unsafe"

	"github.com/tidemark/tidemark/pkg/operator"
)

// ProvenanceColumns is the hidden columns of a batch that a change takes along.
var ProvenanceColumns = operator.Schema{{Name: operator.OriginColumn, Type: operator.OriginType}, {Name: operator.TimeColumn, Type: operator.Timestamp}}

// Change is a row with its weight.
type Change struct {
	// Row is values in the format of package packed.
	Row []byte
	// Provenance is the [ProvenanceColumns] of the message behind it, packed, or nil.
	Provenance []byte
	Weight     int64
}

// Set collects changes in their order of arrival. The zero value is empty.
type Set struct {
	Arena
	changes []Change
}

// Add copies a change.
func (s *Set) Add(c Change) {
	s.changes = append(s.changes, Change{s.Copy(c.Row), s.Copy(c.Provenance), c.Weight})
}

// Changes lists those that do not cancel out, as [Consolidate] does. It ends the collecting.
func (s *Set) Changes() []Change { return Consolidate(s.changes) }

// Consolidate drops the changes that cancel one another, in place. No row is then both deleted and inserted,
// and none is deleted twice. One may be inserted twice: looking for that would cost more than it saves.
func Consolidate(changes []Change) []Change {
	deletes := map[string]*Change{}
	for i, c := range changes {
		if c.Weight >= 0 {
			continue
		}
		if first := deletes[string(c.Row)]; first != nil {
			first.Weight, changes[i].Weight = first.Weight+c.Weight, 0
		} else {
			deletes[Text(c.Row)] = &changes[i]
		}
	}
	for i, c := range changes {
		if len(deletes) == 0 {
			break
		}
		if deleted := deletes[string(c.Row)]; c.Weight > 0 && deleted != nil {
			both := min(c.Weight, -deleted.Weight)
			changes[i].Weight, deleted.Weight = c.Weight-both, deleted.Weight+both
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Weight == 0 })
}

// Arena copies many small values into few allocations. The zero value is ready.
type Arena struct{ block []byte }

// Copy gives a copy that never changes.
func (a *Arena) Copy(data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	if len(data) > cap(a.block)-len(a.block) {
		a.block = make([]byte, 0, max(len(data), min(2*cap(a.block), 1<<20), 1<<10))
	}
	start := len(a.block)
	a.block = append(a.block, data...)
	return a.block[start:len(a.block):len(a.block)]
}

// Text is bytes that never change as a string, without a copy.
func Text(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
