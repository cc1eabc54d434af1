package rowjson

import (
	"encoding/binary"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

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
	// next followed this key last time, as it most likely will again, and lead led up to its value.
	next *key
	lead lead
	// count is how often no column took it, and path its name in the report.
	count int64
	path  string
}

// lead is the text from the end of a value, or the start of an object, to the next value, such as `, "id": `.
// Rows mostly repeat it, and then a few comparisons take the place of parsing it.
type lead struct {
	// length is 0 if there is none, or it is too long.
	length       int
	words, masks [leadSize / 8]uint64
}

const leadSize = 24

func newLead(text []byte) (l lead) {
	if len(text) > leadSize {
		return l
	}
	var padded [leadSize]byte
	l.length = copy(padded[:], text)
	for w := range l.words {
		l.words[w], l.masks[w] = word(padded[:], 8*w), 1<<(8*max(l.length-8*w, 0))-1
	}
	return l
}

func (l *lead) begins(text *[leadSize]byte) bool {
	le := binary.LittleEndian
	return (le.Uint64(text[:])^l.words[0])&l.masks[0]|(le.Uint64(text[8:])^l.words[1])&l.masks[1]|(le.Uint64(text[16:])^l.words[2])&l.masks[2] == 0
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
	r.unknownCount, r.start = 0, key{}
	for _, m := range r.members {
		for l := m.layout; l != nil; l = l.element {
			if l.record != nil {
				l.record.forgetKeys()
			}
		}
	}
}

// findKey gives the key at an index, and notes it in unknown if it is new and may be reported.
func (r *record) findKey(text []byte, i int, unknown *[]*key) *key {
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
	if k.counted || k.member != nil && !k.exact {
		*unknown = append(*unknown, k)
	}
	return k
}
