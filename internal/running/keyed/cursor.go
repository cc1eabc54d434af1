package keyed

// cursor moves forward through the entries of a run.
type cursor struct {
	run    *run
	reader *reader
	// ahead is the last block that is worth reading together with an earlier one.
	ahead int

	window   []byte // the bytes that were last read
	windowAt int64
	buffer   []byte // backs window, and outlives the run

	block int // -1 before the first seek
	data  []byte
	entry
	order uint64
	done  bool // it is past the last entry, or has failed
	err   error
}

// reset puts the cursor before the first entry of an open run.
func (c *cursor) reset(r *run) {
	*c = cursor{run: r, reader: r.reader, buffer: c.buffer, block: -1}
}

// release lets go of the run, and of a buffer that a large row has stretched.
func (c *cursor) release() {
	if cap(c.buffer) > 4*limits.io {
		c.buffer = nil
	}
	*c = cursor{buffer: c.buffer}
}

func (c *cursor) fail(err error) { c.done, c.err = true, err }

func (c *cursor) currentKey() []byte { return c.keyIn(c.data) }

func (c *cursor) live() bool { return !c.tombstone && c.expires >= c.run.floor }

// seek moves to the first entry with at least this order, which is in the given block, unless it is there or beyond.
func (c *cursor) seek(block int, order uint64) {
	if block > c.block && !c.done {
		c.head = 0
		c.enter(block)
		c.next()
	}
	for !c.done && c.order < order {
		c.next()
	}
}

// next moves to the next entry. If the current one has flagMore, it finds one or fails.
func (c *cursor) next() {
	sameKey := c.head&flagMore != 0
	if c.end == len(c.data) {
		if !c.done {
			c.enter(c.block + 1)
		}
		if c.done {
			if sameKey && c.err == nil {
				c.fail(damaged("a run ends within a key"))
			}
			return
		}
	}
	if !c.parse(c.data, c.end) {
		c.fail(damaged("an entry is longer than its block"))
		return
	}
	if sameKey {
		return
	}
	order := c.reader.ordering.of(c.currentKey(), c.expires)
	if order < c.order {
		c.fail(damaged("a run is out of order"))
	}
	c.order = order
}

// enter moves to just before a block's first entry.
func (c *cursor) enter(block int) {
	r := c.reader
	c.block, c.data, c.end = block, nil, 0
	if block >= r.blocks {
		c.done = true
		return
	}
	from, to := r.start(block), r.end(block)
	if !c.holds(block) {
		last := block
		// Blocks that end in the current key are wanted too.
		for last+1 < r.blocks && (last < c.ahead || r.last(last+1) == c.order) && r.end(last+1)-from <= int64(limits.io) {
			last++
		}
		window, err := r.read(from, r.end(last), &c.buffer)
		if err != nil {
			c.fail(err)
			return
		}
		c.window, c.windowAt = window, from
	}
	data, ok := checked(c.window[from-c.windowAt : to-c.windowAt])
	if !ok {
		c.fail(damaged("a block has the wrong checksum"))
		return
	}
	c.data = data
}

// holds reports whether a block, which is not before the current one, has been read.
func (c *cursor) holds(block int) bool {
	return c.reader.end(block) <= c.windowAt+int64(len(c.window))
}
