package incremental

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/internal/sql/sums"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
	"github.com/tidemark/tidemark/services/history"
)

// timedCall is a window function in the order of event time.
type timedCall struct {
	*term
	order timeline
	frame framing
	// text is the same whatever the tables are called.
	text string
}

// timedCalls puts some window functions in an order that does not depend on the script's, so that an edit may shuffle them.
// If one has to be a changing table it gives none, and says why, unless its rows change anyway.
func (p *planner) timedCalls(from source, calls terms) (timed []timedCall, why string) {
	if from.order != nil || !from.stream || p.properties(from, filler()).Change != logical.AppendOnly {
		return nil, ""
	}
	for _, call := range calls {
		name := call.expr.Function()
		order, ok := p.timelineOf(from, call.expr)
		if ok && timed != nil {
			both := p.properties(from, order.by, timed[0].order.by).Columns
			ok = both[0].Clock.ID == both[1].Clock.ID
		}
		if !ok {
			return nil, fmt.Sprintf("Its %s would be final if it were ordered by an eventTime column alone, ascending", name)
		}
		frame, ok := p.frameOf(call.expr, order)
		if !ok {
			return nil, fmt.Sprintf("Its %s has no plain rows or range frame, nor offset, that ends a constant away from its row", name)
		}
		timed = append(timed, timedCall{call, order, frame, p.spelling(from, call.expr)})
	}
	slices.SortStableFunc(timed, func(a, b timedCall) int { return strings.Compare(a.text, b.text) })
	return timed, ""
}

// timelineOf gives the ORDER BY of a call, if that rises with event time.
func (p *planner) timelineOf(from source, call expr) (t timeline, ok bool) {
	order := call.List("orders")
	if len(order) != 1 || orderOf(order[0]).Descending {
		return t, false
	}
	t.by = dialect.Sorted(order[0].Child("expression"))
	found := p.properties(from, append([]expr{t.by}, call.List("partitions")...)...)
	if t.Column = found.Columns[0]; t.Clock.Form == 0 || t.Clock.Form == logical.Nested {
		return t, false
	}
	t.Type = p.typesOf(from, t.by)[0]
	if t.Clock.Form == logical.WholeWindow && t.Clock.Size == 0 {
		// SQL sorts windows by their starts, and event time goes by their ends. Sessions agree on both only within their own key.
		_, ok = found.UniqueKey()
		return t, ok
	}
	return t, true
}

// spelling is the text of an expression over a source, whatever the tables are called.
func (p *planner) spelling(from source, e expr) string {
	return must(sqltree.PrintExpression(p.ctx, p.db, dialect.Unguarded(e).Unqualified(from.aliases()...)))
}

// tellsTiesApart says that a call's value depends on the order in which rows of equal time arrived.
func (c timedCall) tellsTiesApart() bool {
	name := c.expr.Function()
	if isRanking(c.expr) {
		return name == rowNumber
	}
	return !c.frame.Range || logical.FollowsArrival(name) || strings.HasSuffix(name, "_value")
}

// overPlan is a [history.Over] while it is being planned.
type overPlan struct {
	*planner
	history.Over
	from  source
	alias string
	list  logical.Projection
	// values has the output's columns for the calls of each frame of each window, or for its SQL.
	values map[[2]int]operator.Schema
	// redone names the functions that are left to DuckDB.
	redone []string
}

// history plans window functions in the order of event time, and has the expressions above read their values.
func (p *planner) history(from source, calls []timedCall, above []expr) source {
	t := calls[0].order
	o := &overPlan{planner: p, from: from, alias: p.alias("over"), values: map[[2]int]operator.Schema{}}
	o.Time = o.list.Add(p.timeOf(t, t.by), logical.NameOfTime(t.by))
	var names, texts []string
	var ties [][]string
	for _, call := range calls {
		if call.tellsTiesApart() {
			ties = append(ties, o.keyOf(call))
		}
		o.UsualAhead = max(o.UsualAhead, call.frame.usualAhead)
		call.readAs(p.cast(o.add(call), "", p.typesOf(from, call.expr)[0]))
		names, texts = appendNew(names, call.expr.Function()), append(texts, call.text)
	}
	var read []expr
	for _, e := range above {
		e.EachReference(from.aliases(), func(_ expr, path []string) { read = append(read, sqltree.ColumnReference(path[:2]...)) })
	}
	slices.SortStableFunc(read, func(a, b expr) int { return strings.Compare(a.ColumnName(), b.ColumnName()) })
	o.Kept = appendNew(nil, addAll(&o.list, "value", read...)...)
	keep(above, from, &o.list, o.alias)
	input := p.table("rows", from, &o.list)
	o.Columns = namesOf(o.list.Items)

	schema, shared := input.columns(o.Kept...), o.Windows[0].Key
	for i, w := range o.Windows {
		for frame := range w.Frames {
			schema = append(schema, o.values[[2]int{i, frame}]...)
		}
		shared = slices.DeleteFunc(slices.Clone(shared), func(name string) bool { return !slices.Contains(w.Key, name) })
	}
	out := logical.Keyed(schema, logical.AppendOnly, keyAmong(input.Properties, o.Kept))
	if _, staysTimed := o.Ahead(); staysTimed {
		passTime(out.Columns, input, o.Kept, p.clockOf(input, from, &o.list, t.by))
	}
	identity := operator.StateIdentity{Kind: "window functions"}.With("functions", texts...).With("columns", input.columns(o.Columns...).Spark()...).With("passing", o.Kept...)
	if slices.ContainsFunc(calls, func(c timedCall) bool { return c.frame.varying[0] != nil || c.frame.varying[1] != nil }) {
		identity = identity.With("zone", p.zone.String())
	}
	return scan(p.add(p.graph.History(History{
		Role: "over", Operator: history.WindowFunctions, Settings: o.Over, Inputs: []Table{input}, Split: [][]string{shared}, Ties: ties,
		Passed: o.Kept, Output: out, Identity: identity, Cost: o.cost(names, shared),
	})), o.alias)
}

