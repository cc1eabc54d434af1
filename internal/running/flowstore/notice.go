package flowstore

import (
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// ChangedPrefix begins the subject of each flow's notices, which say to read its record again. A notice travels
// at most once, so whoever depends on one repeats it, or looks by itself now and then.
const ChangedPrefix = "tidemark.changed."

// drainedNotice is the last word of a run, which may be about to take its embedded server with it.
const drainedNotice = "drained"

// ChangedSubject is where one flow's notices go.
func ChangedSubject(flow string) string { return ChangedPrefix + watermark.Token(flow) }

// NotifyDrained tells a waiting [Stop] that the flow has drained.
func NotifyDrained(conn *bus.Conn, flow string) { notify(conn, flow, drainedNotice) }

func notify(conn *bus.Conn, flow, notice string) {
	_ = conn.Core().Publish(ChangedSubject(flow), []byte(notice))
}
