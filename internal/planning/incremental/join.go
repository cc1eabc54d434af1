package incremental

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// joining is a join while it is being planned.
type joining struct {
	kind logical.JoinKind
	// method is "asof", "positional" or "".
	method  string
	asOfNow bool
	sides   [2]source
	on      []expr
	// mark is made to read the answer of a mark join.
	mark expr

	// keys has the operands of each side that must be equal.
	keys       [2][]expr
	nullsMatch []bool
	// lists is what each side gives the operator, and names has those of its output.
	lists    [2]logical.Projection
	names    logical.Projection
	settings [2]changing.Side
	inputs   [2]Table
}

// goesRowByRow says whether a join does, if its right side is bounded.
func (j *joining) goesRowByRow() bool {
	return j.method != "positional" && j.kind != logical.Full && j.kind != logical.Right
}

func (j *joining) aliases() [2][]string {
	return [2][]string{j.sides[0].aliases(), j.sides[1].aliases()}
}

func (j *joining) pairs() bool {
	return j.kind != logical.Semi && j.kind != logical.Anti && j.kind != logical.Mark
}

// mirrored spells a comparison for its operands in the other order.
var mirrored = strings.NewReplacer("LESS", "GREATER", "GREATER", "LESS")

// compared gives the operands of a comparison of which each reads one side, the left one first, and the operator as it then reads.
func compared(term expr, aliases [2][]string) (comparison string, operands [2]expr) {
	comparison, operands = term.Comparison()
	only := func(operand expr, side int) bool {
		return reads(operand, aliases[side]) && !reads(operand, aliases[1-side])
	}
	switch {
	case comparison == "":
	case only(operands[0], 0) && only(operands[1], 1):
		return comparison, operands
	case only(operands[1], 0) && only(operands[0], 1):
		return mirrored.Replace(comparison), [2]expr{operands[1], operands[0]}
	}
	return "", operands
}

func keyIn(term expr, aliases [2][]string) (operands [2]expr, ok bool) {
	comparison, operands := compared(term, aliases)
	return operands, comparison == "EQUAL" || comparison == "NOT_DISTINCT_FROM"
}

// alike casts the operands of a comparison to the type in which DuckDB compares them. ok is false if that may not be so.
func (p *planner) alike(j *joining, operands [2]expr) (_ [2]expr, common operator.Type, ok bool) {
	types := [2]operator.Type{p.typesOf(j.sides[0], operands[0])[0], p.typesOf(j.sides[1], operands[1])[0]}
	if types[0] == types[1] {
		return operands, types[0], packed.Carrier(types[0]) == types[0]
	}
	isTime := func(t operator.Type) bool {
		return t == operator.Date || strings.HasPrefix(string(t), "TIMESTAMP") && !t.IsNested()
	}
	if isCastable := types[0].IsNumber() && types[1].IsNumber() || isTime(types[0]) && isTime(types[1]); !isCastable {
		return operands, "", false
	}
	common = p.typesOf(source{from: logical.NoTable()}, p.sql("coalesce(null::"+string(types[0])+", null::"+string(types[1])+")"))[0]
	for side, own := range types {
		// Where 38 digits cannot hold both, a cast would round or fail.
		digits, scale, _ := own.Decimal()
		if all, kept, isDecimal := common.Decimal(); isDecimal && (kept < scale || all-kept < digits-scale) {
			return operands, "", false
		}
		operands[side] = p.cast(operands[side], own, common)
	}
	return operands, common, true
}

// findKeys takes the equalities of the two sides out of the condition.
func (p *planner) findKeys(j *joining) {
	take(&j.on, func(term expr) bool {
		operands, ok := keyIn(term, j.aliases())
		var common operator.Type
		if ok = ok && p.isMovable(term); ok {
			operands, common, ok = p.alike(j, operands)
		}
		if ok {
			comparison, _ := term.Comparison()
			j.keys[0], j.keys[1] = append(j.keys[0], operands[0].Clone()), append(j.keys[1], operands[1].Clone())
			j.nullsMatch = append(j.nullsMatch, comparison != "EQUAL")
		}
		return ok && !common.IsNested() // what a NULL inside one means is for DuckDB to say
	})
}

// isUnique says that no two rows of a side share the join's key.
func (p *planner) isUnique(j *joining, side int) bool {
	_, ok := p.properties(j.sides[side], append(slices.Clip(j.keys[side]), filler())...).UniqueKey()
	return ok
}

