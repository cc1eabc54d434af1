package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/join"
)

// joining is a join of two streams while it is being planned. A right join has been turned into a left one.
type joining struct {
	join.Settings
	kind    logical.JoinKind
	sides   [2]logical.Node
	aliases [2][]string
	// terms is the conjuncts of the condition.
	terms []logical.Expr
	// before is what each side gives the operator, and after what the operator gives the query.
	before [2]logical.Projection
	after  logical.Projection
}

// joinKinds has, for each, the kind of its state, and what its operator decides of a row beside its pairs.
var joinKinds = map[logical.JoinKind]struct {
	identity string
	decides  join.Kind
}{
	logical.Inner: {"an inner join", ""}, logical.Left: {"a left join", ""}, logical.Full: {"a full join", join.Full},
	logical.Semi: {"a semi join", join.Semi}, logical.Anti: {"an anti join", join.Anti}, logical.Mark: {"a mark join", join.Mark},
}

// cutJoin makes an operator of a join of two streams, with a select before it on each side.
func (c *cutter) cutJoin(ctx context.Context, at site) error {
	node, ok := (*at.node).(*logical.Join)
	if !ok || !logical.PropertiesOf(node.Sides[0]).Stream || !logical.PropertiesOf(node.Sides[1]).Stream {
		return nil
	}
	if node.Method != "regular" && node.Method != "cross" {
		return errNotRowByRow
	}
	j := &joining{kind: node.Kind, sides: node.Sides, terms: sqltree.Conjuncts(node.On)}
	if j.kind == logical.Right {
		j.kind = logical.Left
		slices.Reverse(j.sides[:])
	}
	j.Outer, j.Kind = j.kind == logical.Left, joinKinds[j.kind].decides
	j.aliases = [2][]string{logical.Aliases(j.sides[0]), logical.Aliases(j.sides[1])}
	if j.kind == logical.Inner && at.filter != nil {
		j.takeComparisons(at.filter)
	}
	logical.Analyse(at.scoped(node))
	c.keepFormat1Terms(ctx, j.terms)
	j.boundWindows()
	for _, term := range j.terms {
		j.overSides(term)
	}

	// The operator gives the columns that the rest of the SELECT reads, so the join goes before those are looked for.
	alias := fmt.Sprint(operator.HiddenPrefix, "joined_", len(c.vertices))
	*at.node = &logical.Scan{Alias: alias}
	for side, aliases := range j.aliases {
		logical.EachReference(at.project, aliases, func(reference logical.Expr, path []string) {
			if side == 1 && j.kind == logical.Mark {
				reference.ReadColumn(alias, j.after.Add(sqltree.ColumnReference(join.Aliases[0], join.MatchedColumn), "matched"))
				return
			}
			given := j.before[side].Add(sqltree.ColumnReference(path[:2]...), path[1])
			column := j.after.Add(sqltree.ColumnReference(join.Aliases[side], given), given)
			reference.ReadColumn(append([]string{alias, column}, path[2:]...)...)
		})
	}
	joined, err := c.join(ctx, j, at)
	if err != nil {
		return err
	}
	*at.node = c.scan(joined, alias)
	return nil
}

// join plans the selects before the operator, and the operator.
func (c *cutter) join(ctx context.Context, j *joining, at site) (_ *vertex, err error) {
	var inputs [2]*vertex
	for side, role := range []string{"left", "right"} {
		if len(j.before[side].Items) == 0 {
			return nil, errNoBound
		}
		if inputs[side], err = c.rows(ctx, role, at.scoped(&logical.Project{Input: j.sides[side], Items: j.before[side].Items})); err != nil {
			return nil, err
		}
	}
	if err := c.findBound(ctx, j, inputs); err != nil {
		return nil, err
	}
	condition := sqltree.And(j.terms)
	if j.On, err = c.print(ctx, condition); err != nil {
		return nil, err
	}
	unguarded, err := c.print(ctx, dialect.Unguarded(condition))
	if err != nil {
		return nil, err
	}
	identity := operator.StateIdentity{Kind: joinKinds[j.kind].identity}
	if j.Kind != "" {
		j.Covered = covered(inputs)
	} else if load := latenessOf(inputs[:]...); load != nil && !j.Outer {
		j.Lateness, identity = load.Time.Lateness.Microseconds(), identity.With("allowedLateness", load.Time.Lateness.String())
	}
	schema, keys := j.columns(inputs), j.equalColumns(inputs)
	joined, err := c.keyed(ctx, keyedOperator{
		role: "join", name: join.Streams, settings: j.Settings, identity: identity.With("condition", strings.ReplaceAll(unguarded, operator.HiddenPrefix, "")),
		inputs: inputs[:], aliases: join.Aliases, keys: keys, schema: schema, inOrder: j.kind == logical.Anti,
		plan: func(sides []logical.Node) logical.Node {
			return &logical.Project{Items: j.after.Items, Input: &logical.Join{Sides: [2]logical.Node(sides), Kind: j.kind, On: condition, Times: j.Times}}
		},
	})
	if err != nil {
		return nil, err
	}
	joined.Output.Timed, joined.Output.TimeColumns = true, joined.lineage.TimeColumns()
	if j.kind == logical.Anti { // the others give rows as their matches come
		var passed []string
		for _, item := range j.after.Items {
			passed = append(passed, item.ColumnName())
		}
		joined.noteSplit(keys[0], passed)
	}
	return joined, nil
}

