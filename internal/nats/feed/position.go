package feed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// maxLeaderLag is how long a stream's leader may be behind a position before its last messages count as lost.
const maxLeaderLag = 10 * time.Second

// Position is a place in one life of a stream: all of a source's messages up to Sequence have been read.
// Its times are the server's, in nanoseconds, or 0 if they are not known.
type Position struct {
	Stream   string `msgpack:"stream"`
	Identity int64  `msgpack:"identity"`
	Sequence uint64 `msgpack:"sequence"`
	// First is the first sequence that was to be read, or 0 if that is not known. Read counts the source's messages since.
	First uint64 `msgpack:"first,omitempty"`
	Read  uint64 `msgpack:"read,omitempty"`
	// Last is where reading ends, if it does.
	Last *uint64 `msgpack:"last,omitempty"`

	// Horizon is where the stream ended at the first start, and Owed is how many of the source's messages
	// up to there have yet to come. That part has holes which are no loss, so it is checked by the count.
	Horizon uint64 `msgpack:"horizon,omitempty"`
	Owed    uint64 `msgpack:"owed,omitempty"`
	// Since is a time before which no message after Sequence was stored.
	Since int64 `msgpack:"since,omitempty"`
	// LastRead is when the latest of the source's messages up to Sequence was stored.
	LastRead int64 `msgpack:"lastRead,omitempty"`
	// Consumer is when the named consumer was created, as of the last time that nothing waited in it.
	Consumer int64 `msgpack:"consumer,omitempty"`
}

// StartAt is the position just after a sequence of a stream.
func StartAt(info *jetstream.StreamInfo, sequence uint64) Position {
	since := info.Created
	switch {
	case sequence >= info.State.LastSeq:
		since = info.TimeStamp
	case sequence+1 >= info.State.FirstSeq && info.State.Msgs > 0:
		since = info.State.FirstTime
	}
	return Position{Stream: info.Config.Name, Identity: jsapi.Identity(info), Sequence: sequence, First: sequence + 1, Since: since.UnixNano()}
}

func (p Position) Until(last uint64) Position {
	p.Last = &last
	return p
}

func (p Position) Finished() bool { return p.Last != nil && p.Sequence >= *p.Last }

// AwaitLeader gives a replicated stream's info once that has reached a position. A consumer on another replica
// runs ahead of a busy leader, and a new leader may have yet to store what the old one had.
func AwaitLeader(ctx context.Context, js jetstream.JetStream, p Position, info *jetstream.StreamInfo) (_ *jetstream.StreamInfo, err error) {
	behind := func() bool {
		return info.Config.Replicas > 1 && jsapi.Identity(info) == p.Identity && info.State.LastSeq < p.Sequence
	}
	for deadline := time.Now().Add(maxLeaderLag); behind() && time.Now().Before(deadline); {
		time.Sleep(auditInterval)
		if info, err = jsapi.StreamInfo(ctx, js, p.Stream); err != nil {
			return nil, err
		}
	}
	if behind() && info.Cluster != nil && info.Cluster.Leader == "" {
		return nil, jsapi.Classify("stream "+p.Stream, errors.New("it has no leader"))
	}
	return info, nil
}

// Check fails if the stream is not the one that the position was taken in.
func (p *Position) Check(js jetstream.JetStream, info *jetstream.StreamInfo) error {
	if !p.isIn(info, !jsapi.AtLeast(js.Conn().ConnectedServerVersion(), jsapi.KeepsCreationTime)) {
		return Loss{What: fmt.Sprintf("stream %s was deleted and recreated after it was read up to sequence %d", p.Stream, p.Sequence)}
	}
	if info.State.LastSeq < p.Sequence {
		return Loss{What: fmt.Sprintf("stream %s was read up to sequence %d, but has lost messages and now ends at %d", p.Stream, p.Sequence, info.State.LastSeq)}
	}
	p.Identity = jsapi.Identity(info)
	return nil
}

// isIn goes by the stream's messages where its time of creation has changed. That time drifts on older
// servers, which replace it with the time of a restart when the stream is updated.
func (p Position) isIn(info *jetstream.StreamInfo, drifts bool) bool {
	state := info.State
	if jsapi.Identity(info) == p.Identity {
		return true
	}
	if state.Msgs > 0 && (p.Since == 0 && state.FirstTime.Before(info.Created) || !state.FirstTime.After(time.Unix(0, p.Since))) {
		return true // a new stream has no message as old as that
	}
	// Nothing that was read is left to go by. But a new stream would have had to grow past the position, and drop all before it.
	return drifts && max(state.FirstSeq, 1) > p.Sequence
}