// join plans the operator for two sides that have been planned.
func (p *planner) join(j joining, above []expr) source {
	var after []expr
	if j.kind == logical.Inner && j.method == "" {
		after = take(&j.on, func(term expr) bool { return !p.isSteady(term) && !p.isKey(&j, term) })
	}
	need(!slices.ContainsFunc(j.on, p.readsStream))
	above = slices.Concat(above, after)
	p.findKeys(&j)
	unique := [2]bool{p.isUnique(&j, 0), p.isUnique(&j, 1)}
	readsRight := slices.ContainsFunc(above, func(e expr) bool { return reads(e, j.sides[1].aliases()) })
	if j.kind == logical.Inner && unique[1] && !readsRight && j.method == "" {
		j.kind = logical.Semi
	}
	alias := p.alias("joined")
	if j.kind == logical.Semi && unique[1] && j.method == "" && !j.asOfNow && !p.isKeyedByTime(&j) {
		if t, ok := p.threshold(&j, above, alias); ok {
			return scan(t, alias).filtered(after...)
		}
	}
	j.carry(above, func(name string) []string { return []string{alias, name} })
	if len(j.settings[0].Kept) == 0 && (!j.pairs() || len(j.settings[1].Kept) == 0) {
		j.keep(0, j.lists[0].Add(filler(), "row"))
	}
	if t, ok := p.asOf(&j); ok {
		return scan(t, alias)
	}
	j.carry(j.on, func(name string) []string { return []string{name} })
	for side, role := range []string{"left", "right"} {
		j.settings[side].Key = addAll(&j.lists[side], "key", j.keys[side]...)
		j.inputs[side] = p.table(role, j.sides[side], &j.lists[side])
	}
	t, isFinal := p.withinBound(&j, alias)
	if !isFinal {
		p.explainChanges(&j)
	}
	switch {
	case isFinal:
	case j.method != "" || slices.ContainsFunc(j.on, func(term expr) bool { return !p.isSteady(term) }):
		t = p.recomputedJoin(&j)
	default:
		t = p.incrementalJoin(&j, unique, alias)
	}
	return scan(t, alias).filtered(after...)
}

// explainChanges says what would make a join of append-only tables final, if it is not.
func (p *planner) explainChanges(j *joining) {
	switch {
	case j.inputs[0].changes() || j.inputs[1].changes() || !j.sides[0].stream || !j.sides[1].stream || j.asOfNow || p.whyChanging != "":
	case j.method == "asof":
		p.whyChanging = "Its asof join would be final if both tables had an eventTime, and its condition were only equalities and left.ts >= right.ts"
	case j.method == "" && j.kind != logical.Inner && j.kind != logical.Semi:
		p.whyChanging = "Its join or subquery would be final if both tables had an eventTime, and it bounded those both ways, " +
			"as b.ts between a.ts and a.ts + interval 5 minutes does"
	}
}

// isKeyedByTime says that a join wants the event times, or the windows, of two append-only tables equal, which bounds it.
func (p *planner) isKeyedByTime(j *joining) bool {
	return len(j.keys[0]) > 0 && !isUntimed(p.properties(j.sides[0], j.keys[0]...)) && !isUntimed(p.properties(j.sides[1], j.keys[1]...))
}

func (p *planner) isKey(j *joining, term expr) bool {
	_, ok := keyIn(term, j.aliases())
	return ok && p.isMovable(term)
}

// carry has the operator keep the columns that some expressions read, and those read them by the path of their new names.
func (j *joining) carry(expressions []expr, path func(name string) []string) {
	for side, aliases := range j.aliases() {
		carry(expressions, aliases, &j.lists[side], func(column string) []string { return path(j.keep(side, column)) })
	}
}

func (j *joining) keep(side int, column string) (as string) {
	s := &j.settings[side]
	if !slices.Contains(s.Kept, column) {
		s.Kept, s.As = append(s.Kept, column), append(s.As, j.names.Reserve(column))
	}
	return s.As[slices.Index(s.Kept, column)]
}

// kept is the columns that the operator gives of a side.
func (j *joining) kept(side int) operator.Schema {
	if side == 1 && !j.pairs() {
		return nil
	}
	schema := j.inputs[side].columns(j.settings[side].Kept...)
	for i := range schema {
		schema[i].Name = j.settings[side].As[i]
	}
	return schema
}

