package rowjson

import (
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
