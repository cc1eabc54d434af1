package logical

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// Print shows a plan that has been analysed: a line for each node, with its inputs indented beneath it.
// It names the columns that an expression reads, and leaves the expression itself to the SQL.
func Print(root Node) string {
	var text strings.Builder
	var write func(n Node, indent string)
	write = func(n Node, indent string) {
		if line := describe(n); line != "" {
			text.WriteString(indent + line + notes(PropertiesOf(n)) + "\n")
			indent += "  "
		}
		for _, input := range Inputs(n) {
			write(*input, indent)
		}
		for _, subquery := range n.base().Subqueries {
			text.WriteString(indent + "subquery\n")
			write(subquery, indent+"  ")
		}
		if with, ok := n.(*With); ok {
			read := slices.Collect(All(with))
			for _, cte := range with.CTEs {
				if slices.Contains(read, cte.Query) {
					text.WriteString(indent + "with " + cte.Name + "\n")
					write(cte.Query, indent+"  ")
				}
			}
		}
	}
	write(root, "")
	return strings.TrimSuffix(text.String(), "\n")
}

// Chain shows a plan together with that of a table which it scans, once the two have been fused. Both are from [Print].
func Chain(plan, table, ofTable string) string {
	own, earlier, _ := strings.Cut(ofTable, "\nwith ")
	plan += "\nwith " + table + "\n  " + strings.ReplaceAll(own, "\n", "\n  ")
	if earlier != "" {
		plan += "\nwith " + earlier
	}
	return plan
}

// describe is "" for a node that only gives names.
func describe(n Node) string {
	switch n := n.(type) {
	case *Scan:
		return "scan " + n.Table
	case *Opaque:
		return strings.ToLower(strings.ReplaceAll(cmp.Or(n.syntax.Child("function").Function(), n.syntax.Text("type")), "_", " "))
	case *Sample:
		return "sample"
	case *Join:
		return string(n.Kind) + " join" + list(" on ", reads(n.On)) + list(", bounded by ", slices.Compact(slices.DeleteFunc(slices.Clone(n.Times[:]), isEmpty)))
	case *Filter:
		if n.Condition != nil {
			return "filter" + list(" on ", reads(n.Condition))
		}
	case *Aggregate:
		return "aggregate" + list(" ", functions(n.Calls)) + list(" by ", reads(n.Keys...))
	case *Over:
		return "over" + list(" ", functions(n.Calls))
	case *Project:
		names := make([]string, len(n.Columns))
		for i, column := range n.Columns {
			names[i] = cmp.Or(column.Name, "?")
		}
		return "project" + list(" ", names)
	case *Distinct:
		return "distinct" + list(" on ", reads(n.On...))
	case *Rank:
		if n.Limit != nil {
			return "rank" + list(" by ", reads(n.Order...)) + ", with a limit"
		}
		return "rank" + list(" by ", reads(n.Order...))
	case *Union:
		if n.All {
			return n.Operation + " all"
		}
		return n.Operation
	}
	return ""
}

func notes(p Properties) string {
	if !p.Stream {
		return ""
	}
	var all []string
	if names, ok := p.KeyColumns(); ok {
		all = append(all, cmp.Or(list("key ", names), "one row"))
	}
	all = append(all, list("time ", p.TimeColumns()), [...]string{Upserts: "upserts", Retracts: "retracts"}[p.Change])
	if all = slices.DeleteFunc(all, isEmpty); len(all) == 0 {
		return ""
	}
	return "  [" + strings.Join(all, "; ") + "]"
}

func isEmpty(text string) bool { return text == "" }

func list(prefix string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return prefix + strings.Join(items, ", ")
}

// reads names the columns of tables in some expressions. A name without a table may be a lambda's parameter.
func reads(expressions ...Expr) (names []string) {
	for _, expression := range expressions {
		isColumn := func(n Expr) bool {
			return len(n.Path()) > 1 || len(n.Path()) == 1 && !expression.Contains(sqltree.IsLambda)
		}
		for _, reference := range expression.FindHere(isColumn) {
			names = union(names, []string{reference.ColumnName()})
		}
	}
	return names
}

func functions(calls []Expr) (names []string) {
	for _, call := range calls {
		names = union(names, []string{call.Function()})
	}
	return names
}
