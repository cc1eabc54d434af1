package respell

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	numberPattern = regexp.MustCompile(`^(?i)(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?(?:bd|[lsydf])?`)
	escapePattern = regexp.MustCompile(`^\\(?:(?:u[[:xdigit:]]{4})(?:\\u[[:xdigit:]]{4})*|U[[:xdigit:]]{8}|[01][0-7]{2})`)
	escapes       = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}
	// Longer operators come before their prefixes.
	operators = strings.Fields(`<=> >>> ->> <-> <> != == <= >= || |> -> => := :: << >> // ** && @> <@ ^@ !~~* !~~ ~~* ~~ !> !<`)
)

type lexer struct {
	source string
	at     int
	found  tokens
}

func lex(source string) (tokens, error) {
	for i, r := range source {
		if r == 0 || r == rune(Mark[0]) || r == utf8.RuneError && !strings.HasPrefix(source[i:], "\uFFFD") {
			return nil, errorAt(i, "the query holds the byte 0x%02x, which is not text; save the script as UTF-8", source[i])
		}
	}
	l := lexer{source: source}
	for l.at < len(source) {
		if err := l.next(); err != nil {
			return nil, err
		}
	}
	return l.found, nil
}

func (l *lexer) next() error {
	rest := l.source[l.at:]
	first, size := utf8.DecodeRuneInString(rest)
	switch {
	case unicode.IsSpace(first) || first == '\uFEFF':
		l.at += size
	case strings.HasPrefix(rest, "--"):
		line, _, _ := strings.Cut(rest, "\n")
		l.at += len(line)
	case strings.HasPrefix(rest, "/*"):
		return l.comment(rest)
	case strings.HasPrefix(rest, "'''") && strings.Contains(rest[3:], "'''") && !strings.HasPrefix(rest, "''''"):
		return l.raw(rest, 3, "'''")
	case first == '\'' || first == '"' || first == '`':
		return l.quote(rest)
	case (first == 'r' || first == 'R') && len(rest) > 1 && (rest[1] == '\'' || rest[1] == '"'):
		return l.raw(rest, 2, rest[1:2])
	default:
		l.plain(rest, size)
	}
	return nil
}

func (l *lexer) add(k kind, spelling string, length int) {
	l.found = append(l.found, token{kind: k, text: spelling, start: l.at, end: l.at + length})
	l.at += length
}

func wordLength(s string) int {
	inWord := func(r rune) bool { return r == '_' || unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) }
	return len(s) - len(strings.TrimLeftFunc(s, inWord))
}

// plain takes a number, a word or an operator.
func (l *lexer) plain(rest string, size int) {
	previous := l.found.at(len(l.found) - 1)
	field := previous.is(".") || rest[0] == '.' && previous.end == l.at && previous.isName() && previous.endsOperand()
	if !field && (rest[0] == '.' || '0' <= rest[0] && rest[0] <= '9') {
		if digits := numberPattern.FindString(rest); digits != "" && wordLength(rest[len(digits):]) == 0 {
			l.add(number, digits, len(digits))
			return
		}
	}
	if length := wordLength(rest); length > 0 {
		k := word
		if rest[0] <= '9' || utf8.RuneCountInString(rest[:length]) != length {
			k = quoted
		}
		l.add(k, rest[:length], length)
		return
	}
	for _, spelling := range operators {
		if strings.HasPrefix(rest, spelling) {
			size = len(spelling)
			break
		}
	}
	l.add(symbol, rest[:size], size)
}

// comment skips a comment or a hint. They nest.
func (l *lexer) comment(rest string) error {
	for depth, i := 0, 0; i+1 < len(rest); i++ {
		switch rest[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			depth, i = depth-1, i+1
			if depth == 0 {
				l.at += i + 1
				return nil
			}
		}
	}
	return errorAt(l.at, "syntax error: this comment has no */")
}

func (l *lexer) raw(rest string, opening int, closer string) error {
	body, _, closed := strings.Cut(rest[opening:], closer)
	if !closed {
		return errorAt(l.at, "syntax error: this string has no closing %s", closer)
	}
	l.add(text, body, opening+len(body)+len(closer))
	return nil
}

// quote takes a string or a backquoted name. A doubled quote stands for one.
func (l *lexer) quote(rest string) error {
	var body strings.Builder
	closer := rest[0]
	for i := 1; i < len(rest); i++ {
		switch c := rest[i]; {
		case c == '\\' && closer != '`' && i+1 < len(rest):
			value, length := unescape(rest[i:])
			body.WriteString(value)
			i += length - 1
		case c != closer:
			body.WriteByte(c)
		case i+1 < len(rest) && rest[i+1] == closer:
			body.WriteByte(c)
			i++
		case closer == '`':
			l.add(quoted, body.String(), i+1)
			return nil
		default:
			l.add(text, body.String(), i+1)
			return nil
		}
	}
	return errorAt(l.at, "syntax error: this %c is never closed", closer)
}

// unescape reads the escape at the start of s.
func unescape(s string) (value string, length int) {
	code := escapePattern.FindString(s)
	switch {
	case code == "":
		if known, ok := escapes[s[1]]; ok {
			return known, 2
		}
		return s[1:2], 2
	case code[1] == 'u':
		var units []uint16
		for _, digits := range strings.Split(code, `\u`)[1:] {
			unit, _ := strconv.ParseUint(digits, 16, 16)
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units)), len(code)
	case code[1] == 'U':
		point, _ := strconv.ParseInt(code[2:], 16, 32)
		return string(rune(point)), len(code)
	}
	point, _ := strconv.ParseInt(code[1:], 8, 32)
	return string(rune(point)), len(code)
}
