package rowjson

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// connectField is a part of an event's schema, as Kafka Connect writes it.
type connectField struct {
	Field, Type, Name string
	Parameters        map[string]any
	Fields            []*connectField
	Items             *connectField
}

// meaning is what the number or the bytes of a field stand for.
type meaning int

const (
	asWritten meaning = iota
	days
	sinceEpoch
	sinceMidnight
	zoned
	unscaled
	variableScale
	// truth is MySQL's BOOLEAN, which is a TINYINT.
	truth
)

type logicalType struct {
	meaning meaning
	unit    time.Duration
}

var logicalTypes = map[string]logicalType{
	"io.debezium.time.Date":                   {meaning: days},
	"org.apache.kafka.connect.data.Date":      {meaning: days},
	"io.debezium.time.Timestamp":              {sinceEpoch, time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {sinceEpoch, time.Millisecond},
	"io.debezium.time.MicroTimestamp":         {sinceEpoch, time.Microsecond},
	"io.debezium.time.NanoTimestamp":          {sinceEpoch, time.Nanosecond},
	"io.debezium.time.Time":                   {sinceMidnight, time.Millisecond},
	"org.apache.kafka.connect.data.Time":      {sinceMidnight, time.Millisecond},
	"io.debezium.time.MicroTime":              {sinceMidnight, time.Microsecond},
	"io.debezium.time.NanoTime":               {sinceMidnight, time.Nanosecond},
	"io.debezium.time.ZonedTimestamp":         {meaning: zoned},
	"org.apache.kafka.connect.data.Decimal":   {meaning: unscaled},
	"io.debezium.data.VariableScaleDecimal":   {meaning: variableScale},
}

// PostgreSQL's two endless timestamps have these numbers in any unit.
var endlessTimes = map[int64]string{
	9223372036825200000: `"infinity"`, math.MaxInt64: `"infinity"`, -9223372036832400000: `"-infinity"`, math.MinInt64: `"-infinity"`,
}

const (
	// mostSchemas and mostFieldNames bound what is remembered of events.
	mostSchemas, mostFieldNames = 64, 10_000
	// mostDigits is far more than a column holds.
	mostDigits = 1000
)

// form is how one field is read: by what its event's schema says, if there is one, and by its column's type, if that is known.
type form struct {
	logicalType
	column operator.Type
	// scale is that of bytes. hasScale says that a string may be such.
	scale    int
	hasScale bool
	// sawBytes says that the field's last decimal which could be told from text was base64.
	sawBytes bool
	items    *form
}

// eventSchema has the fields of a row by their names in lower case, and their forms by their names as they are spelled.
type eventSchema struct {
	fields map[string]*connectField
	forms  map[string]*form
}

// debeziumValues spells Debezium's dates, times and decimals as those of any other JSON.
// A value that is not what it should be stays as it is, and is refused by its column.
type debeziumValues struct {
	columns      operator.Schema
	hasEpochUnit bool
	schemas      map[string]*eventSchema
	current      *eventSchema
	// named has the types that schemas have given fields, by their names in lower case.
	named map[string]operator.Type
}

func newDebeziumValues(columns operator.Schema, hasEpochUnit bool) debeziumValues {
	return debeziumValues{columns: columns, hasEpochUnit: hasEpochUnit, schemas: map[string]*eventSchema{}, named: map[string]operator.Type{}}
}

// describe takes the schema of the event at hand, or nil. Each event repeats it, so it is parsed only once.
func (v *debeziumValues) describe(text []byte) {
	if v.current = v.schemas[string(text)]; v.current != nil {
		return
	}
	if len(v.schemas) >= mostSchemas {
		clear(v.schemas)
	}
	v.current = &eventSchema{map[string]*connectField{}, map[string]*form{}}
	v.schemas[string(text)] = v.current
	var event connectField
	_ = json.Unmarshal(text, &event) // what cannot be read says nothing
	for _, image := range event.Fields {
		if image == nil || image.Field != "before" && image.Field != "after" {
			continue
		}
		for _, f := range image.Fields {
			if f == nil {
				continue
			}
			v.current.fields[strings.ToLower(f.Field)] = f
			if t := f.columnType(); t != "" && v.columns == nil {
				v.named[strings.ToLower(f.Field)] = t
			}
		}
	}
}

func (f *connectField) parameter(name string) (int, bool) {
	n, err := strconv.Atoi(fmt.Sprint(f.Parameters[name]))
	return n, err == nil
}

// columnType is "" where the values show it.
func (f *connectField) columnType() operator.Type {
	switch logicalTypes[f.Name].meaning {
	case days:
		return operator.Date
	case sinceEpoch:
		return operator.LocalTimestamp
	case zoned:
		return operator.Timestamp
	case unscaled:
		const widest = 38
		precision, _ := f.parameter("connect.decimal.precision")
		if scale, ok := f.parameter("scale"); ok && scale >= 0 && scale <= widest {
			return operator.Type(fmt.Sprintf("DECIMAL(%d,%d)", min(max(cmp.Or(precision, widest), scale, 1), widest), scale))
		}
	default:
	}
	return ""
}

func (v *debeziumValues) formOf(f *connectField, column operator.Type) *form {
	f = cmp.Or(f, &connectField{})
	m := &form{logicalType: logicalTypes[f.Name], column: column}
	_, scale, isDecimal := column.Decimal()
	isTime := column == operator.Timestamp || column == operator.LocalTimestamp
	isText := column == operator.String || column == ""
	switch m.meaning {
	case asWritten:
		switch {
		case column == operator.Date:
			m.meaning = days
		case column == operator.Boolean:
			m.meaning = truth
		case isTime && !v.hasEpochUnit:
			m.meaning = sinceEpoch
		case isDecimal || column.IsInteger() || column == operator.Double || column == operator.Float:
			m.meaning, m.scale, m.hasScale = variableScale, scale, isDecimal && f.Type != "string"
		}
	case days, sinceEpoch, sinceMidnight:
		if !isText && !isTime && column != operator.Date { // the script wants the number
			m.meaning = asWritten
		}
	case unscaled, variableScale:
		if m.scale, m.hasScale = f.parameter("scale"); column == operator.Binary || column.IsNested() {
			m.meaning = asWritten
		}
	case zoned, truth:
	}
	if element, isArray := column.Element(); isArray || f.Items != nil && isText {
		if items := v.formOf(f.Items, element); items.meaning != asWritten || items.items != nil {
			m.items = items
		}
	}
	return m
}

func (v *debeziumValues) append(to []byte, f *field) []byte {
	m := v.current.forms[f.name]
	if m == nil {
		column, _ := v.columns.Find(f.name)
		if m = v.formOf(v.current.fields[strings.ToLower(f.name)], column.Type); len(v.current.forms) < mostFieldNames {
			v.current.forms[strings.Clone(f.name)] = m
		}
	}
	return m.append(to, f.value)
}

func (m *form) append(to, value []byte) []byte {
	switch first := value[0]; {
	case first == '[' && m.items != nil:
		var items []json.RawMessage
		_ = json.Unmarshal(value, &items) // it has been passed over before
		to = append(to, '[')
		for i, item := range items {
			if i > 0 {
				to = append(to, ',')
			}
			to = m.items.append(to, item)
		}
		return append(to, ']')
	case m.meaning == unscaled || m.meaning == variableScale:
		if number, ok := m.appendDecimal(to, value); ok {
			return number
		}
	case m.meaning == truth:
		if n, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			return strconv.AppendBool(to, n != 0)
		}
	case m.meaning != asWritten && m.meaning != zoned && (first == '-' || first-'0' <= 9):
		if n, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			return m.appendTime(to, n)
		}
	}
	return append(to, value...)
}

