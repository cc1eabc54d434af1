package runtime

import (
	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// A notice on a flow's changed subject says to read its record again. It travels at most once,
// so whoever depends on one repeats it, or looks by itself now and then.
const changedPrefix = "tidemark.changed."

// drainedNotice is the last word of a run, which may be about to take its embedded server with it.
const drainedNotice = "drained"

func changedSubject(flow string) string { return changedPrefix + watermark.Token(flow) }

// statusSubject is where each process that runs some of a flow answers for its services.
func statusSubject(flow string) string { return "tidemark.status." + watermark.Token(flow) }

func notify(conn *bus.Conn, flow, notice string) {
	_ = conn.Core().Publish(changedSubject(flow), []byte(notice))
}

func listen(conn *bus.Conn, subject string, handle nats.MsgHandler) (unlisten func(), err error) {
	subscription, err := conn.Core().Subscribe(subject, handle)
	return func() { _ = subscription.Unsubscribe() }, err // it fails only if the connection is closed
}

// signal wakes whoever waits on a channel with room for one, now or later.
func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