// clockOf is the ID, in the table of a projection over a source, of the clock that an expression over that source follows. It is 0 if the table lacks it.
func (p *planner) clockOf(table Table, from source, list *logical.Projection, e expr) int {
	columns := p.properties(from, append([]expr{e}, list.Items...)...).Columns
	for i, column := range columns[1:] {
		if column.Clock.ID == columns[0].Clock.ID {
			own, _ := table.Column(list.Items[i].Alias())
			return own.Clock.ID
		}
	}
	return 0
}

// passTime has the first of some columns, which pass those of an input on, keep their role if they follow the clock that their rows are sorted by.
func passTime(columns []logical.Column, input Table, passed []string, clock int) {
	for i, name := range passed {
		if column, _ := input.Column(name); column.Clock.ID == clock {
			columns[i].Clock = column.Clock
		}
	}
}

func (o *overPlan) cost(functions, shared []string) Cost {
	cost := Cost{Does: "over " + strings.Join(functions, ", ") + " in the order of " + o.Time, Holds: "what the frames of each key can still reach", Bounded: true}
	if len(shared) > 0 {
		cost.Does += ", for each " + strings.Join(shared, ", ")
	}
	if slices.ContainsFunc(o.Windows, func(w history.Window) bool { return !w.Expires() }) {
		cost.Holds += "; some of that for ever, for each key"
	}
	if o.redone != nil {
		cost.Redoes = strings.Join(o.redone, ", ") + " over the frames of its rows"
	}
	if slices.ContainsFunc(o.Windows, func(w history.Window) bool { return w.SQL != nil && w.Frames[0].Unbounded }) {
		cost.Holds, cost.Bounded = "the arguments of each row", false
	}
	return cost
}

func (o *overPlan) keyOf(call timedCall) []string {
	return slices.Compact(slices.Sorted(slices.Values(addAll(&o.list, "key", call.expr.List("partitions")...))))
}

// add has the operator work out a call, and spells its value.
func (o *overPlan) add(call timedCall) expr {
	f, arguments := call.frame.Frame, call.expr.Arguments()
	for side, bound := range []*history.Bound{&f.Start, &f.End} {
		if time := call.frame.varying[side]; time != nil {
			bound.Column = o.list.Add(time, "bound")
		}
	}
	key, name, ignoresNulls := o.keyOf(call), call.expr.Function(), call.expr.Bool("ignore_nulls")
	part := func(c history.Call, t operator.Type) expr {
		return o.part(key, f, c, operator.Column{Name: name, Type: t})
	}
	switch {
	case name == rowNumber:
		return part(history.Call{Function: history.Function(sums.Count)}, operator.BigInt)
	case isRanking(call.expr):
		return part(history.Call{Function: history.Function(name)}, operator.BigInt)
	case name == "lag" || name == "lead":
		of := o.list.Add(arguments[0], "value")
		if ignoresNulls && f.End.Offset != 0 {
			f.Only = of
		}
		value := part(history.Call{Function: history.First, Of: of}, o.typesOf(o.from, arguments[0])[0])
		if len(arguments) < 3 || o.isNull(arguments[2]) {
			return value
		}
		return o.sql("case when $1 > 0 then $2 else $3 end", part(history.Call{Function: history.Function(sums.Count)}, operator.BigInt), value, arguments[2])
	}
	// An end that varies may move back, and what an unbounded frame has added up cannot.
	isPlain := !call.expr.IsDistinct() && len(call.expr.List("arg_orders")) == 0 && call.expr.Text("exclude_clause") == "NO_OTHER"
	if isPlain && (!f.Unbounded || f.End.Column == "") {
		if value := o.slide(call.expr, f, part); value != nil {
			return value
		}
	}
	return o.leaveToSQL(call.expr, key, f)
}

// slide spells a function of a frame by parts that follow its rows as they enter and leave, or gives nil.
func (o *overPlan) slide(call expr, f history.Frame, part func(history.Call, operator.Type) expr) expr {
	if call.Function() != "nth_value" {
		a := &accumulation{planner: o.planner, from: o.from, list: &o.list, inArrival: true}
		a.part = func(c changing.Call, t operator.Type) expr { return part(slidingCall(c), t) }
		return a.spell(o.asAggregate(call))
	}
	arguments := call.Arguments()
	place, ok := o.whole64(arguments[1])
	if !ok || place < 1 || !f.Unbounded {
		return nil
	}
	nth := history.Call{Function: history.Nth, Of: o.list.Add(arguments[0], "value"), Place: place}
	if call.Bool("ignore_nulls") {
		nth.When = nth.Of
	}
	return part(nth, o.typesOf(o.from, arguments[0])[0])
}

