package jetstream

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

// everything is the subjects of a reader that takes all of a stream.
var everything = []string{">"}

const (
	// A pull that finds nothing returns after one of these, and moves the position over other subjects.
	followWait = time.Second
	hastyWait  = 250 * time.Millisecond
	finishWait = 20 * time.Millisecond
	// mostFailures is how many requests may fail in a row before that is an outage.
	mostFailures = 3
	// markerHeader is on the empty message that a server leaves in place of a subject's last one. It is no row.
	markerHeader = "Nats-Marker-Reason"
)

// chunk is messages in a row, and the position after them.
type chunk struct {
	messages []rowjson.Message
	// replies acknowledge the messages, and any that came a second time.
	replies  []string
	size     int
	position position
	pending  uint64
	// losses were found before the position, and are to be passed over.
	losses []loss
}

// feed reads some subjects of one stream in order, from a position on.
//
// A consumer passes over removed messages in silence, as it does over other subjects. So the feed notes
// each sequence that it was not given, and hands over no chunk until [feed.audit] has accounted for them.
type feed struct {
	js       jetstream.JetStream
	subjects []string
	position position
	// durable names the consumer to read through, or is "" for a temporary one.
	durable     string
	headersOnly bool
	// markers hands over the server's markers too.
	markers   bool
	notBefore time.Time
	// shared says that some of the stream's sequences are not for these subjects.
	shared bool
	// lenient takes what is there, and accounts for nothing. tolerant lists losses in chunks, where it would fail.
	lenient, tolerant bool

	puller *puller
	// info is the stream as it was last seen.
	info  *jetstream.StreamInfo
	chunk chunk
	gaps  gaps
	width width
	// since is the position's Since, kept exact while the feed is idle.
	since int64
}

// all gives the messages up to the position's Last.
func (f *feed) all(ctx context.Context) iter.Seq2[rowjson.Message, error] {
	return f.allNoting(ctx, func([]loss) {})
}

func (f *feed) allNoting(ctx context.Context, note func([]loss)) iter.Seq2[rowjson.Message, error] {
	return func(yield func(rowjson.Message, error) bool) {
		enough := errors.New("enough")
		err := f.run(ctx, func(c chunk) error {
			note(c.losses)
			for _, message := range c.messages {
				if !yield(message, nil) {
					return enough
				}
			}
			return nil
		}, func() {})
		if err != nil && !errors.Is(err, enough) {
			yield(rowjson.Message{}, err)
		}
	}
}

// run hands over chunks until the position is finished. It calls pause before it asks for more.
func (f *feed) run(ctx context.Context, deliver func(chunk) error, pause func()) error {
	defer f.close()
	if f.puller != nil { // it has begun
		if err := f.flush(ctx, deliver); err != nil {
			return err
		}
	}
	for failures := 0; !f.position.finished(); {
		pause()
		if err := f.open(ctx); err != nil {
			return err
		}
		broken, err := f.pull(ctx, deliver)
		if stop, ok := errors.AsType[interruption](err); ok && len(stop.before.messages) > 0 {
			return cmp.Or(deliver(stop.before), err)
		}
		if err != nil {
			return err
		}
		if broken == nil {
			failures = 0
			continue
		}
		// A consumer does not outlive a long pause or a restart of its server, and a named one may yet
		// serve the last request of the reader before. A new one goes on from here.
		f.close()
		if failures++; failures == mostFailures || ctx.Err() != nil {
			return outage("stream "+f.position.Stream, broken)
		}
	}
	return nil
}

// open sees to it that the feed has a consumer, and one of the right width.
func (f *feed) open(ctx context.Context) error {
	if f.puller == nil {
		if err := f.look(ctx); err != nil {
			return err
		}
	}
	if f.adjustWidth(ctx); f.puller != nil {
		return nil
	}
	return f.openNarrow(ctx)
}

func (f *feed) openNarrow(ctx context.Context) error {
	var consumer jetstream.Consumer
	var err error
	if f.durable != "" {
		consumer, err = resetConsumer(ctx, f.js, f.position.Stream, f.durable)
	} else {
		consumer, err = readAfter(ctx, f.js, f.position, f.subjects, f.headersOnly)
	}
	if err == nil {
		f.puller, err = newPuller(f.js, consumer)
	}
	if err == nil && f.durable != "" {
		return f.checkAcknowledged(ctx, consumer.CachedInfo())
	}
	return outage("stream "+f.position.Stream, err)
}

func (f *feed) close() {
	if f.puller != nil {
		f.puller.close()
		f.puller, f.width.wide = nil, false
	}
}

// pull makes one request. broken is an error that a new consumer may mend.
func (f *feed) pull(ctx context.Context, deliver func(chunk) error) (broken, err error) {
	drained, broken := f.puller.pull(ctx, f.wait(), func(d delivery) bool {
		f.take(d)
		// While more are on their way, or only other subjects' have come, the end of the request is soon enough.
		if len(f.puller.inbox) == 0 && (d.pending == 0 || f.durable != "") && f.chunk.size > 0 && !f.awaitAudit() {
			err = f.flush(ctx, deliver)
		}
		return err == nil && !f.position.finished()
	})
	if drained {
		var state *jetstream.ConsumerInfo
		if state, broken = f.puller.state(ctx); broken == nil {
			if f.chunk.pending = state.NumPending; state.NumPending == 0 {
				err = f.skipToEnd(ctx, state)
			}
		}
	}
	if err == nil && (broken == nil || len(f.chunk.messages) > 0) {
		err = f.flush(ctx, deliver)
	}
	return broken, err
}

func (f *feed) wait() time.Duration {
	switch {
	case f.position.Last != nil || f.puller.requests == 0 && !f.width.wide:
		return finishWait
	case f.shared && !f.width.wide && isHasty(f.info):
		return hastyWait
	}
	return followWait
}

func (f *feed) take(d delivery) {
	f.skipTo(d.sequence - 1)
	if f.chunk.pending = d.pending; f.position.finished() {
		return
	}
	ours := !f.width.wide || subject.AnyCovers(f.subjects, d.Subject)
	if ours {
		f.chunk.size += len(d.Data) + messageOverhead
	} else {
		f.width.others += len(d.Data) + messageOverhead
	}
	if f.durable != "" {
		f.chunk.replies = append(f.chunk.replies, d.Reply)
	}
	if d.sequence <= f.position.Sequence {
		return
	}
	f.since = d.stored.UnixNano()
	if ours {
		f.position.LastRead, f.position.Owed = f.since, max(f.position.Owed, 1)-1
	}
	f.position.Sequence, f.position.Since = d.sequence, f.since
	if !ours || d.stored.Before(f.notBefore) || len(d.Data) == 0 && !f.markers && d.Header.Get(markerHeader) != "" {
		return
	}
	if f.chunk.messages == nil {
		f.chunk.messages = make([]rowjson.Message, 0, 1+min(d.pending, pullMessages, uint64(pullBytes/f.chunk.size)))
	}
	f.chunk.messages = append(f.chunk.messages,
		rowjson.Message{Data: d.Data, Place: d.Subject, Position: int64(d.sequence), Time: d.stored, Headers: d.Header})
}

func (f *feed) flush(ctx context.Context, deliver func(chunk) error) error {
	if err := f.audit(ctx); err != nil {
		return err
	}
	if err := f.awaitSync(ctx); err != nil {
		return err
	}
	done := f.chunk
	done.position, f.chunk = f.position, chunk{pending: done.pending}
	return deliver(done)
}
