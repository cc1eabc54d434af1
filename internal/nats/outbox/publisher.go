package outbox

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// ackEvery spares the server most of a chain's answers: each one vouches for the messages before it.
	// The first ones all get an answer where other writers may break a chain early each time.
	ackEvery, ackFirst = 250, 32
	// maxChain is what windows grow to on a lone server, which stands idle between two windows.
	maxChain = 16 * publish.WindowMessages
	// maxRacesLost is how often other writers may beat the guard before ids stand in for it.
	maxRacesLost = 3
)

// errSurprised ends a publisher that presumes, when the stream is not as it was.
var errSurprised = errors.New("the stream has changed")

// Publish carries out an [Outbox]'s intent. Any number of processes may do so, at once or in turn.
//
// What is stored of an outbox's messages is always an unbroken run from the first, because a message
// is stored only right after its predecessor, or by a publisher that knows the predecessor to be there:
//
//   - The first message of a window has a guard: it expects the last sequence on the subject to be one
//     up to which the publisher has seen everything. So it cannot be a repeat, however late it arrives.
//   - On a lone server, each other message expects the id of the one before it as the stream's last.
//     A large window is an atomic batch instead where the stream allows it, as that takes far fewer syncs.
//     In a cluster every window is such a batch, or else one message.
//
// A guard can lose to other writers on the same subject for ever. Then it is left out, but only while all that
// the publisher has not seen is young enough for the stream to know its ids as duplicates. Such a window
// is a repeat if another publisher has stored it, and it arrives more than half the duplicate window late.
func Publish(ctx context.Context, js jetstream.JetStream, intent operator.Intent) error {
	s := Sender{Client: jsapi.Client{JS: js}, CrashPoint: func(string) error { return nil }}
	defer s.Close()
	return s.Publish(ctx, intent)
}

func newPublisher(js jetstream.JetStream, h Header, info *jetstream.StreamInfo) *publisher {
	return &publisher{js: js, Header: h, info: info, filter: filterOf(info, h.Subject), next: h.First, seen: h.BaseIn(info), windowSize: publish.WindowMessages}
}

// canGoOnIn says whether the sequences that the publisher knows still mean the same in a stream.
func (p *publisher) canGoOnIn(info *jetstream.StreamInfo) bool {
	return jsapi.Identity(info) == jsapi.Identity(p.info) && info.State.LastSeq >= p.seen && filterOf(info, p.Subject) == p.filter
}

// OneByOne says whether order can be kept only by waiting for each message's answer.
func OneByOne(info *jetstream.StreamInfo) bool {
	return jsapi.InCluster(info) && !info.Config.AllowAtomicPublish
}

type publisher struct {
	Header
	js     jetstream.JetStream
	info   *jetstream.StreamInfo
	filter string
	inbox  *publish.Inbox
	// presumes says that info may be out of date. alone says that no other writer is expected to break a chain.
	presumes, alone bool

	// next is the first message that is not in the stream up to the sequence seen.
	next, seen uint64
	// last is the last sequence on the filter, as far as is known.
	last uint64
	// checked is a time at which next was not stored.
	checked   time.Time
	racesLost int
	// windowSize is the size of the next window. It grows while windows are stored whole.
	windowSize int
	// batches says that a lone server is sent large windows as atomic batches.
	batches bool
	// redirect gives each message its subject, if that is no longer the one in the intent.
	redirect func(subject string) (string, error)
}

func (p *publisher) run(ctx context.Context, messages *Reader, crashPoint func(string) error) (err error) {
	maxWindow := maxChain
	if OneByOne(p.info) {
		maxWindow = 1
	} else if jsapi.InCluster(p.info) {
		maxWindow = publish.WindowMessages
	}
	var unsent []*nats.Msg
	for first, looked := p.First, jsapi.InCluster(p.info); ; {
		p.windowSize = min(p.windowSize, maxWindow)
		if unsent, err = messages.Fill(unsent, p.windowSize); err != nil || len(unsent) == 0 {
			return err
		}
		if stored := min(p.next-first, uint64(len(unsent))); stored > 0 {
			unsent, first = unsent[stored:], first+stored
			continue
		}
		if !looked && len(unsent) >= publish.MinBatch {
			looked = true
			p.batches = publish.TakesBatches(ctx, p.js, p.info)
			if p.batches {
				maxWindow = publish.WindowMessages
			}
		}
		window := unsent[:min(p.windowSize, maxWindow, len(unsent))]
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
			p.windowSize *= 2
		} else {
			p.windowSize = max(len(window)/4, 1)
		}
	}
}

