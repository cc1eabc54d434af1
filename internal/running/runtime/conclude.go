package runtime

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// conclude is the duty of the worker that runs a flow's last service, which is in that phase: it puts an
// edit in the place of a drained flow, and deletes a complete one. It says when to look again, if it must.
func (t *tenant) conclude(ctx context.Context, last phase) (again time.Duration, err error) {
	if t.next == nil && last != ended {
		return 0, nil
	}
	conn := t.worker.Conn
	slowest, err := storedPhase(ctx, conn, t.stored, t.plan)
	switch {
	case t.next == nil && slowest == ended:
		t.logger.Info().Msg("the flow is complete")
		return 0, deleteComplete(ctx, conn, t.name, t.stored)
	case t.next == nil:
		return time.Second, err
	case slowest >= stopped:
		return 0, t.replace(ctx, func(s *store, following *storedFlow) (err error) {
			following.Plan = s.stored.Next
			following.Incarnation, err = s.move(ctx, t.share.DB.Scratch, t.plan, t.next)
			return err
		})
	}
	answers := ask(ctx, conn, t.name, t.stored, len(t.plan.Services))
	way, refusal := findDetour(t.plan, t.next, slices.Collect(maps.Values(answers)))
	if way == nil && refusal == nil {
		return drainPoll, err
	}
	return 0, t.replace(ctx, func(s *store, following *storedFlow) (err error) {
		if refusal != nil {
			return refusal
		}
		if way.log(t.logger); way.plan != t.next {
			following.Next = s.stored.Next
		}
		following.Plan, err = json.Marshal(way.plan)
		return err
	})
}

// replace begins the flow anew, with the record as prepare leaves it. After a fatal error the old plan goes on.
func (t *tenant) replace(ctx context.Context, prepare func(s *store, following *storedFlow) error) error {
	defer t.reread()
	return amend(ctx, t.worker.Conn, t.name, func(s *store) error {
		if !s.stored.isRun(t.stored) || !bytes.Equal(s.stored.Next, t.stored.Next) {
			return nil
		}
		following := *s.stored
		following.Next = nil
		switch err := prepare(s, &following); {
		case operator.IsFatal(err):
			t.logger.Error().Err(err).Msg("the edit is refused; the flow goes on as it was")
			following = *s.stored
			following.Next, following.Refused = nil, err.Error()
		case err != nil:
			return err
		case following.Next == nil:
			t.logger.Info().Msg("the edited script takes over")
		}
		return s.begin(ctx, following)
	})
}
