package rowjson

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson/internal/columnfile"
	"github.com/tidemark/tidemark/pkg/operator"
)

// column is one column of a batch: its texts, and the numbers that they stand for.
type column struct {
	operator.Column
	nested         bool
	spellings      []spelling
	texts, numbers columnfile.Column
}

// spelling is a usual way to write the values of a type. It agrees with [converter] on all that it takes.
type spelling struct {
	parse func(text []byte) (int64, bool)
	// sql makes a value of the number, for which it has a %s. It cannot fail.
	sql string
}

func newColumn(of operator.Column, storedAs, epochUnit string) *column {
	c := &column{Column: of, nested: of.Type.IsNested(), spellings: spellingsOf(of.Type, epochUnit)}
	c.texts = columnfile.Column{Name: storedAs, Kind: columnfile.Text}
	c.numbers = columnfile.Column{Name: storedAs, Kind: columnfile.Integer}
	_, c.numbers.Scale, _ = of.Type.Decimal()
	if of.Type == operator.Double || of.Type == operator.Float {
		c.numbers.Kind = columnfile.Double
	}
	return c
}

// settle gives what to store, and SQL for the values over that. If they are not all in one usual
// spelling it gives the texts, and no SQL.
func (c *column) settle() (stored *columnfile.Column, sql string) {
	if c.Type == operator.String {
		return &c.texts, c.texts.Name
	}
	for _, s := range c.spellings {
		if c.numbers.Parse(&c.texts, s.parse) {
			return &c.numbers, fmt.Sprintf(s.sql, c.numbers.Name)
		}
	}
	return &c.texts, ""
}

var largestOf = map[operator.Type]int64{
	operator.TinyInt: math.MaxInt8, operator.SmallInt: math.MaxInt16, operator.Integer: math.MaxInt32, operator.BigInt: math.MaxInt64,
}

func spellingsOf(t operator.Type, epochUnit string) []spelling {
	cast := "%s::" + string(t)
	if precision, scale, ok := t.Decimal(); ok && scale <= 18 {
		return []spelling{{fixedPoint(scale, int64(math.Pow10(min(precision, 18)))-1), cast}}
	}
	switch t {
	case operator.TinyInt, operator.SmallInt, operator.Integer, operator.BigInt:
		return []spelling{{fixedPoint(0, largestOf[t]), cast}}
	case operator.Float:
		return []spelling{{floatingPoint(32), cast}}
	case operator.Double:
		return []spelling{{floatingPoint(64), "%s"}}
	case operator.Boolean:
		return []spelling{{parseBoolean, cast}}
	case operator.Date:
		return []spelling{{timeEnding("T00:00:00Z"), "make_timestamp(%s)::date"}}
	case operator.LocalTimestamp:
		return append(epochSpelling(epochUnit, "make_timestamp(%s)"), spelling{timeEnding("Z"), "make_timestamp(%s)"})
	case operator.Timestamp:
		return append(epochSpelling(epochUnit, "make_timestamptz(%s)"),
			spelling{timeEnding(""), "make_timestamptz(%s)"}, spelling{timeEnding("Z"), "make_timestamp(%s)::timestamptz"})
	}
	return nil
}

func epochSpelling(unit, sql string) []spelling {
	digits, ok := microsecondDigits[unit]
	if !ok {
		return nil
	}
	if digits < 0 {
		return []spelling{{fixedPoint(0, math.MaxInt64), fmt.Sprintf(sql, "%s // 1000")}}
	}
	return []spelling{{fixedPoint(digits, -firstMicrosecond), sql}}
}

// fixedPoint reads a number without an exponent, in units of that many decimal places.
func fixedPoint(scale int, largest int64) func([]byte) (int64, bool) {
	return func(text []byte) (int64, bool) {
		sign := int64(1)
		if at(text, 0) == '-' {
			sign, text = -1, text[1:]
		}
		// 19 digits cannot overflow.
		n, whole := uint64(0), 0
		for ; at(text, whole)-'0' <= 9; whole++ {
			n = 10*n + uint64(text[whole]-'0')
		}
		if whole == 0 || whole+scale > 19 || whole < len(text) && (text[whole] != '.' || skipDigits(text, whole+1) != len(text)) {
			return 0, false
		}
		for i := whole + 1; i <= whole+scale || i < len(text); i++ {
			digit := max(at(text, i), '0') - '0'
			if i <= whole+scale {
				n = 10*n + uint64(digit)
			} else if digit != 0 {
				return 0, false
			}
		}
		return sign * int64(n), n <= uint64(largest)
	}
}

func floatingPoint(bits int) func([]byte) (int64, bool) {
	return func(text []byte) (int64, bool) {
		if skipNumber(text, 0) != len(text) {
			return 0, false
		}
		value, err := strconv.ParseFloat(string(text), bits)
		return int64(math.Float64bits(value)), err == nil
	}
}

func parseBoolean(text []byte) (int64, bool) {
	if string(text) == "true" {
		return 1, true
	}
	return 0, string(text) == "false"
}

// timeEnding reads what is RFC 3339 once it has that ending, as microseconds since 1970.
// A time without an offset is counted on the wall clock.
func timeEnding(ending string) func([]byte) (int64, bool) {
	return func(text []byte) (int64, bool) {
		var buffer [40]byte
		full := append(append(buffer[:0], text...), ending...)
		// Go would also take an hour of one digit, and a comma before the fraction.
		if at(full, 13) != ':' || at(full, 19) == ',' {
			return 0, false
		}
		if full[10] == ' ' {
			full[10] = 'T'
		}
		var t time.Time
		err := t.UnmarshalText(full)
		return t.UnixMicro(), err == nil
	}
}
