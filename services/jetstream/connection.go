package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/pkg/operator"
)

// patience is how long the server may take over an answer before it counts as unreachable.
const patience = 5 * time.Second

// Connection is what the program gives for the connection kind "nats".
type Connection interface {
	JetStream() jetstream.JetStream
	// Embedded says that the server is Tidemark's own, where streams are created without asking.
	Embedded() bool
}

// Admission says why a script may not use a server that it has reached by a url. A program that
// has such a rule offers it as its connection of AdmissionKind.
type Admission func(*nats.Conn) error

// AdmissionKind names the [Admission] among a program's connections.
const AdmissionKind = "nats admission"

// link is a node's way to its server: the program's connection, or one of its own if it has a url.
type link struct {
	js    jetstream.JetStream
	owned bool
	// embedded and create each allow a missing stream or bucket to be made.
	embedded, create bool
	// replicas is how many copies it then has, or 0 for the default.
	replicas int
}

func connect(ctx context.Context, env *operator.Env, node *operator.Node) (link, error) {
	create := node.Options.Bool("create") && !env.DryRun
	if !node.Options.Has("url") {
		shared, err := operator.Connection[Connection](ctx, env, "nats")
		if err != nil {
			return link{}, err
		}
		return linkTo(shared, shared.Embedded() && !env.DryRun, create), nil
	}
	// Nothing is buffered during an outage: it would be published long after its sender gave up.
	options := []nats.Option{nats.Name("tidemark"), nats.MaxReconnects(-1), nats.ReconnectBufSize(-1),
		nats.ReconnectWait(200 * time.Millisecond), nats.PingInterval(patience)}
	if creds := node.Options.Text("creds"); creds != "" {
		if _, err := os.Stat(creds); err != nil {
			return link{}, operator.BadOption("creds", "creds=%q must be the path of a .creds file: %w", node.Options["creds"], errors.Unwrap(err))
		}
		options = append(options, nats.UserCredentials(creds))
	}
	conn, err := nats.Connect(node.Options.Text("url"), options...)
	if err != nil {
		if cause := errors.Unwrap(err); cause != nil { // a malformed URL would show its password
			err = cause
		}
		return link{}, fmt.Errorf("the NATS server in the url of %s %w: %w", node.Name, operator.ErrUnreachable, err)
	}
	if admit, none := operator.Connection[Admission](ctx, env, AdmissionKind); none == nil {
		if err := admit(conn); err != nil {
			conn.Close()
			return link{}, operator.Fatal(err)
		}
	}
	js, err := jetstream.New(conn)
	return link{js: js, owned: true, create: create}, err
}

// Close ends a connection that is the node's own.
func (l link) Close() error {
	if l.owned {
		l.js.Conn().Close()
	}
	return nil
}

// withLink calls use with a connection that lasts for the call.
func withLink(ctx context.Context, env *operator.Env, node *operator.Node, use func(link) error) error {
	l, err := connect(ctx, env, node)
	if err != nil {
		return err
	}
	return errors.Join(use(l), l.Close())
}

// checkSink looks at the target of a save before its flow starts. A server that is down is left
// to a flow without an end, which waits for it.
func checkSink(ctx context.Context, env *operator.Env, node *operator.Node, check func(link) error) error {
	err := withLink(ctx, env, node, check)
	if errors.Is(err, nats.ErrNoServers) && node.Options.Has("url") && node.Inputs[0].Unbounded {
		env.Log.Warn().Err(err).Msg("the flow will keep trying")
		return nil
	}
	return err
}

// insist makes a request that is safe to repeat, and to make several times at once; see [failover.Ask].
func insist[T any](ctx context.Context, js jetstream.JetStream, request func(context.Context) (T, error)) (T, error) {
	denied := denials(js.Conn(), func(subject string) bool { return strings.HasPrefix(subject, apiSubject(js, "")) })
	answer, err := failover.Ask(ctx, js, request)
	if errors.Is(err, context.DeadlineExceeded) {
		err = cmp.Or(denied(), err)
	}
	return answer, err
}

// outage marks a failed call as one to retry for ever, unless the server answered that it is wrong.
func outage(what string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	const quotaExceeded = 10002 // it passes, though the server calls it a bad request
	var answer *jetstream.APIError
	if errors.As(err, &answer) && answer.Code != 503 && answer.Code != 404 && answer.ErrorCode != quotaExceeded {
		return fmt.Errorf("%s: %w", what, err)
	}
	return fmt.Errorf("%s %w: %w", what, operator.ErrUnreachable, err)
}

// signal wakes whoever waits on a channel with room for one, now or later.
func signal(ready chan struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}
