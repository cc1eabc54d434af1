package jetstream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/pkg/operator/rowjson"
)

const (
	// A pull that finds nothing returns after one of these, and moves the position over other subjects.
	followWait = time.Second
	finishWait = 20 * time.Millisecond
	// longestPause is the time between pulls after which a feed cannot say that it was listening.
	longestPause = time.Second
)

// chunk is messages in a row, and the position after them.
type chunk struct {
	messages []rowjson.Message
	// replies acknowledge the messages, and any that came a second time.
	replies  []string
	size     int
	position position
	pending  uint64
}

// feed reads some subjects of one stream in order, from a position on.
//
// The server passes over trimmed messages in silence, as it does over other subjects. So a jump in
// sequences is checked against the stream's first one, unless the feed was listening while it grew.
type feed struct {
	js       jetstream.JetStream
	subjects []string
	position position
	// durable names the consumer to read through, or is "" for a temporary one.
	durable     string
	headersOnly bool
	notBefore   time.Time
	// lenient passes over whatever is trimmed; fresh only over what is gone before the first message.
	lenient, fresh bool

	puller   *puller
	filtered bool
	chunk    chunk
	// listening says that nothing of ours has been waiting since the position.
	listening bool
	// suspect is the first sequence of a jump that has yet to be checked, or 0.
	suspect uint64
}

// all gives the messages up to the position's Last.
func (f *feed) all(ctx context.Context) iter.Seq2[rowjson.Message, error] {
	return func(yield func(rowjson.Message, error) bool) {
		enough := errors.New("enough")
		err := f.run(ctx, func(c chunk) error {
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
	for !f.position.finished() {
		paused := time.Now()
		pause()
		f.listening = f.listening && time.Since(paused) < longestPause
		worked := f.puller != nil
		if !worked {
			if err := f.open(ctx); err != nil {
				return err
			}
		}
		broken, err := f.pull(ctx, deliver)
		if err != nil {
			return err
		}
		// A consumer does not outlive a long pause or a restart of its server; a new one goes on from here.
		if broken != nil {
			if f.close(); !worked || ctx.Err() != nil {
				return outage("stream "+f.position.Stream, broken)
			}
		}
	}
	return nil
}

func (f *feed) open(ctx context.Context) error {
	info, err := streamInfo(ctx, f.js, f.position.Stream)
	if err != nil {
		return err
	}
	if err := f.position.check(info, 0); err != nil {
		return err
	}
	f.filtered, f.listening = len(info.Config.Subjects) == 0 || info.Config.SubjectTransform != nil, false
	for _, subject := range info.Config.Subjects {
		f.filtered = f.filtered || !covered(f.subjects, subject)
	}
	consumer, err := f.consumer(ctx)
	if err == nil {
		f.puller, err = newPuller(f.js, consumer)
	}
	return outage("stream "+f.position.Stream, err)
}

func (f *feed) consumer(ctx context.Context) (jetstream.Consumer, error) {
	if f.durable != "" {
		// Whatever an earlier reader left unacknowledged comes again at once, and in order.
		if _, err := f.js.ResetConsumer(ctx, f.position.Stream, f.durable); err != nil {
			return nil, fmt.Errorf("resetting consumer %s (it takes NATS 2.14 or later): %w", f.durable, err)
		}
		return f.js.Consumer(ctx, f.position.Stream, f.durable)
	}
	return readAfter(ctx, f.js, f.position, f.subjects, f.headersOnly)
}

func (f *feed) close() {
	if f.puller != nil {
		f.puller.close()
		f.puller = nil
	}
}

// pull makes one request. broken is an error that a new consumer may mend.
func (f *feed) pull(ctx context.Context, deliver func(chunk) error) (broken, err error) {
	wait, first := followWait, true
	if f.position.Last != nil || f.puller.serial == 0 && !f.listening {
		wait = finishWait
	}
	drained, broken := f.puller.pull(ctx, wait, func(d delivery) bool {
		// While a request is being served, ours are lost only if fewer are waiting than there should be.
		served := !first && d.pending+1 >= f.chunk.pending
		f.take(d, f.listening || served)
		// While more are on their way, the end of the request is soon enough.
		if first = false; len(f.puller.inbox) == 0 && (d.pending == 0 || f.durable != "") {
			err = f.flush(ctx, deliver)
		}
		return err == nil && !f.position.finished()
	})
	if drained {
		if f.chunk.pending, broken = f.puller.pending(ctx); broken == nil && f.chunk.pending == 0 {
			err = f.skipOthers(ctx, f.listening || !first)
			f.listening, f.fresh = true, false
		}
	}
	if err == nil && (broken == nil || len(f.chunk.messages) > 0) {
		err = f.flush(ctx, deliver)
	}
	return broken, err
}

func (f *feed) take(d delivery, attended bool) {
	f.skipTo(d.sequence-1, attended)
	f.listening, f.fresh, f.chunk.pending = d.pending == 0, false, d.pending
	if f.position.finished() {
		return
	}
	if f.durable != "" {
		f.chunk.replies = append(f.chunk.replies, d.Reply)
	}
	if f.chunk.size += len(d.Data) + messageOverhead; d.sequence > f.position.Sequence && !d.stored.Before(f.notBefore) {
		if f.chunk.messages == nil {
			f.chunk.messages = make([]rowjson.Message, 0, 1+min(d.pending, pullMessages, uint64(pullBytes/f.chunk.size)))
		}
		f.chunk.messages = append(f.chunk.messages,
			rowjson.Message{Data: d.Data, Place: d.Subject, Position: int64(d.sequence), Time: d.stored, Headers: d.Header})
	}
	f.position.Sequence = max(f.position.Sequence, d.sequence)
}

// skipOthers moves an idle feed over the messages of other subjects, so that it will not miss them
// when they expire. It asks the stream's leader, since a consumer may be on a replica that lags.
func (f *feed) skipOthers(ctx context.Context, attended bool) error {
	if f.durable != "" { // it knows best what is left
		if f.position.Last != nil {
			f.position = f.position.until(f.position.Sequence)
		}
		return nil
	}
	info, err := streamInfo(ctx, f.js, f.position.Stream)
	if err != nil {
		return err
	}
	end := info.State.LastSeq
	for _, subject := range f.subjects {
		if end <= f.position.Sequence {
			break
		}
		next, err := getMessage(ctx, f.js, f.position.Stream, getRequest{From: f.position.Sequence + 1, Next: subject})
		if err != nil {
			return err
		}
		if next != nil {
			end = min(end, next.Sequence-1)
		}
	}
	if err := f.position.check(info, 0); err != nil {
		return err
	}
	f.skipTo(end, attended)
	return nil
}

// skipTo moves over sequences that the consumer did not deliver.
func (f *feed) skipTo(sequence uint64, attended bool) {
	if f.position.Last != nil {
		sequence = min(sequence, *f.position.Last)
	}
	if sequence <= f.position.Sequence {
		return
	}
	if explained := f.lenient || f.fresh || f.filtered && attended; !explained && f.suspect == 0 {
		f.suspect = f.position.Sequence + 1
	}
	f.position.Sequence = sequence
}

func (f *feed) flush(ctx context.Context, deliver func(chunk) error) error {
	if f.suspect > 0 {
		info, err := streamInfo(ctx, f.js, f.position.Stream)
		if err != nil {
			return err
		}
		if err := f.position.check(info, f.suspect); err != nil {
			return err
		}
	}
	done := f.chunk
	done.position, f.chunk, f.suspect = f.position, chunk{pending: done.pending}, 0
	return deliver(done)
}
