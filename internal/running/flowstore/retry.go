package flowstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Retried counts the rejects of one table and one reason that a retry has found.
type Retried struct {
	Table  string          `json:"table"`
	Reason operator.Reason `json:"reason"`
	Count  int64           `json:"count"`
	// WhyNot is set for those that cannot be tried again.
	WhyNot string `json:"whyNot,omitempty"`
}

// IsTried says whether they can be tried again.
func (r Retried) IsTried() bool { return r.WhyNot == "" }

// Retry has a flow try once more, at its next step, the rejects that no retry has asked for: those of a reason, or with "" all.
// A dry run only counts them.
func (e Editor) Retry(ctx context.Context, name string, reason operator.Reason, dryRun bool) (found []Retried, err error) {
	stored, err := find(ctx, e.Conn, name)
	if err != nil {
		return nil, err
	}
	if stored.Format < bus.NewestFormat {
		return nil, fmt.Errorf("the flow %s is stored as an older tidemark left it, which cannot retry; first run or submit its script with this one", name)
	}
	rejects, err := commitloop.RejectsStream(ctx, e.Conn, stored.Plan.Name)
	if rejects == nil || err != nil {
		return nil, err
	}
	created, err := e.Conn.FlowLog(name).Created(ctx)
	if err != nil {
		return nil, err
	}
	router := commitloop.Router{Retry: cmp.Or(stored.Retry, &commitloop.Retry{}), Plan: cmp.Or(stored.Next, stored.Plan), Registry: e.Registry}
	if err := router.Open(ctx, e.Conn); err != nil {
		return nil, err
	}
	after, upTo := router.After, rejects.State.LastSeq
	if router.Furthest() > upTo {
		return nil, fmt.Errorf("stream %s has been recreated or has lost its end, so the flow cannot tell which of its rejects it has tried; "+
			"a rebuild reads their sources again", rejects.Config.Name)
	}
	span := [2]uint64{max(after, router.UpTo[""], router.UpTo[reason]), upTo}
	isTwinned, failure := router.FindTwins(ctx, span, func(reject commitloop.StoredReject) bool { return !router.Asks(reject) && !reject.Time.Before(created) })
	if failure != nil {
		return nil, failure
	} else if isTwinned {
		router.Twinned = append(router.Twinned, span)
	}
	err = commitloop.EachReject(ctx, e.Conn, stored.Plan.Name, span[0], upTo, func(reject commitloop.StoredReject) bool {
		if reject.Time.Before(created) { // the flow has been reset since, and has read its message anew
			after = reject.Sequence
		} else if !router.Asks(reject) && (reason == "" || reason == reject.Reason) {
			var route commitloop.Route
			route, failure = router.Route(ctx, reject)
			found = count(found, reject, route.WhyNot)
		}
		return failure == nil
	})
	err = cmp.Or(err, failure, router.EachLacking(ctx, func(reject commitloop.StoredReject) {
		if reason == "" || reason == reject.Reason {
			found = count(found, reject, errors.New("the last rebuild rejected these, so the tables with state lack them until another"))
		}
	}))
	if err != nil || dryRun || !slices.ContainsFunc(found, Retried.IsTried) {
		return found, err
	}
	return found, amendFound(ctx, e.Conn, name, func(c *claim) error {
		asking := *c.stored
		asking.Retry = asking.Retry.WithAsked(reason, after, upTo)
		if isTwinned {
			asking.Retry.Twinned = append(slices.Clip(asking.Retry.Twinned), span)
		}
		return c.put(ctx, asking)
	})
}

func count(found []Retried, reject commitloop.StoredReject, whyNot error) []Retried {
	kind := Retried{Table: reject.Table, Reason: reject.Reason}
	if whyNot != nil {
		kind.WhyNot = whyNot.Error()
	}
	i := slices.IndexFunc(found, func(r Retried) bool { r.Count = 0; return r == kind })
	if i < 0 {
		i, found = len(found), append(found, kind)
	}
	found[i].Count++
	return found
}

// lastReject is the sequence up to which a flow's rejects are from before now.
func (e Editor) lastReject(ctx context.Context, flow string) (uint64, error) {
	rejects, err := commitloop.RejectsStream(ctx, e.Conn, flow)
	if rejects == nil {
		return 0, err
	}
	return rejects.State.LastSeq, nil
}
