package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// selection is a select while it is being planned.
type selection struct {
	query.Settings
	// tree is the query as the dialect gave it.
	tree sqltree.Node
	// before has the selects that were fused into this one, as definitions for a WITH.
	before []string
}

func (s *selection) settings() query.Settings {
	settings := s.Settings
	if len(s.before) > 0 {
		settings.SQL = "with " + strings.Join(s.before, ",\n") + "\nfrom (" + s.SQL + ")"
	}
	return settings
}

// relation is the name by which SQL reads a vertex.
func (v *vertex) relation() string { return v.ID + "@flow" }

// selection plans a select, or an operator that is one. If top is given the definition is a plain
// one, which must go row by row over that input, or else the error is errNotRowByRow.
func (b *builder) selection(ctx context.Context, d *catalog.Definition, top *vertex) (*vertex, error) {
	streams := make([]*vertex, len(d.Inputs))
	for i, input := range d.Inputs {
		var err error
		if i == 0 && top != nil {
			streams[0] = top
		} else if !input.Plain() {
			if streams[i], err = b.vertex(ctx, input); err != nil {
				return nil, err
			}
		}
	}
	v, err := b.selectFrom(ctx, d, streams, top != nil)
	if errors.Is(err, errNotRowByRow) && top == nil {
		return b.continuous(ctx, d, streams)
	}
	return v, err
}

// selectFrom plans a select whose inputs are those vertices, and lookup tables where there is none.
func (b *builder) selectFrom(ctx context.Context, d *catalog.Definition, streams []*vertex, onlyRowByRow bool) (_ *vertex, err error) {
	v := b.newVertex(d, d.Name, operator.Node{Verb: operator.Run, Operator: query.Select})
	defer func() {
		if err != nil {
			delete(b.ids, v.ID)
		}
	}()
	tables := make([]dialect.Table, len(streams))
	for i, input := range streams {
		if input != nil {
			tables[i] = dialect.Table{Relation: input.relation(), Schema: input.Output.Schema}
			continue
		}
		lookup, err := b.lookup(ctx, v, d.Inputs[i])
		if err != nil {
			return nil, err
		}
		v.Lookups, tables[i] = append(v.Lookups, lookup), dialect.Table{Relation: lookup.Table, Schema: lookup.Query.Schema}
	}
	v.read(topFirst(streams)...)
	if err := joinMarks(v); err != nil {
		return nil, err
	}
	translated, err := b.translate(ctx, v, tables)
	if err != nil {
		return nil, err
	}
	v.Output.Schema, v.selection, v.follows = translated.Schema, &selection{tree: translated.Tree}, true
	err = b.chooseMode(ctx, v, onlyRowByRow)
	if errors.Is(err, errNotRowByRow) && !onlyRowByRow && len(v.Lookups) > 0 && translated.Tree.Contains(isUnion) {
		// A bounded table in a union is no lookup table: its rows go out once.
		delete(b.ids, v.ID)
		all := make([]*vertex, len(streams))
		for i, input := range d.Inputs {
			if all[i], err = b.vertex(ctx, input); err != nil {
				return nil, err
			}
		}
		return b.selectFrom(ctx, d, all, false)
	}
	return v, err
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

// joinMarks works out the marks and the variables of a select over several inputs.
func joinMarks(v *vertex) error {
	top := v.Inputs[0]
	v.StateIdentity = plan.PairingIdentity(v.Inputs)
	for _, in := range v.Inputs[1:] {
		switch {
		case top.Marks == "" || in.Marks == "" && !in.Unbounded:
			continue
		case in.Marks == "":
			return fmt.Errorf("%s is marked and %s is a stream without marks, so there is no telling which of its rows go with a mark; "+
				"mark %[2]s too with AddWaterMark, or take the marks off %[1]s with ClearWaterMark", top.Name, in.Name)
		case in.Windowed != top.Windowed:
			return fmt.Errorf("the marks of %s and %s do not pair up, as one has windows and the other numbers; "+
				`give AddWaterMark a window="…" for both, or for neither`, top.Name, in.Name)
		case in.Windowed && in.Marks != top.Marks:
			v.Output.Marks = v.ID // the top has no number for a window that it lacks
		}
		for _, variable := range in.Variables {
			if !slices.Contains(v.Output.Variables.Names(), variable.Name) {
				v.Output.Variables = append(slices.Clip(v.Output.Variables), variable)
			}
		}
	}
	return nil
}

func (b *builder) translate(ctx context.Context, v *vertex, tables []dialect.Table) (translated *dialect.Translated, err error) {
	if v.def.Query == nil {
		translated, err = b.operatorAsSelect(ctx, v, tables)
	} else if err = b.installPlaceholders(ctx); err == nil {
		translated, err = b.Compiler.Translate(ctx, v.def, tables, markFunctions(v.Output, v.Inputs[0].Name))
	}
	if err != nil {
		return nil, err
	}
	return translated, nil
}

// operatorAsSelect asks a lazy operator for its SQL over empty views of its inputs.
func (b *builder) operatorAsSelect(ctx context.Context, v *vertex, tables []dialect.Table) (_ *dialect.Translated, err error) {
	db, node := b.Env.DB, v.def.Node
	var relations []string
	for i, table := range tables {
		relation := operator.Ident(table.Relation)
		if _, err := db.Exec(ctx, "create or replace view "+relation+" as "+table.Schema.Empty()); err != nil {
			return nil, err
		}
		defer func() {
			_, dropped := db.Exec(ctx, "drop view if exists "+relation)
			err = errors.Join(err, dropped)
		}()
		relations = append(relations, relation)
		node.Inputs = append(node.Inputs, operator.Table{Name: v.def.Inputs[i].Name, Schema: table.Schema, Unbounded: true})
	}
	answer, err := v.def.Spec.Query(ctx, b.Env, &node, relations)
	if err != nil {
		return nil, err
	}
	translated := &dialect.Translated{SQL: answer.SQL}
	if translated.Schema, err = db.Describe(ctx, answer.SQL); err != nil {
		return nil, err
	}
	translated.Tree, err = sqltree.Parse(ctx, db, answer.SQL)
	return translated, err
}