// send offers a window that starts at next, and learns how far it got.
func (p *publisher) send(ctx context.Context, window []*nats.Msg) error {
	first, started := p.next, time.Now()
	guarded := p.racesLost < maxRacesLost || started.Sub(p.checked) > p.info.Config.Duplicates/2
	atomic := jsapi.InCluster(p.info) || p.batches && p.fitsBatch(window)
	label := p.labeller(window, guarded, atomic)
	var refusal *jetstream.APIError
	ready := func(i int) bool {
		label(i)
		if atomic {
			return i == 0 || i == len(window)-1
		}
		return i == len(window)-1 || (i+1)%ackEvery == 0 || i < ackFirst && !p.alone
	}
	moved := false
	err := p.inbox.Exchange(ctx, p.info.Config.Name, window, ready, func(a publish.Ack) bool {
		moved = moved || a.Stream != "" && a.Stream != p.info.Config.Name
		if a.Error != nil {
			refusal = a.Error
			return !atomic
		}
		if number := first + uint64(a.Index); a.Sequence > 0 && number >= p.next {
			p.next, p.seen, p.last = number+1, a.Sequence, a.Sequence
			if !a.Duplicate {
				p.checked = started
			}
		}
		return true
	})
	switch {
	case p.presumes && (moved || refusal != nil || errors.Is(err, jetstream.ErrNoStreamResponse)):
		return errSurprised
	case err != nil:
		return publish.Classify(p.js.Conn(), "stream "+p.info.Config.Name, err)
	case p.next > first || refusal == nil:
		return nil
	case len(window) == 1 && !publish.IsConflict(refusal): // a larger window shrinks to find this out
		return publish.Classify(p.js.Conn(), "stream "+p.info.Config.Name, refusal)
	}
	expected := p.last
	if err := p.catchUp(ctx); err != nil || p.next > first || !publish.IsConflict(refusal) {
		return err
	}
	// What is still in flight may be this very window, from another publisher, and is no reason to drop the guard.
	// Only a stream that keeps its messages is sure to show another writer's in the end.
	undecided := publish.IsInFlight(refusal) && p.last == expected && p.info.Config.Retention == jetstream.LimitsPolicy
	if !undecided {
		p.racesLost++
	}
	if undecided || p.racesLost > 2*maxRacesLost { // a write in flight elsewhere needs a moment
		time.Sleep(time.Millisecond)
	}
	return nil
}

// fitsBatch says whether a batch is worth it, and has room: rows are sized for the shorter headers of a chain.
func (p *publisher) fitsBatch(window []*nats.Msg) bool {
	const ampleHeaders = 4 << 10
	room := int(p.js.Conn().MaxPayload()) - ampleHeaders
	return len(window) >= publish.MinBatch && !slices.ContainsFunc(window, func(m *nats.Msg) bool { return len(m.Data) > room })
}

// labeller gives each message of a window its headers in turn. They share one map, so each must be sent before the next is labelled.
func (p *publisher) labeller(window []*nats.Msg, guarded, atomic bool) func(index int) {
	first, last, batch := p.next, p.last, ""
	if atomic && len(window) > 1 {
		batch = publish.NewBatchID()
	}
	header, ids := nats.Header{}, make([]string, 2)
	return func(i int) {
		clear(header)
		ids[0], ids[1] = ids[1], p.id(first+uint64(i))
		window[i].Header, header[jetstream.MsgIDHeader] = header, ids[1:]
		switch {
		case batch != "":
			publish.LabelBatch(header, batch, i, len(window))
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

// shortScan is the most sequences that are quicker to get one by one than through a consumer.
const shortScan = 16

// catchUp looks for our own messages among those stored after seen.
func (p *publisher) catchUp(ctx context.Context) error {
	started := time.Now()
	last, err := jsapi.GetMessage(ctx, p.js, p.info.Config.Name, jsapi.GetRequest{Last: p.filter})
	if err != nil {
		return err
	}
	p.last = 0
	if last != nil {
		p.last = last.Sequence
	}
	if p.last > p.seen && !p.note(last.Header) {
		if err := p.scan(ctx); err != nil {
			return err
		}
	}
	p.seen, p.checked = max(p.seen, p.last), started
	return nil
}

// note moves next past a stored message, and says whether it is ours.
func (p *publisher) note(header nats.Header) bool {
	number, ours := p.number(header.Get(jetstream.MsgIDHeader))
	if ours {
		p.next = max(p.next, number+1)
	}
	return ours
}

// scan notes the messages between seen and last.
func (p *publisher) scan(ctx context.Context) error {
	// On a work-queue or interest stream a consumer of ours would change what is kept.
	if p.last-p.seen > shortScan && p.info.Config.Retention == jetstream.LimitsPolicy {
		f := feed.Feed{JS: p.js, Subjects: []string{p.filter}, HeadersOnly: true, Unaudited: true, Position: feed.StartAt(p.info, p.seen).Until(p.last)}
		_, err := f.Each(ctx, func(message rowjson.Message) bool { p.note(message.Headers); return true })
		return err
	}
	for from := p.seen + 1; from < p.last; {
		message, err := jsapi.GetMessage(ctx, p.js, p.info.Config.Name, jsapi.GetRequest{From: from, Next: p.filter})
		if err != nil || message == nil {
			return err
		}
		p.note(message.Header)
		from = message.Sequence + 1
	}
	return nil
}
