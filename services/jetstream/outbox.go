package jetstream

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	intentVersion = 1
	// readAhead is the buffer for an intent in a file.
	readAhead = 64 << 10
)

// Outbox publishes to a stream exactly once and in order. Its zero value is ready; store it with each step.
//
//	target, err := Locate(ctx, js, subject, instanceID) // each time: it notes how far the stream has got
//	intent, err := outbox.Prepare(target, payloads, tempFile) // none longer than target.Room
//	// store the outbox and the intent together, then, as often as it takes:
//	err = Publish(ctx, js, intent)
//
// Prepare the next intent only after Publish has succeeded.
type Outbox struct {
	// Sent counts the messages in all intents so far. It numbers their ids.
	Sent uint64 `msgpack:"sent"`
}

// Target is a subject and its stream, as they were a moment ago.
type Target struct {
	// Room is the largest payload that the server and the stream will take beside our headers.
	Room int

	subject, idPrefix string
	room              room
	info              *jetstream.StreamInfo
}

// Locate finds the stream for a subject; it creates none. The instance is [operator.Instance.ID].
// Errors that waiting can mend, a missing stream among them, are [operator.IsTemporary].
func Locate(ctx context.Context, js jetstream.JetStream, subject, instance string) (*Target, error) {
	return link{js: js}.locate(ctx, subject, instance)
}

func (l link) locate(ctx context.Context, subject, instance string) (*Target, error) {
	names, err := l.streams(ctx, subject)
	if errors.As(err, new(noStreamError)) {
		return nil, operator.Blocked("a stream that holds "+subject, err)
	} else if err != nil {
		return nil, err
	}
	if len(names) > 1 {
		return nil, operator.Fatal(fmt.Errorf("%s is spread over the streams %s, and a save writes to one; narrow the subject", subject, strings.Join(names, ", ")))
	}
	info, err := streamInfo(ctx, l.js, names[0])
	if err != nil {
		return nil, err
	}
	return l.targetIn(info, subject, instance)
}

// relocate spares a request where it can: no other stream can have come to hold what this one still does.
func (l link) relocate(ctx context.Context, before *Target, pattern, instance string) (*Target, error) {
	if before != nil {
		info, err := streamInfo(ctx, l.js, before.info.Config.Name)
		if err == nil && subject.AnyCovers(info.Config.Subjects, pattern) {
			return l.targetIn(info, pattern, instance)
		} else if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
	}
	return l.locate(ctx, pattern, instance)
}

func (l link) targetIn(info *jetstream.StreamInfo, subject, instance string) (_ *Target, err error) {
	if info.Config.NoAck || info.Config.Sealed {
		return nil, operator.Fatal(fmt.Errorf("stream %s is sealed or gives no acknowledgements, so nothing can be saved to %s", info.Config.Name, subject))
	}
	// A hash of the subject keeps two outboxes of one instance apart.
	t := &Target{subject: subject, info: info, idPrefix: fmt.Sprintf("%s-%x-", instance, crc32.ChecksumIEEE([]byte(subject)))}
	if t.room, err = roomIn(l.js.Conn(), info.Config, subject, t.headerSize()); err != nil {
		return nil, err
	}
	t.Room = t.room.on(subject)
	return t, nil
}

// headerSize is the most that a publisher's headers take.
func (t *Target) headerSize() int {
	const number = "9999999999999"
	line := func(name, value string) int { return len(name + ": " + value + "\r\n") }
	guard := line(jetstream.ExpectedLastSubjSeqHeader, number)
	if filter := filterOf(t.info, t.subject); subject.HasWildcard(filter) {
		guard += line(jetstream.ExpectedLastSubjSeqSubjHeader, filter)
	}
	order := max(guard, line(jetstream.ExpectedLastMsgIDHeader, t.idPrefix+number))
	if inCluster(t.info) {
		order = guard + line(batchIDHeader, strings.Repeat("x", batchIDLength)) + line(batchSequenceHeader, "1000") + line(batchCommitHeader, "1")
	}
	return len("NATS/1.0\r\n\r\n") + line(jetstream.MsgIDHeader, t.idPrefix+number) + order
}

// filterOf matches every subject under which a stream stores what is published on subject.
func filterOf(info *jetstream.StreamInfo, subject string) string {
	if info.Config.SubjectTransform != nil {
		return ">"
	}
	return subject
}

