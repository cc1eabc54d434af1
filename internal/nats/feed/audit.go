package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

// Loss says that messages which a source had yet to read are gone, or may be.
type Loss struct {
	What string
	// Messages is the most that went, or 0 if that is not known.
	Messages uint64
}

func (l Loss) Error() string { return l.What }

// IsLoss says whether err is or wraps a [Loss].
func IsLoss(err error) bool { return errors.As(err, new(Loss)) }

// removal is the loss of some sequences. certain says that they were the source's own.
func removal(info *jetstream.StreamInfo, holes []span, certain bool) Loss {
	var count uint64
	for _, hole := range holes {
		count += hole.length()
	}
	name, within := info.Config.Name, span{holes[0].first, holes[len(holes)-1].last}
	what := fmt.Sprintf("stream %s lost messages before they were read: %d of sequences %d to %d were removed", name, count, within.first, within.last)
	if within.last < info.State.FirstSeq {
		what = fmt.Sprintf("stream %s was trimmed past the flow's position: sequences %d to %d were purged or expired before they were read", name, within.first, within.last)
	}
	if !certain {
		what = "the flow may have lost rows: " + what + ", and NATS does not say which subjects they had"
	}
	return Loss{what, count}
}

const (
	// auditInterval is the least time between the audits of a trickle, each of which is a request.
	auditInterval = 25 * time.Millisecond
	// maxListedHoles is the most removed sequences that a server is asked to list. It can only list them all.
	maxListedHoles = 100_000
)

// span is the sequences from first to last.
type span struct{ first, last uint64 }

func (s span) length() uint64 { return s.last - s.first + 1 }

// gaps is what a consumer has passed over since the last audit.
type gaps struct {
	spans []span
	// before is the position just before the first of them.
	before  Position
	audited time.Time
}

// awaitAudit waits until an audit is due, if one is needed, and says whether more messages have come meanwhile.
// Those join the chunk, whose audit is then due at once.
func (f *Feed) awaitAudit() bool {
	wait := auditInterval - time.Since(f.gaps.audited)
	if len(f.gaps.spans) == 0 || wait <= 0 {
		return false
	}
	time.Sleep(wait)
	return len(f.puller.inbox) > 0
}

// interruption is a loss, and what was read before it. The stream may no longer have that either.
type interruption struct {
	Loss
	before Chunk
}

func (i interruption) Unwrap() error { return i.Loss }

// upTo cuts a chunk at a position. A named consumer delivers the messages again, and has them acknowledged then.
func (c Chunk) upTo(p Position) Chunk {
	later := func(m rowjson.Message) bool { return uint64(m.Position) > p.Sequence }
	return Chunk{Messages: slices.DeleteFunc(c.Messages, later), Position: p, Pending: c.Pending}
}

// audit accounts for the gaps, and fails at a loss unless the feed skips losses.
func (f *Feed) audit(ctx context.Context) error {
	if len(f.gaps.spans) > 0 {
		lost, err := f.lost(ctx)
		if err != nil {
			return err
		}
		if len(lost) > 0 && len(f.Chunk.Losses) == 0 && !f.SkipLosses {
			return interruption{removal(f.Info, lost, !f.Shared), f.Chunk.upTo(f.gaps.before)}
		}
		if len(lost) > 0 {
			f.Chunk.Losses = append(f.Chunk.Losses, removal(f.Info, lost, !f.Shared))
		}
		f.gaps = gaps{spans: f.gaps.spans[:0], audited: time.Now()}
	}
	if len(f.Chunk.Losses) > 0 && !f.SkipLosses {
		return f.Chunk.Losses[0]
	}
	return nil
}

// lost finds the sequences that were, or may have been, the source's. One that the stream still has was another
// subject's. One that it lacks is lost, unless the stream's settings show that it was not the source's.
func (f *Feed) lost(ctx context.Context) ([]span, error) {
	if err := f.look(ctx); err != nil {
		return nil, err
	}
	ruledOut := func(holes []span) (bool, error) {
		check := holeCheck{
			js: f.JS, info: f.Info, subjects: f.Subjects, before: f.gaps.before, replaced: f.consumerReplaced(),
			first: holes[0].first, last: holes[len(holes)-1].last,
		}
		return check.ruledOut(ctx)
	}
	if f.Shared && hasHolesByDesign(f.Info) { // which spares listing them
		if harmless, err := ruledOut(f.gaps.spans); harmless || err != nil {
			return nil, err
		}
	}
	holes, err := f.holes(ctx)
	if err != nil || len(holes) == 0 || !f.Shared {
		return holes, err
	}
	if harmless, err := ruledOut(holes); harmless || err != nil {
		return nil, err
	}
	return holes, nil
}

