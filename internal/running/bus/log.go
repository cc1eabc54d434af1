package bus

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/pkg/watermark"
)

// Kind is the last token of a record's subject.
type Kind string

// The kinds of record.
const (
	Claim   Kind = "claim"
	Data    Kind = "data"
	State   Kind = "state"
	Intent  Kind = "intent"
	Commit  Kind = "commit"
	Trigger Kind = "trigger"
)

// DataOf is the kind of Data that only the readers of one port fetch.
func DataOf(port string) Kind { return Kind(fmt.Sprintf("%s-%.6x", Data, sha256.Sum256([]byte(port)))) }

// IsData says whether records of the kind are the rows of a port.
func (k Kind) IsData() bool { return strings.HasPrefix(string(k), string(Data)) }

// ErrNoLog says that a log's stream does not exist.
var ErrNoLog = jetstream.ErrStreamNotFound

// Span is the stream sequences of a record's first and last frame.
type Span struct{ First, Last uint64 }

// Log is a stream of records with one writer at a time.
type Log struct {
	// Format is what a writer labels its frames with. The records in them must keep to it.
	Format int

	conn   *Conn
	stream string
	prefix string
}

// ServiceLog is the log of one service in one incarnation of a flow. The 0 in its subjects
// means nothing, but stored logs have it.
func (c *Conn) ServiceLog(flow, service, incarnation string) Log {
	return c.log(fmt.Sprintf("tidemark.log.%s.%s.0.%s", watermark.Token(flow), watermark.Token(service), incarnation))
}

// FlowLog is the log that holds a flow's plan.
func (c *Conn) FlowLog(flow string) Log { return c.log("tidemark.flow." + watermark.Token(flow)) }

const appliedPrefix = "tidemark.applied."

// AppliedLog is the log that says how far a revision of a script has been submitted.
func (c *Conn) AppliedLog(revision string) Log {
	return c.log(appliedPrefix + watermark.Token(revision))
}

func (c *Conn) log(prefix string) Log {
	return Log{Format: NewestFormat, conn: c, stream: StreamName(prefix), prefix: prefix}
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9-]+`)

// StreamName is a readable name for the stream of a subject. It is also a folder's name on the
// server, so it is short and plain, and a hash keeps it apart from others.
func StreamName(subject string) string {
	readable := unsafeInName.ReplaceAllString(subject, "_")
	return fmt.Sprintf("%.120s_%.4x", strings.Trim(readable, "_"), sha256.Sum256([]byte(subject)))
}

// ServiceLogs lists a flow's service logs, of every incarnation.
func (c *Conn) ServiceLogs(ctx context.Context, flow string) ([]Log, error) {
	return c.logsUnder(ctx, "tidemark.log."+watermark.Token(flow)+".")
}

// AppliedLogs lists the logs of all revisions of all scripts.
func (c *Conn) AppliedLogs(ctx context.Context) ([]Log, error) {
	return c.logsUnder(ctx, appliedPrefix)
}

func (c *Conn) logsUnder(ctx context.Context, prefix string) ([]Log, error) {
	var logs []Log
	streams := c.js.ListStreams(ctx, jetstream.WithStreamListSubject(prefix+">"))
	for info := range streams.Info() {
		if subject := info.Config.Subjects[0]; strings.HasPrefix(subject, prefix) {
			if log := c.log(strings.TrimSuffix(subject, ".*")); log.stream == info.Config.Name {
				logs = append(logs, log)
			}
		}
	}
	return logs, streams.Err()
}

// Subjects is the wildcard over the log's subjects.
func (l Log) Subjects() string { return l.prefix + ".*" }

func (l Log) subject(kind Kind) string { return l.prefix + "." + string(kind) }

// ReadersSubject is where the log's readers say how far they have got, over core NATS.
func (l Log) ReadersSubject() string {
	return "tidemark.read" + strings.TrimPrefix(l.prefix, "tidemark")
}

// Create makes the log if it is not there.
func (l Log) Create(ctx context.Context) error {
	return l.conn.create(ctx, jetstream.StreamConfig{Name: l.stream, Subjects: []string{l.Subjects()}})
}

// Delete removes the log if it is there.
func (l Log) Delete(ctx context.Context) error {
	if err := l.conn.js.DeleteStream(ctx, l.stream); !errors.Is(err, ErrNoLog) {
		return err
	}
	return nil
}

// Size is the bytes that the log holds.
func (l Log) Size(ctx context.Context) (uint64, error) {
	stream, err := l.conn.js.Stream(ctx, l.stream)
	if err != nil {
		return 0, err
	}
	return stream.CachedInfo().State.Bytes, nil
}

// Created is when the log was made, by the server's clock.
func (l Log) Created(ctx context.Context) (time.Time, error) {
	stream, err := l.conn.stream(ctx, l.stream)
	if err != nil {
		return time.Time{}, err
	}
	return stream.CachedInfo().Created, nil
}

// Flows lists the names of the flows that have a log, sorted.
func (c *Conn) Flows(ctx context.Context) ([]string, error) {
	const prefix = "tidemark.flow."
	var names []string
	streams := c.js.ListStreams(ctx, jetstream.WithStreamListSubject(prefix+">"))
	for info := range streams.Info() {
		if name, ours := NameIn(strings.TrimSuffix(info.Config.Subjects[0], ".*"), prefix); ours {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, streams.Err()
}

// NameIn reads the name whose token follows the prefix in a subject.
func NameIn(subject, prefix string) (name string, ok bool) {
	token, ok := strings.CutPrefix(subject, prefix)
	name, err := url.PathUnescape(token)
	return name, ok && err == nil
}

// Each flow has a format, which labels its frames and covers its plan, its records and the state of the built-in
// operators. Whoever adds to any of those adds a format. A service runs only in the newest, and reads what older ones stored.
const (
	// FirstFormat is that of the first release, which ignores the fields that it does not know.
	FirstFormat = 1
	// NewestFormat is that of every plan that this version makes. Format 2 added the structured identity of
	// state, the targets of saves, the streams of a batch, packed rows inside commits, state by key, and Data for each port.
	NewestFormat = 2
)

// ErrNewerFormat says that something was stored by a later release.
var ErrNewerFormat = errors.New("it was stored by a newer tidemark; upgrade this one")

// Unmarshal decodes msgpack. A field that value lacks is an error, which wraps [ErrNewerFormat].
func Unmarshal(encoded []byte, value any) error {
	decoder := msgpack.GetDecoder()
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields(true)
	return ExplainUnknownField(decoder.Decode(value))
}

// ExplainUnknownField wraps [ErrNewerFormat] around a decoder's complaint of a field. Neither msgpack nor JSON has a type for that.
func ExplainUnknownField(err error) error {
	if err != nil && strings.Contains(err.Error(), ": unknown field ") {
		return fmt.Errorf("%w (%w)", ErrNewerFormat, err)
	}
	return err
}
