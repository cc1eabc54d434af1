package jetstream

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// ackEvery spares the server most of a chain's answers: each one vouches for the messages before it.
	// The first ones all get an answer, as strangers may break a chain early each time.
	ackEvery, ackFirst = 250, 32
	// longestChain is what windows grow to on a lone server, which stands idle between two windows.
	longestChain = 16 * windowMessages
	// mostRacesLost is how often strangers may beat the guard before ids stand in for it.
	mostRacesLost = 3
)

// Publish carries out an [Outbox]'s intent. Any number of processes may do so, at once or in turn.
//
// What is stored of an outbox's messages is always an unbroken run from the first, because a message
// is stored only right after its predecessor, or by a publisher that knows the predecessor to be there:
//
//   - The first message of a window has a guard: it expects the last sequence on the subject to be one
//     up to which the publisher has seen everything. So it cannot be a repeat, however late it arrives.
//   - On a lone server, each other message expects the id of the one before it as the stream's last.
//     A wide window is an atomic batch instead where the stream allows it, as that takes far fewer syncs.
//     In a cluster every window is such a batch, or else one message.
//
// A guard can lose to strangers on the same subject for ever. Then it is left out, but only while all that
// the publisher has not seen is young enough for the stream to know its ids as duplicates. Such a window
// is a repeat if another publisher has stored it, and it arrives more than half the duplicate window late.
func Publish(ctx context.Context, js jetstream.JetStream, intent operator.Intent) error {
	_, err := publish(ctx, intent, link{js: js}.findPublisher, func(string) error { return nil })
	return err
}

// publish returns the publisher that has done the work, if there was any.
func publish(ctx context.Context, intent operator.Intent, open func(context.Context, heading) (*publisher, error), crashPoint func(string) error) (*publisher, error) {
	if len(intent.Data) == 0 && intent.File == "" {
		return nil, nil
	}
	messages, err := openIntent(intent)
	if err != nil {
		return nil, err
	}
	defer func() { _ = messages.Close() }()
	p, err := open(ctx, messages.heading)
	if err != nil {
		return nil, err
	}
	return p, p.run(ctx, messages, crashPoint)
}

func newPublisher(js jetstream.JetStream, h heading, info *jetstream.StreamInfo) *publisher {
	return &publisher{js: js, heading: h, info: info, filter: filterOf(info, h.Subject), next: h.First, seen: h.baseIn(info), width: windowMessages}
}

// findPublisher finds out how much of an intent is stored already.
func (l link) findPublisher(ctx context.Context, h heading) (*publisher, error) {
	info, err := streamInfo(ctx, l.js, h.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) { // another may hold the subject by now
		var target *Target
		if target, err = l.locate(ctx, h.Subject, ""); err == nil {
			info = target.info
		}
	}
	if err != nil {
		return nil, err
	}
	p := newPublisher(l.js, h, info)
	return p, p.catchUp(ctx)
}

// wroteLastIn says whether a stream still ends where the publisher left it, and is likely to hold that message.
func (p *publisher) wroteLastIn(info *jetstream.StreamInfo) bool {
	kept := info.Config.Retention == jetstream.LimitsPolicy && info.State.Msgs > 0
	return kept && identity(info) == identity(p.info) && info.State.LastSeq == p.last && filterOf(info, p.Subject) == p.filter
}

// successor publishes the next intent without asking the stream. Its guard finds out if that was too bold.
func (p *publisher) successor(h heading, info *jetstream.StreamInfo) *publisher {
	next := newPublisher(p.js, h, info)
	next.last, next.width = p.last, max(p.width, next.width)
	return next
}

// inCluster says whether a stream has replicas, or could be given some at any moment. Each replica checks
// the last id by itself, and one that has just caught up does not know it, so they would store different things.
func inCluster(info *jetstream.StreamInfo) bool {
	// A lone server with leaf nodes gives its own name as its cluster's.
	return info.Config.Replicas > 1 || info.Cluster != nil && info.Cluster.Name != "" && info.Cluster.Name != info.Cluster.Leader
}

// oneByOne says whether order can be kept only by waiting for each message's answer.
func oneByOne(info *jetstream.StreamInfo) bool {
	return inCluster(info) && !info.Config.AllowAtomicPublish
}

type publisher struct {
	heading
	js     jetstream.JetStream
	info   *jetstream.StreamInfo
	filter string

	// next is the first message that is not in the stream up to the sequence seen.
	next, seen uint64
	// last is the last sequence on the filter, as far as is known.
	last uint64
	// checked is a time at which next was not stored.
	checked   time.Time
	racesLost int
	// width is the size of the next window. It grows while windows are stored whole.
	width int
	// batches says that a lone server is sent wide windows as atomic batches.
	batches bool
	// redirect gives each message its subject, if that is no longer the one in the intent.
	redirect func(subject string) (string, error)
}

