package rowjson

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// The functions here pass over one piece of strict JSON that starts at an index, and return the index
// after it, or unusual. They take only what DuckDB is known to read alike, and leave the rest to it.
const (
	unusual      = -1
	deepestUsual = 64
)

// at is the byte at an index, or 0 outside the text.
func at(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

// word is the eight bytes at an index, the first of them lowest.
func word(text []byte, i int) uint64 { return binary.LittleEndian.Uint64(text[i : i+8]) }

// ones times a byte is a word full of that byte.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// skipSpace stays on its line.
func skipSpace(text []byte, i int) int {
	for uint(i) < uint(len(text)) && text[i] <= ' ' && (text[i] == ' ' || text[i] == '\t') {
		i++
	}
	return i
}

// skipLineEnd goes to the next line that is not blank, or the end of the text, over nothing but space.
func skipLineEnd(text []byte, i int) int {
	ended := false
	for c := at(text, i); c == '\n' || c == '\r' || c == ' ' || c == '\t'; c = at(text, i) {
		i, ended = i+1, ended || c == '\n'
	}
	if !ended && i != len(text) {
		return unusual
	}
	return i
}

// skipPast passes over one byte and the space around it.
func skipPast(text []byte, i int, c byte) int {
	if i = skipSpace(text, i); at(text, i) != c {
		return unusual
	}
	return skipSpace(text, i+1)
}

func skipValue(text []byte, i, depth int) int {
	literal := "null"
	switch at(text, i) {
	case '"':
		end, _ := skipString(text, i)
		return end
	case '{':
		return skipItems(text, i, '}', depth+1)
	case '[':
		return skipItems(text, i, ']', depth+1)
	case 't':
		literal = "true"
	case 'f':
		literal = "false"
	case 'n':
	default:
		return skipNumber(text, i)
	}
	if len(text)-i < len(literal) || string(text[i:i+len(literal)]) != literal {
		return unusual
	}
	return i + len(literal)
}

func skipItems(text []byte, i int, closing byte, depth int) int {
	if i = skipSpace(text, i+1); at(text, i) == closing {
		return i + 1
	}
	for i != unusual && depth <= deepestUsual {
		if closing == '}' {
			i, _ = skipString(text, i)
			i = skipPast(text, i, ':')
		}
		if i = skipSpace(text, skipValue(text, i, depth)); at(text, i) == closing {
			return i + 1
		}
		i = skipPast(text, i, ',')
	}
	return unusual
}

func skipNumber(text []byte, i int) int {
	// A short whole number takes no branch that depends on its length, which could not be predicted.
	if i >= 0 && i+8 <= len(text) {
		eight := word(text, i)
		count := leadingDigits(eight)
		if after := byte(eight >> (8 * count & 63)); count-1 < 7 && (after == ',' || after == '}') && (byte(eight) != '0' || count == 1) {
			return i + int(count)
		}
	}
	if at(text, i) == '-' {
		i++
	}
	if at(text, i) == '0' {
		i++
	} else {
		i = skipDigits(text, i)
	}
	if at(text, i) == '.' {
		i = skipDigits(text, i+1)
	}
	if at(text, i)|0x20 == 'e' {
		if i++; at(text, i) == '+' || at(text, i) == '-' {
			i++
		}
		i = skipDigits(text, i)
	}
	return i
}

// leadingDigits counts the digits that a word begins with.
func leadingDigits(eight uint64) uint {
	values := eight ^ '0'*ones
	return uint(bits.TrailingZeros64((values+(0x80-10)*ones|values)&highs)) / 8
}

func skipDigits(text []byte, start int) int {
	i := start
	for at(text, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return unusual
	}
	return i
}

func skipString(text []byte, i int) (end int, escaped bool) {
	if at(text, i) != '"' {
		return unusual, false
	}
	for i++; i != unusual; {
		// Eight bytes at a time, up to a quote, a backslash or a control character.
		for ; i+8 <= len(text); i += 8 {
			eight := word(text, i)
			if found := ((eight ^ '"'*ones - ones) | (eight ^ '\\'*ones - ones) | (eight - ' '*ones)) &^ eight & highs; found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
		}
		switch c := at(text, i); {
		case c == '"':
			return i + 1, escaped
		case c == '\\':
			_, i = readEscape(text, i)
			escaped = true
		case c < ' ':
			return unusual, false
		default:
			i++
		}
	}
	return unusual, false
}

func readEscape(text []byte, i int) (r rune, end int) {
	if short := bytes.IndexByte([]byte(`"\/bfnrt`), at(text, i+1)); short >= 0 {
		return rune("\"\\/\b\f\n\r\t"[short]), i + 2
	}
	r, end = codeUnit(text, i), i+6
	if utf16.IsSurrogate(r) {
		r, end = utf16.DecodeRune(r, codeUnit(text, end)), end+6
		if r == utf8.RuneError {
			return 0, unusual
		}
	}
	if r == 0 {
		return 0, unusual
	}
	return r, end
}

// codeUnit reads \uXXXX, or gives 0.
func codeUnit(text []byte, i int) rune {
	if i+6 > len(text) || text[i] != '\\' || text[i+1] != 'u' {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[i+2:i+6]), 16, 16)
	return rune(unit)
}

// unescape appends the content of a string that skipString has passed.
func unescape(to, content []byte) []byte {
	for {
		i := bytes.IndexByte(content, '\\')
		if i < 0 {
			return append(to, content...)
		}
		r, end := readEscape(content, i)
		to, content = utf8.AppendRune(append(to, content[:i]...), r), content[end:]
	}
}
