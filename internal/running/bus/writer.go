package bus

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

const (
	largestFrame = 512 << 10
	// frameOverhead leaves room for the envelope and the headers.
	frameOverhead = 256
	// A claim that no stream hears is sent again this often, and this soon.
	routeAttempts = 100
	routeWait     = 20 * time.Millisecond
)

// ErrFenced says that another instance has claimed the log.
var ErrFenced = errors.New("another instance has taken over")

// frame is one message of a record. A record's frames have consecutive sequences.
type frame struct {
	Format int    `msgpack:"format"`
	Part   uint64 `msgpack:"part,omitempty"`
	More   bool   `msgpack:"more,omitempty"`
	Body   []byte `msgpack:"body"`
}

// Writer appends to a log for as long as nobody else has. After any error it is of no more use:
// whether the write was stored is unknown, and only a new claim can find out.
type Writer struct {
	Log
	// Unfenced drops the check that keeps two writers apart. It is there to show that tests would notice.
	Unfenced bool

	handle  jetstream.Stream
	claim   uint64
	last    uint64
	written int64
	failed  error
}

// Claim appends a claim whatever came before, and so fences off the log's earlier writer.
func (l Log) Claim(ctx context.Context, claim any) (*Writer, error) {
	handle, err := l.conn.stream(ctx, l.stream)
	if err != nil {
		return nil, err
	}
	w := &Writer{Log: l, Unfenced: true, handle: handle}
	span, err := w.Append(ctx, Claim, claim)
	w.claim, w.Unfenced = span.Last, false
	return w, err
}

// Claimed is the sequence of the claim. It is higher for each later writer.
func (w *Writer) Claimed() uint64 { return w.claim }

// Written is the bytes of all the records that this writer has appended.
func (w *Writer) Written() int64 { return w.written }

// Append stores a value as one record, in msgpack.
func (w *Writer) Append(ctx context.Context, kind Kind, value any) (Span, error) {
	body, err := msgpack.Marshal(value)
	if err != nil {
		return Span{}, err
	}
	return w.append(ctx, kind, bytes.NewReader(body), int64(len(body)))
}

// AppendFile stores a file's content as one record.
func (w *Writer) AppendFile(ctx context.Context, kind Kind, path string) (span Span, err error) {
	file, err := os.Open(path)
	if err != nil {
		return span, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return span, err
	}
	return w.append(ctx, kind, file, info.Size())
}

func (w *Writer) append(ctx context.Context, kind Kind, body io.Reader, left int64) (Span, error) {
	chunk := make([]byte, min(left, largestFrame, w.conn.core.MaxPayload()-frameOverhead))
	w.written += left
	var span Span
	for part := uint64(0); part == 0 || left > 0; part++ {
		chunk = chunk[:min(int64(len(chunk)), left)]
		if _, err := io.ReadFull(body, chunk); err != nil {
			return span, err
		}
		left -= int64(len(chunk))
		if w.failed == nil {
			w.failed = w.send(ctx, kind, frame{Format: w.Format, Part: part, More: left > 0, Body: chunk})
		}
		if w.failed != nil {
			return span, w.failed
		}
		span.Last = w.last
		if part == 0 {
			span.First = w.last
		}
	}
	return span, nil
}

// send waits for each frame's ack. Were they pipelined, a fenced writer's first frame would
// fail and its second, which expects the sequence that the claim took, would be stored.
func (w *Writer) send(ctx context.Context, kind Kind, f frame) error {
	message, err := msgpack.Marshal(f)
	if err != nil {
		return err
	}
	options := []jetstream.PublishOpt{jetstream.WithRetryAttempts(0)}
	if w.last == 0 { // the claim, which may be quicker than a cluster is to route to a new stream
		options = []jetstream.PublishOpt{jetstream.WithRetryAttempts(routeAttempts), jetstream.WithRetryWait(routeWait)}
	}
	if !w.Unfenced {
		options = append(options, jetstream.WithExpectLastSequence(w.last))
	}
	ctx, cancel := w.conn.requestWithin(ctx, w.conn.writeTimeout())
	defer cancel()
	ctx, unwatch := failover.Watch(ctx, w.conn.js, w.stream)
	defer unwatch()
	ack, err := w.conn.js.Publish(ctx, w.subject(kind), message, options...)
	if code := jsapi.Code(err); code == server.JSStreamWrongLastSequenceErrF || code == server.JSStreamWrongLastSequenceConstantErr {
		return ErrFenced
	}
	if errors.Is(err, context.Canceled) {
		err = cmp.Or(context.Cause(ctx), err)
	}
	if err != nil {
		return fmt.Errorf("writing to NATS: %w", err)
	}
	w.last = ack.Sequence
	return nil
}

// Trim removes the records below a sequence: those of the given kinds, or all.
func (w *Writer) Trim(ctx context.Context, below uint64, kinds ...Kind) error {
	if below <= 1 {
		return nil // a purge to 0 would wipe the stream
	}
	purge := func(options ...jetstream.StreamPurgeOpt) error {
		return w.conn.retry(ctx, func(ctx context.Context) error { return w.handle.Purge(ctx, options...) })
	}
	if len(kinds) == 0 {
		return purge(jetstream.WithPurgeSequence(below))
	}
	for _, kind := range kinds {
		if err := purge(jetstream.WithPurgeSequence(below), jetstream.WithPurgeSubject(w.subject(kind))); err != nil {
			return err
		}
	}
	return nil
}

// Sweep deletes all that lies between a sequence and the writer's claim: what failed writers left behind.
func (w *Writer) Sweep(ctx context.Context, after uint64) error {
	for after+1 < w.claim {
		next, err := failover.Ask(ctx, w.conn.js, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return w.handle.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(w.Subjects()))
		})
		if err != nil || next.Sequence >= w.claim {
			return err
		}
		after = next.Sequence
		if err := w.Remove(ctx, Span{after, after}); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes one record. One that is gone already is no error.
func (w *Writer) Remove(ctx context.Context, span Span) error {
	for sequence := span.First; sequence <= span.Last; sequence++ {
		err := w.conn.retry(ctx, func(ctx context.Context) error { return w.handle.DeleteMsg(ctx, sequence) })
		if err != nil && !errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
			return err
		}
	}
	return nil
}
