package incremental

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// A subquery that reads a stream becomes a join. One that reads none stays in its expression, as a lookup.

func (p *planner) isSubquery(n sqltree.Node) bool {
	return n.Text("class") == "SUBQUERY" && p.readsStream(n.Child("subquery"))
}

func queryIn(subquery expr) sqltree.Node { return subquery.Child("subquery").Child("node") }

// filter applies the terms of a WHERE to a source.
func (p *planner) filter(s source, terms, above []expr) source {
	s = s.filtered(take(&terms, func(term expr) bool { return !p.readsStream(term) })...)
	for i, term := range terms {
		s = p.filterBy(s, term, slices.Concat(above, terms[i+1:]))
	}
	return s
}

// filterBy applies one with a subquery. Where it only asks whether a row has a match, the join itself is the filter.
func (p *planner) filterBy(s source, term expr, above []expr) source {
	subquery, kind := term, logical.Semi
	if term.Text("type") == "OPERATOR_NOT" {
		subquery, kind = term.List("children")[0], logical.Anti
	}
	switch form := subquery.Text("subquery_type"); {
	case !p.isSubquery(subquery):
	case form == "EXISTS":
		return p.exists(s, queryIn(subquery), nil, joining{kind: kind}, above)
	case form == "ANY" && kind == logical.Semi:
		subject := subquery.Child("child")
		s = p.subqueries(s, []expr{subject}, append(slices.Clip(above), queryIn(subquery)))
		return p.exists(s, queryIn(subquery), &test{subject, func(values []expr) []expr { return compareAny(subquery, subject, values) }}, joining{kind: kind}, above)
	}
	if found := term.FindHere(p.isSubquery); len(found) == 1 && found[0].Text("subquery_type") == "SCALAR" {
		return p.scalar(s, found[0], term, above)
	}
	return p.subqueries(s, []expr{term}, above).filtered(term)
}

// subqueries joins those of some expressions to a source, and has the expressions read their values.
func (p *planner) subqueries(s source, expressions, above []expr) source {
	above = slices.Concat(above, expressions)
	for _, e := range expressions {
		for _, subquery := range e.FindHere(p.isSubquery) {
			query := queryIn(subquery)
			switch subquery.Text("subquery_type") {
			case "SCALAR":
				s = p.scalar(s, subquery, nil, above)
			case "EXISTS":
				replace(subquery, filler())
				s = p.exists(s, query, nil, joining{kind: logical.Mark, mark: subquery}, above)
			default:
				s = p.any(s, subquery, above)
			}
		}
	}
	return s
}

// test is what a row of a subquery must meet to count.
type test struct {
	// subject is what terms reads of the query around.
	subject expr
	terms   func(values []expr) []expr
}

// compareAny spells the comparison of IN or ANY with one row of its subquery.
func compareAny(subquery, subject expr, values []expr) (terms []expr) {
	subjects, comparison := []expr{subject}, strings.TrimPrefix(subquery.Text("comparison_type"), "COMPARE_")
	if len(values) > 1 {
		subjects = subject.Arguments()
		need(subject.Function() == "row" && len(subjects) == len(values) && comparison == "EQUAL")
	}
	for i, value := range values {
		terms = append(terms, sqltree.Compare(comparison, subjects[i], value))
	}
	return terms
}

// exists joins a source to the rows of a subquery, or to those that pass a test, to find whether it has any.
func (p *planner) exists(s source, query sqltree.Node, t *test, j joining, above []expr) source {
	want, around := demand{columns: []string{}}, above
	if t != nil {
		want, around = demand{}, append(slices.Clip(above), t.subject)
	}
	c := p.correlate(s, query, correlation{alias: p.alias("subquery"), want: want, anyCondition: true}, around)
	need(c.otherwise == nil)
	if j.on = c.on; t != nil {
		j.on = append(j.on, t.terms(c.values)...)
	}
	c.right = c.right.filtered(take(&j.on, func(term expr) bool { return p.isMovable(term) && !reads(term, c.left.aliases()) })...)
	j.sides = [2]source{c.left, c.right}
	return p.join(j, above)
}

