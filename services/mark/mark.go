// Package mark has the operators that make, reshape and wait for marks and datasets.
package mark

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// Specs declares the operators.
func Specs() []*operator.Spec {
	return []*operator.Spec{add, clearMark, clearVariable, split, merge, waitFor}
}

// firstOf is the earliest mark of which a mark has rows.
func firstOf(mark watermark.Mark) int64 { return cmp.Or(mark.First, mark.Number) }

// perDataset is SQL that gives each row the value at its dataset's place among the datasets.
func perDataset(datasets []operator.Dataset, values []int64) string {
	numbers := make([]int64, len(datasets))
	for i, dataset := range datasets {
		numbers[i] = dataset.Number
	}
	place := fmt.Sprintf("%s - (%s)", operator.DatasetColumn, operator.Varying(numbers[0]-1))
	if numbers[len(numbers)-1]-numbers[0] != int64(len(numbers)-1) {
		place = fmt.Sprintf("list_position(%s, %s)", varyingList(numbers), operator.DatasetColumn)
	}
	return fmt.Sprintf("(%s)[%s]", varyingList(values), place)
}

func varyingList(numbers []int64) string {
	encoded, _ := json.Marshal(numbers) // numbers always encode
	return batch.VaryingText(string(encoded)) + "::bigint[]"
}

var clearMark = &operator.Spec{
	Verb: operator.Run, Name: "ClearWaterMark",
	Help: "Removes the marks and their variables. The datasets stay.",
	Plan: func(_ context.Context, _ *operator.Env, node *operator.Node) error {
		node.Output.Marks, node.Output.Windowed, node.Output.Variables = "", false, nil
		return node.Inputs[0].NeedMarks()
	},
	Operator: func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) {
		return markClearer{}, nil
	},
}

type markClearer struct{}

func (markClearer) Step(ctx context.Context, s *operator.Step) error {
	s.Out.Marks = nil
	for i := range s.Out.Datasets {
		s.Out.Datasets[i].Mark = 0
	}
	return s.Pass(ctx)
}

var clearVariable = &operator.Spec{
	Verb: operator.Run, Name: "ClearWaterMarkVariable",
	Help:    "Frees variables of the marks, so that they are not stored further on.",
	Options: []operator.Option{{Name: "names", Help: "The variables, with commas between them. All, if it is left out."}},
	Plan:    planClearVariable,
	Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
		return variableClearer{node.Output.Variables.Names()}, nil
	},
}

func planClearVariable(_ context.Context, _ *operator.Env, node *operator.Node) error {
	in, names := node.Inputs[0], node.Options.List("names")
	if err := in.NeedMarks(); err != nil {
		return err
	}
	for _, name := range names {
		if !slices.Contains(in.Variables.Names(), name) {
			return operator.BadOption("names", "table %s has no variable %q; %s", in.Name, name, operator.Suggest(name, in.Variables.Names()))
		}
	}
	node.Output.Variables = slices.DeleteFunc(slices.Clone(in.Variables), func(c operator.Column) bool {
		return len(names) == 0 || slices.Contains(names, c.Name)
	})
	return nil
}

type variableClearer struct{ kept []string }

func (o variableClearer) Step(ctx context.Context, s *operator.Step) error {
	for i, mark := range s.Out.Marks {
		s.Out.Marks[i].Variables = maps.Clone(mark.Variables)
		maps.DeleteFunc(s.Out.Marks[i].Variables, func(name string, _ any) bool { return !slices.Contains(o.kept, name) })
	}
	return s.Pass(ctx)
}

var split = &operator.Spec{
	Verb: operator.Run, Name: "SplitDataset",
	Help:    "Cuts each dataset into pieces, which keep its mark.",
	Options: []operator.Option{{Name: "rows", Kind: operator.Count, Required: true, Help: "The most rows of a piece."}},
	Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
		return splitter{node.Options.Count("rows")}, nil
	},
}

type splitter struct{ rows int64 }

func (o splitter) Step(ctx context.Context, s *operator.Step) error {
	in := s.In[0]
	counts := map[int64]int64{}
	if in.Count > 0 {
		var dataset, count int64
		query := "select " + operator.DatasetColumn + ", count(*) from " + in.Rows + " group by 1"
		if err := batch.EffectsOf(s).Each(ctx, query, []any{&dataset, &count}, func() error { counts[dataset] = count; return nil }); err != nil {
			return err
		}
	}
	s.Out.Datasets = nil
	var firstPiece, firstRow []int64
	row := int64(1)
	for _, dataset := range in.Datasets {
		count := counts[dataset.Number]
		firstPiece, firstRow, row = append(firstPiece, s.NewDataset(dataset.Mark)), append(firstRow, row), row+count
		s.Out.Datasets[len(s.Out.Datasets)-1].Failed = dataset.Failed
		for range max(count-1, 0) / o.rows {
			s.NewDataset(dataset.Mark)
		}
	}
	if in.Count == 0 {
		return nil
	}
	piece := fmt.Sprintf("%s + (row_number() over () - %s) // %d", perDataset(in.Datasets, firstPiece), perDataset(in.Datasets, firstRow), o.rows)
	_, err := s.Emit(ctx, batch.Relabel(in.Rows, piece, operator.MarkColumn))
	return err
}
