package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
	"github.com/tidemark/tidemark/services/query"
)

// errNotRowByRow says that a row of a select's result may depend on two rows of a stream.
var errNotRowByRow = errors.New("the select does not go row by row")

// errBoundedSide is errNotRowByRow for a union of a stream and a lookup table.
var errBoundedSide = fmt.Errorf("%w", errNotRowByRow)

// selection is a select while it is being planned.
type selection struct {
	query.Settings
	// tree is the query as the dialect gave it, and analysis its typed plan.
	tree     sqltree.Node
	analysis *logical.Analysis
	// lookups has the definitions of the lookup tables, by the names that the tree reads.
	lookups map[string]*catalog.Definition
	// before has the selects that were fused into this one, as definitions for a WITH.
	before []string
}

// settle gives a select's node its settings.
func (b *builder) settle(ctx context.Context, v *vertex) (err error) {
	s := v.selection
	settings := s.Settings
	if len(s.before) > 0 {
		settings.SQL = "with " + strings.Join(s.before, ",\n") + "\nfrom (" + s.SQL + ")"
	}
	if s.Mode == query.RowByRow {
		if err := b.checkCollations(ctx, v, settings.SQL); err != nil {
			return err
		}
		if settings.Lookups, err = b.lookupsOf(ctx, v, settings.SQL); err != nil {
			return err
		}
	}
	return v.SetSettings(settings)
}

// selection plans a select, or an operator that is one. If top is given the definition is a plain
// one, which must go row by row over that input, or else the error is errNotRowByRow.
func (b *builder) selection(ctx context.Context, d *catalog.Definition, top *vertex) (_ *vertex, err error) {
	inputs := make([]*vertex, len(d.Inputs))
	for i, input := range d.Inputs {
		if i == 0 && top != nil {
			inputs[0] = top
		} else if !input.Plain() {
			if inputs[i], err = b.vertex(ctx, input); err != nil {
				return nil, err
			}
		}
	}
	if top != nil || !topFirst(inputs)[0].endless() {
		return b.planSelect(ctx, d, inputs, top != nil)
	}
	readsChanges := slices.ContainsFunc(inputs, func(input *vertex) bool { return input != nil && input.Output.Changing })
	if d.Spec != nil && d.Spec.Name == changing.Changes {
		if readsChanges {
			return b.changes(ctx, d, inputs[0], nil)
		} else if inputs[0].runningAggregate != nil {
			return nil, b.needChanges(inputs[0].runningAggregate)
		}
	}
	if !readsChanges && (!b.retracts[d] && !b.wasChanging(d) || b.hadRunningAggregate(d)) {
		undo := b.attempt(d)
		if v := b.withoutChanges(ctx, d, slices.Clone(inputs)); v != nil {
			return v, nil
		}
		undo()
	}
	return b.incremental(ctx, d, inputs)
}

// withoutChanges plans a select over endless streams by the rules that take no row back, or gives nil.
func (b *builder) withoutChanges(ctx context.Context, d *catalog.Definition, inputs []*vertex) *vertex {
	v, err := b.planSelect(ctx, d, inputs, false)
	// Two kinds of select go row by row on a second try. A bounded table in a union is no lookup table, as its
	// rows go out once. And a window over a lookup table is plain SQL, which the dialect spells out if it is let.
	if errors.Is(err, errBoundedSide) {
		for i, input := range d.Inputs {
			if inputs[i], _ = b.vertex(ctx, input); inputs[i] == nil {
				return nil
			}
		}
	}
	if err != nil {
		v, err = b.planSelect(ctx, d, inputs, true)
	}
	if err != nil || v.runningAggregate != nil && (b.retracts[d] || v.Output.Changing || !takesUpserts(v)) {
		return nil
	}
	return v
}

