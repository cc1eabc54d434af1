package commitloop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A retrier reads this many rejects ahead, or this many bytes of them.
const retriedAtOnce, retriedBytes = 1000, 8 << 20

// retrier gives an instance's nodes the rejects that they lack.
type retrier struct {
	Router
	in *instance
	// read is the sequence up to which the rejects have been looked at, and due has those of them that are yet to be tried here.
	read uint64
	due  []attempt
}

// attempt is a reject on one of its ways.
type attempt struct {
	StoredReject
	edit.Way
	// mark is the key in [engine.Checkpoint.Retried] of the rejects that go this way, whatever the plan.
	mark string
	// asRow says that the payload is a row for the node, and not a message for the source.
	asRow bool
	// isPast is the [Route]'s.
	isPast bool
}

// SetRetry tells the flow's services what its record asks for.
func (f *Flow) SetRetry(retry *Retry) {
	if known := f.retry.Load(); retry != nil && (known == nil || !maps.Equal(known.UpTo, retry.UpTo)) {
		f.retry.Store(retry)
	}
}

// nextRetry gives the rows of the next step, or nil. It notes them in the checkpoint, and says whether it has changed that.
// A request is seen at the next turn, which an idle service takes once a second.
func (in *instance) nextRetry(ctx context.Context) (given *engine.Given, changed bool, err error) {
	asked, checkpoint := in.flow.retry.Load(), in.engine.Checkpoint
	if asked == nil {
		return nil, false, nil
	}
	from, end := uint64(math.MaxUint64), uint64(0)
	for reason, upTo := range asked.UpTo {
		if done := checkpoint.Retried.Through[reason]; done < upTo {
			from, end = min(from, done), max(end, upTo)
		}
	}
	if end == 0 {
		return nil, false, nil
	}
	if in.retrier == nil || in.retrier.Retry != asked {
		r := &retrier{Router: Router{Retry: asked, Plan: in.flow.Plan, Registry: in.flow.Registry}, in: in, read: max(from, asked.After)}
		if err := r.Open(ctx, in.flow.Outside); err != nil {
			return nil, false, err
		}
		in.retrier = r
	}
	for r := in.retrier; len(r.due) == 0 && r.read < end; {
		if err := r.readAhead(ctx, end); err != nil {
			return nil, false, err
		}
	}
	if len(in.retrier.due) == 0 {
		checkpoint.Retried.Through, in.retrier = maps.Clone(asked.UpTo), nil
		return nil, true, nil
	}
	given, err = in.retrier.give(ctx, in.retrier.take())
	return given, true, err
}

func (r *retrier) readAhead(ctx context.Context, end uint64) error {
	done, size, isFull := &r.in.engine.Checkpoint.Retried, 0, false
	var failure error
	err := EachReject(ctx, r.in.flow.Outside, r.Plan.Name, r.read, end, func(reject StoredReject) bool {
		mark := fmt.Sprintf("%s %q", reject.Reason, edit.RejecterID(reject.Table, reject.Operator))
		if r.read = reject.Sequence; !r.Asks(reject) || r.read <= max(done.Through[""], done.Through[reject.Reason], done.Each[mark]) {
			return true
		}
		var route Route
		route, failure = r.Route(ctx, reject) // tidemark retry has said why there may be none
		for _, way := range route.Ways {
			a := attempt{StoredReject: reject, Way: way, mark: mark, isPast: route.IsPast}
			if route.IsPast {
				a.mark += " " + way.Node.ID
			}
			if r.in.nodes[way.Node.ID] != nil && r.read > done.Each[a.mark] && !r.in.engine.Checkpoint.Ports[way.Node.ID].End {
				r.due, size = append(r.due, a), size+len(reject.Payload)
			}
		}
		isFull = len(r.due) >= retriedAtOnce || size >= retriedBytes
		return !isFull && failure == nil
	})
	if err = cmp.Or(err, failure); !isFull {
		r.read = end
	}
	for i := 0; i < len(r.due) && err == nil; i++ {
		err = r.choosePayload(ctx, &r.due[i])
	}
	return err
}

// choosePayload has a rejected row come from its message if it was all of that, so that a mend of the selects before it counts.
func (r *retrier) choosePayload(ctx context.Context, a *attempt) error {
	if a.Node.IsSource() || a.Path != nil && strings.EqualFold(a.Path[0].Name, a.Table) && a.Reason != operator.FailedSQL {
		return nil
	}
	if a.Path != nil {
		message, err := r.in.flow.recall(ctx, r.messages, a.Origin)
		if message != nil || err != nil {
			a.Payload, a.Truncated = message, false
			return err
		}
	}
	if a.asRow = true; a.Row != nil {
		a.Payload, a.Truncated = a.Row, false
	}
	return nil
}

// take picks the attempts that go the first one's way, as far as none overtakes another of its mark.
func (r *retrier) take() (batch []attempt) {
	first, passed := r.due[0], map[string]bool{}
	r.due = slices.DeleteFunc(r.due, func(a attempt) bool {
		if passed[a.mark] || a.Node != first.Node || a.Input != first.Input || a.asRow != first.asRow || a.mark != first.mark && a.asRow || !slices.Equal(a.Path, first.Path) {
			passed[a.mark] = true
			return false
		}
		batch = append(batch, a)
		r.in.engine.Checkpoint.Retried.Note(a.mark, a.Sequence)
		return true
	})
	return batch
}

func (r *retrier) give(ctx context.Context, batch []attempt) (*engine.Given, error) {
	way, rejects := batch[0].Way, make([]operator.Reject, len(batch))
	for i, a := range batch {
		rejects[i] = operator.Reject{Reason: a.Reason, Err: errors.New(a.Error), Origin: a.Origin, Payload: a.Payload, Truncated: a.Truncated}
	}
	r.in.logger.Info().Str("table", way.Node.Name).Int("count", len(batch)).Msg("trying rejects again")
	given := &engine.Given{Node: way.Node.ID, Input: way.Input, IsRetry: true}
	switch {
	case way.Node.IsSource():
		given.Retry, given.RetryLater = rejects, way.WithLater
		return given, nil
	case batch[0].asRow && way.RowPath == nil:
		for _, a := range batch {
			a.Error = "its message had other rows too, or is gone, and the row cannot be tried alone; a rebuild reads its source"
			if a.isPast { // the table that rejected it has it by now
				a.Blame(way.Node)
				a.Truncated = true
			}
			given.Rejects = append(given.Rejects, a.Reject)
		}
		return given, nil
	case batch[0].asRow:
		way.Path = way.RowPath
	}
	return given, r.in.engine.Lead(ctx, way.Path, rejects, way.Node, given)
}