func (m *form) appendTime(to []byte, n int64) []byte {
	const wallClock = "-01-02T15:04:05.000000"
	unit := cmp.Or(m.unit, likelyUnit(n))
	perSecond := int64(time.Second / unit)
	when, layout := time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC(), wallClock
	switch {
	case m.meaning == sinceMidnight: // MySQL's may be negative, and over a day
		to = append(to, '"')
		if n < 0 {
			to, n = append(to, '-'), -n
		}
		clock := time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC()
		return append(clock.AppendFormat(fmt.Appendf(to, "%02d", n/perSecond/3600), ":04:05.999999"), '"')
	case m.meaning == days && n != int64(int32(n)):
		return strconv.AppendInt(to, n, 10)
	case m.meaning == days:
		when, layout = time.Unix(n*24*60*60, 0).UTC(), "-01-02"
	case endlessTimes[n] != "":
		return append(to, endlessTimes[n]...)
	case m.column == operator.Timestamp:
		layout = wallClock + "Z"
	}
	if to = append(to, '"'); when.Year() < 0 || when.Year() > 9999 {
		to = fmt.Appendf(to, "%+05d", when.Year())
	} else {
		to = when.AppendFormat(to, "2006")
	}
	return append(when.AppendFormat(to, layout), '"')
}

