// Package outbox publishes to a stream exactly once and in order. The messages are first stored with the
// step that made them, as an intent, which can then be carried out any number of times; see [Publish].
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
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
	// Limits gives the room on other subjects that the target's covers.
	Limits publish.Room
	Info   *jetstream.StreamInfo

	subject, idPrefix string
}

func newTarget(conn *nats.Conn, info *jetstream.StreamInfo, subject, instance string) (_ *Target, err error) {
	if info.Config.NoAck || info.Config.Sealed {
		return nil, operator.Fatal(fmt.Errorf("stream %s is sealed or gives no acknowledgements, so nothing can be saved to %s", info.Config.Name, subject))
	}
	// A hash of the subject keeps two outboxes of one instance apart.
	t := &Target{subject: subject, Info: info, idPrefix: fmt.Sprintf("%s-%x-", instance, crc32.ChecksumIEEE([]byte(subject)))}
	if t.Limits, err = publish.RoomIn(conn, info.Config, subject, t.headerSize()); err != nil {
		return nil, err
	}
	t.Room = t.Limits.On(subject)
	return t, nil
}

// headerSize is the most that a publisher's headers take.
func (t *Target) headerSize() int {
	const number = "9999999999999"
	line := func(name, value string) int { return len(name + ": " + value + "\r\n") }
	guard := line(jetstream.ExpectedLastSubjSeqHeader, number)
	if filter := filterOf(t.Info, t.subject); subject.HasWildcard(filter) {
		guard += line(jetstream.ExpectedLastSubjSeqSubjHeader, filter)
	}
	order := max(guard, line(jetstream.ExpectedLastMsgIDHeader, t.idPrefix+number))
	if jsapi.InCluster(t.Info) {
		order = guard + line(server.JSBatchId, strings.Repeat("x", publish.BatchIDLength)) + line(server.JSBatchSeq, "1000") + line(server.JSBatchCommit, "1")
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
	w := NewWriter(o.Header(target), tempFile)
	for _, payload := range payloads {
		if len(payload) > target.Room {
			_, err := w.Finish()
			return operator.Intent{}, cmp.Or(err, fmt.Errorf("a message of %d bytes does not fit the %d of %s", len(payload), target.Room, target.subject))
		}
		w.Add(target.subject, payload)
	}
	o.Sent += w.Count
	return w.Finish()
}

// Header starts the next intent, for a caller that writes it itself and adds its count to Sent.
func (o *Outbox) Header(t *Target) Header {
	h := HeaderFor(t.Info)
	h.Subject, h.IDPrefix, h.First = t.subject, t.idPrefix, o.Sent
	return h
}

// Locate finds the stream for a subject; it creates none. The instance is [operator.Instance.ID].
// Errors that waiting can mend, a missing stream among them, are [operator.IsTemporary].
func Locate(ctx context.Context, js jetstream.JetStream, pattern, instance string) (*Target, error) {
	return locate(ctx, jsapi.Client{JS: js}, pattern, instance)
}

func locate(ctx context.Context, c jsapi.Client, pattern, instance string) (*Target, error) {
	names, err := c.Streams(ctx, pattern)
	if errors.As(err, new(jsapi.NoStreamError)) {
		return nil, operator.Blocked("a stream that holds "+pattern, err)
	} else if err != nil {
		return nil, err
	}
	if len(names) > 1 {
		return nil, operator.Fatal(fmt.Errorf("%s is spread over the streams %s, and a save writes to one; narrow the subject", pattern, strings.Join(names, ", ")))
	}
	info, err := jsapi.StreamInfo(ctx, c.JS, names[0])
	if err != nil {
		return nil, err
	}
	return newTarget(c.JS.Conn(), info, pattern, instance)
}
