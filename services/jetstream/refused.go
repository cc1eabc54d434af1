package jetstream

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/pkg/operator"
)

// refused sorts the failure of a write to what, a stream or a bucket: it is one to wait out, or one that stops the flow.
// None is a row's fault, since those that cannot be sent were rejected before the intent was made.
func refused(conn *nats.Conn, what string, err error) error {
	const accountFull, serverFull, memoryFull, diskFull, tooLarge, notStored = 10002, 10023, 10028, 10047, 10054, 10077
	described := fmt.Errorf("%s: %w", what, err)
	answer, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case operator.IsTemporary(err):
		return err
	case errors.Is(err, nats.ErrMaxPayload):
		return operator.Blocked("a max_payload on NATS as large as it was", described)
	case errors.Is(err, failover.ErrNewLeader), errors.Is(err, jetstream.ErrNoStreamResponse) && failover.InCluster(conn):
		return operator.Blocked("a leader for "+what, outage(what, err))
	case !answered:
		return outage(what, err)
	}
	switch answer.ErrorCode {
	case tooLarge:
		return operator.Blocked("a max_msg_size of "+what+" as large as it was", described)
	case notStored:
		return operator.Blocked("room in "+what, described)
	case accountFull, serverFull, memoryFull, diskFull:
		return operator.Blocked("room on NATS for "+what, described)
	}
	if answer.Code == http.StatusBadRequest {
		return operator.Fatal(fmt.Errorf("%s takes no rows: %w; change its settings, or save elsewhere", what, err))
	}
	return fmt.Errorf("%s %w: %w", what, operator.ErrUnreachable, err)
}

var deniedPublish = regexp.MustCompile(`Publish to ("(?:[^"\\]|\\.)*")`)

// denials returns a check for the publishes that the server refuses from now on for want of permission.
// The server tells the connection, not the sender, so ours says which subjects are the caller's.
func denials(conn *nats.Conn, ours func(subject string) bool) func() error {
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

// among makes the test for [denials] of a window of messages.
func among(window []*nats.Msg) func(subject string) bool {
	return func(subject string) bool {
		return slices.ContainsFunc(window, func(message *nats.Msg) bool { return message.Subject == subject })
	}
}