// likelyUnit is the coarsest in which a count since 1970 comes before the year 10000. It is right for any time from 1979 on.
func likelyUnit(n int64) time.Duration {
	switch n = max(n, -n); {
	case n <= lastMicrosecond/1000:
		return time.Millisecond
	case n <= lastMicrosecond:
		return time.Microsecond
	}
	return time.Nanosecond
}

// appendDecimal reads a whole number in base64, which has the field's scale or comes with its own.
func (m *form) appendDecimal(to, value []byte) (_ []byte, ok bool) {
	scale := m.scale
	if value[0] == '{' {
		fields, _ := fieldsIn(nil, value)
		var err error
		if scale, err = strconv.Atoi(string(valueIn(fields, "scale"))); err != nil {
			return nil, false
		}
		return appendUnscaled(to, valueIn(fields, "value"), scale)
	}
	if value[0] != '"' || !m.hasScale {
		return nil, false
	}
	// Without a schema, "1234" may be either. It is taken for what the field's other values are.
	guessing := m.meaning == variableScale
	if guessing && !m.sawBytes && len(bytes.Trim(value, `"0123456789`)) == 0 {
		return nil, false
	}
	to, m.sawBytes = appendUnscaled(to, value, scale)
	return to, m.sawBytes
}

// appendUnscaled reads a JSON string with the base64 of a big-endian two's complement.
func appendUnscaled(to, text []byte, scale int) (_ []byte, ok bool) {
	if at(text, 0) != '"' || len(text) > mostDigits || scale > mostDigits || scale < -mostDigits {
		return nil, false
	}
	text = text[1 : len(text)-1]
	if bytes.IndexByte(text, '\\') >= 0 { // some writers escape / and =
		text = unescapeLoosely(text)
	}
	var buffer [32]byte
	raw, err := base64.StdEncoding.AppendDecode(buffer[:0], text)
	if err != nil || len(raw) == 0 {
		return nil, false
	}
	var spelled [48]byte
	digits := spelled[:0]
	if len(raw) <= 8 {
		n := int64(int8(raw[0]))
		for _, b := range raw[1:] {
			n = n<<8 | int64(b)
		}
		digits = strconv.AppendInt(digits, n, 10)
	} else {
		n := new(big.Int).SetBytes(raw)
		if raw[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
		digits = n.Append(digits, 10)
	}
	if digits[0] == '-' {
		to, digits = append(to, '-'), digits[1:]
	}
	switch whole := len(digits) - scale; {
	case scale <= 0 && digits[0] == '0':
		return append(to, '0'), true
	case scale <= 0:
		return append(append(to, digits...), strings.Repeat("0", -scale)...), true
	case whole <= 0:
		return append(append(append(to, "0."...), strings.Repeat("0", -whole)...), digits...), true
	default:
		return append(append(append(to, digits[:whole]...), '.'), digits[whole:]...), true
	}
}

// unescapeLoosely is the content of any valid JSON string, also one that [unescape] does not take.
func unescapeLoosely(content []byte) []byte {
	var text string
	_ = json.Unmarshal(fmt.Appendf(nil, `"%s"`, content), &text)
	return []byte(text)
}
