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

// record is what a scanner knows of the objects at one place: the rows, or a struct within them.
type record struct {
	// prefix leads the names of its unknown fields.
	prefix string
	// members has the schema's fields by their names in lower case.
	members map[string]*member
	keys    map[string]*key
	// unknownCount counts the keys that are no member's.
	unknownCount int
	// start stands before the first key of an object.
	start key
}

// member is a field of the schema.
type member struct {
	name string
	// column is nil for an unused column, and within a struct.
	column *column
	layout *layout
	// seenIn and respelledIn number the last objects that had the field as it is named, and in another case.
	seenIn, respelledIn int64
}

// layout is the way to the structs within a value. It is nil where there are none.
type layout struct {
	opening byte
	// A struct has a record, and an array or a map an element.
	record  *record
	element *layout
}

// key is one spelling of a field's name.
type key struct {
	// spelled has the quotes too.
	spelled string
	member  *member
	// exact says that it is the member's own name, and counted that it is one of the unknown fields that are reported.
	exact, counted bool
	// next followed this key last time, as it most likely will again.
	next *key
	// count is how often no column took it, and path its name in the report.
	count int64
	path  string
}

func newRecord(fields operator.Schema, prefix string) *record {
	r := &record{prefix: prefix, members: map[string]*member{}, keys: map[string]*key{}}
	for _, f := range fields {
		r.members[strings.ToLower(f.Name)] = &member{name: f.Name, layout: newLayout(f.Type, prefix+f.Name+".")}
	}
	return r
}

func newLayout(t operator.Type, prefix string) *layout {
	if !hasStruct(t) {
		return nil
	}
	if element, ok := t.Element(); ok {
		return &layout{opening: '[', element: newLayout(element, prefix)}
	}
	if _, element, ok := t.Entry(); ok {
		return &layout{opening: '{', element: newLayout(element, prefix)}
	}
	fields, _ := t.Fields()
	return &layout{opening: '{', record: newRecord(fields, prefix)}
}

func (r *record) forgetKeys() {
	clear(r.keys)
	r.unknownCount, r.start.next = 0, nil
	for _, m := range r.members {
		for l := m.layout; l != nil; l = l.element {
			if l.record != nil {
				l.record.forgetKeys()
			}
		}
	}
}

func (r *record) findKey(text []byte, i int) *key {
	end, _ := skipString(text, i)
	if end == unusual {
		return nil
	}
	if k := r.keys[string(text[i:end])]; k != nil {
		return k
	}
	name := string(unescape(nil, text[i+1:end-1]))
	k := &key{spelled: string(text[i:end]), member: r.members[strings.ToLower(name)], path: r.prefix + name}
	if k.member != nil {
		r.keys[k.spelled], k.exact = k, name == k.member.name
	} else if r.unknownCount < mostUnknownFields {
		r.keys[k.spelled], r.unknownCount, k.counted = k, r.unknownCount+1, true
	}
	return k
}
