package rowjson

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/rowjson/internal/columnfile"
	"github.com/tidemark/tidemark/pkg/operator"
)

// scanner sorts the fields of JSON objects into columns of text, as the first stage of [Rows] does
// in SQL, at a fifth of the cost. It declines a message that is not strict and plain JSON.
//
// It is written by hand, and kept, because it measured better than a JSON library.
type scanner struct {
	columns []*column
	// messages has the index of each row's message.
	messages []int

	top     *record
	unknown []*key
	// objects counts those that were begun.
	objects int64
	// unknownKeys has the unknown keys of the message at hand.
	unknownKeys []*key
	// respelled has the fields of the objects at hand whose keys differ from the schema's in case.
	respelled []pending
	extents   []columnfile.Extent
	scratch   bytes.Buffer
}

// pending is a field that counts unless its object also has the schema's own spelling.
type pending struct {
	key   *key
	value int
}

func newScanner(table operator.Table, epochUnit string) *scanner {
	s := &scanner{top: newRecord(table.Schema, "")}
	for _, name := range table.Unused {
		if unused := s.top.members[strings.ToLower(name)]; unused != nil {
			unused.layout = nil
		}
	}
	for i, c := range table.Used() {
		used := newColumn(c, operator.HiddenPrefix+"c"+strconv.Itoa(i), epochUnit)
		s.columns, s.top.members[strings.ToLower(c.Name)].column = append(s.columns, used), used
	}
	s.extents = make([]columnfile.Extent, len(s.columns))
	return s
}

func (s *scanner) reset() {
	for _, c := range s.columns {
		c.texts.Cut(columnfile.Extent{})
	}
	s.top.forgetKeys()
	s.messages, s.unknown = s.messages[:0], nil
}

// add takes all the rows of a message, or none.
func (s *scanner) add(message int, rows [][]byte) bool {
	before := len(s.messages)
	for i, c := range s.columns {
		s.extents[i] = c.texts.Extent()
	}
	s.unknownKeys, s.respelled = s.unknownKeys[:0], s.respelled[:0]
	for _, row := range rows {
		if s.object(row, 0, s.top) != len(row) {
			for i, c := range s.columns {
				c.texts.Cut(s.extents[i])
			}
			s.messages = s.messages[:before]
			return false
		}
		s.messages = append(s.messages, message)
		for _, c := range s.columns {
			if c.texts.Rows() < len(s.messages) {
				c.texts.AddNull()
			}
		}
	}
	for _, k := range s.unknownKeys {
		k.count++
		if k.count == 1 {
			s.unknown = append(s.unknown, k)
		}
	}
	return true
}

func (s *scanner) object(text []byte, i int, r *record) (end int) {
	if i = skipPast(text, i, '{'); at(text, i) == '}' {
		return i + 1
	}
	s.objects++
	this, outer := s.objects, len(s.respelled)
	for last := &r.start; i != unusual; i = skipPast(text, i, ',') {
		k := last.next
		if k == nil || len(text)-i < len(k.spelled) || string(text[i:i+len(k.spelled)]) != k.spelled {
			if k = r.findKey(text, i); k == nil {
				return unusual
			}
			last.next = k
		}
		i, last = skipPast(text, i+len(k.spelled), ':'), k
		switch {
		case k.exact && k.member.seenIn == this:
			return unusual
		case k.exact:
			k.member.seenIn = this
			i = s.value(text, i, k.member)
		case k.member != nil:
			s.respelled = append(s.respelled, pending{k, i})
			i = skipValue(text, i, 0)
		default:
			i = skipValue(text, i, 0)
			if k.counted {
				s.unknownKeys = append(s.unknownKeys, k)
			}
		}
		if i = skipSpace(text, i); at(text, i) == '}' {
			if len(s.respelled) > outer && !s.settle(text, this, outer) {
				return unusual
			}
			return i + 1
		}
	}
	return unusual
}

// settle takes the respelled fields of an object that has ended, or counts those that lose to an exact one.
func (s *scanner) settle(text []byte, object int64, first int) bool {
	for _, p := range s.respelled[first:] {
		switch m := p.key.member; {
		case m.seenIn == object:
			s.unknownKeys = append(s.unknownKeys, p.key)
		case m.respelledIn == object || s.value(text, p.value, m) == unusual:
			return false
		default:
			m.respelledIn = object
		}
	}
	s.respelled = s.respelled[:first]
	return true
}

// walk passes over a nested value, and notes the unknown fields of the structs in it.
func (s *scanner) walk(text []byte, i int, l *layout) (end int) {
	switch first := at(text, i); {
	case l == nil || first != l.opening:
		return skipValue(text, i, 0)
	case l.record != nil:
		return s.object(text, i, l.record)
	}
	closing := l.opening + 2 // ] or }
	if i = skipSpace(text, i+1); at(text, i) == closing {
		return i + 1
	}
	for ; i != unusual; i = skipPast(text, i, ',') {
		if closing == '}' {
			i, _ = skipString(text, i)
			i = skipPast(text, i, ':')
		}
		if i = skipSpace(text, s.walk(text, i, l.element)); at(text, i) == closing {
			return i + 1
		}
	}
	return unusual
}

// value passes over a field, and adds it to its column if it has one, as [textType] has it.
func (s *scanner) value(text []byte, i int, m *member) (end int) {
	c, first, escaped := m.column, at(text, i), false
	switch {
	case first == '"':
		end, escaped = skipString(text, i)
	case m.layout == nil:
		end = skipValue(text, i, 0)
	default:
		end = s.walk(text, i, m.layout)
	}
	if c == nil || end == unusual {
		return end
	}
	s.scratch.Reset()
	switch value := text[i:end]; {
	case first == 'n':
		c.texts.AddNull()
	case c.nested:
		c.texts.AddText(value)
	case escaped:
		s.scratch.Grow(len(value))
		c.texts.AddText(unescape(s.scratch.AvailableBuffer(), value[1:len(value)-1]))
	case first == '"':
		c.texts.AddText(value[1 : len(value)-1])
	case first != '{' && first != '[':
		c.texts.AddText(value)
	case bytes.IndexByte(value, '\\') >= 0 || json.Compact(&s.scratch, value) != nil: // DuckDB spells escapes in its own way
		return unusual
	default:
		c.texts.AddText(s.scratch.Bytes())
	}
	return end
}

// unknownFields counts the fields that the schema lacks.
func (s *scanner) unknownFields() map[string]int64 {
	counts := map[string]int64{}
	for _, k := range s.unknown {
		counts[k.path] += k.count
	}
	return counts
}
