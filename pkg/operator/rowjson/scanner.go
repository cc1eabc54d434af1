package rowjson

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/rowjson/internal/columnfile"
)

// scanner sorts the fields of JSON objects into columns of text, as the first stage of [Rows] does
// in SQL, at a fifth of the cost. It declines a message that is not strict and plain JSON.
type scanner struct {
	columns []*column
	// messages has the index of each row's message.
	messages []int

	// byName has every name of the schema in lower case, with nil for an unused column.
	byName  map[string]*column
	keys    map[string]*key
	unknown []*key
	// start stands before the first key of an object.
	start key
	// strangers has the unknown keys of the message at hand.
	strangers []*key
	extents   []columnfile.Extent
	scratch   bytes.Buffer
}

// key is one spelling of a field's name.
type key struct {
	// spelled has the quotes too.
	spelled, name string
	column        *column
	unknown       bool
	count         int64
	// next followed this key last time, as it most likely will again.
	next *key
}

func newScanner(table operator.Table, epochUnit string) *scanner {
	s := &scanner{byName: map[string]*column{}, keys: map[string]*key{}}
	for _, c := range table.Schema {
		s.byName[strings.ToLower(c.Name)] = nil
	}
	for i, c := range table.Used() {
		used := newColumn(c, operator.HiddenPrefix+"c"+strconv.Itoa(i), epochUnit)
		s.columns, s.byName[strings.ToLower(c.Name)] = append(s.columns, used), used
	}
	s.extents = make([]columnfile.Extent, len(s.columns))
	return s
}

func (s *scanner) reset() {
	for _, c := range s.columns {
		c.texts.Cut(columnfile.Extent{})
	}
	clear(s.keys)
	s.messages, s.unknown, s.start.next = s.messages[:0], nil, nil
}

// add takes all the rows of a message, or none.
func (s *scanner) add(message int, rows [][]byte) bool {
	before := len(s.messages)
	for i, c := range s.columns {
		s.extents[i] = c.texts.Extent()
	}
	s.strangers = s.strangers[:0]
	for _, row := range rows {
		if s.object(row) != len(row) {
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
	for _, k := range s.strangers {
		k.count++
	}
	return true
}

func (s *scanner) object(text []byte) (end int) {
	i := skipPast(text, 0, '{')
	if at(text, i) == '}' {
		return i + 1
	}
	for last := &s.start; i != unusual; i = skipPast(text, i, ',') {
		k := last.next
		if k == nil || len(text)-i < len(k.spelled) || string(text[i:i+len(k.spelled)]) != k.spelled {
			if k = s.findKey(text, i); k == nil {
				return unusual
			}
			last.next = k
		}
		if i, last = skipPast(text, i+len(k.spelled), ':'), k; k.column != nil {
			i = s.value(text, i, k.column)
		} else if i = skipValue(text, i, 0); k.unknown {
			s.strangers = append(s.strangers, k)
		}
		if i = skipSpace(text, i); at(text, i) == '}' {
			return i + 1
		}
	}
	return unusual
}

func (s *scanner) findKey(text []byte, i int) *key {
	end, _ := skipString(text, i)
	if end == unusual {
		return nil
	}
	if k := s.keys[string(text[i:end])]; k != nil {
		return k
	}
	k := &key{spelled: string(text[i:end]), name: string(unescape(nil, text[i+1:end-1]))}
	column, known := s.byName[strings.ToLower(k.name)]
	if k.column = column; known {
		s.keys[k.spelled] = k
	} else if len(s.unknown) < mostUnknownFields {
		s.keys[k.spelled], s.unknown, k.unknown = k, append(s.unknown, k), true
	}
	return k
}

// value adds a field to its column, as [textType] has it.
func (s *scanner) value(text []byte, i int, c *column) (end int) {
	first, escaped := at(text, i), false
	if first == '"' {
		end, escaped = skipString(text, i)
	} else {
		end = skipValue(text, i, 0)
	}
	if repeated := c.texts.Rows() > len(s.messages); repeated || end == unusual {
		return unusual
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
		if k.count > 0 {
			counts[k.name] += k.count
		}
	}
	return counts
}
