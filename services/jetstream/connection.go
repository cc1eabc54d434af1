package jetstream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/admission"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/pkg/operator"
)

// link is a node's connection: the program's, or one of its own if it has a url.
type link struct {
	jsapi.Client
	owned bool
}

func connect(ctx context.Context, env *operator.Env, node *operator.Node) (link, error) {
	create := node.Options.Bool("create") && !env.DryRun
	if !node.Options.Has("url") {
		shared, err := operator.Connection[jsapi.Connection](ctx, env, "nats")
		if err != nil {
			return link{}, err
		}
		return link{Client: jsapi.Client{JS: shared.JetStream(), Embedded: shared.Embedded() && !env.DryRun, Create: create, Replicas: shared.Replicas()}}, nil
	}
	// Nothing is buffered during an outage: it would be published long after its sender gave up.
	options := []nats.Option{nats.Name("tidemark"), nats.MaxReconnects(-1), nats.ReconnectBufSize(-1),
		nats.ReconnectWait(200 * time.Millisecond), nats.PingInterval(jsapi.Timeout)}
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
	if admit, none := operator.Connection[admission.Rule](ctx, env, admission.Kind); none == nil {
		if err := admit(conn); err != nil {
			conn.Close()
			return link{}, operator.Fatal(err)
		}
	}
	js, err := jetstream.New(conn)
	return link{Client: jsapi.Client{JS: js, Create: create}, owned: true}, err
}

// Close ends a connection that is the node's own.
func (l link) Close() error {
	if l.owned {
		l.JS.Conn().Close()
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