// planSelect plans a select whose inputs are those vertices, and lookup tables where there is none.
// It finds how often the select must run to mean what it means over files.
func (b *builder) planSelect(ctx context.Context, d *catalog.Definition, inputs []*vertex, onlyRowByRow bool) (_ *vertex, err error) {
	v := b.newVertex(d, d.Name, operator.Node{Verb: operator.Run, Operator: query.Select}, topFirst(inputs)...)
	defer func() {
		if err != nil {
			delete(b.ids, v.ID)
		}
	}()
	top := v.inputs[0]
	if err := joinMarks(v); err != nil {
		return nil, err
	}
	var windows func(int) bool
	if top.endless() && !onlyRowByRow {
		windows = everyWindow
	}
	if err := b.translate(ctx, v, inputs, windows); err != nil {
		return nil, err
	}
	isStream := func(i int) bool { return i == 0 || v.Inputs[i].Unbounded }
	root := b.lower(v, isStream)
	hasUnion := logical.Has(root, func(n *logical.Union) bool { return n.Operation == "union" })
	hasBoundedSide := logical.Has(root, func(n *logical.Union) bool { return n.Stream && n.HasBoundedSide() })
	switch {
	case top.endless() && logical.Has(root, isAsOfNow):
		return nil, errNotRowByRow
	case top.Output.Marks != "" && (hasUnion || !v.StateIdentity.IsZero()): // it pairs the marks of several inputs
		return v, b.eachMark(ctx, v)
	case top.endless() && hasBoundedSide:
		if b.rowByRow(ctx, v, b.lower(v, func(int) bool { return true })) == nil {
			return v, nil
		}
		return nil, errBoundedSide
	}
	switch err := b.rowByRow(ctx, v, root); {
	case !errors.Is(err, errNotRowByRow) || onlyRowByRow:
		return v, err
	case top.endless():
		c := b.cutter(v)
		c.staysRunning = b.hadRunningAggregate(d)
		return v, c.cutInto(ctx, v, root)
	case top.Output.Marks != "":
		return v, b.eachMark(ctx, v)
	}
	return v, b.atEnd(ctx, v)
}

// isAsOfNow says that a join takes a stream as it stands.
func isAsOfNow(n *logical.Join) bool {
	return slices.ContainsFunc(n.Sides[:], func(side logical.Node) bool {
		return logical.PropertiesOf(side).Stream && strings.HasPrefix(logical.Aliases(side)[0], dialect.AsOfNow)
	})
}

// lower gives the typed plan of a select that takes some inputs as streams, and waits for all rows of the others.
func (b *builder) lower(v *vertex, isStream func(input int) bool) logical.Node {
	v.setInputs(isStream)
	tables := map[string]logical.Properties{}
	for i, input := range v.inputs {
		table := input.properties()
		if !isStream(i) {
			table = bounded(input.Output.Schema)
		}
		tables[strings.ToLower(input.relation())] = table
	}
	for _, lookup := range v.Lookups {
		tables[strings.ToLower(lookup.Table)] = bounded(lookup.Query.Schema)
	}
	return logical.Lower(v.selection.tree.Clone(), tables, b.functions)
}

func (v *vertex) setInputs(isStream func(input int) bool) {
	v.selection.Inputs = nil
	for i, input := range v.inputs {
		v.selection.Inputs = append(v.selection.Inputs, query.Input{Relation: input.relation(), Whole: !isStream(i)})
	}
}

// analyse makes a plan the select's own.
func (v *vertex) analyse(root logical.Node) {
	v.selection.analysis = logical.Analyse(root)
	v.Logical = logical.Print(root)
}

// rowByRow makes the select pass the hidden columns of its streams on, if it can.
func (b *builder) rowByRow(ctx context.Context, v *vertex, root logical.Node) error {
	if !logical.RowByRow(root) {
		return errNotRowByRow
	}
	v.analyse(root)
	return b.emitRowByRow(ctx, v, logical.CarryingTree(root, v.carried().Names()))
}