// Prepare turns payloads for the target's subject into an intent. tempFile is used for a large one.
func (o *Outbox) Prepare(target *Target, payloads [][]byte, tempFile func(size int64) string) (operator.Intent, error) {
	w := newIntentWriter(o.heading(target), tempFile)
	for _, payload := range payloads {
		if len(payload) > target.Room {
			_, err := w.Finish()
			return operator.Intent{}, cmp.Or(err, fmt.Errorf("a message of %d bytes does not fit the %d of %s", len(payload), target.Room, target.subject))
		}
		w.add(target.subject, payload)
	}
	o.Sent += w.count
	return w.Finish()
}

func (o *Outbox) heading(t *Target) heading {
	h := headingFor(t.info)
	h.Subject, h.IDPrefix, h.First = t.subject, t.idPrefix, o.Sent
	return h
}

// heading starts an intent. A subject and a payload for each message follow it.
type heading struct {
	Version int `msgpack:"version"`
	// None of the messages is in the stream up to Base, so long as it has this Identity.
	Stream   string `msgpack:"stream,omitempty"`
	Identity int64  `msgpack:"identity,omitempty"`
	Base     uint64 `msgpack:"base,omitempty"`
	// Subject covers all the messages. Their ids are IDPrefix and a number, from First on.
	Subject  string `msgpack:"subject,omitempty"`
	IDPrefix string `msgpack:"prefix,omitempty"`
	First    uint64 `msgpack:"first,omitempty"`
}

func headingFor(info *jetstream.StreamInfo) heading {
	return heading{Stream: info.Config.Name, Identity: identity(info), Base: info.State.LastSeq}
}

// baseIn is Base, or 0 in a stream that has been made anew or has lost its end.
func (h heading) baseIn(info *jetstream.StreamInfo) uint64 {
	if h.Identity != identity(info) || h.Base > info.State.LastSeq {
		return 0
	}
	return h.Base
}

func (h heading) id(number uint64) string { return h.IDPrefix + strconv.FormatUint(number, 10) }

// number reads an id, if it is one of this outbox's.
func (h heading) number(id string) (uint64, bool) {
	digits, ours := strings.CutPrefix(id, h.IDPrefix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, ours && err == nil
}

type intentWriter struct {
	operator.IntentWriter
	heading heading
	encoder *msgpack.Encoder
	count   uint64
}

func newIntentWriter(h heading, tempFile func(int64) string) *intentWriter {
	h.Version = intentVersion
	w := &intentWriter{IntentWriter: operator.IntentWriter{TempFile: tempFile}, heading: h}
	w.encoder = msgpack.NewEncoder(w)
	return w
}

// add leaves its errors to Finish. An intent to which nothing is added stays empty.
func (w *intentWriter) add(subject string, payload []byte) {
	if w.count++; w.count == 1 {
		_ = w.encoder.Encode(w.heading)
	}
	_ = w.encoder.EncodeString(subject)
	_ = w.encoder.EncodeBytes(payload)
}

type intentReader struct {
	io.Closer
	heading
	decoder *msgpack.Decoder
}

func openIntent(intent operator.Intent) (*intentReader, error) {
	content, err := intent.Open()
	if err != nil {
		return nil, err
	}
	size := readAhead
	if intent.File == "" {
		size = min(size, len(intent.Data))
	}
	r := &intentReader{Closer: content, decoder: msgpack.NewDecoder(bufio.NewReaderSize(content, size))}
	if err = r.decoder.Decode(&r.heading); err == nil && r.Version != intentVersion {
		err = operator.Fatal(fmt.Errorf("the flow was stored by another version of Tidemark (intent format %d); run it with that one", r.Version))
	}
	if err != nil {
		return nil, errors.Join(err, content.Close())
	}
	return r, nil
}

// fill tops a window up to that many messages, or to windowBytes, or to the intent's end.
func (r *intentReader) fill(window []*nats.Msg, count int) ([]*nats.Msg, error) {
	size := 0
	for _, message := range window {
		size += len(message.Data)
	}
	for len(window) < count && size < windowBytes {
		subject, err := r.decoder.DecodeString()
		if errors.Is(err, io.EOF) {
			break
		}
		payload, failure := r.decoder.DecodeBytes()
		if err := cmp.Or(err, failure); err != nil {
			return nil, err
		}
		window, size = append(window, &nats.Msg{Subject: subject, Data: payload}), size+len(payload)
	}
	return window, nil
}
