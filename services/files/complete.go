package files

import (
	"context"
	"fmt"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// wholeStem names the one file of mode="complete" in a folder. It is always the same, so that one rename replaces the table.
	wholeStem = "part-complete"
	// mostRemembered bounds the refused rows that the sink's state tells apart. Others are rejected with each table.
	mostRemembered = 10_000
)

// replaceTable stages a whole table, if the step has one.
func (s *sink) replaceTable(ctx context.Context, step *operator.Step) (operator.Intent, error) {
	if rows, _ := step.In[0].Newest(s.table); rows == "" {
		return operator.Intent{}, nil
	}
	s.rejected = map[uint64]bool{}
	for _, hash := range s.state.Refused {
		s.rejected[hash] = true
	}
	s.state.Refused = nil
	in, err := s.screenInput(ctx, step)
	if err != nil {
		return operator.Intent{}, err
	}
	return s.flush(ctx, step, in)
}

// refuseOnce is [operator.Effects.Refuse] for a whole table: it rejects no row that the table before had too.
func (s *sink) refuseOnce(ctx context.Context, step *operator.Step, rows string, refusals []operator.Refusal) (string, error) {
	if len(refusals) == 0 {
		return rows, nil
	}
	refused, isNew := batch.RowIn(batch.Numbers(refusals)), map[int64]bool{}
	var row int64
	var hash uint64
	query := fmt.Sprintf("select %s, md5_number_lower(%s) from %s where %s", operator.RowColumn, rowjson.Object(s.table.Schema, s.Zone), rows, refused)
	err := s.DB.Each(ctx, query, []any{&row, &hash}, func() error {
		isNew[row] = !s.rejected[hash]
		if len(s.state.Refused) < mostRemembered {
			s.state.Refused = append(s.state.Refused, hash)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	var fresh []operator.Refusal
	for _, refusal := range refusals {
		if isNew[refusal.Number] {
			fresh = append(fresh, refusal)
		}
	}
	rest := fmt.Sprintf("from %s where not %s order by %s", rows, refused, operator.RowColumn)
	return "(" + batch.OptimizerBarrier(rest) + ")", batch.EffectsOf(step).RejectEach(ctx, rows, fresh)
}
