package logical

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Analysis is what is known of a whole plan.
type Analysis struct {
	Root Node
	// used has the columns of scans that are needed whichever of the result's are.
	used map[Origin]bool
	// variesSeen counts the uses of columns that an upsert may change.
	variesSeen int
}

// Analyse works out the [Properties] of every node of a plan, from its scans up.
func Analyse(root Node) *Analysis {
	a := &Analysis{Root: root, used: map[Origin]bool{}}
	a.node(root, nil)
	return a
}

// Output is the properties of the plan's result, whose columns DuckDB has described.
func (a *Analysis) Output(schema operator.Schema) Properties {
	root := PropertiesOf(a.Root)
	output := root
	output.Columns = make([]Column, len(schema))
	for i, described := range schema {
		column, found := root.Column(described.Name)
		if len(root.Columns) == len(schema) {
			column = root.Columns[i]
		} else if !found {
			column.Varies = root.Change != AppendOnly
		}
		column.Name, column.Type, column.Table, column.computed = described.Name, described.Type, "", nil
		output.Columns[i] = column
	}
	return output
}

// Needs lists the columns of scans that the plan reads in order to give those of its result that are wanted.
func (a *Analysis) Needs(schema operator.Schema, wanted func(name string) bool) map[Origin]bool {
	needs, columns := &Analysis{used: maps.Clone(a.used)}, PropertiesOf(a.Root).Columns
	for i, column := range columns {
		if len(columns) != len(schema) || wanted(schema[i].Name) {
			needs.use(column)
		}
	}
	return needs.used
}

// node analyses a node and all beneath it. outer has the columns that a subquery may read of the queries around it.
func (a *Analysis) node(n Node, outer *scope) Properties {
	var p Properties
	if with, ok := n.(*With); ok {
		for _, cte := range with.CTEs {
			a.node(cte.Query, outer)
		}
	}
	if inputs := Inputs(n); inputs != nil {
		p = a.node(*inputs[0], outer)
	}
	in := &scope{p.Columns, outer}
	switch n := n.(type) {
	case *Scan:
		p = scanned(n)
	case *Derived:
		p.Columns = aliased(p.Columns, n.Alias, n.syntax.Texts("column_name_alias"))
	case *Opaque:
		varies := a.evaluate(in, n.syntax)
		for _, name := range n.syntax.Texts("column_name_alias") {
			p.Columns = append(p.Columns, Column{Table: n.syntax.Alias(), Name: name, Varies: varies})
		}
	case *Join:
		p = a.join(n, p, in)
	case *Filter:
		if a.evaluate(in, n.Condition) {
			p.Change = Retracts
		}
	case *Aggregate:
		p = a.aggregate(n, p, in)
	case *Over:
		a.evaluate(in, n.Calls...)
		for _, call := range n.Calls {
			p.Columns = append(slices.Clip(p.Columns), Column{computed: call, Varies: p.Endless})
		}
		p.needsAllRows()
	case *Project:
		p = a.project(n, p, in)
	case *Distinct:
		a.modifier(n.Input, in, n.On...)
		if len(n.On) > 0 || p.Change != AppendOnly {
			p.needsAllRows()
		}
	case *Rank:
		a.modifier(n.Input, in, append(slices.Clip(n.Order), n.Limit)...)
		p.needsAllRows()
	case *Union:
		p = a.union(n, p, outer)
	}
	for _, subquery := range n.base().Subqueries {
		inner := a.node(subquery, in)
		a.use(inner.Columns...)
		if inner.Endless {
			p.Endless, p.Change = true, Retracts
		}
	}
	p.Stream = readsStream(n)
	n.base().Properties = p
	return p
}

// needsAllRows is for a node whose result over some rows need not be part of its result over more.
func (p *Properties) needsAllRows() {
	if p.Endless {
		p.Change = Retracts
	}
	p.Columns = timeless(p.Columns)
}

