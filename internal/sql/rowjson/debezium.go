package rowjson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Envelope declares the option for which there is a [Debezium].
var Envelope = operator.Option{
	Name: zset.EnvelopeOption, Choices: []string{"debezium"},
	Help: "With keyCol: each message is a change event of Debezium's (CDC), with before, after and op, and with or without payload around them.",
}

// Debezium turns change events into rows with a [zset.OpColumn].
type Debezium struct {
	splitter
	values debeziumValues
	// key lacks the columns that are no part of an event. version may be "".
	key     []string
	version string
	// These are reused from event to event.
	event, before, after []field
}

// NewDebezium is nil for a load without the [Envelope] option. columns is nil while they are being inferred.
// outside names those that the load adds to each row.
func NewDebezium(node *operator.Node, columns operator.Schema, outside ...string) *Debezium {
	if !node.Options.Has(Envelope.Name) {
		return nil
	}
	unquoted := func(name string) string { return strings.Trim(strings.TrimSpace(name), "`") }
	d := &Debezium{
		splitter: splitterOf(node), values: newDebeziumValues(columns, node.Options.Has(EpochUnit.Name)),
		version: unquoted(node.Options.Text(zset.VersionOption)),
	}
	for _, name := range node.Options.List(zset.KeyOption) {
		if !slices.ContainsFunc(outside, func(added string) bool { return strings.EqualFold(added, unquoted(name)) }) {
			d.key = append(d.key, unquoted(name))
		}
	}
	return d
}

// AppendRows appends a line of JSON for each row that the events in some text stand for. After an error none of them counts.
func (d *Debezium) AppendRows(to, events []byte) ([]byte, error) {
	return d.appendRows(to, &Message{Data: events})
}

const msgpackNil = "\xc0"

func (d *Debezium) appendRows(to []byte, message *Message) ([]byte, error) {
	if text := bytes.TrimSpace(message.Data); len(text) == 0 || string(text) == "null" || d.msgpack && string(text) == msgpackNil {
		return to, nil // a tombstone, which follows a delete
	}
	events, err := d.split(message)
	for i := 0; i < len(events) && err == nil; i++ {
		to, err = d.appendEvent(to, events[i])
	}
	if errors.Is(err, errMalformed) {
		err = d.whyMalformed(message)
	}
	return to, err
}

func notAnEvent(format string, args ...any) error {
	return fmt.Errorf("not a change event of Debezium's: "+format, args...)
}

func (d *Debezium) appendEvent(to, event []byte) (_ []byte, err error) {
	var ok bool
	if d.event, ok = fieldsIn(d.event[:0], event); !ok {
		return nil, errMalformed
	}
	var schema []byte
	if payload := findField(d.event, "payload"); payload != nil && findField(d.event, "op") == nil {
		if payload.value[0] == 'n' {
			return to, nil
		}
		schema = valueIn(d.event, "schema")
		if d.event, err = d.image(d.event, "payload", d.event); err != nil {
			return nil, err
		}
	}
	d.values.describe(schema)
	if d.before, err = d.image(d.before, "before", d.event); err != nil {
		return nil, err
	}
	if d.after, err = d.image(d.after, "after", d.event); err != nil {
		return nil, err
	}
	switch op := valueIn(d.event, "op"); string(op) {
	case `"r"`, `"c"`, `"u"`:
		if valueIn(d.event, "after") == nil {
			return nil, notAnEvent("its op is %s, and it has no after", op)
		}
		if d.changesKey() {
			to = d.appendDelete(to, d.after)
		}
		return d.appendUpsert(to), nil
	case `"d"`:
		if i := slices.IndexFunc(d.key, d.lacksBefore); i >= 0 {
			return nil, fmt.Errorf("the delete has no before with the key %s; let keyCol name the table's primary key, or have the database log whole rows (REPLICA IDENTITY FULL)", d.key[i])
		}
		if d.versionIsFiller() {
			return d.appendDelete(to, nil), nil
		}
		return d.appendDelete(to, d.before), nil
	case `"t"`:
		return append(appendOp(to, zset.Truncate), "}\n"...), nil
	case `"m"`: // an application's message in the database's log
		return to, nil
	case "":
		return nil, notAnEvent("it has no op; for plain rows leave envelope out, and keep heartbeats and schema changes on other subjects")
	default:
		return nil, notAnEvent("its op is %.40s, and may be r, c, u, d, t or m", op)
	}
}

