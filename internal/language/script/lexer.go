package script

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type kind int

const (
	word kind = iota
	symbol
	escaped    // '…' or "…"
	verbatim   // '''…'''
	rawSQL     // Spark's r'…'
	backquoted // `…`
)

type token struct {
	kind       kind
	start, end int
}

func (t token) quoted() bool { return t.kind > symbol }

// reference is ${name}, or ${date.toString("…")} with its quotes, which end no string.
const reference = `\$\{ *[\pL_][\pL\pN_.-]*(?:\([^(){}\n]*\)[\w.]*)* *\}`

var leadingReference = regexp.MustCompile(`^` + reference)

// lookalikes are what word processors, web pages and Chinese keyboards put in place of a sign, each with its cure.
var lookalikes = map[rune]string{
	'“': `type "`, '”': `type "`, '„': `type "`, '‘': "type '", '’': "type '", '；': "type ;", '，': "type ,", '＝': "type =", '！': "type !",
	'（': "type (, or put the name in backquotes", '–': "type -", '—': "type --", '\u200b': "delete it", '\ufeff': "delete it",
}

// lex cuts text into tokens and leaves the comments out. If a string or a comment is not closed,
// it returns the tokens before it with the error.
func lex(text Text) ([]token, error) {
	var tokens []token
	s := text.value
	first, command := true, false
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		next := token{kind: symbol, start: i}
		switch rest := s[i:]; {
		case unicode.IsSpace(r):
			i += size
			continue
		case strings.HasPrefix(rest, "--") || strings.HasPrefix(rest, "/*"):
			size = commentLength(rest)
			if size < 0 {
				return tokens, text.At(i).Errorf("this comment is never closed with */")
			}
			i += size
			continue
		case r == '\'' || r == '"' || r == '`' || (r == 'r' || r == 'R') && len(rest) > 1 && isQuote(rest[1]):
			next.kind, size = stringLength(rest)
			if size < 0 {
				return tokens, text.At(i).Errorf("this string is never closed with %s", delimiter(next.kind, rest))
			}
		default:
			if n := wordLength(rest, command); n > 0 {
				next.kind, size = word, n
			} else if cure, ok := lookalikes[r]; ok {
				return tokens, text.At(i).Errorf("%q is a typographic sign, which only strings and comments may hold; %s", r, cure)
			}
		}
		i += size
		next.end = i
		tokens = append(tokens, next)
		// A command's arguments are as in a shell, so that inbox/*.csv begins no comment.
		command = r != ';' && (command || first && r == '!' && !strings.HasPrefix(s[i:], "="))
		first = r == ';' || !command && strings.EqualFold(s[next.start:i], "begin")
	}
	return tokens, nil
}

func isQuote(c byte) bool { return c == '\'' || c == '"' }

func wordLength(s string, argument bool) int {
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case r == '$':
			size = max(1, len(leadingReference.FindString(s[i:])))
		case r == ';' || unicode.IsSpace(r) || argument && strings.HasPrefix(s[i:], "'''"):
			return i
		case !argument && r != '_' && !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark):
			return i
		}
		i += size
	}
	return len(s)
}

// commentLength is -1 for a comment that has no end. Comments nest, but not at the /* of a path.
func commentLength(s string) int {
	if s[0] == '-' {
		line, _, _ := strings.Cut(s, "\n")
		return len(line)
	}
	for i, depth := 2, 1; i+1 < len(s); i++ {
		switch {
		case s[i] == '*' && s[i+1] == '/':
			i, depth = i+1, depth-1
			if depth == 0 {
				return i + 1
			}
		case strings.HasPrefix(s[i:], "/* ") && unicode.IsSpace(rune(s[i-1])):
			i, depth = i+1, depth+1
		}
	}
	return -1
}

// stringLength is -1 for a string that has no end.
func stringLength(s string) (kind, int) {
	// SQL's '''' is no opening.
	loneQuote := strings.HasPrefix(s, "''''") && (len(s) == 4 || strings.IndexByte(",); \n", s[4]) >= 0)
	if strings.HasPrefix(s, "'''") && !loneQuote {
		end := strings.Index(s[3:], "'''")
		if end < 0 {
			return verbatim, -1
		}
		// The text may end in a quote of its own.
		return verbatim, len(s) - len(strings.TrimLeft(s[3+end:], "'"))
	}
	k, open := escaped, 0
	if s[0] == '`' {
		k = backquoted
	} else if !isQuote(s[0]) {
		k, open = rawSQL, 1
	}
	for i := open + 1; i < len(s); i++ {
		switch {
		case s[i] == '$':
			i += max(0, len(leadingReference.FindString(s[i:]))-1)
		case k == escaped && s[i] == '\\', k == backquoted && strings.HasPrefix(s[i:], "``"):
			i++
		case s[i] == s[open]:
			return k, i + 1
		}
	}
	return k, -1
}

// delimiter is what closes the string that s begins with.
func delimiter(k kind, s string) string {
	switch k {
	case verbatim:
		return "'''"
	case rawSQL:
		return s[1:2]
	}
	return s[:1]
}

var (
	escapeSequence = regexp.MustCompile(`\\(?:u[0-9a-fA-F]{4}|[0-3][0-7]{2}|[nrtb\\'"])`)
	twoBackquotes  = regexp.MustCompile("``")
	quoteOrEscape  = regexp.MustCompile(`['\\]`)
	escaper        = strings.NewReplacer(`\`, `\\`, `'`, `\'`, `"`, `\"`)
)

// unquote is what a token means. A backslash that begins no escape stays, as in "\d+".
func unquote(text Text, t token) Text {
	switch t.kind {
	case verbatim:
		return text.slice(t.start+3, t.end-3)
	case rawSQL:
		return text.slice(t.start+2, t.end-1)
	case backquoted:
		return text.slice(t.start+1, t.end-1).rewrite(twoBackquotes, func(string) string { return "`" })
	case escaped:
		return text.slice(t.start+1, t.end-1).rewrite(escapeSequence, func(escape string) string {
			if isQuote(escape[1]) {
				return escape[1:]
			}
			r, _, _, _ := strconv.UnquoteChar(escape, 0)
			return string(r)
		})
	}
	return text.slice(t.start, t.end)
}

// protect spells a value so that it stays text inside a token of this kind.
func (k kind) protect(value string) string {
	switch k {
	case escaped:
		return escaper.Replace(value)
	case backquoted:
		return strings.ReplaceAll(value, "`", "``")
	}
	return value
}

// Quote is a value as a string of the script, or of its SQL.
func Quote(value string) string { return `"` + escaped.protect(value) + `"` }

// Backquote is a name as the script, or its SQL, quotes it.
func Backquote(name string) string { return "`" + backquoted.protect(name) + "`" }
