package rowjson

import (
	"fmt"
	"math"
	"strconv"

	"github.com/tidemark/tidemark/pkg/operator"
)

// spelling is a usual way to write the values of a type. It agrees with [converter] on all that it takes.
// No text has two spellings of one type.
type spelling struct {
	parse func(text []byte) (int64, bool)
	// sql makes a value of the number, for which it has a %s. It cannot fail.
	sql string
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
		return []spelling{{parseDate, "make_timestamp(%s)::date"}}
	case operator.LocalTimestamp:
		return append(epochSpelling(epochUnit, "make_timestamp(%s)"), spelling{parseWallClock, "make_timestamp(%s)"})
	case operator.Timestamp:
		return append(epochSpelling(epochUnit, "make_timestamptz(%s)"),
			spelling{parseInstant, "make_timestamptz(%s)"}, spelling{parseWallClock, "make_timestamp(%s)::timestamptz"})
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
		if scale == 0 {
			if n, ok := shortNumber(text); ok {
				return int64(n), n <= uint64(largest)
			}
		}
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

// shortNumber reads one to eight digits at once. It gives up on a text without room for a word.
func shortNumber(text []byte) (n uint64, ok bool) {
	count := uint(len(text))
	if count-1 >= 8 || cap(text) < 8 {
		return 0, false
	}
	eight := word(text[:8], 0)
	// With zeros in front, neighbours are joined into numbers of two digits, then of four, then of eight.
	n = (eight ^ '0'*ones) << ((64 - 8*count) & 63)
	n = (10*n + n>>8) & 0x00ff00ff00ff00ff
	n = (100*n + n>>16) & 0x0000ffff0000ffff
	return (10000*n + n>>32) & 0xffffffff, leadingDigits(eight) >= count
}

// shortDouble reads a number of up to 15 digits without an exponent. Its digits, and the power of ten
// that divides them, are exact as doubles, so the quotient is rounded as it should be.
func shortDouble(text []byte) (value float64, ok bool) {
	sign := 1.0
	if at(text, 0) == '-' {
		sign, text = -1, text[1:]
	}
	if len(text) > 15 || at(text, 0)-'0' > 9 || text[0] == '0' && at(text, 1)-'0' <= 9 {
		return 0, false
	}
	n, places := int64(0), 0
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			n = 10*n + int64(c-'0')
		case c != '.' || places > 0 || i == len(text)-1:
			return 0, false
		default:
			places = len(text) - 1 - i
		}
	}
	return sign * float64(n) / math.Pow10(places), true
}

func floatingPoint(bits int) func([]byte) (int64, bool) {
	return func(text []byte) (int64, bool) {
		if bits == 64 {
			if value, ok := shortDouble(text); ok {
				return int64(math.Float64bits(value)), true
			}
		}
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