func scanned(n *Scan) (p Properties) {
	if n.CTE != nil {
		p = PropertiesOf(n.CTE.Query)
		p.Columns = aliased(p.Columns, "", n.CTE.syntax.Texts("aliases"))
	} else {
		p = n.Source
		p.Columns = slices.Clone(p.Columns)
		for i, column := range p.Columns {
			p.Columns[i].origins = []Origin{{strings.ToLower(n.Table), strings.ToLower(column.Name)}}
		}
	}
	p.Columns = aliased(p.Columns, cmp.Or(n.Alias, n.Table), n.syntax.Texts("column_name_alias"))
	return p
}

// aliased is columns as a FROM clause offers them: under a table's alias, and the first ones under other names.
func aliased(columns []Column, table string, names []string) []Column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].Table = table
		if i < len(names) {
			columns[i].Name = names[i]
		}
	}
	return columns
}

// join is given the left side, and adds the right side's columns to the scope.
func (a *Analysis) join(n *Join, left Properties, in *scope) Properties {
	// The right side may read the left, and USING reads both without an expression.
	seen := a.variesSeen
	right := a.node(n.Sides[1], in)
	matchVaries := !right.Stream && a.variesSeen > seen
	if atMost, atLeast := OneRow(n.Sides[1]); matchVaries && atMost && (atLeast || n.Kind == Left) {
		// Each row keeps its one partner, whose values change with it.
		matchVaries, right.Change, right.Columns = false, AppendOnly, slices.Clone(right.Columns)
		for i := range right.Columns {
			right.Columns[i].Varies = true
		}
	}
	in.columns = slices.Concat(left.Columns, right.Columns)
	if n.Method == "natural" || len(n.syntax.Texts("using_columns")) > 0 {
		seen = a.variesSeen
		a.use(in.columns...)
		matchVaries = matchVaries || a.variesSeen > seen
	}
	p := Properties{Endless: left.Endless || right.Endless, Change: max(left.Change, right.Change)}
	// A row that goes out for want of a match is taken back when one comes, unless its time bound has passed.
	padded := [2]bool{n.Kind != Inner && n.Kind != Left && n.Kind != Semi && n.Kind != Anti && n.Kind != Mark, n.Kind != Inner && n.Kind != Right && n.Kind != Semi}
	bounded := n.Times[0] != ""
	if a.evaluate(in, n.On) || matchVaries || !bounded && (padded[0] && left.Endless || padded[1] && right.Endless) {
		p.Change = Retracts
	}
	var ids clocks
	for i, side := range [2]Properties{left, right} {
		if i == 1 && (n.Kind == Semi || n.Kind == Anti) {
			break
		}
		isOnlyStream := side.Stream && left.Stream != right.Stream
		time, _ := side.Column(n.Times[i])
		for _, column := range side.Columns {
			if padded[i] || !isOnlyStream && (!bounded || column.Clock.ID != time.Clock.ID) {
				column.Clock = Clock{}
			}
			column.Clock = ids.renumbered(column.Clock, i)
			if !isOnlyStream {
				column.KeyPart = ""
			}
			p.Columns = append(p.Columns, column)
		}
		if isOnlyStream && side.Key != nil {
			p.Key = &Key{Parts: side.Key.Parts, Unique: side.Key.Unique && (n.Kind == Semi || n.Kind == Anti)}
		}
	}
	return p
}

// OneRow says whether a plan gives at most one row, and at least one, whatever its tables hold.
func OneRow(n Node) (atMost, atLeast bool) {
	switch n := n.(type) {
	case *Opaque:
		isEmpty := n.syntax.Text("type") == "EMPTY"
		return isEmpty, isEmpty
	case *Aggregate:
		isTotal := len(n.Keys) == 0 && !n.HasSets()
		return isTotal, isTotal
	case *Rank:
		return n.Limit.Child("limit").Literal() == "1" && n.Limit.Text("limit_type") != "PERCENTAGE", false
	case *Filter:
		atMost, _ = OneRow(n.Input)
	case *Derived:
		return OneRow(n.Input)
	case *Project:
		if !slices.ContainsFunc(n.Items, func(item Expr) bool { return item.Contains(sqltree.IsUnnest) }) {
			return OneRow(n.Input)
		}
	}
	return atMost, false
}

