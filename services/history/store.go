package history

// A step may have some hundred thousand rows. Their bytes lie in a store, and lists of them have spans and no pointers,
// which the garbage collector would follow at every cycle.

// store holds copies of values, in memory that is used again after a reset.
type store struct{ data []byte }

// span is the place of a value in a store. The zero span is no value.
type span struct{ start, end int }

func (s *store) add(value []byte) span {
	start := len(s.data)
	if len(value) > cap(s.data)-start { // append would grow a large one by a quarter, and so leave four times its size as garbage
		s.data = append(make([]byte, 0, 2*start+len(value)), s.data...)
	}
	s.data = append(s.data, value...)
	return span{start, len(s.data)}
}

// at lasts until reset, whatever is added.
func (s *store) at(place span) []byte { return s.data[place.start:place.end:place.end] }

func (s *store) keep(value []byte) []byte { return s.at(s.add(value)) }

func (s *store) reset() { s.data = s.data[:0] }
