package flowstore

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/handover"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/operator"
)

// In each round the shadows read what the stored flow had read when it began, so the rounds get shorter. Then the stored
// flow drains, a final round reads the rest, and one fenced write puts the new plan in its place. Its output pauses only for those.

// shortRound is one after which another would not make the pause any shorter.
const shortRound = 300 * time.Millisecond

// advanceRebuild takes the next of those steps once a round has ended.
func (e Editor) advanceRebuild(ctx context.Context, waiting *Record, shadows []*Record) (*Record, error) {
	if slices.ContainsFunc(shadows, func(shadow *Record) bool { return !shadow.hasDrained(ctx, e.Conn) }) {
		return nil, nil
	}
	b, took := *waiting.Rebuild, time.Since(waiting.Rebuild.RoundBegan)
	switch {
	case b.Final == waiting.Generation:
		return e.advance(ctx, waiting, func(c *claim, following Record) error { return e.takeOver(ctx, c, following, shadows) })
	case waiting.hasDrained(ctx, e.Conn):
		b.nextRound(took, waiting.Generation)
	case waiting.Draining():
		if err := waiting.whyStuck(waiting.ask(ctx, e.Conn)); err != nil {
			return e.RefuseRebuild(ctx, waiting, err)
		}
		return nil, nil
	case !b.precedesEmitting() && (took < shortRound || b.LastRound > 0 && took > b.LastRound*3/4):
		b.Closing = true
	default:
		b.Read = 0
		for _, s := range monitor.Ask(ctx, e.Conn, Name(b.Plan), b.run(0), b.Shadows[0].Services) {
			b.Read += s.Replayed
		}
		b.nextRound(took, 0)
	}
	return e.advance(ctx, waiting, func(c *claim, following Record) error {
		following.Rebuild = &b
		if err := c.put(ctx, following); err != nil {
			return err
		}
		return c.crashPoint("round stored")
	})
}

func (b *Rebuild) nextRound(took time.Duration, final uint64) {
	if !b.precedesEmitting() {
		b.LastRound = took
	}
	b.Round, b.Final, b.RoundBegan = b.Round+1, final, time.Now()
}

// RefuseRebuild withdraws a rebuild that cannot go on. Its results are as those of [Editor.Advance].
func (e Editor) RefuseRebuild(ctx context.Context, waiting *Record, why error) (*Record, error) {
	return e.advance(ctx, waiting, func(*claim, Record) error { return operator.Fatal(explainRebuild(why)) })
}

// takeOver begins the rebuilt plan in new logs, with its shadow's state and what the sinks are owed. Until then the old flow is whole.
func (e Editor) takeOver(ctx context.Context, c *claim, r Record, shadows []*Record) error {
	b, match := r.Rebuild, edit.NewRebuild(r.Plan, r.Rebuild.Plan, e.Registry)
	match.Rejecting = b.Rejecting
	retry, err := e.rebuiltRetry(ctx, r, match)
	if err != nil {
		return err
	}
	all, _, err := r.summarize(ctx, e.Conn)
	if err != nil {
		return err
	}
	err = e.inWorkshop(ctx, b.Plan, func(w *handover.Workshop) error {
		var sides [3]handover.Side
		needs := []func(*plan.Node) bool{match.Needs, everyNode, (*plan.Node).IsSink}
		for i, side := range append([]*Record{&r}, shadows...) {
			states, remove, err := side.Logs(e.Conn).Peek(ctx, side.Plan, needs[i], w.DB.Scratch)
			defer remove()
			if err != nil {
				return err
			}
			sides[i] = handover.Side{Plan: side.Plan, States: states}
		}
		states, err := w.Rebuild(ctx, match, sides[0], sides[1], sides[2])
		if err != nil {
			return asRefusal(ctx, explainRebuild(err))
		}
		states.Retried = all.Retried // also of the services whose state is of no use
		r.Plan, r.Rebuild, r.Retry, r.Edited = b.Plan, nil, retry, false
		return c.create(ctx, r, states)
	})
	if rejects, _ := commitloop.RejectsStream(ctx, e.Conn, b.rejectsName()); err == nil && rejects != nil { // it only makes the log better
		e.Log.Warn().Msgf("the rebuild has rejected some of the history, which totals and keyed sinks now lack; see: tidemark rejected %s", b.rejectsName())
	}
	return err
}

// rebuiltRetry notes what a rebuild has done with the messages of the flow's rejects.
func (e Editor) rebuiltRetry(ctx context.Context, r Record, match edit.Rebuild) (*commitloop.Retry, error) {
	last, err := e.lastReject(ctx, r.Plan.Name)
	rebuilt := commitloop.Rebuilt{UpTo: last, Rejects: r.Rebuild.rejectsName(), EmitFrom: r.Rebuild.EmitFrom}
	for _, node := range match.New.Nodes {
		if node.IsSink() && !match.Inherits(node) {
			rebuilt.Whole = append(rebuilt.Whole, node.ID)
		}
	}
	return r.Retry.WithMove(commitloop.Move{UpTo: last, IDs: match.IDs}).WithRebuilt(rebuilt), err
}
