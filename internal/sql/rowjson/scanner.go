package rowjson

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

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
	// declined has the indexes of the other messages.
	declined []int

	splitter splitter
	top      *record
	// unknown has the keys that may be reported: those counted of no member, and those in another case. Some have a count of 0.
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

func newScanner(table operator.Table, epochUnit string, msgpack bool) *scanner {
	s := &scanner{splitter: splitter{msgpack: msgpack}, top: newRecord(table.Schema, "")}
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

// scan replaces the scanner's rows with those of some messages, of which the first has the given index.
func (s *scanner) scan(messages []Message, first int) {
	for _, c := range s.columns {
		c.texts.Cut(columnfile.Extent{})
	}
	s.top.forgetKeys()
	s.messages, s.declined, s.unknown = s.messages[:0], s.declined[:0], nil
	for i := range messages {
		if !s.addMessage(first+i, &messages[i]) {
			s.declined = append(s.declined, first+i)
		}
	}
	s.splitter.forgetRows()
	for _, c := range s.columns {
		c.parse()
	}
}

// addMessage reads the usual message, with an object on each line, in one pass. Any other is split first.
func (s *scanner) addMessage(index int, message *Message) bool {
	if !s.splitter.msgpack && at(message.Data, 0) == '{' && utf8.Valid(message.Data) && s.add(index, message.Data) {
		return true
	}
	rows, err := s.splitter.split(message)
	return err == nil && s.add(index, rows...)
}

// add takes all the rows of a message, or none. Each of its texts is one or more lines.
func (s *scanner) add(message int, texts ...[]byte) bool {
	before := len(s.messages)
	for i, c := range s.columns {
		s.extents[i] = c.texts.Extent()
	}
	s.unknownKeys, s.respelled = s.unknownKeys[:0], s.respelled[:0]
	for _, text := range texts {
		if !s.lines(message, slices.Clip(text)) { // a column may read a text up to its capacity
			for i, c := range s.columns {
				c.texts.Cut(s.extents[i])
			}
			s.messages = s.messages[:before]
			return false
		}
	}
	for _, k := range s.unknownKeys {
		k.count++
	}
	return true
}

func (s *scanner) lines(message int, text []byte) bool {
	for i := 0; i < len(text); {
		if i = skipLineEnd(text, s.object(text, i, s.top)); i == unusual {
			return false
		}
		s.messages = append(s.messages, message)
		for _, c := range s.columns {
			if c.texts.Rows() < len(s.messages) {
				c.texts.AddNull()
			}
		}
	}
	return true
}

func (s *scanner) object(text []byte, i int, r *record) (end int) {
	s.objects++
	this, outer := s.objects, len(s.respelled)
	for last := &r.start; i != unusual; {
		k := last.next
		if rest := text[i:]; last.lead.length > 0 && len(rest) >= leadSize && last.lead.begins((*[leadSize]byte)(rest)) {
			i = skipSpace(text, i+last.lead.length)
		} else if k, i = s.nextKey(text, i, r, last); k == nil {
			if i != unusual && len(s.respelled) > outer && !s.settle(text, this, outer) {
				return unusual
			}
			return i
		}
		last = k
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
	}
	return unusual
}

// nextKey reads from the end of the last key's value to the next value. Without a key it gives the object's end.
func (s *scanner) nextKey(text []byte, from int, r *record, last *key) (k *key, i int) {
	if last == &r.start {
		if i = skipPast(text, from, '{'); at(text, i) == '}' {
			return nil, i + 1
		}
	} else if i = skipSpace(text, from); at(text, i) == '}' {
		return nil, i + 1
	} else {
		i = skipPast(text, i, ',')
	}
	if i == unusual {
		return nil, unusual
	}
	k = last.next
	expected := k != nil && len(text)-i >= len(k.spelled) && string(text[i:i+len(k.spelled)]) == k.spelled
	if !expected {
		if k = r.findKey(text, i, &s.unknown); k == nil {
			return nil, unusual
		}
		last.next, last.lead.length = k, 0
	}
	if i = skipPast(text, i+len(k.spelled), ':'); i == unusual {
		return nil, unusual
	}
	if expected && last.lead.length != i-from { // learning it would not pay where keys come in any order
		last.lead = newLead(text[from:i])
	}
	return k, i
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
	case first-'0' <= 9:
		end = skipNumber(text, i)
	case m.layout == nil:
		end = skipValue(text, i, 0)
	default:
		end = s.walk(text, i, m.layout)
	}
	if c == nil || end == unusual {
		return end
	}
	switch value := text[i:end]; {
	case first == 'n':
		c.texts.AddNull()
	case c.nested:
		c.texts.AddText(value)
	case escaped:
		s.scratch.Reset()
		s.scratch.Grow(len(value))
		c.texts.AddText(unescape(s.scratch.AvailableBuffer(), value[1:len(value)-1]))
	case first == '"':
		c.texts.AddText(value[1 : len(value)-1])
	case first != '{' && first != '[':
		c.texts.AddText(value)
	default:
		s.scratch.Reset()
		if bytes.IndexByte(value, '\\') >= 0 || json.Compact(&s.scratch, value) != nil { // DuckDB spells escapes in its own way
			return unusual
		}
		c.texts.AddText(s.scratch.Bytes())
	}
	return end
}

// unknownFields counts the fields that the schema lacks.
func (s *scanner) unknownFields() map[string]int64 {
	counts := map[string]int64{}
	for _, k := range s.unknown {
		if k.count > 0 {
			counts[k.path] += k.count
		}
	}
	return counts
}
