package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Rebuild is what the nodes of a plan that is being rebuilt go by, in one round; see [operator.Replay].
type Rebuild struct {
	Round   int
	Before  time.Time
	Partial bool
	// Final says that the stored flow has drained.
	Final bool
	// Sources has, for each source, those of the stored flow that read any of the same.
	Sources map[string][]StoredNode
	// EventTimes has, for the nodes that work event time out, the stored flow's. They never pass it, and end the final
	// round at it. So the windows that have closed by the takeover are those that went out, whatever the delays.
	EventTimes map[string]time.Time
	// Windows has the same for the input of an aggregate whose windows must go on from those that a sink has had, whatever their size and their sources.
	Windows map[string]time.Time
}

// StoredNode is a node with its state, which may be nil.
type StoredNode struct {
	*plan.Node
	State *NodeState
}

// Stored is the node as operators see it.
func (n StoredNode) Stored() operator.Stored {
	stored := operator.Stored{Node: &n.Node.Node, Held: func(string) string { return "" }}
	if n.State != nil {
		stored.State = n.State.Value
	}
	return stored
}

// replay is for a step of an unbounded source.
func (r *Rebuild) replay(s *step) *operator.Replay {
	replay := &operator.Replay{Round: r.Round, Before: r.Before, Partial: r.Partial}
	for _, source := range r.Sources[s.node.ID] {
		stored := source.Stored()
		if source.State != nil {
			stored.Held = func(name string) string { return s.held(source.State.Buffers[name], operator.All) }
		}
		replay.Stored = append(replay.Stored, stored)
	}
	return replay
}

// restrain keeps a step's event time with the stored flow's.
func (r *Rebuild) restrain(s *step) {
	s.Out.Quiet = false // the end of a round is no silence, by which idle could move event time on
	if limit, ok := r.EventTimes[s.node.ID]; ok && r.mustBe(s, limit) {
		s.Out.EventTime = limit
	}
}

// restrainWindows is called before the step.
func (r *Rebuild) restrainWindows(s *step) {
	if limit, ok := r.Windows[s.node.ID]; ok && r.mustBe(s, limit) {
		s.In[0].EventTime, s.Out.EventTime = limit, limit
	}
}

func (r *Rebuild) mustBe(s *step, limit time.Time) bool {
	return s.Out.EventTime.After(limit) || s.Stopping && r.Final
}

// forgetfulSource stands in, in a rebuild, for one that cannot read its history again.
type forgetfulSource struct {
	idleSource
	node *plan.Node
}

func (f forgetfulSource) Read(_ context.Context, s *operator.Step) error {
	if s.CaughtUp = true; len(s.Replay.Stored) > 0 && !s.Replay.Partial {
		return operator.Fatal(fmt.Errorf("%w: %s keeps nothing that it has delivered", operator.ErrHistoryGone, f.node.Operator))
	}
	return nil
}
