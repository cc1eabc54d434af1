package rowjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A rewriter spells a message that is more than its rows as plain ones, which are then decoded as any others.
// Its own fields go first, as of two with one name the first counts.
type rewriter interface {
	// appendRows appends a line of JSON for each of the message's rows, which may be none.
	appendRows(to []byte, message *Message) ([]byte, error)
}

// noRows is a message without any.
var noRows = []byte("[]")

// rewritten is a message with the rows that a rewriter gives, which it appends to a buffer. Without one it is the message.
func rewritten(r rewriter, message Message, buffer *[]byte) (Message, error) {
	if r == nil {
		return message, nil
	}
	start := len(*buffer)
	rows, err := r.appendRows(*buffer, &message)
	message.Data = noRows
	if err == nil && len(rows) > start {
		message.Data, *buffer = rows[start:], rows
	}
	return message, err
}

// KeyColumn is the column that the [Metadata] option adds to a table of entries.
const KeyColumn = "_key"

// hiddenKeyColumn stands in for it where the script is not to see it, so that the values may have a field of that name.
const hiddenKeyColumn = "_key_in_bucket"

// EntryKey is the [operator.Spec.OwnKey] of a load that [PlanEntries] describes.
func EntryKey(node *operator.Node) operator.SourceKey {
	switch {
	case !node.Options.Bool("watch"):
		return operator.SourceKey{}
	case node.Options.Bool(Metadata.Name):
		return operator.SourceKey{Columns: []string{KeyColumn}}
	}
	return operator.SourceKey{Columns: []string{hiddenKeyColumn}, Hidden: true}
}

// entryKeyColumn is the column in which a table of entries has their keys, or "".
func entryKeyColumn(node *operator.Node) string {
	if key := EntryKey(node); key.Columns != nil {
		return key.Columns[0]
	} else if node.Options.Bool(Metadata.Name) {
		return KeyColumn
	}
	return ""
}

// entryRewriter puts each entry's key into its rows.
type entryRewriter struct {
	splitter
	column  string
	watched bool
	// envelope is nil unless the values have one.
	envelope *Debezium
	scratch  []byte
}

func (e *entryRewriter) appendRows(to []byte, message *Message) ([]byte, error) {
	key, _ := json.Marshal(message.Key)
	appendKey := func() []byte { return append(append(append(append(to, `{"`...), e.column...), `":`...), key...) }
	if message.Deleted {
		return fmt.Appendf(appendKey(), ",%q:%q}\n", zset.OpColumn, zset.Delete), nil
	}
	if e.envelope != nil {
		e.scratch = e.scratch[:0]
		plain, err := rewritten(e.envelope, *message, &e.scratch)
		if err != nil {
			return nil, err
		}
		message = &plain
	}
	rows, err := e.split(message)
	if err == nil && e.watched && len(rows) != 1 {
		err = fmt.Errorf("the value holds %d rows, and a key of a watched bucket has one; give each row a key of its own", len(rows))
	}
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if to = appendKey(); at(row, skipSpace(row, 1)) != '}' {
			to = append(to, ',')
		}
		to = append(append(to, row[1:]...), '\n')
	}
	return to, nil
}

// field is a member of a JSON object. Its name is without quotes and escapes.
type field struct {
	name           string
	spelled, value []byte
}

// fieldsIn appends the members of an object that is on one line.
func fieldsIn(fields []field, object []byte) (_ []field, ok bool) {
	before := len(fields)
	i := skipPast(object, 0, '{')
	for more := at(object, i) != '}'; more && i != unusual; {
		end, escaped := skipString(object, i)
		start := skipPast(object, end, ':')
		stop := skipValue(object, start, 0)
		if stop == unusual {
			i = unusual
			break
		}
		name := object[i+1 : end-1]
		if escaped {
			name = unescape(nil, name)
		}
		fields = append(fields, field{zset.Text(name), object[i:end], object[start:stop]})
		i = skipSpace(object, stop)
		if more = at(object, i) != '}'; more {
			i = skipPast(object, i, ',')
		}
	}
	if i == len(object)-1 && i != unusual {
		return fields, true
	}
	return rareFieldsIn(fields[:before], object)
}

// rareFieldsIn is for valid JSON that the scanner's functions leave alone.
func rareFieldsIn(fields []field, object []byte) (_ []field, ok bool) {
	if at(object, 0) != '{' || !json.Valid(object) {
		return fields, false
	}
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, _ = decoder.Token()
	for decoder.More() {
		var value json.RawMessage
		token, _ := decoder.Token()
		_ = decoder.Decode(&value)
		name, _ := token.(string)
		spelled, _ := json.Marshal(name)
		fields = append(fields, field{name, spelled, value})
	}
	return fields, true
}

// findField matches a name as a column does. It gives nil if there is no such field.
func findField(fields []field, name string) (found *field) {
	for i := range fields {
		if fields[i].name == name {
			return &fields[i]
		} else if found == nil && len(fields[i].name) == len(name) && strings.EqualFold(fields[i].name, name) {
			found = &fields[i]
		}
	}
	return found
}

// valueIn is a field's value, or nil if that is missing or null.
func valueIn(fields []field, name string) []byte {
	if f := findField(fields, name); f != nil && f.value[0] != 'n' {
		return f.value
	}
	return nil
}