// look gets the stream's state, and checks that it is still the same stream.
func (f *Feed) look(ctx context.Context) error {
	info, err := jsapi.StreamInfo(ctx, f.JS, f.Position.Stream)
	if err == nil {
		info, err = AwaitLeader(ctx, f.JS, f.Position, info)
	}
	if err != nil {
		return err
	}
	if f.Info != nil && !slices.Equal(info.Config.Subjects, f.Info.Config.Subjects) {
		f.Shared = f.Shared || slices.ContainsFunc(info.Config.Subjects, func(pattern string) bool { return !subject.AnyCovers(f.Subjects, pattern) })
	}
	f.Info, f.looked = info, time.Now()
	return f.Position.Check(f.JS, info)
}

// holes finds the parts of the gaps that the stream no longer has, in order.
func (f *Feed) holes(ctx context.Context) ([]span, error) {
	spans, state := f.gaps.spans, f.Info.State
	if f.filter.off {
		return spans, nil
	}
	if !f.Shared {
		// A stream keeps the messages of a subject that was taken out of its settings.
		next, err := jsapi.NextSequence(ctx, f.JS, f.Position.Stream, AllSubjects, spans[0].first-1)
		f.Shared = next > 0 && next <= spans[0].last
		if err != nil || !f.Shared {
			return spans, err
		}
	}
	removed := []span{{0, max(state.FirstSeq, 1) - 1}}
	var err error
	switch {
	case state.NumDeleted > maxListedHoles:
		removed, err = f.scanRemoved(ctx, span{spans[0].first, spans[len(spans)-1].last})
	case state.NumDeleted > 0:
		removed, err = f.listRemoved(ctx)
	}
	return common(spans, removed), err
}

func (f *Feed) listRemoved(ctx context.Context) ([]span, error) {
	info, err := jsapi.StreamDetails(ctx, f.JS, f.Position.Stream, jetstream.WithDeletedDetails(true))
	if err != nil {
		return nil, err
	}
	removed := []span{{0, max(info.State.FirstSeq, 1) - 1}}
	for _, sequence := range info.State.Deleted {
		removed = append(removed, span{sequence, sequence})
	}
	return removed, nil
}

// scanRemoved reads the headers of all that is there. On a work queue no second consumer may, and all count as removed.
func (f *Feed) scanRemoved(ctx context.Context, within span) (removed []span, err error) {
	next := within.first
	if f.Info.Config.Retention == jetstream.LimitsPolicy {
		scan := Feed{JS: f.JS, Subjects: AllSubjects, HeadersOnly: true, Unaudited: true, Position: StartAt(f.Info, within.first-1).Until(within.last)}
		_, err = scan.Each(ctx, func(message rowjson.Message) bool {
			if sequence := uint64(message.Position); sequence > next {
				removed = append(removed, span{next, sequence - 1})
			}
			next = uint64(message.Position) + 1
			return true
		})
	}
	if next <= within.last {
		removed = append(removed, span{next, within.last})
	}
	return removed, err
}

// common is what two ordered lists of spans share.
func common(a, b []span) (both []span) {
	for len(a) > 0 && len(b) > 0 {
		if shared := (span{max(a[0].first, b[0].first), min(a[0].last, b[0].last)}); shared.first <= shared.last {
			both = append(both, shared)
		}
		if a[0].last < b[0].last {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return both
}

// checkAcknowledged looks for messages that the stream still has, and that the consumer has passed without the source.
// An audit would take them for other subjects'.
func (f *Feed) checkAcknowledged(ctx context.Context, consumer *jetstream.ConsumerInfo) error {
	passed, after := consumer.Delivered.Stream, max(f.Position.Sequence, f.Position.Horizon)
	if consumer.Delivered.Consumer > 0 { // to the last request of the reader before, and that comes again
		passed = consumer.AckFloor.Stream
	}
	if f.Unaudited || passed <= after {
		return nil
	}
	next, err := jsapi.NextSequence(ctx, f.JS, f.Position.Stream, f.Subjects, after)
	if err == nil && next > 0 && next <= passed {
		what := fmt.Sprintf("the flow has lost messages of stream %s between sequences %d and %d: consumer %s has passed them, so another reader took them, or it was replaced",
			f.Position.Stream, next, passed, f.Durable)
		f.Chunk.Losses = append(f.Chunk.Losses, Loss{what, passed - next + 1})
	}
	return err
}

// consumerReplaced says that there may have been a time without the named consumer since the gaps began.
func (f *Feed) consumerReplaced() bool {
	return f.Durable != "" && f.puller != nil && f.puller.consumer.CachedInfo().Created.UnixNano() != f.gaps.before.Consumer
}
