package shell

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/pkg/operator"
)

// completionTimeout is how long Tab waits for the columns of a slow source.
const completionTimeout = 3 * time.Second

var (
	verbs     = strings.Fields("connect include load predict process register run save select set train with exit")
	commands  = strings.Fields("assert cache desc elif else explain fi fs if kill lastCommand println show uncache")
	topics    = strings.Fields("commands datasources et functions jobs tables version")
	saveModes = strings.Fields("append errorIfExists ignore overwrite")
	keywords  = strings.Fields(`all and as asc between by case cast cross desc distinct else end except exclude exists false from full
		group having in inner intersect interval is join lateral left like limit not null on or order outer over partition
		qualify right select then true union using view when where window with`)
)

const name = `[\pL\pN_]`

// The patterns are for a statement up to the word that is being typed, without its strings and comments.
var (
	quoted     = regexp.MustCompile(`(?s)'''.*?'''|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|--[^\n]*\n|/\*.*?\*/|` + "`[^`]*`")
	lastWord   = regexp.MustCompile("(?:`[^`\n]*|" + name + "*)$")
	anyWord    = regexp.MustCompile(name + `+`)
	plainName  = regexp.MustCompile(`^[\pL_]` + name + `*$`)
	opening    = regexp.MustCompile(`(?is)^.*(?:;|\bbegin\b)`)
	qualifier  = regexp.MustCompile(`(` + name + `+)\.$`)
	optionName = regexp.MustCompile(`(?i)\b(?:where|options|and)\s+$`)
	optionText = regexp.MustCompile(`(` + name + `+)\s*=\s*["']$`)
	afterFrom  = regexp.MustCompile(`(?i)\b(?:from|join)\s+$`)
)

// complete gives the word before the cursor, and all that it may grow into.
func (s *Shell) complete(ctx context.Context, before, after string) (word string, choices []string) {
	statement := opening.ReplaceAllString(quoted.ReplaceAllString(before, " "), "")
	if word = lastWord.FindString(statement); !strings.HasSuffix(before, word) {
		return "", nil // an open backquote, with a string after it
	}
	statement = strings.TrimLeft(strings.TrimSuffix(statement, word), " \t\n")
	after, _, _ = strings.Cut(quoted.ReplaceAllString(after, " "), ";")
	choices = slices.Compact(slices.Sorted(slices.Values(matching(s.candidates(ctx, statement, word, after), word))))
	if len(choices) < 2 {
		return word, choices
	}
	// The editor puts the choices' common start in place of the word, which must not lose its letters.
	if slices.ContainsFunc(choices, func(choice string) bool { return !isBackquoted(choice) }) {
		choices = slices.DeleteFunc(choices, isBackquoted)
	}
	typed := word
	if isBackquoted(choices[0]) && !isBackquoted(word) {
		typed = "`" + word
	}
	for i, choice := range choices {
		choices[i] = typed + string([]rune(choice)[len([]rune(typed)):])
	}
	return word, choices
}

func isBackquoted(name string) bool { return strings.HasPrefix(name, "`") }

// matching lists the candidates that begin with a word, in any case, and with or without their backquote.
func matching(candidates []string, word string) (found []string) {
	for _, candidate := range candidates {
		start := strings.ToLower(candidate)
		if !isBackquoted(word) {
			start = strings.TrimPrefix(start, "`")
		}
		if strings.HasPrefix(start, strings.ToLower(word)) {
			found = append(found, candidate)
		}
	}
	return found
}

func (s *Shell) candidates(ctx context.Context, statement, word, after string) []string {
	words := anyWord.FindAllString(strings.ToLower(statement), -1)
	isCommand := strings.HasPrefix(statement, "!")
	switch {
	case isCommand && len(words) == 0:
		return commands
	case isCommand && words[0] == "show":
		return topics
	case isCommand:
		return s.tables()
	case len(words) == 0:
		return verbs
	case slices.Contains([]string{"load", "save", "run", "train", "predict", "register", "connect"}, words[0]):
		return s.inOperation(statement, words)
	case !queryStart.MatchString(statement) || strings.ContainsAny(statement, "'\"`"):
		return nil
	case afterFrom.MatchString(statement):
		return s.tables()
	}
	mentioned := anyWord.FindAllString(statement+" "+after, -1)
	if match := qualifier.FindStringSubmatch(statement); match != nil {
		if columns := s.columns(ctx, match[1:]); columns != nil {
			return columns
		}
		return s.columns(ctx, mentioned) // it is an alias
	}
	columns := s.columns(ctx, mentioned)
	if word == "" && columns != nil {
		return columns
	}
	candidates := slices.Concat(columns, s.tables(), keywords)
	// There are hundreds of functions, which would bury the rest.
	if matching(candidates, word) == nil {
		return dialect.Functions()
	}
	return candidates
}

// inOperation completes a statement that names a format or an operator.
func (s *Shell) inOperation(statement string, words []string) []string {
	verb, place := operator.Verb(words[0]), 1
	if verb == "connect" {
		verb = operator.Load
	} else if verb != operator.Load && verb != operator.Register {
		place = slices.Index(words, "as") + 1
	}
	switch {
	case place == 0 && len(words) == 1 && verb == operator.Save:
		return slices.Concat(saveModes, s.tables())
	case place == 0:
		return append(s.tables(), "as")
	case place == len(words):
		var names []string
		for _, spec := range s.Registry {
			if spec.Verb == verb && !strings.HasPrefix(spec.Name, operator.HiddenPrefix) {
				names = append(names, spec.Name)
			}
		}
		return names
	}
	options := session.StatementOptions(verb)
	if spec, err := s.Registry.Find(verb, words[place]); err == nil {
		options = slices.Concat(spec.Options, options)
	}
	value := optionText.FindStringSubmatch(statement)
	if value == nil && strings.ContainsAny(statement, "'\"`") {
		return nil
	} else if value == nil && !optionName.MatchString(statement) {
		return []string{"and", "as", "partitionBy", "where"}
	}
	var names []string
	for _, option := range options {
		switch {
		case value == nil:
			names = append(names, option.Name+`="`)
		case !strings.EqualFold(option.Name, value[1]):
		case option.Kind == operator.Bool:
			return []string{`true"`, `false"`}
		default:
			for _, choice := range option.Choices {
				names = append(names, choice+`"`)
			}
		}
	}
	return names
}

func (s *Shell) tables() (names []string) {
	for name := range s.Session.Definitions() {
		names = append(names, spelled(name))
	}
	return names
}

// columns lists those of the tables among some words. A table that cannot be read has none.
func (s *Shell) columns(ctx context.Context, words []string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	// Tab creates no stream, and writes nothing over the line that is being typed.
	defer func(env operator.Env) { *s.Env = env }(*s.Env)
	s.Env.DryRun, s.Env.Log = true, zerolog.Nop()
	for table := range s.Session.Definitions() {
		if slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, table) }) {
			schema, _ := s.Session.Columns(ctx, table)
			for _, column := range schema {
				names = append(names, spelled(column.Name))
			}
		}
	}
	return names
}

func spelled(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return script.Backquote(name)
}