// Begin counts what a first start has to read, and returns the position to store. A stream at its limit drops
// its oldest messages all the time, so the first request is part of the start: it takes what it gets.
func (f *Feed) Begin(ctx context.Context) (Position, error) {
	start, before := f.Position, f.Info.State
	if start.Sequence >= before.LastSeq && f.Durable == "" {
		return start, nil
	}
	f.Unaudited = true
	defer func() { f.Unaudited = false }()
	if err := f.openFiltered(ctx); err != nil {
		return start, err
	}
	consumer := f.puller.consumer.CachedInfo()
	taken, reached := uint64(0), consumer.Delivered.Stream
	f.Chunk.Pending = consumer.NumPending
	if consumer.NumPending > 0 {
		if _, err := f.puller.pull(ctx, finishWait, func(d Delivery) bool {
			reached = d.Sequence
			if d.Sequence > f.Position.Sequence {
				taken++
			}
			f.take(d)
			return true
		}); err != nil {
			return start, jsapi.Classify("stream "+start.Stream, err)
		}
	}
	if err := f.look(ctx); err != nil {
		return start, err
	}
	owed := f.Chunk.Pending
	// A consumer's running count can miss a removal. A new one counts anew.
	if now := f.Info.State; owed > 0 && f.Durable == "" && now.LastSeq-now.Msgs != before.LastSeq-before.Msgs {
		if exact, err := CountAfter(ctx, f.JS, f.Position, f.Subjects); err == nil {
			owed = exact
		}
		if err := f.look(ctx); err != nil {
			return start, err
		}
	}
	if f.Durable != "" {
		f.Position.Consumer = consumer.Created.UnixNano()
		// What an earlier start has read and not acknowledged comes again, and is not owed.
		owed -= min(owed, f.Position.Sequence-min(reached, f.Position.Sequence))
	}
	f.Position.Horizon, f.Position.Owed = f.Info.State.LastSeq, owed
	start.Horizon, start.Owed, start.Consumer = f.Position.Horizon, owed+taken, f.Position.Consumer
	return start, nil
}

// skipTo moves over sequences that the consumer did not deliver.
func (f *Feed) skipTo(sequence uint64) {
	p := &f.Position
	if p.Last != nil {
		sequence = min(sequence, *p.Last)
	}
	if sequence <= p.Sequence {
		return
	}
	if room := p.Horizon - min(sequence, p.Horizon); p.Owed > room && !f.Unaudited {
		what := fmt.Sprintf("stream %s lost messages before they were read: %d of those that it had at the flow's first start, up to sequence %d, were removed or trimmed",
			p.Stream, p.Owed-room, p.Horizon)
		f.Chunk.Losses, p.Owed = append(f.Chunk.Losses, Loss{what, p.Owed - room}), room
	}
	if sequence > p.Horizon && !f.Unaudited {
		if len(f.gaps.spans) == 0 {
			f.gaps.before = *p
			f.gaps.before.Since = max(p.Since, f.since)
		}
		f.gaps.spans = append(f.gaps.spans, span{max(p.Sequence, p.Horizon) + 1, sequence})
	}
	p.Sequence = sequence
}

// skipToEnd moves an idle feed over what its consumer will not deliver: removed messages, and those of other
// subjects before they expire. It asks the stream's leader, since a consumer may be on a replica that lags.
func (f *Feed) skipToEnd(ctx context.Context, consumer *jetstream.ConsumerInfo) error {
	if err := f.look(ctx); err != nil {
		return err
	}
	info, subjects, passed := f.Info, f.Subjects, f.Position.Sequence
	if f.filter.off {
		subjects = AllSubjects
	}
	if f.Durable != "" { // it may have been made to start further on
		passed = max(passed, consumer.Delivered.Stream)
	}
	end := info.State.LastSeq
	if end > passed {
		next, err := jsapi.NextSequence(ctx, f.JS, f.Position.Stream, subjects, passed)
		if err != nil {
			return err
		}
		if next > 0 {
			end = min(end, next-1)
		}
	}
	moves := end > f.Position.Sequence
	f.skipTo(end)
	if err := f.audit(ctx); err != nil || f.Position.Sequence < info.State.LastSeq {
		return err
	}
	if f.Durable != "" {
		f.Position.Consumer = consumer.Created.UnixNano()
	}
	// A position that has changed costs a commit, so on a silent stream its time is only kept well within max_age.
	f.since = info.TimeStamp.UnixNano()
	if age := int64(info.Config.MaxAge); moves || f.Shared && age > 0 && f.since-f.Position.Since > age/10 {
		f.Position.Since = f.since
	}
	return nil
}