// image reads the fields of an object within an event into a buffer. It has none if it is missing or null.
func (*Debezium) image(buffer []field, name string, event []field) ([]field, error) {
	value := valueIn(event, name)
	if value == nil {
		return buffer[:0], nil
	}
	fields, ok := fieldsIn(buffer[:0], value)
	if !ok {
		return nil, notAnEvent("its %s is %.40s, and must be an object or null", name, value)
	}
	return fields, nil
}

func (d *Debezium) lacksBefore(name string) bool { return findField(d.before, name) == nil }

// fillers is what Debezium puts in a version that PostgreSQL has not logged, and that may not be null: its type's zero.
var fillers = map[string]bool{
	`0`: true, `0.0`: true, `""`: true, `"AA=="`: true, `"0"`: true,
	`"1970-01-01T00:00:00Z"`: true, `"1970-01-01T00:00:00.000000Z"`: true,
}

// versionIsFiller says that a delete's version is made up, as it is under PostgreSQL's default replica identity. The delete would be ignored for it.
func (d *Debezium) versionIsFiller() bool {
	version := findField(d.before, d.version)
	if version == nil || !fillers[string(version.value)] {
		return false
	}
	source, _ := fieldsIn(nil, valueIn(d.event, "source"))
	return string(valueIn(source, "connector")) == `"postgresql"`
}

// changesKey says that an update's before has the whole of a key, and that its after has another.
func (d *Debezium) changesKey() bool {
	return !slices.ContainsFunc(d.key, d.lacksBefore) && slices.ContainsFunc(d.key, func(name string) bool {
		after := valueIn(d.after, name)
		return !bytes.Equal(valueIn(d.before, name), after) && !unavailable[string(after)]
	})
}

func appendOp(to []byte, op zset.Op) []byte {
	to = append(to, `{"`+zset.OpColumn+`":`...)
	if op == zset.Upsert || op == zset.Delete {
		return append(append(append(to, '"'), op...), '"')
	}
	quoted, _ := json.Marshal(op)
	return append(to, quoted...)
}

func (d *Debezium) appendField(to []byte, f *field) []byte {
	if f == nil {
		return to
	}
	return d.values.append(append(append(append(to, ','), f.spelled...), ':'), f)
}

// appendDelete takes no more of before than it needs, as a database fills what it has not logged with values that need not fit.
func (d *Debezium) appendDelete(to []byte, versioned []field) []byte {
	to = appendOp(to, zset.Delete)
	for _, name := range d.key {
		to = d.appendField(to, findField(d.before, name))
	}
	if d.version != "" {
		to = d.appendField(to, findField(versioned, d.version))
	}
	return append(to, "}\n"...)
}

func (d *Debezium) appendUpsert(to []byte) []byte {
	var kept []string
	for i, f := range d.after {
		if !unavailable[string(f.value)] {
			continue
		}
		if old := valueIn(d.before, f.name); old != nil && !unavailable[string(old)] {
			d.after[i].value = old
		} else {
			d.after[i].value, kept = []byte("null"), append(kept, f.name)
		}
	}
	to = appendOp(to, zset.Keep(kept))
	for i := range d.after {
		to = d.appendField(to, &d.after[i])
	}
	return append(to, "}\n"...)
}

// unavailable has what stands for a large value (TOAST) that an update has not changed, and that PostgreSQL therefore
// has not logged: in a column of text, of bytes, of hstore, and in arrays.
var unavailable = func() map[string]bool {
	const word, asUUID = "__debezium_unavailable_value", `"b68a35a7-17ad-35b3-af2a-ae46edb4545a"`
	text, binary := `"`+word+`"`, `"`+base64.StdEncoding.EncodeToString([]byte(word))+`"`
	pair := "{" + text + ":" + text + "}"
	var numbers []string
	for _, letter := range word {
		numbers = append(numbers, strconv.Itoa(int(letter)))
	}
	found := map[string]bool{text: true, binary: true, pair: true, fmt.Sprintf("%q", pair): true}
	for _, items := range []string{text, binary, asUUID, strings.Join(numbers, ","), strings.Join(numbers, ".0,") + ".0"} {
		found["["+items+"]"] = true
	}
	return found
}()

// Retype gives inferred columns the types that the events' own schemas have named, where JSON cannot show them.
func (d *Debezium) Retype(columns operator.Schema) {
	for i, column := range columns {
		if t := d.values.named[strings.ToLower(column.Name)]; t != "" {
			columns[i].Type = t
		}
	}
}
