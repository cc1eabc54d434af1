package commitloop

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Router finds the ways of a flow's rejects.
type Router struct {
	*Retry
	Plan     *plan.Plan
	Registry operator.Registry
	conn     *bus.Conn
	messages *jsapi.Recaller
	// again has the tables in which the last rebuild has rejected each row, and twins the rejects of each row in the Twinned.
	again map[rejected][]string
	twins map[rejected][]twin
}

// rejected tells a message, a file or a row from others.
type rejected struct {
	origin  operator.Origin
	payload uint64
}

var payloadSeed = maphash.MakeSeed()

func rejectedBy(reject StoredReject) rejected {
	return rejected{reject.Origin, maphash.Bytes(payloadSeed, reject.Payload)}
}

type twin struct {
	node *plan.Node
	// after is the start of its retry.
	after uint64
}

// Open reads the rejects on which the routes of others depend.
func (r *Router) Open(ctx context.Context, conn *bus.Conn) (err error) {
	r.conn, r.messages, r.again, r.twins = conn, jsapi.NewRecaller(conn.JetStream()), map[rejected][]string{}, map[rejected][]twin{}
	if r.Rebuilt != nil {
		err = EachReject(ctx, conn, r.Rebuilt.Rejects, 0, math.MaxUint64, func(reject StoredReject) bool {
			r.again[rejectedBy(reject)] = append(r.again[rejectedBy(reject)], strings.ToLower(reject.Table))
			return true
		})
	}
	for i := 0; i < len(r.Twinned) && err == nil; i++ {
		_, err = r.FindTwins(ctx, r.Twinned[i], func(StoredReject) bool { return true })
	}
	return err
}

// FindTwins looks, among some rejects of one retry, for a row that two tables have rejected of which a mend has made one read the other.
// It must then be given to the first alone.
func (r *Router) FindTwins(ctx context.Context, retry [2]uint64, counts func(StoredReject) bool) (found bool, _ error) {
	err := EachReject(ctx, r.conn, r.Plan.Name, retry[0], retry[1], func(reject StoredReject) bool {
		way, whyNot := edit.WayOf(r.Plan, r.Registry, r.about(reject))
		if row := rejectedBy(reject); whyNot == nil && !way.Node.IsSource() && reject.Origin != (operator.Origin{}) && counts(reject) {
			found = found || slices.ContainsFunc(r.twins[row], func(t twin) bool { return r.feeds(t.node, way.Node) || r.feeds(way.Node, t.node) })
			r.twins[row] = append(r.twins[row], twin{way.Node, retry[0]})
		}
		return true
	})
	return found, err
}

func (r *Router) feeds(first, second *plan.Node) bool {
	return first != second && slices.Contains(r.Plan.Ancestors(second), first)
}

// comesWithTwin says whether a node gets a rejected row from an earlier one.
func (r *Router) comesWithTwin(reject StoredReject, node *plan.Node) bool {
	return slices.ContainsFunc(r.Twinned, func(retry [2]uint64) bool {
		return retry[0] < reject.Sequence && reject.Sequence <= retry[1] &&
			slices.ContainsFunc(r.twins[rejectedBy(reject)], func(t twin) bool { return t.after == retry[0] && r.feeds(t.node, node) })
	})
}

// EachLacking visits what the last rebuild has rejected, and the flow has no reject for. Only another rebuild takes that in.
func (r *Router) EachLacking(ctx context.Context, visit func(StoredReject)) error {
	if len(r.again) == 0 {
		return nil
	}
	known := map[rejected][]string{}
	err := EachReject(ctx, r.conn, r.Plan.Name, r.After, r.Rebuilt.UpTo, func(reject StoredReject) bool {
		if row := rejectedBy(reject); r.again[row] != nil {
			known[row] = append(known[row], strings.ToLower(r.about(reject).Table))
		}
		return true
	})
	return cmp.Or(err, EachReject(ctx, r.conn, r.Rebuilt.Rejects, 0, math.MaxUint64, func(reject StoredReject) bool {
		if !slices.Contains(known[rejectedBy(reject)], strings.ToLower(reject.Table)) {
			visit(reject)
		}
		return true
	}))
}

// Route is the nodes that lack a reject, or why it cannot be tried. IsPast says that a rebuild has given it to all others.
type Route struct {
	Ways   []edit.Way
	IsPast bool
	WhyNot error
}

// Route finds that of a reject.
func (r *Router) Route(ctx context.Context, reject StoredReject) (Route, error) {
	rebuilt, about := r.Rebuilt, r.about(reject)
	if rebuilt == nil || reject.Sequence > rebuilt.UpTo || slices.Contains(r.again[rejectedBy(reject)], strings.ToLower(about.Table)) || edit.IsSetAside(r.Plan, r.Registry, about) {
		way, whyNot := edit.WayOf(r.Plan, r.Registry, about)
		if whyNot == nil && r.comesWithTwin(reject, way.Node) {
			whyNot = errors.New("these come with those of a table that it reads")
		}
		if whyNot != nil {
			return Route{WhyNot: whyNot}, nil
		}
		return Route{Ways: []edit.Way{way}}, nil
	}
	past := Route{IsPast: true, WhyNot: errors.New("a rebuild has gone over these since; a sink that still lacks them takes another, with an earlier --emit-from")}
	var have []string
	for ; rebuilt != nil && reject.Sequence <= rebuilt.UpTo; rebuilt = rebuilt.Earlier {
		have = append(have, rebuilt.Whole...)
		if wasSent, err := r.isSince(ctx, reject, rebuilt.EmitFrom); wasSent || err != nil {
			return past, err
		}
	}
	if past.Ways = edit.WaysPast(r.Plan, r.Registry, about, have); past.Ways != nil {
		past.WhyNot = nil
	}
	return past, nil
}

// about follows a node through the edits since its reject.
func (r *Router) about(reject StoredReject) edit.Rejected {
	about := edit.Rejected{Table: reject.Table, Operator: reject.Operator, Reason: reject.Reason, Origin: reject.Origin, IsMark: reject.Mark != 0}
	for _, move := range r.Moves {
		if to, isMoved := move.IDs[edit.RejecterID(about.Table, about.Operator)]; isMoved && reject.Sequence <= move.UpTo {
			about.Table, about.Operator = "", to
			if node := r.Plan.Node(to); node != nil {
				about.Table = node.Name
			}
		}
	}
	return about
}

// isSince says whether a reject's message was stored at a time or later, unless that is zero. Its rejecting was no sooner.
func (r *Router) isSince(ctx context.Context, reject StoredReject, since time.Time) (bool, error) {
	if since.IsZero() || reject.Time.Before(since) {
		return false, nil
	}
	message, err := r.messages.Message(ctx, reject.Origin.Subject, uint64(reject.Origin.Sequence))
	return message == nil || !message.Time.Before(since), err
}
