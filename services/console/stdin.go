package console

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

func planStdin(ctx context.Context, env *operator.Env, node *operator.Node) error {
	node.Output.Unbounded, node.Output.StreamSet = true, true
	return rowjson.Plan(ctx, env, node, func(yield func(rowjson.Message, error) bool) {
		if env.Stdin == nil {
			return
		}
		lines, err := linesOf(env.Stdin).sample(ctx)
		for _, line := range lines {
			if !yield(line, nil) {
				return
			}
		}
		if err != nil {
			yield(rowjson.Message{}, err)
		}
	})
}

type stdin struct {
	lines   *lines
	decoder *rowjson.Decoder
	// taken is the last line that a stored step has dealt with.
	taken place
	timed bool
}

func newStdin(_ context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	if env.Stdin == nil {
		return nil, operator.Fatal(fmt.Errorf("table %s reads stdin, and there is none here; start the script with `tidemark run`", node.Name))
	}
	return &stdin{lines: linesOf(env.Stdin), decoder: rowjson.NewDecoder(node, true), timed: node.Output.Timed}, nil
}

func (s *stdin) State() any             { return &s.taken }
func (s *stdin) Ready() <-chan struct{} { return s.lines.ready }

func (s *stdin) Read(ctx context.Context, step *operator.Step) error {
	batch, ended, err := s.lines.after(&s.taken)
	if err != nil {
		return err
	}
	step.Out.End, step.Out.Quiet, step.CaughtUp = ended, len(batch) == 0, ended
	if s.timed {
		step.WakeAt = step.Now.Add(time.Second / 4) // idle must hear of the silence
	}
	return s.decoder.Emit(ctx, step, batch)
}
