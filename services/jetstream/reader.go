package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// reader is a load from JetStream with its options worked out.
type reader struct {
	link
	env      *operator.Env
	node     *operator.Node
	subjects []string
	// from is the start option, if that is a time.
	from time.Time
	// replay is set in a rebuild.
	replay *operator.Replay
}

// parseReader needs no server.
func parseReader(ctx context.Context, env *operator.Env, node *operator.Node) (r *reader, err error) {
	r = &reader{env: env, node: node}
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

func (r *reader) bounded() bool { return r.node.Options.Bool("bounded") }

func (r *reader) start() string { return strings.ToLower(r.node.Options.Text("start")) }

// newFeed makes a stream's feed, which goes on from the state if that has a position in it.
// It ends at last, unless that is nil. It returns the position to store before any of the feed's chunks.
func (r *reader) newFeed(ctx context.Context, h sourceStream, state *sourceState, last *uint64) (f *feed.Feed, start feed.Position, err error) {
	f = &feed.Feed{
		JS: r.JS, Subjects: h.subjects, Shared: h.shared,
		NotBefore: r.from, Durable: r.node.Options.Text("consumer"), SkipLosses: r.skipsLosses(),
	}
	if r.replay != nil {
		f.Durable = "" // that is the stored flow's
	}
	if f.Info, err = feed.AwaitLeader(ctx, r.JS, state.Positions[h.info.Config.Name], h.info); err != nil {
		return nil, start, err
	}
	counted, err := r.place(ctx, f, state)
	if err == nil && f.Durable != "" {
		if _, resumed := state.Positions[h.info.Config.Name]; resumed && f.Position.Consumer == 0 && h.shared {
			counted = false // the position was not kept through this consumer, so others' holes cannot be told from its own
		}
		err = r.ensureConsumer(ctx, h, f.Durable)
	}
	if err != nil {
		return nil, start, err
	}
	if !r.bounded() {
		f.Position.Last = last
	}
	start = f.Position
	f.Chunk.Pending = f.Info.State.LastSeq - start.Sequence // at most, until the consumer says
	if !counted && !start.Finished() {
		if start, err = f.Begin(ctx); err != nil {
			f.Close()
			return nil, start, err
		}
	}
	if start.Last == nil && (r.bounded() || r.env.Once) {
		start, f.Position = start.Until(f.Info.State.LastSeq), f.Position.Until(f.Info.State.LastSeq)
	}
	f.AdjustFilter(ctx) // now, so that a flow which is said to run is watching
	return f, start, nil
}

// place gives a feed its position. counted says that every message after it is owed, as it is not at a first start.
func (r *reader) place(ctx context.Context, f *feed.Feed, state *sourceState) (counted bool, err error) {
	info, appeared := f.Info, state.Path == r.node.Path
	stored, resumed := state.Positions[info.Config.Name]
	if resumed {
		f.Position = stored
		var l feed.Loss
		if err := f.Position.Check(r.JS, info); !f.SkipLosses || !errors.As(err, &l) {
			return true, err
		}
		f.Chunk.Losses = append(f.Chunk.Losses, l)
		state.Done.forget(info.Config.Name)
		if stored.Identity == jsapi.Identity(info) { // it has lost its end
			f.Position = feed.StartAt(info, info.State.LastSeq)
			return true, nil
		}
	}
	if !resumed {
		if counted, ok, err := r.placeByReach(ctx, f, &state.Done); ok || err != nil {
			return counted && r.replay == nil, err // history has holes that are no loss
		}
	}
	// A stream that was made under a running flow owes it all that it has ever stored. A mirror's sequences begin anywhere.
	if !resumed && state.Started != 0 && info.Created.UnixNano() > state.Started && !r.from.After(info.Created) && info.Config.Mirror == nil {
		f.Position = feed.StartAt(info, max(info.Config.FirstSeq, 1)-1)
		return true, nil
	}
	f.Position, err = r.firstPosition(ctx, info, appeared)
	return false, err
}

// firstPosition applies the start option. A stream that appears after the first start is read whole.
func (r *reader) firstPosition(ctx context.Context, info *jetstream.StreamInfo, appeared bool) (feed.Position, error) {
	if r.start() == "new" && !appeared {
		return feed.StartAt(info, info.State.LastSeq), nil
	}
	return r.positionAt(ctx, info, r.from)
}

// positionAt is after all that was stored before a time.
func (r *reader) positionAt(ctx context.Context, info *jetstream.StreamInfo, at time.Time) (feed.Position, error) {
	switch {
	case at.After(info.State.LastTime):
		return feed.StartAt(info, info.State.LastSeq), nil
	case !at.After(info.State.FirstTime):
		return feed.StartAt(info, max(info.State.FirstSeq, 1)-1), nil
	}
	name := info.Config.Name
	consumer, err := r.JS.CreateConsumer(ctx, name, feed.Temporary(jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &at}))
	if err != nil {
		return feed.Position{}, jsapi.Classify("stream "+name, err)
	}
	found := consumer.CachedInfo()
	return feed.StartAt(info, min(found.Delivered.Stream, info.State.LastSeq)), jsapi.Classify("stream "+name, r.JS.DeleteConsumer(ctx, name, found.Name))
}

