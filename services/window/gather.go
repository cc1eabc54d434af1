package window

import (
	"context"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Gathering says how the partitions of an operator become one table again.
type Gathering struct {
	// Windows says that the rows are windows, which go on in the order of their ends.
	Windows bool `json:"windows,omitempty"`
}

type gatherer struct {
	Gathering
	schema operator.Schema
}

func newGatherer(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
	o := &gatherer{schema: node.Output.Schema}
	return o, node.GetSettings(&o.Gathering)
}

func (o *gatherer) Step(ctx context.Context, s *operator.Step) error {
	const early = "early"
	ownDatasets(s)
	var batches []string
	for _, in := range s.In {
		if in.Count > 0 {
			batches = append(batches, in.Rows)
		}
	}
	rows, order := operator.Concat(batches...), ""
	if o.Windows {
		if rows != "" {
			if err := s.Hold(ctx, early, "epoch_us("+operator.TimeColumn+")", "from "+rows); err != nil {
				return err
			}
		}
		upTo := s.Out.EventTime.UnixMicro() - 1
		if s.Out.End {
			upTo = operator.All
		}
		rows, order = s.Held(early, upTo), " order by "+operator.TimeColumn+", "+o.schema.List()
		s.Release(early, upTo)
	}
	if rows == "" {
		return nil
	}
	return batch.EmitDataset(ctx, s, "select * exclude ("+operator.DatasetColumn+") from "+rows+order)
}
