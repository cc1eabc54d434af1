// Package feed reads subjects of one stream in order, from a position that can be stored, and finds out
// whether any of their messages were removed before they were read.
package feed

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

// AllSubjects is the subjects of a reader that takes all of a stream.
var AllSubjects = []string{">"}

const (
	// A pull that finds nothing returns after one of these, and moves the position over other subjects.
	FollowWait = time.Second
	shortWait  = 250 * time.Millisecond
	finishWait = 20 * time.Millisecond
	// A feed is busy for busyGap after a chunk of messages, and then gets the stream's info once in infoLife.
	busyGap  = 25 * time.Millisecond
	infoLife = 10 * time.Second
	// maxFailures is how many requests may fail in a row before that is an outage.
	maxFailures = 3
	// MessageOverhead is what a message is taken to cost in memory, beside its payload.
	MessageOverhead = 100
)

// Chunk is messages in a row, and the position after them.
type Chunk struct {
	Messages []rowjson.Message
	// Replies acknowledge the messages, and any that came a second time.
	Replies  []string
	Size     int
	Position Position
	// Pending counts the messages that the consumer had yet to deliver.
	Pending uint64
	// Losses were found before the position, and are to be passed over.
	Losses []Loss
}

// Feed reads some subjects of one stream in order, from a position on.
//
// A consumer passes over removed messages in silence, as it does over other subjects. So the feed notes
// each sequence that it was not given, and hands over no chunk until [Feed.audit] has accounted for them.
type Feed struct {
	JS       jetstream.JetStream
	Subjects []string
	Position Position
	// Durable names the consumer to read through, or is "" for a temporary one.
	Durable     string
	HeadersOnly bool
	// Markers also hands over the empty messages that a server leaves in place of a subject's last one.
	Markers   bool
	NotBefore time.Time
	// Shared says that some of the stream's sequences are not for these subjects.
	Shared bool
	// Unaudited takes what is there, and looks for no losses.
	Unaudited bool
	// SkipLosses lists losses in the chunks and goes on. Without it a [Loss] ends the feed.
	SkipLosses bool
	// Info is the stream as it was last seen.
	Info *jetstream.StreamInfo
	// Chunk has been read, and not yet handed over.
	Chunk Chunk

	puller *puller
	gaps   gaps
	filter filterState
	// since is the position's Since, kept exact while the feed is idle.
	since int64
	// delivered is when messages were last handed over, and looked is when Info was last got.
	delivered, looked time.Time
}

// Each visits the messages up to the position's Last, until visit returns false. It lists the losses that were skipped.
func (f *Feed) Each(ctx context.Context, visit func(rowjson.Message) bool) (skipped []Loss, _ error) {
	enough := errors.New("enough")
	err := f.Run(ctx, func(c Chunk) error {
		skipped = append(skipped, c.Losses...)
		for _, message := range c.Messages {
			if !visit(message) {
				return enough
			}
		}
		return nil
	}, func() {})
	if errors.Is(err, enough) {
		return skipped, nil
	}
	return skipped, err
}

