package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/join"
)

// joining is a join of two streams while it is being planned.
type joining struct {
	join.Settings
	sides   [2]sqltree.Node
	aliases [2][]string
	// before is what each side gives the operator, and after what the operator gives the query.
	before [2]projection
	after  projection
}

// cutJoin makes an operator of a join of two streams, with a select before it on each side.
func (c *cutter) cutJoin(ctx context.Context, query, from sqltree.Node, in scope) error {
	j := &joining{sides: [2]sqltree.Node{from.Child("left"), from.Child("right")}}
	j.Outer = from.Text("join_type") != "INNER"
	kind, condition := from.Text("join_type"), from.Child("condition")
	if kind == "RIGHT" {
		slices.Reverse(j.sides[:])
	}
	if method := from.Text("ref_type"); !slices.Contains([]string{"INNER", "LEFT", "RIGHT"}, kind) || method != "REGULAR" && method != "CROSS" ||
		condition.Contains(sqltree.IsQuery) {
		return errNotRowByRow
	}
	j.aliases = [2][]string{aliasesIn(j.sides[0]), aliasesIn(j.sides[1])}
	terms := conjuncts(condition)
	if !j.Outer && keepsRowsOf(query.Child("from_table"), from) {
		terms = append(terms, j.takeFromWhere(query)...)
	}
	terms = append(terms, c.windowTimes(terms)...)
	alias := fmt.Sprint(operator.HiddenPrefix, "joined_", len(c.vertices))
	from.Become(tableReference("", alias))
	for _, term := range terms {
		j.overSides(term)
	}
	for side, aliases := range j.aliases {
		eachReference(bodyOf(query), aliases, func(n sqltree.Node, path []string) {
			column := j.before[side].add(sqltree.ColumnReference(path[:2]...), path[1])
			n["column_names"] = anys(append([]string{alias, j.after.add(sqltree.ColumnReference(join.Aliases[side], column), column)}, path[2:]...))
		})
	}
	joined, err := c.join(ctx, j, terms, in)
	if err != nil {
		return err
	}
	c.offer(joined, in)
	from.Become(tableReference(joined.relation(), alias))
	return nil
}

// join plans the selects before the operator, and the operator.
func (c *cutter) join(ctx context.Context, j *joining, terms []sqltree.Node, in scope) (_ *vertex, err error) {
	var inputs [2]*vertex
	for side, role := range []string{"left", "right"} {
		if len(j.before[side].items) == 0 {
			return nil, errNoBound
		}
		if inputs[side], err = c.rows(ctx, role, selectOf(j.before[side].items, j.sides[side], nil), in); err != nil {
			return nil, err
		}
	}
	if err := c.findBound(ctx, &j.Settings, terms, inputs); err != nil {
		return nil, err
	}
	if j.On, err = c.print(ctx, conjunction(terms)); err != nil {
		return nil, err
	}
	on, err := c.print(ctx, dialect.Unguarded(conjunction(terms)))
	if err != nil {
		return nil, err
	}
	schema, times := j.columns(inputs)
	kind := "an inner join"
	if j.Outer {
		kind = "a left join"
	}
	joined, err := c.keyed(ctx, keyedOperator{
		role: "join", name: join.Streams, settings: j.Settings, identity: operator.StateIdentity{Kind: kind}.With("condition", strings.ReplaceAll(on, operator.HiddenPrefix, "")),
		inputs: inputs[:], keys: equalColumns(terms, inputs), schema: schema,
	}, in)
	if err == nil {
		joined.Output.Timed, joined.Output.TimeColumns = true, times
	}
	return joined, err
}

// columns spells the operator's output, and says which of it is still a time column.
func (j *joining) columns(inputs [2]*vertex) (schema operator.Schema, times []string) {
	if len(j.after.items) == 0 {
		j.after.add(sqltree.ColumnReference(join.Aliases[0], j.Times[0]), "time")
	}
	for _, item := range j.after.items {
		path, name := item.Texts("column_names"), item.Text("alias")
		side := slices.Index(join.Aliases[:], path[0])
		column, _ := inputs[side].Output.Schema.Find(path[1])
		schema = append(schema, operator.Column{Name: name, Type: column.Type})
		j.Columns = append(j.Columns, fmt.Sprintf("%s.%s as %s", path[0], operator.Ident(path[1]), operator.Ident(name)))
		if path[1] == j.Times[side] && (side == 0 || !j.Outer) {
			times = append(times, name)
		}
	}
	return schema, times
}

