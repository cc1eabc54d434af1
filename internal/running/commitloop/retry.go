package commitloop

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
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
	// Moves has the edits that gave a node another ID, oldest first.
	Moves []Move `msgpack:"moves,omitempty"`
	// Twinned has the retries, as the sequences after which and up to which they asked, in which a table and one that reads it had rejected the same.
	Twinned [][2]uint64 `msgpack:"twinned,omitempty"`
}

// Move says by which IDs the nodes go that have made the rejects up to a sequence; see [edit.Succession.Moved].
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