func (a *Analysis) aggregate(n *Aggregate, input Properties, in *scope) Properties {
	p := Properties{Endless: input.Endless, Key: &Key{Unique: !n.HasSets()}}
	a.evaluate(in, slices.Concat(n.Keys, n.Calls, []Expr{n.results})...)
	switch {
	case input.Change != AppendOnly:
		p.Change = Retracts
	case input.Endless && n.Window == nil:
		p.Change = Upserts
	}
	for i, key := range n.Keys {
		column := Column{Name: cmp.Or(key.Alias(), key.ColumnName()), computed: key}
		if read, whole := in.resolve(key); whole {
			column.Table, column.Type = read[0].Table, read[0].Type
		}
		switch w, clock := n.Window, in.clock(key); {
		case w == nil:
		case w.Regroups != nil && clock.ID == in.clock(w.Regroups).ID:
			column.Clock = clock
		case w.Regroups == nil && sqltree.Same(key, w.Column):
			column.Clock = Clock{ID: 1, Form: WholeWindow, OfWindow: true, Size: w.Size, OnWallClock: w.OnWallClock}
		}
		// A constant tells no groups apart. A call may, as rand() and now() do.
		if !sqltree.IsConstant(key) || key.Contains(sqltree.IsCall) {
			column.KeyPart = cmp.Or(column.Name, fmt.Sprint("key ", i+1))
			if slices.Contains(p.Key.Parts, column.KeyPart) {
				column.KeyPart = fmt.Sprint("key ", i+1)
			}
			column.MadeOf, p.Key.Parts = []string{column.KeyPart}, append(p.Key.Parts, column.KeyPart)
		}
		p.Columns = append(p.Columns, column)
	}
	for _, call := range n.Calls {
		p.Columns = append(p.Columns, Column{Name: call.Alias(), computed: call, Varies: p.Change != AppendOnly})
	}
	return p
}

func (a *Analysis) project(n *Project, p Properties, in *scope) Properties {
	// An item may read an earlier one by its alias, where no column has that name.
	earlier := &scope{outer: in.outer}
	for _, item := range n.Items {
		earlier.columns = append(earlier.columns, a.selected(item, &scope{in.columns, earlier})...)
		if item.FindHere(sqltree.IsUnnest) != nil {
			p.Key = nil
		}
	}
	// So may the filter beneath the list.
	if filter, ok := n.Input.(*Filter); ok && a.evaluate(&scope{in.columns, earlier}, filter.Condition) {
		p.Change = Retracts
	}
	if p.Key == nil && p.Change == Upserts {
		p.Change = Retracts // nothing says which rows a new one replaces
	}
	p.Columns = earlier.columns
	return p
}

// modifier notes what a DISTINCT or an ORDER BY reads: the result, and the columns beneath its select list too.
func (a *Analysis) modifier(input Node, result *scope, expressions ...Expr) {
	a.use(result.columns...)
	if project, ok := clause[*Project](input); ok {
		a.evaluate(&scope{PropertiesOf(project.Input).Columns, result.outer}, expressions...)
	}
}

// union is given the first side, whose names the result has.
func (a *Analysis) union(n *Union, first Properties, outer *scope) Properties {
	p := Properties{Columns: slices.Clone(first.Columns)}
	for place, input := range n.Sides {
		side := first
		if place > 0 {
			side = a.node(input, outer)
		}
		aligned := len(side.Columns) == len(first.Columns)
		if !aligned || n.ByName || !n.All || n.Operation != "union" {
			a.use(slices.Concat(first.Columns, side.Columns)...)
		}
		p.Endless = p.Endless || side.Endless
		if side.Change != AppendOnly || side.Endless && n.Operation == "except" {
			p.Change = Retracts
		}
		var ids clocks
		for i, column := range p.Columns {
			var other Column
			if n.ByName {
				other, _ = side.Column(column.Name)
			} else if aligned {
				other = side.Columns[i]
			}
			p.Columns[i] = Column{Name: column.Name, Clock: ids.united(column.Clock, other.Clock), Varies: column.Varies || other.Varies, origins: union(column.origins, other.origins)}
		}
	}
	return p
}
