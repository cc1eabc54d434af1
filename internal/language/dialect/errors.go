package dialect

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Error is a fault at a byte offset of the user's text.
type Error struct {
	Offset  int
	Message string
}

func (e *Error) Error() string { return e.Message }

func syntaxError(text *respell.Text, err error) error {
	fault, ok := errors.AsType[*sqltree.SyntaxError](err)
	if !ok {
		return err
	}
	if text == nil { // respell's own, which is in the user's terms
		return &Error{fault.Offset, fault.Message}
	}
	offset, token := text.Origin(fault.Offset)
	switch {
	case !strings.HasPrefix(fault.Message, "syntax error"):
		return &Error{offset, "syntax error: " + tidy(fault.Message)}
	case token == "" || strings.Contains(fault.Message, "end of input"):
		offset, _ = text.Origin(len(text.SQL))
		return &Error{offset, "syntax error: the query ends too early"}
	}
	return &Error{offset, fmt.Sprintf("syntax error at or near %q", token)}
}

var (
	duckPrefix   = regexp.MustCompile(`^[A-Za-z ]+ Error: `)
	duckAdvice   = regexp.MustCompile(`(?s)\n.*|Use "SET max_expression_depth.*`)
	ownName      = regexp.MustCompile(`"?__tm_\w+"?\.?`)
	ungrouped    = regexp.MustCompile(`(?i)column "?([^"]+?)"? must appear in the GROUP BY`)
	noFunction   = regexp.MustCompile(`Function with name "?([^"]+?)"? does not exist`)
	noOverload   = regexp.MustCompile(`No function matches|Could not choose a best candidate|does not support the supplied arguments|Cannot (compare|mix|combine|deduce|create a list|concatenate)`)
	tooDeepQuery = "the expression is too long a chain; split it over several selects"
)

// tidy keeps the first line of a message of DuckDB's, without the names that we made.
func tidy(message string) string {
	if strings.Contains(message, "expression depth") {
		return tooDeepQuery
	}
	message = duckAdvice.ReplaceAllString(duckPrefix.ReplaceAllString(message, ""), "")
	return strings.ReplaceAll(ownName.ReplaceAllString(message, ""), respell.Mark, "")
}

// explain puts a fault in the user's terms.
func (r *rewriter) explain(fault *expr.Fault) *Error {
	message := fault.Err.Error()
	if !errors.As(fault.Err, new(*duckdb.Error)) && !errors.As(fault.Err, new(*sqltree.SyntaxError)) {
		return &Error{fault.Offset, message}
	}
	if m := ungrouped.FindStringSubmatch(message); m != nil {
		return &Error{r.uses[strings.ToLower(m[1])], "column " + m[1] + " must be in the GROUP BY clause, or inside an aggregate such as first(" + m[1] + ")"}
	}
	explained := tidy(message)
	for name, table := range r.read {
		if table.Relation != name {
			explained = strings.ReplaceAll(explained, operator.Ident(table.Relation), name)
		}
	}
	m := noFunction.FindStringSubmatch(message)
	switch known := r.catalog[fault.Name] != nil; {
	case m != nil && !known:
		explained = "unknown function " + m[1] + r.nearestFunction(m[1])
	case fault.Name != "" && (m != nil || noOverload.MatchString(message)):
		r.Catch(func() { explained = r.catalog.Misuse(fault.Site) })
	}
	return &Error{fault.Offset, explained}
}

func (r *rewriter) nearestFunction(name string) string {
	known := slices.Concat(slices.Sorted(maps.Keys(r.names.Functions)), slices.Sorted(maps.Keys(r.catalog)))
	if nearest, _, found := strings.Cut(operator.Suggest(name, known), " (there are"); found {
		return "; " + nearest
	}
	return ""
}