// any works out IN or ANY where it matters whether the answer is false or NULL. It is NULL if no row matches, and a NULL was compared.
func (p *planner) any(s source, subquery expr, above []expr) source {
	original := subquery.Clone()
	subject, query := original.Child("child"), queryIn(original)
	replace(subquery, filler())
	s = p.subqueries(s, []expr{subject}, append(slices.Clip(above), query))
	columns := p.columnsOf(query)
	if !reads(query, s.aliases()) { // it is asked several questions, and planned once
		query = logical.Tree(selectAll(p.materialize("subquery", p.query(p.lower(query), demand{})), columns, p.alias("values")).node)
	}
	var marks []expr
	ask := func(terms func(values []expr) []expr) {
		marks = append(marks, filler())
		s = p.exists(s, query.Clone(), &test{subject, terms}, joining{kind: logical.Mark, mark: marks[len(marks)-1]}, slices.Concat(above, marks, []expr{subject, query}))
	}
	ask(func(values []expr) []expr { return compareAny(original, subject, values) })
	if len(columns) > 1 || p.typesOf(s, subject)[0].IsNested() {
		ask(func(values []expr) []expr {
			return []expr{p.sql("$1 is null", sqltree.And(compareAny(original, subject, values)))}
		})
		replace(subquery, p.sql("case when $1 then true when $2 then null else false end", marks...))
		return s
	}
	ask(func(values []expr) []expr { return []expr{p.sql("$1 is null", values[0])} })
	ask(func([]expr) []expr { return nil })
	replace(subquery, p.sql("case when $1 then true when $2 or $3 and $4 is null then null else false end", append(marks, subject)...))
	return s
}

// columnsOf names the result of a query.
func (p *planner) columnsOf(query sqltree.Node) []string {
	for query.List("children") != nil && len(query.List("select_list")) == 0 {
		query = query.List("children")[0]
	}
	return namesOf(query.List("select_list"))
}

// scalar joins the one value of a subquery to a source. If filter is set, it is the term of a WHERE that holds the subquery, and is applied.
func (p *planner) scalar(s source, subquery, filter expr, above []expr) source {
	around := above
	if filter != nil {
		around = append(slices.Clip(above), filter)
	}
	c := p.correlate(s, queryIn(subquery), correlation{alias: p.alias("subquery")}, around)
	value, isSingle := c.values[0], c.isSingle
	if !isSingle {
		value = p.single(c)
	}
	otherwise := p.sql("cast(null as " + string(p.typesOf(c.right, value)[0]) + ")")
	if c.otherwise != nil {
		otherwise = c.otherwise[0]
	}
	j := joining{kind: logical.Left, sides: [2]source{c.left, c.right}, on: c.on}
	if isSingle && filter != nil && p.failsWith(filter, subquery, otherwise, c.isTotal) {
		replace(subquery, value)
		j.kind, j.on = logical.Inner, append(j.on, filter)
		return p.join(j, above)
	}
	if c.otherwise != nil {
		value = p.sql("case when $1 then $2 else $3 end", c.found, value, otherwise)
	}
	replace(subquery, value)
	if s = p.join(j, around); filter != nil {
		return s.filtered(filter)
	}
	return s
}

// failsWith says whether a comparison drops every row that has no partner in a subquery, which then has another value.
// To find out it puts that value in the subquery's place, so the caller must replace the subquery after it.
func (p *planner) failsWith(filter, subquery, otherwise expr, isTotal bool) bool {
	comparison, operands := filter.Comparison()
	if comparison == "" || strings.Contains(comparison, "DISTINCT") {
		return false
	}
	operand := operands[slices.IndexFunc(operands[:], p.readsStream)]
	replace(subquery, otherwise)
	return isTotal || p.isNull(operand)
}

// lateral joins a source to a subquery in the FROM clause that reads it.
func (p *planner) lateral(left source, right *logical.Derived, j joining, above []expr) source {
	query := logical.Tree(right.Input)
	c := p.correlate(left, query, correlation{alias: right.Alias, anyCondition: true}, slices.Concat(above, j.on))
	j.sides = [2]source{c.left, c.right}
	if c.otherwise == nil {
		j.on = append(j.on, c.on...)
		return p.join(j, above)
	}
	// An aggregate has a row even where no row matches.
	need(j.kind == logical.Inner || j.kind == logical.Left && len(j.on) == 0)
	columns, after := p.columnsOf(query), j.on
	above = slices.Concat(above, after)
	for _, e := range above {
		for _, reference := range referencesTo(e, right.Alias) {
			if i := slices.Index(columns, reference.ColumnName()); i >= 0 {
				replace(reference, p.sql("case when $1 then $2 else $3 end", c.found, reference, c.otherwise[i]))
			}
		}
	}
	j.kind, j.on = logical.Left, c.on
	return p.filter(p.join(j, above), after, above)
}

func referencesTo(e expr, aliases ...string) (found []expr) {
	e.EachReference(aliases, func(reference expr, _ []string) { found = append(found, reference) })
	return found
}
