package mark

import (
	"context"
	"fmt"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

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
		if err := s.DB.Each(ctx, query, []any{&dataset, &count}, func() error { counts[dataset] = count; return nil }); err != nil {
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