// asAggregate spells a window function as the aggregate that gives the same over the rows of one frame.
func (p *planner) asAggregate(call expr) expr {
	name, arguments := strings.TrimSuffix(call.Function(), "_value"), call.Arguments()
	switch {
	case name == "any":
		name = call.Function()
	case name == "count" && len(arguments) == 0:
		name = "count_star"
	}
	var conditions []expr
	if filter := call.Child("filter_expr"); filter != nil {
		conditions = append(conditions, filter)
	}
	if call.Bool("ignore_nulls") {
		conditions = append(conditions, p.sql("$1 is not null", arguments[0]))
	}
	aggregate := sqltree.Call(name, arguments...)
	aggregate["filter"] = sqltree.And(conditions)
	return aggregate
}

// slidingCall is an aggregate of a group as a function of a frame.
func slidingCall(c changing.Call) history.Call {
	call := history.Call{Function: history.Function(c.Function), Of: c.Of, When: c.When}
	if c.Function == changing.Pick {
		call.Function = history.First
	}
	if len(c.Order) > 0 {
		call.By, call.Descending = c.Order[0].Column, c.Order[0].Descending
	}
	return call
}

// place finds or makes a frame, in the first window with that key that can take it.
func (o *overPlan) place(key []string, f history.Frame, forSQL bool) (at [2]int) {
	isSame := func(other history.Frame) bool {
		other.Calls = nil
		return reflect.DeepEqual(other, f)
	}
	clashes := func(other history.Frame) bool {
		return f.Range && other.WaitsForRows() || other.Range && f.WaitsForRows()
	}
	at[0] = slices.IndexFunc(o.Windows, func(w history.Window) bool {
		return slices.Equal(w.Key, key) && forSQL == (w.SQL != nil) && (!forSQL || isSame(w.Frames[0])) && !slices.ContainsFunc(w.Frames, clashes)
	})
	if at[0] < 0 {
		at[0], o.Windows = len(o.Windows), append(o.Windows, history.Window{Key: key})
	}
	w := &o.Windows[at[0]]
	if at[1] = slices.IndexFunc(w.Frames, isSame); at[1] < 0 {
		at[1], w.Frames = len(w.Frames), append(w.Frames, f)
	}
	return at
}

// part has a frame work out a call, once, and reads its value.
func (o *overPlan) part(key []string, f history.Frame, c history.Call, value operator.Column) expr {
	at := o.place(key, f, false)
	frame := &o.Windows[at[0]].Frames[at[1]]
	i := slices.Index(frame.Calls, c)
	if i < 0 {
		i, frame.Calls = len(frame.Calls), append(frame.Calls, c)
		o.values[at] = append(o.values[at], operator.Column{Name: o.list.Reserve(value.Name), Type: value.Type})
	}
	return sqltree.ColumnReference(o.alias, o.values[at][i].Name)
}

// leaveToSQL is for a function that needs all of its frame's rows at once.
func (o *overPlan) leaveToSQL(original expr, key []string, f history.Frame) expr {
	at, call := o.place(key, f, true), original.Clone()
	w := &o.Windows[at[0]]
	operands := maps.Clone(call)
	for _, part := range []string{"class", "partitions", "orders", "start_expr", "end_expr"} {
		delete(operands, part)
	}
	for _, operand := range operands.FindHere(sqltree.IsExpression) {
		if overColumn(operand, &o.list); operand.ColumnName() != "" {
			w.Reads = appendNew(w.Reads, operand.ColumnName())
		}
	}
	if len(call.List("arg_orders")) > 0 && !call.IsDistinct() {
		call.Append("arg_orders", sqltree.Ascending(operator.RowColumn))
	}
	call["partitions"], call["orders"] = []any{}, []any{sqltree.Ascending(operator.RowColumn)}
	call["start"], call["start_expr"] = "EXPR_PRECEDING_ROWS", sqltree.ColumnReference(history.OffsetColumns[0])
	call["end"], call["end_expr"] = "EXPR_FOLLOWING_ROWS", sqltree.ColumnReference(history.OffsetColumns[1])
	if f.Start.Offset > 0 {
		call["start"] = "EXPR_FOLLOWING_ROWS"
	}
	if f.End.Offset < 0 {
		call["end"] = "EXPR_PRECEDING_ROWS"
	}
	w.SQL, o.redone = append(w.SQL, must(sqltree.PrintExpression(o.ctx, o.db, call))), appendNew(o.redone, call.Function())
	value := operator.Column{Name: o.list.Reserve(call.Function()), Type: o.typesOf(o.from, original)[0]}
	o.values[at] = append(o.values[at], value)
	return sqltree.ColumnReference(o.alias, value.Name)
}
