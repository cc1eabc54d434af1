package edit

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/history"
	"github.com/tidemark/tidemark/services/join"
	"github.com/tidemark/tidemark/services/window"
)

// fits says whether state that was stored for one node has the identity of another's, or would have with wider types.
func fits(before, after *plan.Node) bool {
	was, now := before.StateIdentity, after.StateIdentity
	switch {
	case was.Kind == plan.ChangingTable && IsLoad(after):
		return was.Equal(now) && widens(before, after, operator.Type.WidensTo)
	case was.Kind == plan.ChangingTable: // its identity does not tell the sizes of whole numbers apart
		return was.Equal(now) && widens(before, after, keepsBytes)
	case was.Equal(now):
		return before.Operator != join.Streams || keepsConditionTypes(before, after)
	case before.Operator == history.WindowFunctions || before.Operator == history.AsOfJoin:
		return withoutTypes(was).Equal(withoutTypes(now)) && !sameInputs(before, after) && widens(before, after, keepsBytes)
	}
	return withoutTypes(was).Equal(withoutTypes(now)) && !sameInputs(before, after) && widens(before, after, operator.Type.WidensTo) &&
		(before.Operator == window.Aggregate || before.Operator == join.Deduplicate || widens(before, after, keepsBytes))
}

// widens says whether each column that two nodes' inputs both have has become wider at most.
func widens(before, after *plan.Node, by func(from, to operator.Type) bool) bool {
	return slices.EqualFunc(before.Inputs, after.Inputs, func(was, now operator.Table) bool { return columnsWiden(was.Schema, now.Schema, by) })
}

func columnsWiden(was, now operator.Schema, by func(from, to operator.Type) bool) bool {
	return !slices.ContainsFunc(was, func(old operator.Column) bool {
		column, stays := now.Find(old.Name)
		return stays && !by(old.Type, column.Type)
	})
}

// keepsBytes is [operator.Type.WidensTo] for types whose values are packed, sorted and spelled alike.
func keepsBytes(from, to operator.Type) bool {
	return from == to || packed.Stored(from) == packed.Stored(to) && from.WidensTo(to)
}

// keepsConditionTypes is for a join of streams, which files its rows by those columns that its condition wants equal and that have like types.
func keepsConditionTypes(before, after *plan.Node) bool {
	var settings join.Settings
	_ = after.GetSettings(&settings) // the planner wrote them
	for side, input := range before.Inputs {
		compared := slices.DeleteFunc(slices.Clone(input.Schema), func(c operator.Column) bool {
			read := regexp.MustCompile(join.Aliases[side] + `\."?` + regexp.QuoteMeta(strings.ReplaceAll(c.Name, `"`, `""`)) + `(\W|$)`)
			return !read.MatchString(settings.On)
		})
		if !columnsWiden(compared, after.Inputs[side].Schema, keepsBytes) {
			return false
		}
	}
	return true
}

// numberType matches those in SQL or in a schema, and whatever is quoted.
var numberType = regexp.MustCompile(`(?i)'[^']*'|"[^"]*"|\b(tinyint|smallint|integer|int|bigint|hugeint|float|double|decimal\(\d+, ?\d+\))`)

func withoutTypes(identity operator.StateIdentity) operator.StateIdentity {
	bare := operator.StateIdentity{Kind: identity.Kind, Version: identity.Version}
	for _, trait := range identity.Traits {
		values := slices.Clone(trait.Values)
		for i, value := range values {
			values[i] = numberType.ReplaceAllStringFunc(value, func(match string) string {
				if match[0] == '\'' || match[0] == '"' {
					return match
				}
				return "number"
			})
		}
		bare = bare.With(trait.Name, values...)
	}
	return bare
}

// CheckHeldRows refuses an edit after which the rows that a node holds would be of no use to it.
func CheckHeldRows(before, after *plan.Node) error {
	sameVariables := slices.EqualFunc(before.Inputs, after.Inputs, func(was, now operator.Table) bool { return slices.Equal(was.Variables, now.Variables) })
	switch {
	case before.Operator == join.Deduplicate || before.StateIdentity.Kind == plan.ChangingTable: // they hold only what their identity names
		return nil
	case !sameVariables:
		return Misfit(after, "it holds marks with other variables than it would get now")
	case !widens(before, after, operator.Type.WidensTo):
		return Misfit(after, "it holds rows with a column whose type would become narrower, or another")
	}
	return nil
}

// GainsColumns says whether an heir needs a column of the rows that it holds which they lack.
func GainsColumns(before, after *plan.Node) bool {
	return after.Operator != join.Deduplicate && !slices.EqualFunc(before.Inputs, after.Inputs, func(was, now operator.Table) bool {
		return !slices.ContainsFunc(now.Schema.Names(), func(name string) bool { return !sqltree.HasName(was.Schema.Names(), name) })
	})
}
