package commitloop

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Retry says which of a flow's rejects are to be tried again, by their sequences in the stream of rejects.
// It only grows. Each service notes in its commits how far it has got, and so tries each reject once.
type Retry struct {
	// After is the last reject from before the flow was last reset.
	After uint64 `msgpack:"after,omitempty"`
	// UpTo has the last that was asked for, by reason. The reason "" stands for any.
	UpTo map[operator.Reason]uint64 `msgpack:"upTo,omitempty"`
	// Rebuilt is set once the flow has been.
	Rebuilt *Rebuilt `msgpack:"rebuilt,omitempty"`
	// Moves has the edits that gave a sink another ID, oldest first.
	Moves []Move `msgpack:"moves,omitempty"`
}

// Move says by which IDs the sinks go that have made the rejects up to a sequence; see [edit.Succession.MovedSinks].
type Move struct {
	UpTo uint64            `msgpack:"upTo"`
	IDs  map[string]string `msgpack:"ids"`
}

// WithMove is the retry, which may be nil, after another edit or rebuild.
func (r *Retry) WithMove(move Move) *Retry {
	if move.UpTo == 0 || len(move.IDs) == 0 {
		return r
	}
	grown := *cmp.Or(r, &Retry{})
	grown.Moves = append(slices.Clip(grown.Moves), move)
	for rebuilt := &grown.Rebuilt; *rebuilt != nil; rebuilt = &(*rebuilt).Earlier {
		*rebuilt = new(**rebuilt)
		(*rebuilt).Whole = slices.Clone((*rebuilt).Whole)
		for i, id := range (*rebuilt).Whole {
			if to, isMoved := move.IDs[id]; isMoved {
				(*rebuilt).Whole[i] = to
			}
		}
	}
	return &grown
}

// Rebuilt says what has become of the rejects from before the last rebuild, which has read their messages again.
type Rebuilt struct {
	// UpTo is the last of them. Rejects is the name under which the rebuild's own are stored.
	UpTo    uint64 `msgpack:"upTo"`
	Rejects string `msgpack:"rejects"`
	// The sinks in Whole were sent all of history, and the others that since EmitFrom, unless it is zero.
	Whole    []string  `msgpack:"whole,omitempty"`
	EmitFrom time.Time `msgpack:"emitFrom,omitempty"`
	// Earlier is the last rebuild before it that sent any history.
	Earlier *Rebuilt `msgpack:"earlier,omitempty"`
}

// WithAsked is the retry, which may be nil, with more asked for.
func (r *Retry) WithAsked(reason operator.Reason, after, upTo uint64) *Retry {
	grown := *cmp.Or(r, &Retry{})
	asked := map[operator.Reason]uint64{}
	maps.Copy(asked, grown.UpTo)
	grown.After, grown.UpTo, asked[reason] = max(grown.After, after), asked, max(asked[reason], upTo)
	return &grown
}

// WithRebuilt is the retry, which may be nil, after another rebuild.
func (r *Retry) WithRebuilt(rebuilt Rebuilt) *Retry {
	grown := *cmp.Or(r, &Retry{})
	if rebuilt.Earlier = grown.Rebuilt; grown.Rebuilt != nil && grown.Rebuilt.Whole == nil && grown.Rebuilt.EmitFrom.IsZero() {
		rebuilt.Earlier = grown.Rebuilt.Earlier
	}
	grown.Rebuilt = &rebuilt
	return &grown
}

// Furthest is the last reject that was asked for.
func (r *Retry) Furthest() (sequence uint64) {
	for _, upTo := range r.UpTo {
		sequence = max(sequence, upTo)
	}
	return sequence
}

// Asks says whether a reject is among those to be tried.
func (r *Retry) Asks(reject StoredReject) bool {
	return reject.Sequence <= max(r.UpTo[""], r.UpTo[reject.Reason])
}

// StoredReject is a reject with its place in the stream of rejects.
type StoredReject struct {
	engine.Reject
	Sequence uint64
	Time     time.Time
}

// EachReject visits a flow's rejects after one sequence and up to another, until visit returns false.
func EachReject(ctx context.Context, conn *bus.Conn, flow string, after, upTo uint64, visit func(StoredReject) bool) error {
	info, err := RejectsStream(ctx, conn, flow)
	if info == nil || err != nil || after >= min(upTo, info.State.LastSeq) {
		return err
	}
	f := feed.Feed{JS: conn.JetStream(), Subjects: []string{RejectsSubject(flow)}, Unaudited: true, Position: feed.StartAt(info, after).Until(min(upTo, info.State.LastSeq))}
	_, err = f.Each(ctx, func(message rowjson.Message) bool {
		reject, err := engine.ParseReject(message.Data)
		return err != nil || visit(StoredReject{reject, uint64(message.Position), message.Time}) // a stranger's message is none
	})
	return err
}

// RejectsStream describes the stream that stores a flow's rejects, or gives nil.
func RejectsStream(ctx context.Context, conn *bus.Conn, flow string) (*jetstream.StreamInfo, error) {
	names, err := jsapi.StreamNames(ctx, conn.JetStream(), RejectsSubject(flow))
	if err != nil || len(names) == 0 {
		return nil, err
	}
	return jsapi.StreamInfo(ctx, conn.JetStream(), names[0])
}

// Router finds the ways of a flow's rejects.
type Router struct {
	*Retry
	Plan     *plan.Plan
	Registry operator.Registry
	// again has what the last rebuild has rejected too.
	again    map[rejected]bool
	messages *jsapi.Recaller
}

type rejected struct {
	table  string
	origin operator.Origin
}

// Open reads the rejects of the last rebuild.
func (r *Router) Open(ctx context.Context, conn *bus.Conn) error {
	r.again, r.messages = map[rejected]bool{}, jsapi.NewRecaller(conn.JetStream())
	if r.Rebuilt == nil {
		return nil
	}
	return EachReject(ctx, conn, r.Rebuilt.Rejects, 0, math.MaxUint64, func(reject StoredReject) bool {
		r.again[rejected{strings.ToLower(reject.Table), reject.Origin}] = true
		return true
	})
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
	if rebuilt == nil || reject.Sequence > rebuilt.UpTo || r.again[rejected{strings.ToLower(reject.Table), reject.Origin}] {
		way, whyNot := edit.WayOf(r.Plan, r.Registry, about)
		if whyNot != nil {
			return Route{WhyNot: whyNot}, nil
		}
		return Route{Ways: []edit.Way{way}}, nil
	}
	past := Route{IsPast: true, WhyNot: errors.New("a rebuild has read these since")}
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

// about follows a sink through the edits since its reject.
func (r *Router) about(reject StoredReject) edit.Rejected {
	about := edit.Rejected{Table: reject.Table, Operator: reject.Operator, Reason: reject.Reason, Origin: reject.Origin, IsMark: reject.Mark != 0}
	for _, move := range r.Moves {
		if to, isMoved := move.IDs[cmp.Or(about.Operator, strings.ToLower(about.Table))]; isMoved && reject.Sequence <= move.UpTo {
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
