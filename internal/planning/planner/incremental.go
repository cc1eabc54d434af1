package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/incremental"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
	"github.com/tidemark/tidemark/services/query"
)

// hindsight is what the readers of tables have turned out to need of them. Tables are planned before their
// readers, so planning starts over with each such finding.
type hindsight struct {
	// retracts has the running aggregates that must delete their old rows, and not only give new ones.
	retracts map[*catalog.Definition]bool
	// limits has the greatest number that the only reader of a table wants in a column of ranks.
	limits map[*catalog.Definition]map[string]int64
	// unsplit has the tables that parallelism must leave whole.
	unsplit map[*catalog.Definition]bool
	isNew   bool
}

// errPlanAgain ends the planning of one table. It is isNew that starts the next pass, as some callers drop errors.
var errPlanAgain = errors.New("the flow must be planned again")

// needChanges is for a reader that cannot do with the upserts of a running aggregate.
func (b *builder) needChanges(aggregate *vertex) error {
	b.retracts[aggregate.def], b.isNew = true, b.isNew || !b.retracts[aggregate.def]
	return errPlanAgain
}

// attempt gives a function that frees the names of the vertices which have been made for a definition since.
func (b *builder) attempt(d *catalog.Definition) (undo func()) {
	before := len(b.made)
	return func() {
		for _, v := range b.made[before:] {
			if v.def == d {
				delete(b.ids, v.ID)
			}
		}
		b.made = b.made[:before]
	}
}

// incremental plans a select that reads a changing table, or that the rules for append-only ones cannot do.
func (b *builder) incremental(ctx context.Context, d *catalog.Definition, inputs []*vertex) (*vertex, error) {
	for _, input := range inputs {
		if input != nil && input.runningAggregate != nil {
			return nil, b.needChanges(input.runningAggregate)
		}
	}
	undo, windows := b.attempt(d), 0
	v, err := b.planIncrements(ctx, d, inputs, func(window int) bool { windows = window + 1; return true })
	if !errors.Is(err, incremental.ErrNotFinal) {
		return v, err
	}
	undo()
	_, why, _ := strings.Cut(err.Error(), incremental.ErrNotFinal.Error()+": ")
	isExplained := slices.ContainsFunc(inputs, func(input *vertex) bool { return input != nil && input.whyChanging != "" })
	if v, err = b.planIncrements(ctx, d, inputs, b.closableWindows(ctx, d, inputs, windows)); err == nil && why != "" && !isExplained {
		v.whyChanging = "Its windows never close: " + why
	}
	return v, err
}

// closableWindows is for a select with some windows, not all of which event time can close. It finds those that it can, or gives nil.
func (b *builder) closableWindows(ctx context.Context, d *catalog.Definition, inputs []*vertex, count int) (closes func(window int) bool) {
	for tried := 0; count > 1 && tried < count; tried++ {
		before, undo := closes, b.attempt(d)
		closes = func(window int) bool { return window == tried || before != nil && before(window) }
		if _, err := b.planIncrements(ctx, d, inputs, closes); err != nil {
			closes = before
		}
		undo()
	}
	return closes
}

// planIncrements leaves the windows that closes names to the rules for event time, and groups by the others as by any value.
func (b *builder) planIncrements(ctx context.Context, d *catalog.Definition, inputs []*vertex, closes func(window int) bool) (*vertex, error) {
	v := b.newVertex(d, d.Name, operator.Node{Verb: operator.Run, Operator: query.Select}, topFirst(inputs)...)
	if err := joinMarks(v); err != nil {
		return nil, err
	}
	isWindow := func(n sqltree.Node) bool { return n.Function() == dialect.StreamWindow }
	err := b.translate(ctx, v, inputs, closes)
	switch {
	case closes != nil && err != nil:
		message, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("%w: %s", incremental.ErrNotFinal, message)
	case closes != nil && !v.selection.tree.Contains(isWindow):
		return nil, incremental.ErrNotFinal
	case err != nil:
		return nil, err
	}
	if v.isCollated, err = b.givesCollation(ctx, v); err != nil {
		return nil, err
	}
	g := &graph{cutter: b.cutter(v), ctx: ctx, lookupTables: map[string]operator.Schema{}}
	g.waitsForNone = true
	s := incremental.Select{Query: v.selection.tree, Translated: d.Query != nil, Limits: b.limits[d], Zone: b.Env.Zone}
	for _, input := range v.inputs {
		s.Tables = append(s.Tables, input.table())
	}
	for _, lookup := range v.Lookups {
		g.lookupTables[lookup.Table] = lookup.Query.Schema
		s.Tables = append(s.Tables, incremental.Table{Relation: lookup.Table, Properties: bounded(lookup.Query.Schema)})
	}
	result, err := incremental.Plan(ctx, b.Env.DB, b.functions, g, s)
	if err != nil {
		return nil, err
	}
	schema := v.Output.Schema
	v.order, v.ranks = result.Order, result.Ranks
	if err := g.fill(ctx, v, g.lower(result.Query)); err != nil {
		return nil, err
	}
	if !slices.EqualFunc(v.shown(), schema, func(a, b operator.Column) bool { return a.Type == b.Type }) {
		v.selection.Picks = nil // SQL casts them
	}
	copy(v.Output.Schema, schema)
	v.whyChanging = cmp.Or(v.whyChanging, result.WhyChanging)
	return v, nil
}

// table is the vertex as package incremental knows it.
func (v *vertex) table() incremental.Table {
	return incremental.Table{Relation: v.relation(), Properties: v.properties(), Order: v.order, Ranks: v.ranks}
}

// shown is the columns that a script sees, without those by which a sorted table keeps its order.
func (v *vertex) shown() operator.Schema { return v.Output.Schema[:len(v.Output.Schema)-len(v.order)] }