func (p *publisher) run(ctx context.Context, messages *intentReader, crashPoint func(string) error) (err error) {
	widest := longestChain
	if oneByOne(p.info) {
		widest = 1
	} else if inCluster(p.info) {
		widest = windowMessages
	}
	var unsent []*nats.Msg
	for first, looked := p.First, inCluster(p.info); ; {
		p.width = min(p.width, widest)
		if unsent, err = messages.fill(unsent, p.width); err != nil || len(unsent) == 0 {
			return err
		}
		if stored := min(p.next-first, uint64(len(unsent))); stored > 0 {
			unsent, first = unsent[stored:], first+stored
			continue
		}
		if !looked && len(unsent) >= smallestBatch {
			looked = true
			if p.batches = takesBatches(ctx, p.js, p.info); p.batches {
				widest = windowMessages
			}
		}
		window := unsent[:min(p.width, widest, len(unsent))]
		for i := 0; p.redirect != nil && i < len(window); i++ {
			if window[i].Subject, err = p.redirect(window[i].Subject); err != nil {
				return err
			}
		}
		if err := p.send(ctx, window); err != nil {
			return err
		}
		if err := crashPoint("jetstream window sent"); err != nil {
			return err
		}
		if p.next >= first+uint64(len(window)) {
			p.width *= 2
		} else {
			p.width = max(len(window)/4, 1)
		}
	}
}

// send offers a window that starts at next, and learns how far it got.
func (p *publisher) send(ctx context.Context, window []*nats.Msg) error {
	first, started := p.next, time.Now()
	guarded := p.racesLost < mostRacesLost || started.Sub(p.checked) > p.info.Config.Duplicates/2
	atomic := inCluster(p.info) || p.batches && p.fitsBatch(window)
	label := p.labeller(window, guarded, atomic)
	var refusal *jetstream.APIError
	ready := func(i int) bool {
		label(i)
		return i == 0 || i == len(window)-1 || !atomic && (i < ackFirst || i%ackEvery == 0)
	}
	err := exchange(ctx, p.js, p.info.Config.Name, window, ready, func(a ack) bool {
		if a.Error != nil {
			refusal = a.Error
			return !atomic
		}
		if number := first + uint64(a.index); a.Sequence > 0 && number >= p.next {
			if p.next, p.seen, p.last = number+1, a.Sequence, a.Sequence; !a.Duplicate {
				p.checked = started
			}
		}
		return true
	})
	switch {
	case err != nil:
		return refused(p.js.Conn(), "stream "+p.info.Config.Name, err)
	case p.next > first || refusal == nil:
		return nil
	case len(window) == 1 && !isConflict(refusal): // a wider window shrinks to find this out
		return refused(p.js.Conn(), "stream "+p.info.Config.Name, refusal)
	}
	expected := p.last
	if err := p.catchUp(ctx); err != nil || p.next > first || !isConflict(refusal) {
		return err
	}
	// What is still in flight may be this very window, from another publisher, and is no reason to drop the guard.
	// Only a stream that keeps its messages is sure to show a stranger's in the end.
	undecided := isInFlight(refusal) && p.last == expected && p.info.Config.Retention == jetstream.LimitsPolicy
	if !undecided {
		p.racesLost++
	}
	if undecided || p.racesLost > 2*mostRacesLost { // a write in flight elsewhere needs a moment
		time.Sleep(time.Millisecond)
	}
	return nil
}

// fitsBatch says whether a batch is worth it, and has room: rows are sized for the shorter headers of a chain.
func (p *publisher) fitsBatch(window []*nats.Msg) bool {
	const ampleHeaders = 4 << 10
	room := int(p.js.Conn().MaxPayload()) - ampleHeaders
	return len(window) >= smallestBatch && !slices.ContainsFunc(window, func(m *nats.Msg) bool { return len(m.Data) > room })
}

// labeller gives each message of a window its headers in turn. They share one map, so each must be sent before the next is labelled.
func (p *publisher) labeller(window []*nats.Msg, guarded, atomic bool) func(index int) {
	first, last, batch := p.next, p.last, newBatchID()
	header, ids := nats.Header{}, make([]string, 2)
	return func(i int) {
		clear(header)
		ids[0], ids[1] = ids[1], p.id(first+uint64(i))
		window[i].Header, header[jetstream.MsgIDHeader] = header, ids[1:]
		switch {
		case atomic && len(window) > 1:
			labelBatch(header, batch, i, len(window))
		case i > 0:
			header[jetstream.ExpectedLastMsgIDHeader] = ids[:1]
		}
		if i == 0 && guarded {
			header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(last, 10))
			if subject.HasWildcard(p.filter) {
				header.Set(jetstream.ExpectedLastSubjSeqSubjHeader, p.filter)
			}
		}
	}
}