// columns spells the operator's output.
func (j *joining) columns(inputs [2]*vertex) (schema operator.Schema) {
	if len(j.after.Items) == 0 {
		j.after.Add(sqltree.ColumnReference(join.Aliases[0], j.Times[0]), "time")
	}
	for _, item := range j.after.Items {
		side, column := inputColumn(item, inputs)
		if item.ColumnName() == join.MatchedColumn {
			column = operator.Column{Name: join.MatchedColumn, Type: operator.Boolean}
		}
		schema = append(schema, operator.Column{Name: item.Alias(), Type: column.Type})
		j.Columns = append(j.Columns, fmt.Sprintf("%s.%s as %s", join.Aliases[side], operator.Ident(column.Name), operator.Ident(item.Alias())))
	}
	return schema
}

// inputColumn finds the column of the operator's inputs that an expression is. side is -1 if it is none.
func inputColumn(expression logical.Expr, inputs [2]*vertex) (side int, column operator.Column) {
	path := expression.Path()
	if len(path) != 2 {
		return -1, column
	}
	if side = slices.Index(join.Aliases[:], path[0]); side >= 0 {
		column, _ = inputs[side].Output.Schema.Find(path[1])
	}
	return side, column
}

// reads says which sides an expression reads.
func (j *joining) reads(expression logical.Expr) (sides [2]bool) {
	for side, aliases := range j.aliases {
		expression.EachReference(aliases, func(logical.Expr, []string) { sides[side] = true })
	}
	return sides
}

// takeComparisons moves those of both sides out of the WHERE of an inner join, as its bound may stand there.
func (j *joining) takeComparisons(where *logical.Filter) {
	var rest []logical.Expr
	for _, term := range sqltree.Conjuncts(where.Condition) {
		readsOthers := term.Contains(func(n sqltree.Node) bool {
			return sqltree.IsQuery(n) || len(n.Path()) > 0 && !sqltree.HasName(slices.Concat(j.aliases[:]...), n.Path()[0])
		})
		if comparison, _ := term.Comparison(); comparison != "" && j.reads(term) == [2]bool{true, true} && !readsOthers {
			j.terms = append(j.terms, term)
		} else {
			rest = append(rest, term)
		}
	}
	where.Condition = sqltree.And(rest)
}

// overSides rewrites a condition to read the operator's inputs. What needs one side alone is worked
// out before the join, so that an error there is blamed on the right row. Shifts of a time stay, for findBound.
func (j *joining) overSides(condition logical.Expr) {
	condition.Walk(func(n sqltree.Node) bool {
		reads := j.reads(n)
		if !sqltree.IsExpression(n) || reads[0] == reads[1] || shifted(n) != nil || readsLambda(n) {
			return true
		}
		side := slices.Index(reads[:], true)
		n.ReadColumn(join.Aliases[side], j.before[side].Add(n, "value"))
		return false
	})
}

// readsLambda says whether an expression may read the parameter of a lambda around it.
func readsLambda(expression logical.Expr) bool {
	return sqltree.IsLambda(expression) || expression.Contains(func(n sqltree.Node) bool { return len(n.Path()) == 1 })
}

// equalColumns lists, for each side, the columns that the join wants equal, and that are spelled alike when they are.
func (j *joining) equalColumns(inputs [2]*vertex) [][]string {
	keys := make([][]string, 2)
	for _, pair := range join.EqualColumns(j.terms, [2]operator.Schema{inputs[0].Output.Schema, inputs[1].Output.Schema}) {
		keys[0], keys[1] = append(keys[0], pair[0].Name), append(keys[1], pair[1].Name)
	}
	return keys
}

// covered says of which side of a stream's join with itself the other has every row. A late row is then rejected once.
func covered(inputs [2]*vertex) (sides [2]bool) {
	covers := func(whole, part *vertex) bool {
		for whole.goesRowByRow() && logical.KeepsEachRow(whole.selection.analysis.Root) {
			whole = whole.inputs[0]
		}
		for part != whole && part.goesRowByRow() {
			part = part.inputs[0]
		}
		return part == whole && len(whole.Output.TimeColumns) == 1
	}
	sides[1] = covers(inputs[0], inputs[1])
	sides[0] = !sides[1] && covers(inputs[1], inputs[0])
	return sides
}
