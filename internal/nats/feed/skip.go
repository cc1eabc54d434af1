package feed

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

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
		if _, err := f.puller.pull(ctx, finishWait, func(d delivery) bool {
			reached = d.sequence
			if d.sequence > f.Position.Sequence {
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
