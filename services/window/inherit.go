package window

import (
	"context"
	"errors"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// inheritClock gives each subject the event time that it had, under whichever of a load's clocks.
func inheritClock(ctx context.Context, env *operator.Env, node *operator.Node, stored []operator.Stored) (any, error) {
	made, err := newClock(ctx, env, node)
	if err != nil {
		return nil, err
	}
	var own Clock
	heir := made.(*clock)
	heir.state.Reached = map[string]int64{}
	err = node.GetSettings(&own)
	for _, s := range stored {
		var old clock
		err = errors.Join(err, s.Node.GetSettings(&old.Clock), s.Decode(&old.state))
		for key, micros := range old.state.Reached {
			if key == "" && len(old.Subjects) == 1 {
				key = old.Subjects[0]
			}
			for i, listed := range own.Subjects {
				if key != "" && subject.Overlap(listed, key) {
					raise(heir.state.Reached, heir.Subjects[i], micros)
				}
			}
		}
	}
	return heir.state, err
}

// inheritGroups is for a partition that gets some of the groups of others. All have closed the same windows.
func inheritGroups(_ context.Context, _ *operator.Env, _ *operator.Node, stored []operator.Stored) (_ any, err error) {
	var heir grouper
	heir.state.Closed = never
	for _, s := range stored {
		old := heir
		err = errors.Join(err, s.Decode(&old.state))
		heir.state.Closed, heir.state.Seen = max(heir.state.Closed, old.state.Closed), max(heir.state.Seen, old.state.Seen)
	}
	return heir.state, err
}

// Parts spells the parts that an aggregate makes of some rows. Those that it has stored must get its types before the two
// meet: a union of two sums would round to the fewer decimal places.
func Parts(node *operator.Node, rows string) string {
	var g grouper
	_ = node.GetSettings(&g.Grouping) // the planner wrote them
	return g.makeParts("(select *, 0::bigint as " + SequenceColumn + " from " + rows + ")")
}

// migrate hands the parts in both buffers to store, but for those in one. A partition may have inherited either.
func migrate(s *operator.Step, except string, store func(held string) error) error {
	for _, buffer := range partBuffers {
		if buffer == except {
			continue
		}
		if err := batch.Migrate(s, buffer, store); err != nil {
			return err
		}
	}
	return nil
}