// conjuncts lists what a condition joins with AND, and both halves of a BETWEEN.
func conjuncts(condition sqltree.Node) (terms []sqltree.Node) {
	switch condition.Text("type") {
	case "":
	case "CONJUNCTION_AND":
		for _, child := range condition.List("children") {
			terms = append(terms, conjuncts(child)...)
		}
	case "COMPARE_BETWEEN":
		for _, half := range [][2]string{{"GREATER", "lower"}, {"LESS", "upper"}} {
			terms = append(terms, sqltree.Node{
				"class": "COMPARISON", "type": "COMPARE_" + half[0] + "THANOREQUALTO", "left": condition.Child("input").Clone(), "right": condition.Child(half[1]).Clone(),
			})
		}
	default:
		terms = append(terms, condition.Clone())
	}
	return terms
}

// conjunction joins conditions with AND. It is nil for none.
func conjunction(terms []sqltree.Node) sqltree.Node {
	switch len(terms) {
	case 0:
		return nil
	case 1:
		return terms[0]
	}
	return sqltree.Node{"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": anys(terms)}
}

// reads says which sides an expression reads.
func (j *joining) reads(expression sqltree.Node) (sides [2]bool) {
	for side, aliases := range j.aliases {
		eachReference(expression, aliases, func(sqltree.Node, []string) { sides[side] = true })
	}
	return sides
}

// keepsRowsOf says whether a WHERE over a FROM clause may as well filter one part of it.
func keepsRowsOf(from, part sqltree.Node) bool {
	kind := from.Text("join_type")
	return isSame(from, part) || (kind == "INNER" || kind == "LEFT") && keepsRowsOf(from.Child("left"), part)
}

// takeFromWhere moves the comparisons of both sides out of the WHERE of an inner join, as its bound may stand there.
func (j *joining) takeFromWhere(query sqltree.Node) (taken []sqltree.Node) {
	var rest []sqltree.Node
	for _, term := range conjuncts(query.Child("where_clause")) {
		readsOthers := term.Contains(func(n sqltree.Node) bool {
			path := n.Texts("column_names")
			return sqltree.IsQuery(n) || len(path) > 0 && !hasName(slices.Concat(j.aliases[:]...), path[0])
		})

		if term.Text("class") == "COMPARISON" && j.reads(term) == [2]bool{true, true} && !readsOthers {
			taken = append(taken, term)
		} else {
			rest = append(rest, term)
		}
	}
	query["where_clause"] = conjunction(rest)
	return taken
}

// overSides rewrites a condition to read the operator's inputs. What needs one side alone is worked
// out before the join, so that an error there is blamed on the right row. Shifts of a time stay, for findBound.
func (j *joining) overSides(condition sqltree.Node) {
	condition.Walk(func(n sqltree.Node) bool {
		reads := j.reads(n)
		if n.Text("class") == "" || reads[0] == reads[1] || shifted(n) != nil || readsLambda(n) {
			return true
		}
		side := slices.Index(reads[:], true)
		become(n, join.Aliases[side], j.before[side].add(n, "value"))
		return false
	})
}

// readsLambda says whether an expression may read the parameter of a lambda around it.
func readsLambda(expression sqltree.Node) bool {
	return expression.Text("class") == "LAMBDA" || expression.Contains(func(n sqltree.Node) bool { return len(n.Texts("column_names")) == 1 })
}

// equalColumns lists, for each side, the columns that the join wants equal, and that are spelled alike when they are.
func equalColumns(terms []sqltree.Node, inputs [2]*vertex) [][]string {
	keys := make([][]string, 2)
	for _, term := range terms {
		var columns [2]operator.Column
		for _, operand := range []sqltree.Node{term.Child("left"), term.Child("right")} {
			if path := operand.Texts("column_names"); len(path) == 2 && term.Text("type") == "COMPARE_EQUAL" {
				side := slices.Index(join.Aliases[:], path[0])
				columns[side], _ = inputs[side].Output.Schema.Find(path[1])
			}
		}
		if left, right := columns[0].Type, columns[1].Type; left != "" && left == right || left.IsInteger() && right.IsInteger() {
			keys[0], keys[1] = append(keys[0], columns[0].Name), append(keys[1], columns[1].Name)
		}
	}
	return keys
}
