package shell

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/language/script"
)

// progress is how much of an entry has been typed.
type progress int

const (
	blank progress = iota
	partial
	whole
)

// statements cuts an entry at its semicolons, and leaves out the comments.
func statements(entry string) ([]script.Text, error) {
	text, err := script.NewText(fileName, entry)
	if err != nil {
		return nil, err
	}
	return script.SplitSQL(text)
}

// progressOf calls an entry whole if no further line could mend it, so that its error is shown.
func progressOf(entry string) progress {
	// A word after the entry is a statement of its own only if the entry ends with a semicolon.
	const probe = "probe"
	found, err := statements(entry + "\n" + probe)
	switch {
	case isUnclosed(err):
		return partial
	case err != nil:
		return whole
	case found[len(found)-1].String() != probe:
		return partial
	case len(found) == 1:
		return blank
	}
	text, _ := script.NewText(fileName, entry)
	if isUnclosed(script.NewVariables(nil).Check(text, dryRunner{})) {
		return partial
	}
	return whole
}

// isUnclosed recognises the error for a string, a comment, an !if or a process of the entry itself that goes on.
func isUnclosed(err error) bool {
	fault, ok := errors.AsType[*script.Error](err)
	return ok && strings.HasPrefix(fault.At.String(), fileName+":") && strings.Contains(fault.Err.Error(), "is never closed with")
}

// dryRunner is a runner that ends a check at the first statement, when the blocks have been matched.
type dryRunner struct{}

var errDryRun = errors.New("nothing runs")

func (dryRunner) Execute(script.Statement) error              { return errDryRun }
func (dryRunner) HasCommand(string) bool                      { return true }
func (dryRunner) FirstRow(script.Text) ([]script.Cell, error) { return nil, errDryRun }
func (dryRunner) Shell(script.Text) (string, error)           { return "", errDryRun }
func (dryRunner) PassedOver(error)                            {}
func (dryRunner) Now() time.Time                              { return time.Now() }

var (
	queryStart = regexp.MustCompile(`^(?i:(select|with|from|values)\b|\()`)
	loadStart  = regexp.MustCompile(`^(?i)load\b`)
)

// asScript adds what a prompt lets one leave out. A closing query without a name gets one, and a
// closing load, which may be huge or endless, is kept from being printed.
func asScript(entry string) string {
	found, err := statements(entry)
	if err != nil || len(found) == 0 {
		return entry
	}
	last := found[len(found)-1]
	if loadStart.MatchString(last.String()) {
		return entry + ";!emptyTable;"
	}
	if _, named := script.AsSelect(last); named || !queryStart.MatchString(last.String()) {
		return entry
	}
	// The query ends at the last semicolon without which a word would join it. Later ones are in comments, or end empty statements.
	for end := len(entry); end >= 0; end = strings.LastIndexByte(entry[:end], ';') {
		named := entry[:end] + "\nas _"
		if again, err := statements(named); err == nil && len(again) == len(found) {
			return named
		}
	}
	return entry
}