// key is a side's, by the names of the output, if it has all of it.
func (j *joining) key(side int) *[]string {
	key := keyAmong(j.inputs[side].Properties, j.settings[side].Kept)
	if key == nil {
		return nil
	}
	var names []string
	for _, name := range *key {
		names = append(names, j.keep(side, name))
	}
	return &names
}

// outputKey follows from the sides' keys. unique says of each side that a row of the other has at most one match.
func (j *joining) outputKey(unique [2]bool) *[]string {
	left, right := j.key(0), j.key(1)
	switch {
	case j.kind == logical.Full:
	case left != nil && (!j.pairs() || unique[1]):
		return left
	case j.asOfNow || !j.pairs():
	case right != nil && j.kind == logical.Inner && unique[0]:
		return right
	case left != nil && right != nil:
		return new(slices.Concat(*left, *right))
	}
	return nil
}

var alone = map[logical.JoinKind][2]changing.Alone{
	logical.Left: {changing.Unmatched}, logical.Full: {changing.Unmatched, changing.Unmatched},
	logical.Semi: {changing.Matched}, logical.Anti: {changing.Unmatched}, logical.Mark: {changing.Marked},
}

func (p *planner) incrementalJoin(j *joining, unique [2]bool, alias string) Table {
	settings := changing.Join{Sides: j.settings, Pairs: j.pairs(), NullsMatch: j.nullsMatch, AsOfNow: j.asOfNow}
	settings.Sides[0].Alone, settings.Sides[1].Alone = alone[j.kind][0], alone[j.kind][1]
	cost := Cost{Does: string(j.kind) + " join on " + listed(j.settings[0].Key, "no key"), Holds: "the rows of both sides"}
	if len(j.on) > 0 {
		settings.Condition = must(sqltree.PrintExpression(p.ctx, p.db, sqltree.And(j.on)))
		if len(j.nullsMatch) == 0 {
			cost.Redoes = "the condition, with every row of the other side"
		}
	}
	schema, change := slices.Concat(j.kept(0), j.kept(1)), logical.Retracts
	if j.kind == logical.Mark {
		schema = append(schema, operator.Column{Name: j.names.Reserve("matched"), Type: operator.Boolean})
		j.mark.ReadColumn(alias, schema[len(schema)-1].Name)
	}
	if !j.inputs[0].changes() && (j.asOfNow || !j.inputs[1].changes() && (j.kind == logical.Inner || j.kind == logical.Semi)) {
		change = logical.AppendOnly
	}
	out := logical.Keyed(schema, change, j.outputKey(unique))
	if j.asOfNow {
		cost.Does, cost.Holds = cost.Does+", as of now", "the rows of its right side"
		for i, name := range j.settings[0].Kept {
			column, _ := j.inputs[0].Column(name)
			out.Columns[i].Clock = column.Clock
		}
	}
	return p.add(p.graph.Operator(Operator{Role: "join", Settings: settings, Inputs: j.inputs[:], Output: out, Cost: cost}))
}

// overInputs spells the join over two relations that have the inputs' columns.
func (p *planner) overInputs(j *joining, relations [2]string) *logical.Project {
	aliases := [2]string{p.alias("left"), p.alias("right")}
	var on, items []expr
	for i, nullsMatch := range j.nullsMatch {
		comparison := map[bool]string{false: "EQUAL", true: "NOT_DISTINCT_FROM"}[nullsMatch]
		on = append(on, sqltree.Compare(comparison, sqltree.ColumnReference(aliases[0], j.settings[0].Key[i]), sqltree.ColumnReference(aliases[1], j.settings[1].Key[i])))
	}
	var all []expr
	for side, s := range j.settings {
		for i, name := range s.Kept {
			all = append(all, sqltree.ColumnReference(aliases[side], name).Named(s.As[i]))
		}
		if side == 0 || j.pairs() {
			items = slices.Clone(all)
		}
	}
	for _, term := range j.on {
		on = append(on, term.Clone())
		inlineAliases(on[len(on)-1], all)
	}
	left, right := &logical.Scan{Table: relations[0], Alias: aliases[0]}, &logical.Scan{Table: relations[1], Alias: aliases[1]}
	return &logical.Project{Input: logical.NewJoin(left, right, j.kind, j.method, sqltree.And(on)), Items: items}
}

// isUntimed says that event time cannot make a table's rows final.
func isUntimed(p logical.Properties) bool {
	return p.Change != logical.AppendOnly || p.TimeColumns() == nil
}

