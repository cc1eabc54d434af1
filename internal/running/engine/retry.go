package engine

import (
	"context"
	"errors"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Retried says how far rejects have been tried again, by their sequences in the flow's stream of rejects.
type Retried struct {
	// Through has, by reason, how far the service has dealt with all that are its own. The reason "" stands for any.
	Through map[operator.Reason]uint64 `msgpack:"through,omitempty"`
	// Each has the same for the rejects of one reason and one node. Only one service deals with those, so it holds through an edit.
	Each map[string]uint64 `msgpack:"each,omitempty"`
}

// IsZero keeps it out of the commits of a flow that has had no retry.
func (r Retried) IsZero() bool { return len(r.Through)+len(r.Each) == 0 }

// Note moves one of Each on.
func (r *Retried) Note(key string, sequence uint64) {
	if r.Each == nil {
		r.Each = map[string]uint64{}
	}
	r.Each[key] = max(r.Each[key], sequence)
}

// Lead takes rejects along a path of nodes that keep nothing, a source first, and adds what comes of them to what a node is given.
// The path's own nodes are not stepped, as their tables have had those rows.
func (e *Engine) Lead(ctx context.Context, path []*plan.Node, rejects []operator.Reject, to *plan.Node, given *Given) error {
	last, config := path[len(path)-1].ID, e.Config
	config.Nodes, config.Exported, config.Leave = nil, map[string]bool{last: true}, func(path string) { e.files = append(e.files, path) }
	for _, node := range path {
		copied := new(*node)
		copied.Strict, config.Nodes = false, append(config.Nodes, copied)
	}
	beside, err := Start(ctx, config, &Checkpoint{})
	if err != nil {
		return err
	}
	result, err := beside.Step(ctx, Input{Given: &Given{Node: path[0].ID, Retry: rejects}})
	if err == nil {
		given.Files, given.Rejects = result.Ports[last].Files, result.Rejects
		for i, reject := range given.Rejects {
			given.Rejects[i].Blame(to)
			given.Rejects[i].Truncated = reject.Truncated || reject.IsRow && reject.Operator != to.ID && len(path) > 1 // it is no row of the node's
		}
	}
	return errors.Join(err, beside.Close())
}
