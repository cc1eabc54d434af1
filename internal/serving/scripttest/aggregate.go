package scripttest

import (
	"context"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/window"
)

// finalAggregate makes a running aggregate give only each key's last row, as the rows before that
// depend on how its input was batched. Windows are left as they are.
func finalAggregate(real *operator.Spec) *operator.Spec {
	spec := *real
	spec.Operator = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Operator, error) {
		var grouping window.Grouping
		if err := node.GetSettings(&grouping); err != nil {
			return nil, err
		}
		aggregate, err := real.Operator(ctx, env, node)
		if err != nil || grouping.Fixed != nil || grouping.Gap > 0 {
			return aggregate, err
		}
		return &oneStep{Operator: aggregate}, nil
	}
	return &spec
}

// oneStep hands an operator all its input at once, at the end.
type oneStep struct {
	operator.Operator
	state struct {
		Held int64
		Done bool
	}
}

func (o *oneStep) State() any { return &o.state }

func (o *oneStep) Step(ctx context.Context, s *operator.Step) error {
	const buffer = "input"
	in := &s.In[0]
	if in.End && !o.state.Done {
		in.Rows, in.Count, o.state.Done = operator.Concat(s.Held(buffer, operator.All), in.Rows), in.Count+o.state.Held, true
		return o.Operator.Step(ctx, s)
	}
	s.Out.Datasets, s.Out.Marks = nil, nil
	if in.Count == 0 {
		return nil
	}
	o.state.Held += in.Count
	return s.Hold(ctx, buffer, "0", "from "+in.Rows)
}
