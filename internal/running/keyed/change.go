package keyed

import (
	"errors"
	"slices"
	"sync"
)

// Change collects rows for a table or a queue, which sees none of them before Commit.
// It moves them to runs as they pile up, so it must end with Commit or Abort.
type Change struct {
	storage  Storage
	ordering ordering
	replaces bool
	commit   func(runs)

	batch *batch // nil once it has ended
	// A Put's later spills must not void the rows of its earlier ones. So they void their keys in runs of
	// tombstones, which go before all that have rows.
	tombstones, rows runs
	err              error
}

var batches = sync.Pool{New: func() any { return new(batch) }}

var errEnded = errors.New("the change has already been committed or aborted")

func newChange(s Storage, o ordering, replaces bool, commit func(runs)) *Change {
	return &Change{storage: s, ordering: o, replaces: replaces, commit: commit, batch: batches.Get().(*batch)}
}

// Row copies a row. Expires is math.MaxInt64 for one that need not expire. For a queue it is the row's time,
// and the key is ignored. An error is kept for Commit.
func (c *Change) Row(key, row []byte, expires int64) {
	if c.err != nil {
		return
	}
	if c.ordering == byTime {
		key = nil
	}
	c.batch.begin(c.ordering.of(key, expires))
	c.batch.data = appendRow(c.batch.room(len(key)+len(row)), key, row, expires)
	c.spillIfFull()
}

// Delete leaves the key no rows but those given in this Change, before or after. Outside a Put it fails the Commit.
func (c *Change) Delete(key []byte) {
	if c.err == nil && !c.replaces {
		c.err = errors.New("only a Put can delete a key")
	}
	if c.err != nil {
		return
	}
	c.batch.begin(byHash.of(key, never))
	c.batch.data = appendTombstone(c.batch.data, key)
	c.spillIfFull()
}

// Commit makes all of the change visible, or none of it if it fails.
func (c *Change) Commit() error {
	defer c.Abort()
	if c.err == nil {
		c.err = c.spill()
	}
	if c.err != nil {
		return c.err
	}
	c.commit(slices.Concat(c.tombstones, c.rows))
	c.tombstones, c.rows = nil, nil
	return nil
}

// Abort discards the change. After Commit it does nothing.
func (c *Change) Abort() {
	if c.batch == nil {
		return
	}
	c.tombstones.discard(c.storage)
	c.rows.discard(c.storage)
	c.batch.reset()
	c.batch.weighted = false
	batches.Put(c.batch)
	*c = Change{err: errEnded}
}

func (c *Change) spillIfFull() {
	if c.batch.memory() >= limits.spill {
		c.err = c.spill()
	}
}

func (c *Change) spill() error {
	defer c.batch.reset()
	c.batch.sort()
	if c.batch.weighted {
		c.batch.sumWeights()
	}
	switch {
	case !c.replaces:
		return c.write(&c.rows, adding)
	case len(c.rows) == 0:
		return c.write(&c.rows, clearing)
	}
	if err := c.write(&c.tombstones, deleting); err != nil {
		return err
	}
	return c.write(&c.rows, adding)
}

// write appends the sorted batch to a list as one run, in which each key starts in the given role.
func (c *Change) write(to *runs, first role) error {
	b := c.batch
	w := newWriter(c.storage, c.ordering, changeDensity(), int64(len(b.data)+3*len(b.refs)))
	defer w.release()
	var e entry
	as := first
	for i, r := range b.refs {
		e.parse(b.data, r.at)
		if !e.tombstone && first != deleting {
			w.add(r.order, b.data, &e, as)
			as = further
		}
		if i+1 < len(b.refs) && b.sameKey(r, b.refs[i+1]) {
			continue
		}
		if as >= clearing {
			w.add(r.order, b.data, &e, deleting)
		}
		as = first
	}
	written, err := w.finish()
	if written != nil {
		*to = append(*to, written)
	}
	return err
}
