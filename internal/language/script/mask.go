package script

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/secret"
)

// Secrets are found by patterns and not by the lexer: they stand in comments and in the text of macros too,
// and the line that an error shows is often one that cannot be lexed. So a string may lack its end,
// have escaped quotes around it, or go on after a quote that was meant to be part of it.
const (
	quotedValue = `(?s:'''.*?''')|\\"[^\n]*?\\"|\\'[^\n]*?\\'|r?"(?:\\.|[^"\\\n])*"?|r?'(?:\\.|[^'\\\n])*'?|` + "`[^`\\n]*`?|[“‘„][^”’\\n]*[”’]?"
	anyValue    = `(?:` + quotedValue + `)(?:[^\s;,)]*[^\s;,)'"\\]["']?)?|[^\s;]+`
)

var (
	// namePlace matches a name that a value may follow, and what stands between the two.
	namePlace  = regexp.MustCompile(`(?i)(\bset\s+` + "`?" + `|\s-)?([\pL_][\pL\pN_.-]*)(` + "[`\"']?" + `\s*[=＝]+\s*|:?[ \t]+)`)
	firstValue = regexp.MustCompile(`^(?:` + anyValue + `)`)
	everyValue = regexp.MustCompile(anyValue)
	macroCall  = regexp.MustCompile(`(?:^|[;\n])\s*![\pL_]\S*((?:\s+(?:` + anyValue + `))*)`)
	opening    = regexp.MustCompile(`^(?:'''|\\?["']|r["']|` + "`" + `|[“‘„])`)
	// standIns matches a value that only says where the secret comes from.
	standIns = regexp.MustCompile(`^(?::?(?:` + reference + `|\{\d*\}))*$`)
	// column matches what SQL compares a column with, and few passwords.
	column = regexp.MustCompile(`^[\pL_]\w*[.(]`)
)

// valueAt is the inside of the value that begins at an offset, without its quotes.
func valueAt(text string, offset int) (inside secret.Span, quoted bool) {
	value := firstValue.FindString(text[offset:])
	open := opening.FindString(value)
	rest := value[len(open):]
	if open != "" {
		rest = strings.TrimSuffix(strings.TrimRight(rest, "”’"), strings.TrimPrefix(open, "r"))
	}
	return secret.Span{Start: offset + len(open), End: offset + len(open) + len(rest)}, open != ""
}

// secretsIn finds what a script's text must not show, in order: the values of secret options and variables,
// the secrets of URLs, and the variables and macro arguments that feed any of those.
func secretsIn(text string, known *secret.Known) []secret.Span {
	spans, variables := secret.InText(text), map[string][]secret.Span{}
	var given []secret.Span
	// Values lie within one another, in macros, but only a few deep.
	budget := 16 * len(text)
	for _, m := range namePlace.FindAllStringSubmatchIndex(text, -1) {
		name, assigned := text[m[4]:m[5]], strings.ContainsAny(text[m[6]:m[7]], "=＝")
		isSet := m[2] >= 0 && text[m[3]-1] != '-'
		if !isSet && !secret.IsName(name) && !strings.HasSuffix(strings.ToLower(name), "url") {
			continue
		}
		at, quoted := valueAt(text, m[1])
		value := text[at.Start:at.End]
		budget -= len(value)
		if budget < 0 {
			spans = append(spans, secret.Span{Start: at.Start, End: len(text)})
			break
		}
		if !quoted && m[2] < 0 && (!assigned || column.MatchString(value) && text[m[1]-1] == ' ') {
			continue
		}
		if isSet {
			variables[name], given = append(variables[name], at), append(given, at)
		}
		if m[4] > 0 && strings.ContainsAny(text[m[4]-1:m[4]], "?&") { // a URL's parameter ends with the URL
			at.End = at.Start + strings.IndexAny(strings.TrimRight(value, "'")+"&", "&\"`")
			value = text[at.Start:at.End]
		}
		for _, s := range secret.InOption(name, value) {
			spans = append(spans, secret.Span{Start: at.Start + s.Start, End: at.Start + s.End})
		}
	}
	for _, call := range macroCall.FindAllStringSubmatchIndex(text, -1) {
		for _, argument := range everyValue.FindAllStringIndex(text[call[2]:call[3]], -1) {
			at, _ := valueAt(text, call[2]+argument[0])
			given = append(given, at)
		}
	}
	for _, value := range known.Values() {
		for _, at := range given {
			for _, s := range secret.Occurrences(text[at.Start:at.End], value) {
				spans = append(spans, secret.Span{Start: at.Start + s.Start, End: at.Start + s.End})
			}
		}
	}
	for i := 0; i < len(spans); i++ { // it grows
		for _, used := range anyReference.FindAllString(text[spans[i].Start:spans[i].End], -1) {
			name := strings.Trim(used, "${} ")
			spans = append(spans, variables[name]...)
			delete(variables, name)
		}
	}
	return merged(slices.DeleteFunc(spans, func(s secret.Span) bool { return standIns.MatchString(text[s.Start:s.End]) }))
}

func merged(spans []secret.Span) (apart []secret.Span) {
	slices.SortFunc(spans, func(a, b secret.Span) int { return a.Start - b.Start })
	for _, s := range spans {
		if last := len(apart) - 1; last >= 0 && s.Start <= apart[last].End {
			apart[last].End = max(apart[last].End, s.End)
		} else {
			apart = append(apart, s)
		}
	}
	return apart
}

// Mask is the text of a script with stars for the passwords that it spells out.
func Mask(text string) string { return secret.Replace(text, secretsIn(text, nil), secret.Stars) }

// search is the secrets in a part of a file, for as long as no more are known.
type search struct {
	first, known int
	spans        []secret.Span
}

// masked is the same place in a file that shows no secret, and a way to take those out of a message about it.
func (p Position) masked() (Position, func(message string) string) {
	// Further off, a variable is found by its value alone. Otherwise an error would search megabytes.
	const reach = 128 << 10
	first := max(p.offset/reach-1, 0) * reach
	text, offset := p.file.text[first:min(first+3*reach, len(p.file.text))], p.offset-first
	known, last := p.file.known.Load(), p.file.searched.Load()
	if count := len(known.Values()); last == nil || last.first != first || last.known != count {
		last = &search{first, count, secretsIn(text, known)}
		p.file.searched.Store(last)
	}
	spans, all := last.spans, &secret.Known{}
	for _, value := range known.Values() {
		all.Add(value)
	}
	shown := Position{file: &file{text: secret.Replace(text, spans, secret.Stars)}, offset: offset}
	for _, s := range spans {
		all.Add(text[s.Start:s.End])
		if s.End <= offset {
			shown.offset += len(secret.Stars) - (s.End - s.Start)
		} else if s.Start < offset {
			shown.offset -= offset - s.Start
		}
	}
	return shown, func(message string) string { return all.Mask(message, shown.file.text) }
}

// quote is the token at a position as an error may show it.
func (p Position) quote(token string) string {
	if p.file != nil {
		if shown, _ := p.masked(); !strings.HasPrefix(shown.file.text[shown.offset:], token) && strings.HasPrefix(p.file.text[p.offset:], token) {
			return secret.Stars
		}
	}
	return Mask(token)
}

// Mask is a message with stars for the passwords that the scripts of this scope have used.
func (v *Variables) Mask(message string, script Text) string {
	if len(v.known.Values()) == 0 {
		return secret.Mask(message)
	}
	_, mask := script.At(0).masked()
	return mask(message)
}
