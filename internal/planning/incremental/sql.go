package incremental

import (
	"cmp"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

type expr = logical.Expr

// source is a FROM clause that goes row by row, with the terms of a WHERE.
type source struct {
	from   logical.Node
	where  []expr
	stream bool
	// order is that of a sorted table, for as long as nothing is joined to it.
	order []sorting
}

type sorting struct {
	by expr
	packed.Order
}

func (s source) aliases() []string { return logical.Aliases(s.from) }

func (s source) filtered(terms ...expr) source {
	s.where = slices.Concat(s.where, terms)
	return s
}

func (s source) selecting(items ...expr) *logical.Project {
	return &logical.Project{Input: &logical.Filter{Input: s.from, Condition: sqltree.And(s.where)}, Items: items}
}

func (s source) orderTerms() (terms []expr) {
	for _, term := range s.order {
		terms = append(terms, term.by)
	}
	return terms
}

// scan reads a table under an alias.
func scan(t Table, alias string) source {
	s := source{from: &logical.Scan{Table: t.Relation, Alias: alias}, stream: true}
	for _, term := range t.Order {
		s.order = append(s.order, sorting{sqltree.ColumnReference(alias, term.Column), term.Order})
	}
	return s
}

// derived reads a query under an alias.
func (p *planner) derived(r rows, alias string) source {
	s := scan(Table{Order: r.order}, alias)
	s.from, s.stream = logical.Subquery(r.node, alias), p.readsStream(logical.Syntax(r.node))
	return s
}

// references reads columns of a table, each under its own name.
func references(alias string, names ...string) (items []expr) {
	for _, name := range names {
		items = append(items, sqltree.ColumnReference(alias, name).Named(name))
	}
	return items
}

func namesOf(items []expr) (names []string) {
	for _, item := range items {
		names = append(names, item.Alias())
	}
	return names
}

// replace makes an expression another, under its alias.
func replace(old, with expr) { old.Become(with.Named(old.Alias())) }

// reads says whether an expression reads a column of one of some tables.
func reads(e expr, aliases []string) (found bool) {
	e.EachReference(aliases, func(expr, []string) { found = true })
	return found
}

// carry adds the columns that some expressions read of tables to a projection, and has them read what rename makes of each.
func carry(expressions []expr, aliases []string, list *logical.Projection, rename func(column string) []string) {
	for _, e := range expressions {
		e.EachReference(aliases, func(reference expr, path []string) {
			reference.ReadColumn(append(rename(list.Add(sqltree.ColumnReference(path[:2]...), "value")), path[2:]...)...)
		})
	}
}

// keep is carry for an operator that passes columns on under their names. It lists them.
func keep(expressions []expr, from source, list *logical.Projection, alias string) (kept []string) {
	carry(expressions, from.aliases(), list, func(column string) []string {
		kept = appendNew(kept, column)
		return []string{alias, column}
	})
	return kept
}

func appendNew(names []string, more ...string) []string {
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func addAll(list *logical.Projection, fallback string, expressions ...expr) (names []string) {
	for _, e := range expressions {
		names = append(names, list.Add(e, fallback))
	}
	return names
}

// filler is a column for a table that has none, as SQL wants one.
func filler() expr { return sqltree.Constant("INTEGER", "1") }

// table plans the select that gives an operator some expressions over a source. A changing table that has them already needs none.
// Any other gets one, so that its source need not decode, nor send, the rest.
func (p *planner) table(role string, from source, list *logical.Projection) Table {
	if direct, ok := from.from.(*logical.Scan); ok && len(from.where) == 0 {
		t := p.tables[strings.ToLower(direct.Table)]
		isComputed := func(item expr) bool {
			column, found := t.Column(item.Alias())
			return !found || !slices.Equal(item.Path(), []string{direct.Alias, column.Name}) || column.Name != item.Alias()
		}
		if t.Stream && (t.changes() || len(list.Items) == len(t.Columns)) && !slices.ContainsFunc(list.Items, isComputed) {
			return t
		}
	}
	if len(list.Items) == 0 {
		list.Add(filler(), "row")
	}
	return p.add(p.graph.Select(role, p.tree(from.selecting(list.Items...))))
}

// materialize plans a query's rows as a table that has them under their names, and perhaps more.
func (p *planner) materialize(role string, r rows) Table {
	var t Table
	if project, ok := r.node.(*logical.Project); ok {
		if filter, ok := project.Input.(*logical.Filter); ok {
			t = p.table(role, source{from: filter.Input, where: sqltree.Conjuncts(filter.Condition)}, &logical.Projection{Items: project.Items})
		}
	}
	if t.Relation == "" {
		t = p.add(p.graph.Select(role, p.tree(r.node)))
	}
	t.Order = r.order
	return t
}

// tree is a plan as a query that can stand alone.
func (p *planner) tree(n logical.Node) sqltree.Node { return p.withShared(logical.Tree(n)) }

func (p *planner) withShared(query sqltree.Node) sqltree.Node {
	for _, definition := range slices.Backward(p.shared) {
		if countReads(query, definition.Text("key")) > 0 {
			query["cte_map"] = sqltree.Node{"map": sqltree.List(slices.Insert(query.Child("cte_map").List("map"), 0, definition.Clone()))}
		}
	}
	return query
}

// properties is what can be told of some expressions over a source.
func (p *planner) properties(from source, items ...expr) logical.Properties {
	return logical.PropertiesOf(logical.Analyse(p.lower(p.tree(from.selecting(items...)))).Root)
}

// overNothing spells a query with all of its tables empty.
func (p *planner) overNothing(query sqltree.Node) string {
	var tables []string
	query.Walk(func(n sqltree.Node) bool {
		if t, known := p.tables[strings.ToLower(n.Table())]; known {
			tables = appendNew(tables, operator.Ident(t.Relation)+" as ("+t.Schema().Empty()+")")
		}
		return true
	})
	text := "from (" + must(sqltree.Print(p.ctx, p.db, query)) + ")"
	if tables == nil {
		return text
	}
	return "with " + strings.Join(tables, ", ") + " " + text
}

// describe gives a query's columns. One that DuckDB refuses has been cut in the wrong place.
func (p *planner) describe(query sqltree.Node) operator.Schema {
	schema, err := p.db.Describe(p.ctx, p.overNothing(query))
	need(must(err == nil, p.ctx.Err()))
	return schema
}

func (p *planner) typesOf(from source, items ...expr) (types []operator.Type) {
	if len(items) == 0 {
		return nil
	}
	for _, column := range p.describe(p.tree(from.selecting(items...))) {
		types = append(types, column.Type)
	}
	return types
}

// evaluate gives the value of a query over empty tables as text. ok is false if it has none, or fails.
func (p *planner) evaluate(query sqltree.Node) (value sql.NullString, ok bool) {
	err := p.db.QueryRowContext(p.ctx, "select v::varchar from ("+p.overNothing(query)+") t(v)").Scan(&value)
	return value, must(err == nil, p.ctx.Err())
}

// constant is evaluate for an expression that reads nothing.
func (p *planner) constant(e expr) (sql.NullString, bool) {
	if !p.isSteady(e) || p.readsStream(e) {
		return sql.NullString{}, false
	}
	return p.evaluate(logical.Tree(&logical.Project{Input: logical.NoTable(), Items: []expr{e}}))
}

// isNull says that an expression is the constant NULL.
func (p *planner) isNull(e expr) bool {
	value, isConstant := p.constant(e)
	return isConstant && !value.Valid
}

// sql is an expression in which $1, $2 and so on stand for copies of others.
func (p *planner) sql(template string, arguments ...expr) expr {
	if p.templates[template] == nil {
		p.templates[template] = must(sqltree.ParseExpression(p.ctx, p.db, template))
	}
	e := p.templates[template].Clone()
	e.Walk(func(n sqltree.Node) bool {
		if n.Text("class") != "PARAMETER" {
			return true
		}
		n.Become(arguments[must(strconv.Atoi(n.Text("identifier")))-1].Named(""))
		return false
	})
	return e
}

// cast gives an expression a type, unless it has that.
func (p *planner) cast(e expr, from, to operator.Type) expr {
	if from == to || to == operator.Void {
		return e
	}
	return p.sql("cast($1 as "+string(to)+")", e).Named(e.Alias())
}

// listed names some columns for people.
func listed(names []string, none string) string { return cmp.Or(strings.Join(names, ", "), none) }