// withinBound plans a join of two streams whose condition bounds their event times as such, which lets old rows go.
func (p *planner) withinBound(j *joining, alias string) (Table, bool) {
	if j.method != "" || j.asOfNow || isUntimed(j.inputs[0].Properties) || isUntimed(j.inputs[1].Properties) {
		return Table{}, false
	}
	undo := p.graph.Attempt()
	query, names := p.overInputs(j, [2]string{j.inputs[0].Relation, j.inputs[1].Relation}), j.names
	var matched string
	if j.kind == logical.Mark {
		matched = names.Reserve("matched")
		query.Items = append(query.Items, sqltree.ColumnReference(logical.Aliases(query.Input)[1], matched).Named(matched))
	}
	t, err := p.graph.Final("bounded", p.tree(query))
	if errors.Is(err, ErrNoRule) {
		undo()
		return Table{}, false
	}
	if j.kind == logical.Mark {
		j.mark.ReadColumn(alias, matched)
	}
	return p.add(t, err), true
}

// recomputedJoin is for a join that only DuckDB can work out.
func (p *planner) recomputedJoin(j *joining) Table {
	need(j.kind != logical.Mark && !j.asOfNow)
	var settings changing.Recompute
	for side, relation := range []string{"left rows", "right rows"} {
		settings.Inputs = append(settings.Inputs, changing.Table{Relation: relation, Columns: namesOf(j.lists[side].Items), Key: j.settings[side].Key})
	}
	query := p.overInputs(j, [2]string{settings.Inputs[0].Relation, settings.Inputs[1].Relation})
	aliases, schema := logical.Aliases(query.Input), slices.Concat(j.kept(0), j.kept(1))
	for i, column := range j.inputs[0].columns(j.settings[0].Key...) {
		key := sqltree.ColumnReference(aliases[0], column.Name)
		if j.pairs() {
			key = p.sql("coalesce($1, $2)", key, sqltree.ColumnReference(aliases[1], j.settings[1].Key[i]))
		}
		column.Name = j.names.Reserve("key")
		query.Items, schema, settings.Key = append(query.Items, key.Named(column.Name)), append(schema, column), append(settings.Key, column.Name)
	}
	return p.add(p.graph.Operator(Operator{
		Role: "join", Settings: settings, Query: p.tree(query), Inputs: j.inputs[:], Output: logical.Keyed(schema, logical.Retracts, nil),
		Cost: Cost{Does: strings.TrimSpace(j.method+" "+string(j.kind)) + " join", Holds: "the rows of both sides, and its result", Redoes: touched("key", j.settings[0].Key)},
	}))
}

// threshold plans a semi join whose one further condition compares a row with the one right row of its key.
func (p *planner) threshold(j *joining, above []expr, alias string) (Table, bool) {
	if len(j.on) != 1 || !p.isSteady(j.on[0]) {
		return Table{}, false
	}
	comparison, operands := compared(j.on[0], j.aliases())
	direction, orEqual := strings.CutSuffix(comparison, "OREQUALTO")
	if direction != "LESSTHAN" && direction != "GREATERTHAN" {
		return Table{}, false
	}
	operands, common, ok := p.alike(j, operands)
	if !ok || common.IsNested() || !packed.Sortable(common) {
		return Table{}, false
	}
	settings := changing.Threshold{NullsMatch: j.nullsMatch, Below: direction == "LESSTHAN", OrEqual: orEqual}
	for side := range j.sides {
		settings.Keys[side], settings.Compared[side] = addAll(&j.lists[side], "key", j.keys[side]...), j.lists[side].Add(operands[side], "value")
	}
	if settings.Kept = keep(above, j.sides[0], &j.lists[0], alias); settings.Kept == nil {
		settings.Kept = []string{j.lists[0].Add(filler(), "row")}
	}
	inputs := []Table{p.table("rows", j.sides[0], &j.lists[0]), p.table("value", j.sides[1], &j.lists[1])}
	return p.add(p.graph.Operator(Operator{
		Role: "compared", Settings: settings, Inputs: inputs,
		Output: logical.Keyed(inputs[0].columns(settings.Kept...), logical.Retracts, keyAmong(inputs[0].Properties, settings.Kept)),
		Cost:   Cost{Does: "comparison of " + settings.Compared[0] + " with a value that changes", Holds: "its rows, in the order of " + settings.Compared[0]},
	})), true
}
