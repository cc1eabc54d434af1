package jetstream

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// reading is a load from JetStream with its options worked out.
type reading struct {
	link
	env      *operator.Env
	node     *operator.Node
	subjects []string
	// from is the start option, if that is a time.
	from time.Time
}

// checkReading needs no server.
func checkReading(ctx context.Context, env *operator.Env, node *operator.Node) (r *reading, err error) {
	r = &reading{env: env, node: node}
	if r.subjects, err = subject.ParseList(node.Path); err != nil {
		return nil, err
	}
	start := r.start()
	if node.Options.Has("consumer") && (start != "all" || r.bounded()) {
		return nil, operator.BadOption("consumer", "a consumer takes every message that is waiting for it, so it cannot go with start or bounded")
	}
	if start == "all" || start == "new" {
		return r, nil
	}
	var from *time.Time
	const query = `select case when $1::varchar like '____-%' then try_cast($1 as timestamptz) end`
	if err := env.DB.QueryRowContext(ctx, query, node.Options.Text("start")).Scan(&from); err != nil {
		return nil, err
	}
	if from == nil {
		return nil, operator.BadOption("start", `start=%q: expected "all", "new" or a time such as "2026-01-31T08:00:00Z"`, node.Options["start"])
	}
	r.from = *from
	return r, nil
}

func newReading(ctx context.Context, env *operator.Env, node *operator.Node) (*reading, error) {
	r, err := checkReading(ctx, env, node)
	if err != nil {
		return nil, err
	}
	r.link, err = connect(ctx, env, node)
	return r, err
}

func (r *reading) bounded() bool { return r.node.Options.Bool("bounded") }
func (r *reading) start() string { return strings.ToLower(r.node.Options.Text("start")) }

// feed makes a stream's feed, which goes on from the state if that has a position in it.
// It returns the position to store before any of the feed's chunks.
func (r *reading) feed(ctx context.Context, h holding, state sourceState) (f *feed, start position, err error) {
	f = &feed{
		js: r.js, subjects: h.subjects, shared: h.shared,
		notBefore: r.from, durable: r.node.Options.Text("consumer"), tolerant: r.tolerant(),
	}
	if f.info, err = awaitLeader(ctx, r.js, state.Positions[h.info.Config.Name], h.info); err != nil {
		return nil, start, err
	}
	counted, err := r.place(ctx, f, state)
	if err == nil && f.durable != "" {
		if _, resumed := state.Positions[h.info.Config.Name]; resumed && f.position.Consumer == 0 && h.shared {
			counted = false // the position was not kept through this consumer, so others' holes cannot be told from its own
		}
		err = r.ensureConsumer(ctx, h, f.durable)
	}
	if err != nil {
		return nil, start, err
	}
	if !r.bounded() {
		f.position.Last = nil
	}
	start = f.position
	f.chunk.pending = f.info.State.LastSeq - start.Sequence // at most, until the consumer says
	if !counted {
		if start, err = f.begin(ctx); err != nil {
			f.close()
			return nil, start, err
		}
	}
	if start.Last == nil && (r.bounded() || r.env.Once) {
		start, f.position = start.until(f.info.State.LastSeq), f.position.until(f.info.State.LastSeq)
	}
	f.adjustWidth(ctx) // now, so that a flow which is said to run is watching
	return f, start, nil
}

// place gives a feed its position. counted says that every message after it is owed, as it is not at a first start.
func (r *reading) place(ctx context.Context, f *feed, state sourceState) (counted bool, err error) {
	info, appeared := f.info, state.Path == r.node.Path
	stored, resumed := state.Positions[info.Config.Name]
	if resumed {
		f.position = stored
		var l loss
		if err := f.position.check(r.js, info); !f.tolerant || !errors.As(err, &l) {
			return true, err
		}
		if f.chunk.losses = append(f.chunk.losses, l); stored.Identity == identity(info) { // it has lost its end
			f.position = startAt(info, info.State.LastSeq)
			return true, nil
		}
	}
	// A stream that was made under a running flow owes it all that it has ever stored. A mirror's sequences begin anywhere.
	if !resumed && state.Started != 0 && info.Created.UnixNano() > state.Started && !r.from.After(info.Created) && info.Config.Mirror == nil {
		f.position = startAt(info, max(info.Config.FirstSeq, 1)-1)
		return true, nil
	}
	f.position, err = r.firstPosition(ctx, info, appeared)
	return false, err
}

// firstPosition applies the start option. A stream that appears after the first start is read whole.
func (r *reading) firstPosition(ctx context.Context, info *jetstream.StreamInfo, appeared bool) (position, error) {
	switch {
	case r.start() == "new" && !appeared:
		return startAt(info, info.State.LastSeq), nil
	case r.from.After(info.State.LastTime):
		return startAt(info, info.State.LastSeq), nil
	case !r.from.After(info.State.FirstTime):
		return startAt(info, max(info.State.FirstSeq, 1)-1), nil
	}
	name := info.Config.Name
	consumer, err := r.js.CreateConsumer(ctx, name, temporary(jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &r.from}))
	if err != nil {
		return position{}, outage("stream "+name, err)
	}
	found := consumer.CachedInfo()
	return startAt(info, min(found.Delivered.Stream, info.State.LastSeq)), outage("stream "+name, r.js.DeleteConsumer(ctx, name, found.Name))
}
