package jetstream

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

const (
	// auditGap is the least time between the audits of a trickle, each of which is a request.
	auditGap = 25 * time.Millisecond
	// mostListedHoles is the most removed sequences that a server is asked to list. It can only list them all.
	mostListedHoles = 100_000
)

// span is the sequences from first to last.
type span struct{ first, last uint64 }

func (s span) length() uint64 { return s.last - s.first + 1 }

// gaps is what a consumer has passed over since the last audit.
type gaps struct {
	spans []span
	// before is the position just before the first of them.
	before  position
	audited time.Time
}

// awaitAudit waits until an audit is due, if one is needed, and says whether more messages have come meanwhile.
// Those join the chunk, whose audit is then due at once.
func (f *feed) awaitAudit() bool {
	wait := auditGap - time.Since(f.gaps.audited)
	if len(f.gaps.spans) == 0 || wait <= 0 {
		return false
	}
	time.Sleep(wait)
	return len(f.puller.inbox) > 0
}

// interruption is a loss, and what was read before it. The stream may no longer have that either.
type interruption struct {
	loss
	before chunk
}

func (i interruption) Unwrap() error { return i.loss }

// upTo cuts a chunk at a position. A named consumer delivers the messages again, and has them acknowledged then.
func (c chunk) upTo(p position) chunk {
	later := func(m rowjson.Message) bool { return uint64(m.Position) > p.Sequence }
	return chunk{messages: slices.DeleteFunc(c.messages, later), position: p, pending: c.pending}
}

// audit accounts for the gaps, and fails at a loss unless the feed is tolerant.
func (f *feed) audit(ctx context.Context) error {
	if len(f.gaps.spans) > 0 {
		lost, err := f.lost(ctx)
		if err != nil {
			return err
		}
		if len(lost) > 0 && len(f.chunk.losses) == 0 && !f.tolerant {
			return interruption{removal(f.info, lost, !f.shared), f.chunk.upTo(f.gaps.before)}
		}
		if len(lost) > 0 {
			f.chunk.losses = append(f.chunk.losses, removal(f.info, lost, !f.shared))
		}
		f.gaps = gaps{spans: f.gaps.spans[:0], audited: time.Now()}
	}
	if len(f.chunk.losses) > 0 && !f.tolerant {
		return f.chunk.losses[0]
	}
	return nil
}

// lost finds the sequences that were, or may have been, the source's. One that the stream still has was another
// subject's. One that it lacks is lost, unless the stream's settings show that it was not the source's.
func (f *feed) lost(ctx context.Context) ([]span, error) {
	if err := f.look(ctx); err != nil {
		return nil, err
	}
	ruledOut := func(holes []span) (bool, error) {
		s := suspicion{
			js: f.js, info: f.info, subjects: f.subjects, before: f.gaps.before, replaced: f.consumerReplaced(),
			first: holes[0].first, last: holes[len(holes)-1].last,
		}
		return s.ruledOut(ctx)
	}
	if f.shared && hasHolesByDesign(f.info) { // which spares listing them
		if harmless, err := ruledOut(f.gaps.spans); harmless || err != nil {
			return nil, err
		}
	}
	holes, err := f.holes(ctx)
	if err != nil || len(holes) == 0 || !f.shared {
		return holes, err
	}
	if harmless, err := ruledOut(holes); harmless || err != nil {
		return nil, err
	}
	return holes, nil
}

// look gets the stream's state, and checks that it is still the same stream.
func (f *feed) look(ctx context.Context) error {
	info, err := streamInfo(ctx, f.js, f.position.Stream)
	if err == nil {
		info, err = awaitLeader(ctx, f.js, f.position, info)
	}
	if err != nil {
		return err
	}
	if f.info != nil && !slices.Equal(info.Config.Subjects, f.info.Config.Subjects) {
		f.shared = f.shared || slices.ContainsFunc(info.Config.Subjects, func(pattern string) bool { return !subject.AnyCovers(f.subjects, pattern) })
	}
	f.info = info
	return f.position.check(f.js, info)
}

// holes finds the parts of the gaps that the stream no longer has, in order.
func (f *feed) holes(ctx context.Context) ([]span, error) {
	spans, state := f.gaps.spans, f.info.State
	if f.width.wide {
		return spans, nil
	}
	if !f.shared {
		// A stream keeps the messages of a subject that was taken out of its settings.
		next, err := nextSequence(ctx, f.js, f.position.Stream, everything, spans[0].first-1)
		if f.shared = next > 0 && next <= spans[0].last; err != nil || !f.shared {
			return spans, err
		}
	}
	removed := []span{{0, max(state.FirstSeq, 1) - 1}}
	var err error
	switch {
	case state.NumDeleted > mostListedHoles:
		removed, err = f.scanRemoved(ctx, span{spans[0].first, spans[len(spans)-1].last})
	case state.NumDeleted > 0:
		removed, err = f.listRemoved(ctx)
	}
	return common(spans, removed), err
}

func (f *feed) listRemoved(ctx context.Context) ([]span, error) {
	info, err := streamDetails(ctx, f.js, f.position.Stream, jetstream.WithDeletedDetails(true))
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
func (f *feed) scanRemoved(ctx context.Context, within span) (removed []span, err error) {
	next := within.first
	if f.info.Config.Retention == jetstream.LimitsPolicy {
		scan := feed{js: f.js, subjects: everything, headersOnly: true, lenient: true, position: startAt(f.info, within.first-1).until(within.last)}
		for message, err := range scan.all(ctx) {
			if err != nil {
				return nil, err
			}
			if sequence := uint64(message.Position); sequence > next {
				removed = append(removed, span{next, sequence - 1})
			}
			next = uint64(message.Position) + 1
		}
	}
	if next <= within.last {
		removed = append(removed, span{next, within.last})
	}
	return removed, nil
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