// carried is the hidden columns that a row-by-row select passes on.
func (v *vertex) carried() operator.Schema {
	return slices.Concat(batch.Columns(operator.Table{Changing: v.Output.Changing}), batch.Hidden)
}

// emitRowByRow completes a select that has been analysed, with the tree that carries its hidden columns.
func (b *builder) emitRowByRow(ctx context.Context, v *vertex, tree sqltree.Node) error {
	if tree.Contains(func(n sqltree.Node) bool { return n.Function() == dialect.StreamWindow }) {
		return errors.New("a window over a bounded table needs a select of its own, apart from the stream")
	}
	variable := "(select %s from " + query.MarksTable + " where " + query.NumberColumn + " = " + operator.MarkColumn + ")"
	if err := b.fillPlaceholders(ctx, tree, operator.MarkColumn, variable); err != nil {
		return err
	}
	sql, err := sqltree.Print(ctx, b.Env.DB, tree)
	if err != nil {
		return err
	}
	// DuckDB refuses an aggregate that a macro hides beside the hidden columns, and a part that reads the query around it.
	schema, err := b.Env.DB.Describe(ctx, standIns(v, sql))
	own := len(schema) - len(v.carried())
	if err != nil || own < 1 || v.Output.Schema != nil && own != len(v.Output.Schema) {
		return errors.Join(ctx.Err(), errNotRowByRow)
	}
	if v.Output.Schema == nil {
		v.Output.Schema = schema[:own:own]
	}
	s := v.selection
	s.Mode, s.SQL, s.Reorders = query.RowByRow, sql, logical.Reorders(s.analysis.Root)
	v.lineage = s.analysis.Output(v.Output.Schema)
	v.Output.Timed = slices.ContainsFunc(v.Inputs, func(in operator.Table) bool { return in.Timed })
	v.Output.TimeColumns = v.lineage.TimeColumns()
	return nil
}

// atEnd plans a select that runs once, when all of its inputs have ended.
func (b *builder) atEnd(ctx context.Context, v *vertex) (err error) {
	root := b.lower(v, func(int) bool { return true })
	v.analyse(root)
	v.Output.Timed, v.Output.TimeColumns = false, inheritedTime(v.def, v.Output.Schema)
	v.selection.Mode = query.AtEnd
	v.selection.SQL, err = sqltree.Print(ctx, b.Env.DB, logical.Tree(root))
	return err
}

// standIns puts empty tables in front of a select's SQL, so that it can be described.
func standIns(v *vertex, sql string) string {
	marks := operator.Schema{{Name: query.NumberColumn, Type: operator.BigInt}}
	for i, variable := range v.Output.Variables {
		marks = append(marks, operator.Column{Name: query.VariableColumn(i), Type: variable.Type})
	}
	tables := []string{query.MarksTable + " as (" + marks.Empty() + ")"}
	for i, input := range v.selection.Inputs {
		rows := "(" + slices.Concat(v.Inputs[i].Schema, v.carried()).Empty() + ")"
		if input.Whole {
			rows = "(" + v.Inputs[i].Schema.Empty() + ")"
		}
		tables = append(tables, operator.Ident(input.Relation)+" as (from "+rows+")")
	}
	for _, lookup := range v.Lookups {
		tables = append(tables, operator.Ident(lookup.Table)+" as ("+lookup.Query.Schema.Empty()+")")
	}
	return "with " + strings.Join(tables, ", ") + " from (" + sql + ")"
}

// topFirst lists the distinct vertices, with the marked ones first and then the unbounded.
func topFirst(streams []*vertex) []*vertex {
	var inputs []*vertex
	for _, input := range streams {
		if input != nil && !slices.Contains(inputs, input) {
			inputs = append(inputs, input)
		}
	}
	rank := func(v *vertex) int {
		switch {
		case v.Output.Marks != "":
			return 0
		case v.Output.Unbounded:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(inputs, func(x, y *vertex) int { return rank(x) - rank(y) })
	return inputs
}
