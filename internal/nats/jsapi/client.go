package jsapi

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// Connection is what the program gives for the connection kind "nats".
type Connection interface {
	JetStream() jetstream.JetStream
	// Embedded says that the server is Tidemark's own, where streams are created without asking.
	Embedded() bool
	// Replicas is how many copies of a new stream the user has asked for, or 0.
	Replicas() int
}

// Client is a JetStream context, and what may be created through it.
type Client struct {
	JS jetstream.JetStream
	// Embedded and Create each allow a missing stream or bucket to be made.
	Embedded, Create bool
	// Replicas is how many copies it then has, or 0 for the default.
	Replicas int
}

// NoStreamError is an outage once a flow runs, since somebody may yet create the stream.
type NoStreamError string

func (pattern NoStreamError) Error() string {
	if strings.HasPrefix(string(pattern), subject.OwnPrefix) {
		return fmt.Sprintf("no stream holds %s yet; run the flow that writes it first", string(pattern))
	}
	return fmt.Sprintf(`no stream holds the subject %s; create one, or add create="true"`, string(pattern))
}

func (NoStreamError) Unwrap() error { return operator.ErrUnreachable }

// EnsureStream makes a stream for a subject as a script would, if none holds it.
func EnsureStream(ctx context.Context, c Connection, subject string, create bool) error {
	_, err := Client{JS: c.JetStream(), Embedded: c.Embedded(), Create: create, Replicas: c.Replicas()}.Streams(ctx, subject)
	return err
}

// Streams names the streams that hold some of a subject, making one if there is none and the client may.
func (c Client) Streams(ctx context.Context, pattern string) ([]string, error) {
	names, err := StreamNames(ctx, c.JS, pattern)
	if err != nil || len(names) > 0 {
		return names, err
	}
	if !c.Embedded && !c.Create || strings.HasPrefix(pattern, subject.OwnPrefix) {
		return nil, NoStreamError(pattern)
	}
	failure := c.createStream(ctx, pattern)
	if names, err = StreamNames(ctx, c.JS, pattern); err == nil && len(names) == 0 { // or someone else was quicker
		err = Classify("a new stream for "+pattern, failure)
	}
	return names, err
}

// createStream takes no more than the subject on someone's cluster. On the embedded server it takes all
// that start alike, so that orders.eu today and orders.> tomorrow are one stream.
func (c Client) createStream(ctx context.Context, pattern string) error {
	first, _, _ := strings.Cut(pattern, ".")
	if c.Embedded && !subject.HasWildcard(first) {
		config := jetstream.StreamConfig{Name: streamName(first), Subjects: []string{first, first + ".>"}}
		_, err := c.JS.CreateStream(ctx, config)
		if Code(err) != server.JSStreamSubjectOverlapErr && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return err
		}
	}
	name := narrowStreamName(pattern)
	return WithReplicas(c.JS, c.Replicas, func(replicas int) error {
		_, err := c.JS.CreateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{pattern}, Replicas: replicas, AllowAtomicPublish: true})
		return err
	})
}

func streamName(token string) string {
	name := watermark.Token(token)
	return strings.ToValidUTF8(name[:min(len(name), 100)], "")
}

// narrowStreamName names a stream that is made for one subject alone.
func narrowStreamName(subject string) string {
	first, _, _ := strings.Cut(subject, ".")
	return fmt.Sprintf("%s_%08x", streamName(first), crc32.ChecksumIEEE([]byte(subject)))
}

// MadeHere tells the streams that Tidemark makes from a producer's own, whose next start would be
// refused if the stream's settings were no longer those that it creates it with.
func MadeHere(config jetstream.StreamConfig) bool {
	if len(config.Subjects) == 0 {
		return false
	}
	pattern := config.Subjects[0]
	first, _, _ := strings.Cut(pattern, ".")
	return strings.HasPrefix(pattern, subject.OwnPrefix) ||
		config.Name == streamName(first) && slices.Equal(config.Subjects, []string{first, first + ".>"}) ||
		config.Name == narrowStreamName(pattern)
}

// defaultReplicas is the fewest copies that outlive a server.
const defaultReplicas = 3

// WithReplicas calls create, which makes a stream or a bucket, with the chosen number of replicas. If that is 0
// it takes three, and then one only if JetStream answers that it has fewer than three servers. Any other error
// is returned: a server that is down or full, or a timeout, must not leave a single copy behind for good.
//
// The answer to a create is all that a plain user can go by. The list of JetStream's servers is for the
// system account, and the addresses that a server advertises include those without JetStream, or are hidden.
func WithReplicas(js jetstream.JetStream, chosen int, create func(replicas int) error) error {
	if chosen > 0 {
		return create(chosen)
	}
	// A lone server checks three copies against the account's quota before it says that it is alone.
	if options := js.Options(); options.Domain == "" && options.APIPrefix == "" && isAlone(js) {
		return create(1)
	}
	err := create(defaultReplicas)
	if hasTooFewServers(err) {
		return create(1)
	}
	return err
}

// isAlone says that the connected server is in no cluster. A lost connection has no cluster name either.
func isAlone(js jetstream.JetStream) bool {
	id := js.Conn().ConnectedServerId()
	return id != "" && js.Conn().ConnectedClusterName() == "" && js.Conn().ConnectedServerId() == id
}

func hasTooFewServers(err error) bool {
	refusal, _ := errors.AsType[*jetstream.APIError](err)
	// The server adds a reason for each peer that it has passed over, such as ", peer offline".
	return Code(err) == server.JSStreamReplicasNotSupportedErr || Code(err) == server.JSClusterNoPeersErrF && refusal.Description == "no suitable peers for placement"
}

// The names of an embedded server, by which its clients know how it stores.
const (
	EmbeddedServer = "tidemark-embedded"
	// UnsyncedServer acknowledges a write before it syncs it.
	UnsyncedServer = EmbeddedServer + "-unsynced"
)

// Version is a release of NATS: its major and minor number.
type Version [2]int

// The first releases that do something.
var (
	// oldestServer is the first with consumers of several subjects, and with its own time in a stream's info.
	oldestServer      = Version{2, 10}
	ResetsConsumers   = Version{2, 14}
	KeepsCreationTime = Version{2, 15}
)

func (v Version) String() string { return fmt.Sprintf("%d.%d", v[0], v[1]) }

// AtLeast is true too of a version that cannot be read, such as that of a lost connection.
func AtLeast(server string, wanted Version) bool {
	var v Version
	_, err := fmt.Sscanf(server, "%d.%d", &v[0], &v[1])
	return err != nil || slices.Compare(v[:], wanted[:]) >= 0
}

// CheckServer refuses a server that is too old for Tidemark.
func CheckServer(conn *nats.Conn) error { return checkVersion(conn.ConnectedServerVersion()) }

func checkVersion(server string) error {
	if !AtLeast(server, oldestServer) {
		return fmt.Errorf("the server is NATS %s, and Tidemark needs %s or later; upgrade the server", server, oldestServer)
	}
	return nil
}