// graph is the [incremental.Graph] of one select.
type graph struct {
	*cutter
	ctx          context.Context
	lookupTables map[string]operator.Schema
}

func (g *graph) lower(query sqltree.Node) logical.Node {
	tables := map[string]logical.Properties{}
	for name, v := range g.vertices {
		tables[strings.ToLower(name)] = v.properties()
	}
	for name, schema := range g.lookupTables {
		tables[strings.ToLower(name)] = bounded(schema)
	}
	return logical.Lower(query, tables, g.functions)
}

// added gives a vertex to the select's later parts. An error that is about the query's shape has it planned another way.
func (g *graph) added(v *vertex, err error) (incremental.Table, error) {
	if err != nil && g.ctx.Err() == nil {
		return incremental.Table{}, noRule{err}
	} else if err != nil {
		return incremental.Table{}, err
	}
	g.vertices[v.relation()] = v
	return v.table(), nil
}

type noRule struct{ error }

func (noRule) Is(target error) bool { return target == incremental.ErrNoRule }

func (g *graph) Select(role string, query sqltree.Node) (incremental.Table, error) {
	if root := g.lower(query); logical.PropertiesOf(root).Stream {
		return g.added(g.rows(g.ctx, role, root))
	}
	return g.added(g.once(role, query))
}

// once plans a source of the rows of a query over lookup tables.
func (g *graph) once(role string, tree sqltree.Node) (*vertex, error) {
	v := g.helper(g.def, role, query.Bounded)
	v.Verb, v.service, v.selection = operator.Load, "", &selection{}
	if err := g.ownLookups(g.ctx, v, tree); err != nil {
		return nil, err
	}
	sql, err := sqltree.Print(g.ctx, g.Env.DB, tree)
	if err == nil {
		v.Output.Schema, err = g.Env.DB.Describe(g.ctx, standIns(v, sql))
	}
	v.selection = nil
	return v, errors.Join(err, v.SetSettings(query.Settings{SQL: sql}))
}

func (g *graph) Final(role string, tree sqltree.Node) (incremental.Table, error) {
	v, root := g.helper(g.def, role, query.Select), g.lower(tree)
	return g.added(v, g.cutInto(g.ctx, v, root))
}

func (g *graph) Operator(o incremental.Operator) (_ incremental.Table, err error) {
	inputs := make([]*vertex, len(o.Inputs))
	for i, input := range o.Inputs {
		inputs[i] = g.vertices[input.Relation]
	}
	v := g.helper(g.def, o.Role, o.Settings.Operator(), inputs...)
	if settings, ok := o.Settings.(changing.Recompute); ok {
		if err = g.ownLookups(g.ctx, v, o.Query); err == nil {
			settings.SQL, err = sqltree.Print(g.ctx, g.Env.DB, o.Query)
		}
		o.Settings = settings
	}
	return g.added(v, errors.Join(err, g.stateful(v, o.Settings, o.Output, o.Cost)))
}

func (g *graph) Limit(table incremental.Table, column string, most int64) error {
	ranked, reads := g.vertices[table.Relation].def, 0
	for d := range catalog.Lineage(g.flow.Saves...) {
		i := slices.Index(d.Inputs, ranked)
		if i >= 0 && d.Query == nil || d.Trigger == ranked {
			return nil
		} else if i < 0 {
			continue
		}
		for _, reference := range d.Query.Tables() {
			if strings.EqualFold(reference.Name, d.Tables[i]) {
				reads++
			}
		}
	}
	if _, known := g.limits[ranked][column]; known || reads != 1 {
		return nil
	}
	limits := map[string]int64{column: most}
	maps.Copy(limits, g.limits[ranked])
	g.limits[ranked], g.isNew = limits, true
	return errPlanAgain
}

func (g *graph) Attempt() func() { return g.attempt(g.def) }

// stateful completes a vertex of package changing.
func (b *builder) stateful(v *vertex, settings changing.Settings, output logical.Properties, cost incremental.Cost) error {
	v.lineage, v.inRegion = output, true
	v.Output.Schema, v.Output.Changing = output.Schema(), output.Change != logical.AppendOnly
	v.Output.TimeColumns = output.TimeColumns()
	v.Output.Timed = v.Output.TimeColumns != nil
	v.Cost = plan.Cost{Does: cost.Does, Holds: cost.Holds, Redoes: cost.Redoes}
	if join, ok := settings.(changing.Join); ok && join.AsOfNow {
		v.catchesUp = v.inputs[1]
	}
	if cost.Holds != "" && !cost.Bounded {
		v.Cost.FreedBy = freedBy(v)
	}
	if err := v.SetSettings(settings); err != nil {
		return err
	}
	v.StateIdentity = b.changesIdentity(v, cost.Does)
	return nil
}

// freedBy says what would free the rows that a vertex holds for ever, or is "" if time does.
func freedBy(v *vertex) string {
	held := v.def
	if v.catchesUp != nil {
		held = v.catchesUp.def
	}
	var loads []string
	for d := range catalog.Lineage(held) {
		if d.Node.Verb == operator.Load && d.Unbounded() && (d.Changes == nil || d.Changes.Retain == 0) {
			loads = append(loads, d.Name)
		}
	}
	if slices.Sort(loads); loads == nil {
		return ""
	}
	advice := fmt.Sprintf(`retain="…" on the load of %s`, commas(slices.Compact(loads)))
	if v.Operator == (changing.Join{}).Operator() && !v.Inputs[0].Changing && !v.Inputs[1].Changing && v.catchesUp == nil {
		return "a bound on both event times in its condition, or " + advice
	}
	return advice
}
