package keyed

import (
	"slices"

	"github.com/tidemark/tidemark/internal/running/segment"
)

// Table holds rows by key. The zero value is empty. Its fields are exported only to be stored.
//
// A function that visits rows may fill a Change and read the table, but must not commit to it, expire or compact it.
type Table struct {
	Changes runs `msgpack:"changes,omitempty"`
	// Sealed is how many of the oldest changes are no longer merged with others, so that parts can include them.
	Sealed   int   `msgpack:"sealed,omitempty"`
	Snapshot parts `msgpack:"snapshot,omitempty"`
	// Weighted is set by [Table.Adjust].
	Weighted bool `msgpack:"weighted,omitempty"`

	added int64 // bytes committed since the last Compact
}

func (t *Table) runs() runs { return append(t.Snapshot.runs(), t.Changes...) }

// Files lists the runs, in an order that a stored manifest keeps. The manifest holds what the caller sets in them.
func (t *Table) Files() []*segment.File { return t.runs().files() }

// Empty reports whether the table has no runs. That is so at the latest when all rows, even replaced ones, have expired.
func (t *Table) Empty() bool {
	return len(t.Changes) == 0 && !slices.ContainsFunc(t.Snapshot, func(p part) bool { return p.run != nil })
}

// Close closes the open files, and removes nothing. A later read opens them again.
func (t *Table) Close() error { return t.runs().close() }

// Add starts a change whose rows follow those that their keys have.
func (t *Table) Add(s Storage) *Change { return newChange(s, byHash, false, t.commit) }

// Put starts a change in which all the rows given for a key replace those that it has.
func (t *Table) Put(s Storage) *Change { return newChange(s, byHash, true, t.commit) }

func (t *Table) commit(rs runs) {
	t.Changes = append(t.Changes, rs...)
	t.added += rs.size()
}

// Scan visits all live rows, each key's together and oldest first. A row is valid only during the call.
func (t *Table) Scan(visit func(row []byte) error) error { return t.scan(visitRows(visit)) }

// Entries is Scan, with all that a [Change] needs to store the rows again.
func (t *Table) Entries(visit func(key, row []byte, expires int64) error) error {
	return t.scan(visitEntries(visit))
}

func (t *Table) scan(emit func(*cursor, role) error) error {
	if err := t.check(); err != nil {
		return err
	}
	m := newMerger(t.Weighted)
	defer m.release()
	for i := range t.parts() {
		if err := t.mergePart(m, i, len(t.Changes), emit); err != nil {
			return err
		}
	}
	return nil
}

// mergePart reads the groups of a part as they were after the first so many changes.
func (t *Table) mergePart(m *merger, i, changes int, emit func(*cursor, role) error) error {
	ps := t.parts()
	sources := append(ps[i:i+1].runs(), t.Changes[ps[i].includes:changes]...)
	return m.merge(sources, byHash, firstHash(ps.start(i)), firstHash(ps[i].end)-1, emit)
}

// Expire forgets the rows that the table has now with expires <= upTo; so math.MaxInt64 empties it.
// It reads no run, and reports whether the manifest has changed.
func (t *Table) Expire(s Storage, upTo int64) (changed bool) {
	for _, r := range t.runs() {
		switch {
		case r.spent() || upTo < r.floor:
			continue
		case upTo >= r.latest:
			r.markSpent()
		default:
			r.floor = upTo + 1
		}
		changed = true
	}
	return t.dropUnneeded(s) || changed
}

// dropUnneeded drops the runs that no read depends on, and reports whether there were any.
func (t *Table) dropUnneeded(s Storage) (dropped bool) {
	included, hasRows := len(t.Changes), false
	for i, p := range t.parts() {
		included = min(included, p.includes)
		if p.run != nil && p.run.spent() {
			runs{p.run}.discard(s)
			t.Snapshot[i].run, dropped = nil, true
		} else if p.run != nil {
			hasRows = true
		}
	}
	for range included {
		t.dropChange(s, 0)
		dropped = true
	}
	for i := 0; i < len(t.Changes); {
		// A spent run must stay while there may be older rows that it voids.
		if r := t.Changes[i]; r.spent() && (r.clears == 0 || i == 0 && !hasRows) {
			t.dropChange(s, i)
			dropped = true
		} else {
			i++
		}
	}
	if t.Empty() {
		t.Snapshot = nil
	}
	return dropped
}

func (t *Table) dropChange(s Storage, i int) {
	t.Changes[i : i+1].discard(s)
	t.Changes = slices.Delete(t.Changes, i, i+1)
	if i < t.Sealed {
		t.Sealed--
	}
	for j := range t.Snapshot {
		if p := &t.Snapshot[j]; i < p.includes {
			p.includes--
		}
	}
}

var noSnapshot = parts{{end: Groups}}

// parts returns parts that cover all groups. They are not to be changed.
func (t *Table) parts() parts {
	if len(t.Snapshot) == 0 {
		return noSnapshot
	}
	return t.Snapshot
}

// check makes sure that the fields, which are decoded one by one, fit together.
func (t *Table) check() error {
	ps := t.parts()
	ok := t.Sealed <= len(t.Changes) && ps[len(ps)-1].end == Groups
	for i, p := range ps {
		ok = ok && ps.start(i) < p.end && p.includes <= t.Sealed
	}
	if !ok {
		return damaged("the manifest's snapshot does not fit its changes")
	}
	return nil
}
