package keyed

import (
	"math"
	"slices"
)

// Compact is to be called after each step that changed the table. It merges one tier and rewrites one part, if they
// are due, and more only in proportion to what the step added. If it fails, the table still has all its rows.
func (t *Table) Compact(s Storage) error {
	if err := t.check(); err != nil {
		return err
	}
	added := t.added
	t.added = 0
	p := t.pace()
	if err := t.seal(s, p); err != nil {
		return err
	}
	if from := t.Sealed + t.Changes[t.Sealed:].fullTier(); from < len(t.Changes) {
		if err := t.Changes.mergeRange(s, byHash, t.Weighted, from, len(t.Changes)); err != nil {
			return err
		}
	}
	// This is twice what it takes to keep up, if the sealed runs are as small as they can be.
	allowance := 2 * float64(added) * (1 + p.snapshot/(p.mostSealed*float64(limits.seal/2)))
	for allowance >= 0 && t.behind(p) {
		read, err := t.rewriteStalest(s)
		if err != nil {
			return err
		}
		t.dropUnneeded(s)
		allowance -= float64(read + 1)
	}
	return nil
}

// pace is what the size of the snapshot means for compaction.
type pace struct {
	snapshot   float64 // its bytes
	row        float64 // the bytes of its average row
	mostSealed float64
}

func (t *Table) pace() pace {
	var bytes, rows int64
	for _, p := range t.Snapshot {
		if p.run != nil {
			bytes, rows = bytes+p.run.size(), rows+p.run.file.Rows
		}
	}
	// Each sealed run costs a lookup one probe, and saves rewriting. The root shares the cost of growth between the two.
	mostSealed := max(12, 2*math.Sqrt(float64(len(t.Snapshot))))
	return pace{snapshot: float64(max(bytes, 1)), row: float64(bytes/max(rows, 1) + 1), mostSealed: mostSealed}
}

// weight is the bytes of a change, or a guess at those that it voids if they are more: tombstones are small, but
// free much. The cap keeps a few huge rows from having the snapshot rewritten at every step.
func (p pace) weight(r *run) float64 {
	size := float64(r.size())
	return min(max(size, float64(r.clears)*p.row), 256*size)
}

// seal merges the unsealed changes into sealed runs, as far as there are enough of them.
func (t *Table) seal(s Storage, p pace) error {
	weight := 0.0
	for i := t.Sealed; i < len(t.Changes); i++ {
		weight += p.weight(t.Changes[i])
		if weight < min(float64(limits.seal), p.snapshot) && !t.Changes[i].large() {
			continue
		}
		if len(t.Snapshot) <= 1 && p.snapshot <= float64(limits.part) {
			// The only part is about to include them, so merging them first gains nothing.
			t.Sealed = len(t.Changes)
			return nil
		}
		newer := len(t.Changes) - (i + 1)
		if i > t.Sealed {
			if err := t.Changes.mergeRange(s, byHash, t.Weighted, t.Sealed, i+1); err != nil {
				return err
			}
		}
		t.Sealed = len(t.Changes) - newer
		i, weight = t.Sealed-1, 0
	}
	return nil
}

// behind reports whether a part is due. A sealed run is to be gone by the time that it and the later ones are
// mostSealed in number, or weigh as much as the snapshot. When it is some share of the way there, that share of the
// groups must include it, which spreads the rewriting evenly.
func (t *Table) behind(p pace) bool {
	ps, weight := t.parts(), 0.0
	// A part that could not be split costs as much to rewrite as many, so it waits for as long as they would take.
	stalest := ps.stalest()
	wait := float64(max(ps[stalest:stalest+1].runs().size()-limits.part, 0)) / p.snapshot
	for i := t.Sealed - 1; i >= 0; i-- {
		weight += p.weight(t.Changes[i])
		including := 0
		for j := range ps {
			if ps[j].includes > i {
				including += ps[j].end - ps.start(j)
			}
		}
		way := max(weight/p.snapshot, float64(t.Sealed-i)/p.mostSealed)
		if including < Groups && (way >= 1 || float64(including)/Groups+wait < way) {
			return true
		}
	}
	return false
}

// estimate returns the bytes of a part and of its share of the sealed runs that it lacks.
func (t *Table) estimate(i int) int64 {
	ps := t.parts()
	share := t.Changes[ps[i].includes:t.Sealed].size() * int64(ps[i].end-ps.start(i)) / Groups
	return ps[i:i+1].runs().size() + share
}

// stalest returns the first of the parts that include the fewest changes.
func (ps parts) stalest() (stalest int) {
	for i, p := range ps {
		if p.includes < ps[stalest].includes {
			stalest = i
		}
	}
	return stalest
}

// rewriteStalest brings the stalest part up to date, together with its neighbours if they are small.
// It returns about how many bytes it read.
func (t *Table) rewriteStalest(s Storage) (int64, error) {
	ps := t.parts()
	from := ps.stalest()
	to, size := from+1, t.estimate(from)
	for ; to < len(ps) && size+t.estimate(to) <= limits.part*2/3; to++ {
		size += t.estimate(to)
	}
	for ; from > 0 && size+t.estimate(from-1) <= limits.part*2/3; from-- {
		size += t.estimate(from - 1)
	}
	fresh, err := t.rewrite(s, from, to, size)
	if err != nil {
		fresh.runs().discard(s)
		return 0, err
	}
	ps[from:to].runs().discard(s)
	t.Snapshot = slices.Concat(ps[:from], fresh, ps[to:])
	return size, nil
}

// rewrite returns parts of about equal size that cover the same groups as some old ones, and include all sealed runs.
// If it fails, it returns those that it has finished.
func (t *Table) rewrite(s Storage, from, to int, estimate int64) (fresh parts, err error) {
	// A tenth more keeps an estimate that is a little low from leaving a sliver.
	target := limits.part
	if pieces := estimate/limits.part + 1; pieces > 1 {
		target = estimate / pieces * 11 / 10
	}
	m, w := newMerger(t.Weighted), newWriter(s, byHash, partDensity(len(t.Snapshot)), min(estimate, target))
	defer m.release()
	defer w.release()
	endPart := func(end int) error {
		r, err := w.finish()
		fresh = append(fresh, part{run: r, end: end, includes: t.Sealed})
		return err
	}
	emit := func(c *cursor, as role) error {
		if as == deleting { // nothing lies under the snapshot
			return nil
		}
		if as != further && w.size() >= target && groupOf(c.order) > groupOf(w.last) {
			if err := endPart(groupOf(c.order)); err != nil {
				return err
			}
		}
		w.add(c.order, c.data, &c.entry, min(as, adding))
		return w.err
	}
	for i := from; i < to; i++ {
		if err := t.mergePart(m, i, t.Sealed, emit); err != nil {
			return fresh, err
		}
	}
	err = endPart(t.parts()[to-1].end)
	return fresh, err
}