// maxAckPending lets a consumer that we create run a few steps ahead of the flow.
const maxAckPending = 100_000

// ensureConsumer creates the named consumer, or checks that it delivers the source's messages and no others.
func (r *reader) ensureConsumer(ctx context.Context, h sourceStream, name string) error {
	refuse := func(format string, args ...any) error {
		return operator.Fatal(operator.BadOption("consumer", format, args...))
	}
	if server := r.JS.Conn().ConnectedServerVersion(); !jsapi.AtLeast(server, jsapi.ResetsConsumers) {
		return refuse("consumer= needs NATS %s or later, and the server is %s; upgrade the server", jsapi.ResetsConsumers, server)
	}
	stream := h.info.Config.Name
	consumer, err := feed.FindConsumer(ctx, r.JS, stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		consumer, err = r.JS.CreateConsumer(ctx, stream, feed.WithFilter(h.subjects, jetstream.ConsumerConfig{Durable: name, MaxAckPending: maxAckPending}))
	}
	if errors.Is(err, jetstream.ErrNotPullConsumer) || errors.Is(err, jetstream.ErrInvalidConsumerName) {
		return refuse("consumer=%q must name a pull consumer: %w", name, err)
	}
	if err != nil {
		return jsapi.Classify("consumer "+name+" of stream "+stream, err)
	}
	config := consumer.CachedInfo().Config
	if config.AckPolicy == jetstream.AckNonePolicy || config.HeadersOnly {
		return refuse("consumer %s must deliver whole messages and take acknowledgements; name another", name)
	}
	filters := filtersOf(config)
	for _, stored := range h.stored {
		for _, filter := range subject.Overlapping(filters, stored) {
			if delivered := subject.Intersect(filter, stored); !subject.AnyCovers(h.subjects, delivered) {
				return refuse("consumer %s also delivers %s, which this table does not read; load that too, or name another consumer", name, delivered)
			}
		}
		for _, pattern := range subject.Overlapping(h.subjects, stored) {
			if wanted := subject.Intersect(pattern, stored); !subject.AnyCovers(filters, wanted) {
				return refuse("consumer %s delivers only %s, and this table reads %s; load only that, or name another consumer", name, strings.Join(filters, ","), wanted)
			}
		}
	}
	return nil
}

func filtersOf(config jetstream.ConsumerConfig) []string {
	switch {
	case config.FilterSubject != "":
		return []string{config.FilterSubject}
	case len(config.FilterSubjects) > 0:
		return config.FilterSubjects
	}
	return slices.Clone(feed.AllSubjects)
}

const lossInterval = 10 * time.Second

var failOnDataLoss = operator.Option{
	Name: "failOnDataLoss", Kind: operator.Bool, Default: "true",
	Help: `Stops the flow if messages were removed before it read them, or may have been. With "false" they are counted, and it goes on.`,
}

// advise makes a loss the end of the flow, and says how to go on.
func (r *reader) advise(err error) error {
	if !feed.IsLoss(err) {
		return err
	}
	if r.replay != nil {
		return operator.Fatal(fmt.Errorf("%w: %w", operator.ErrHistoryGone, err))
	}
	return operator.Fatal(fmt.Errorf(`%w; to count what is lost and go on, add failOnDataLoss="false" to the load`, err))
}

func (r *reader) skipsLosses() bool {
	return r.replay != nil && r.replay.Partial || r.node.Options.Has(failOnDataLoss.Name) && !r.node.Options.Bool(failOnDataLoss.Name)
}

// lossLog writes the losses that are passed over, in no more than one line for each lossInterval.
type lossLog struct {
	first    string
	messages int64
	written  time.Time
}

// add returns the number of the losses' messages.
func (l *lossLog) add(losses []feed.Loss) (messages int64) {
	for _, loss := range losses {
		l.first, messages = cmp.Or(l.first, loss.What), messages+int64(loss.Messages)
	}
	l.messages += messages
	return messages
}

func (l *lossLog) write(r *reader, last bool) {
	if l.first != "" && (last || time.Since(l.written) >= lossInterval) {
		r.env.Log.Warn().Str("table", r.node.Name).Int64("lost", l.messages).Msg(l.first + `; going on, as failOnDataLoss is "false"`)
		*l = lossLog{written: time.Now()}
	}
}