// Run hands over chunks until the position is finished. awaitRoom is called before each request, and may block to hold the feed back.
func (f *Feed) Run(ctx context.Context, deliver func(Chunk) error, awaitRoom func()) error {
	defer f.Close()
	if f.puller != nil { // it has begun
		if err := f.flush(ctx, deliver); err != nil {
			return err
		}
	}
	for failures := 0; !f.Position.Finished(); {
		awaitRoom()
		if err := f.open(ctx); err != nil {
			return err
		}
		broken, err := f.pull(ctx, deliver)
		if stop, ok := errors.AsType[interruption](err); ok && len(stop.before.Messages) > 0 {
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
		f.Close()
		failures++
		if failures == maxFailures || ctx.Err() != nil {
			return jsapi.Classify("stream "+f.Position.Stream, broken)
		}
	}
	return nil
}

// open sees to it that the feed has a consumer, with or without a filter as is best now.
func (f *Feed) open(ctx context.Context) error {
	if f.puller == nil {
		if err := f.look(ctx); err != nil {
			return err
		}
	}
	f.AdjustFilter(ctx)
	if f.puller != nil {
		return nil
	}
	return f.openFiltered(ctx)
}

func (f *Feed) openFiltered(ctx context.Context) error {
	var consumer jetstream.Consumer
	var err error
	if f.Durable != "" {
		consumer, err = resetConsumer(ctx, f.JS, f.Position.Stream, f.Durable)
	} else {
		consumer, err = readAfter(ctx, f.JS, f.Position, f.Subjects, f.HeadersOnly)
	}
	if err == nil {
		f.puller, err = newPuller(f.JS, consumer)
	}
	if err == nil && f.Durable != "" {
		return f.checkAcknowledged(ctx, consumer.CachedInfo())
	}
	return jsapi.Classify("stream "+f.Position.Stream, err)
}

func (f *Feed) Close() {
	if f.puller != nil {
		f.puller.close()
		f.puller, f.filter.off = nil, false
	}
}

// pull makes one request. broken is an error that a new consumer may mend.
func (f *Feed) pull(ctx context.Context, deliver func(Chunk) error) (broken, err error) {
	drained, broken := f.puller.pull(ctx, f.wait(), func(d Delivery) bool {
		f.take(d)
		// While more are on their way, or only other subjects' have come, the end of the request is soon enough.
		if len(f.puller.inbox) == 0 && (d.Pending == 0 || f.Durable != "") && f.Chunk.Size > 0 && !f.awaitAudit() {
			err = f.flush(ctx, deliver)
		}
		return err == nil && !f.Position.Finished()
	})
	if drained && !f.busy() {
		var state *jetstream.ConsumerInfo
		if state, broken = f.puller.state(ctx); broken == nil {
			f.Chunk.Pending = state.NumPending
			if state.NumPending == 0 {
				err = f.skipToEnd(ctx, state)
			}
		}
	}
	if err == nil && (broken == nil || len(f.Chunk.Messages) > 0) {
		err = f.flush(ctx, deliver)
	}
	return broken, err
}

// busy says that a request which has run out was still bringing messages. They move the position, so the questions
// that an idle feed asks can wait: no message is delivered meanwhile. The stream's settings are still read now and then.
func (f *Feed) busy() bool {
	if f.Durable != "" || time.Since(f.looked) > infoLife {
		return false
	}
	inBacklog := f.Chunk.Size > 0 && f.Chunk.Pending > 0
	return inBacklog || f.Position.Last == nil && time.Since(f.delivered) < busyGap
}

func (f *Feed) wait() time.Duration {
	switch {
	case f.puller.serial > 0 && f.Chunk.Pending > pullMessages: // it will be full before the consumer runs dry
		return shortWait
	case f.Position.Last != nil || f.puller.requests == 0 && !f.filter.off:
		return finishWait
	case f.Shared && !f.filter.off && removesQuickly(f.Info):
		return shortWait
	}
	return FollowWait
}

func (f *Feed) take(d Delivery) {
	f.skipTo(d.Sequence - 1)
	f.Chunk.Pending = d.Pending
	if f.Position.Finished() {
		return
	}
	ours := !f.filter.off || subject.AnyCovers(f.Subjects, d.Subject)
	if ours {
		f.Chunk.Size += len(d.Data) + MessageOverhead
	} else {
		f.filter.others += len(d.Data) + MessageOverhead
	}
	if f.Durable != "" {
		f.Chunk.Replies = append(f.Chunk.Replies, d.Reply)
	}
	if d.Sequence <= f.Position.Sequence {
		return
	}
	f.since = d.stored.UnixNano()
	if ours {
		f.Position.LastRead, f.Position.Owed, f.Position.Read = f.since, max(f.Position.Owed, 1)-1, f.Position.Read+1
	}
	f.Position.Sequence, f.Position.Since = d.Sequence, f.since
	if !ours || d.stored.Before(f.NotBefore) || len(d.Data) == 0 && !f.Markers && d.Header.Get(server.JSMarkerReason) != "" {
		return
	}
	if f.Chunk.Messages == nil {
		f.Chunk.Messages = make([]rowjson.Message, 0, 1+min(d.Pending, pullMessages, uint64(pullBytes/f.Chunk.Size)))
	}
	f.Chunk.Messages = append(f.Chunk.Messages,
		rowjson.Message{Data: d.Data, Place: d.Subject, Position: int64(d.Sequence), Time: d.stored, Headers: d.Header})
}

func (f *Feed) flush(ctx context.Context, deliver func(Chunk) error) error {
	if err := f.audit(ctx); err != nil {
		return err
	}
	if err := f.awaitSync(ctx); err != nil {
		return err
	}
	if f.Chunk.Size > 0 {
		f.delivered = time.Now()
	}
	done := f.Chunk
	done.Position, f.Chunk = f.Position, Chunk{Pending: done.Pending}
	return deliver(done)
}

// awaitSync returns once the chunk's messages are as safe as the server makes them. A lone server delivers
// an atomic batch before it has synced it. Were a position in there committed first, a power loss could
// give the same sequences to other messages, which would be passed over. Getting a message waits for that sync.
func (f *Feed) awaitSync(ctx context.Context) error {
	if len(f.Chunk.Messages) == 0 || f.Unaudited || jsapi.InCluster(f.Info) {
		return nil
	}
	// The stream stores nothing else until a batch is synced, so only the last message can tell.
	last := f.Chunk.Messages[len(f.Chunk.Messages)-1]
	if last.Headers[server.JSBatchId] == nil {
		return nil
	}
	_, err := jsapi.GetMessage(ctx, f.JS, f.Position.Stream, jsapi.GetRequest{From: uint64(last.Position)})
	return err
}
