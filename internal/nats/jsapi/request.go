// Package jsapi makes the calls to JetStream's API that the connector and the runtime share: it finds and creates
// streams, gets single messages, and knows what a server's version and name say. Requests outlast a change of
// leader, and errors are sorted into outages, which are waited out, and the rest.
package jsapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Timeout is how long the server may take over an answer before it counts as unreachable.
const Timeout = 5 * time.Second

// The server answers with an empty message that has this header where it has nothing else to say.
const (
	StatusHeader = "Status"
	NoResponders = "503"
)

// Ask makes a request that is safe to repeat, and to make several times at once; see [failover.Ask].
func Ask[T any](ctx context.Context, js jetstream.JetStream, request func(context.Context) (T, error)) (T, error) {
	denied := Denials(js.Conn(), func(subject string) bool { return strings.HasPrefix(subject, Subject(js, "")) })
	answer, err := failover.Ask(ctx, js, request)
	if errors.Is(err, context.DeadlineExceeded) {
		err = cmp.Or(denied(), err)
	}
	return answer, err
}

// IfPermitted makes a call of JetStream's that the caller can do without. A server does not answer a request
// that the user may not make, so this gives up as soon as the connection has been told of that.
func IfPermitted[T any](ctx context.Context, js jetstream.JetStream, call string, request func(context.Context) (T, error)) (T, error) {
	denied := Denials(js.Conn(), func(subject string) bool { return strings.HasPrefix(subject, Subject(js, call)) })
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for tick := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-tick {
			if err := denied(); err != nil {
				cancel(err)
			}
		}
	}()
	answer, err := request(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return answer, err
}

var deniedPublish = regexp.MustCompile(`Publish to ("(?:[^"\\]|\\.)*")`)

// Denials returns a check for the publishes that the server refuses from now on for want of permission.
// The server tells the connection, not the sender, so ours says which subjects are the caller's.
func Denials(conn *nats.Conn, ours func(subject string) bool) func() error {
	before := conn.LastError()
	return func() error {
		last := conn.LastError()
		if !errors.Is(last, nats.ErrPermissionViolation) || errors.Is(last, before) {
			return nil
		}
		if match := deniedPublish.FindStringSubmatch(last.Error()); match != nil {
			if subject, err := strconv.Unquote(match[1]); err == nil && ours(subject) {
				return operator.Blocked("permission to publish on "+subject, last)
			}
		}
		return nil
	}
}

// Subject is where a call such as "STREAM.LIST" is sent, in the context's domain.
func Subject(js jetstream.JetStream, call string) string {
	switch options := js.Options(); {
	case options.Domain != "":
		return "$JS." + options.Domain + ".API." + call
	case options.APIPrefix != "":
		return strings.TrimSuffix(options.APIPrefix, ".") + "." + call
	}
	return jetstream.DefaultAPIPrefix + call
}

// Classify marks a failed call as one to retry for ever, unless the server answered that it is wrong.
func Classify(what string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	// An exceeded quota may clear, though the server calls it a bad request.
	answer, answered := errors.AsType[*jetstream.APIError](err)
	if answered && answer.Code != http.StatusServiceUnavailable && answer.Code != http.StatusNotFound && Code(err) != server.JSAccountResourcesExceededErr {
		return fmt.Errorf("%s: %w", what, err)
	}
	return fmt.Errorf("%s %w: %w", what, operator.ErrUnreachable, err)
}

// Code is the code with which JetStream has refused a request, or 0 for any other error.
func Code(err error) server.ErrorIdentifier {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return server.ErrorIdentifier(refusal.ErrorCode)
	}
	return 0
}
