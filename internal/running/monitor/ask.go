package monitor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// AnswerTime is how long the owners of services have to answer for them.
const AnswerTime = time.Second

// Run identifies one start of a stored flow.
type Run struct {
	// Incarnation names the services' logs. An edit, or a fresh start, makes a new one.
	Incarnation string `json:"incarnation" msgpack:"incarnation"`
	// Generation rises each time that the flow is started.
	Generation uint64 `json:"generation" msgpack:"generation"`
}

// answer is one process's reply to a request for a flow's status.
type answer struct {
	Run
	Services []ServiceStatus `json:"services"`
}

func statusSubject(flow string) string { return "tidemark.status." + watermark.Token(flow) }

// Answer replies to [Ask] for the services of a run that are in this process, until it is stopped.
func Answer(conn *bus.Conn, name string, run Run, statuses func() []ServiceStatus) (stop func(), err error) {
	// Small answers fit any server, however many services there are.
	const mostInOneAnswer = 20
	return conn.Listen(statusSubject(name), func(request *nats.Msg) {
		for services := range slices.Chunk(statuses(), mostInOneAnswer) {
			if message, err := json.Marshal(answer{run, services}); err == nil {
				_ = request.Respond(message) // the asker takes silence for no owner
			}
		}
	})
}

// Ask collects statuses until that many services of the run have one, or [AnswerTime] is up. The zero run stands for any.
func Ask(ctx context.Context, conn *bus.Conn, name string, run Run, services int) map[string]ServiceStatus {
	answers := map[string]ServiceStatus{}
	// An inbox of our own, as a worker need not be allowed to publish to everybody's.
	inbox, err := conn.Core().SubscribeSync(statusSubject(name) + "." + rand.Text())
	if err != nil {
		return answers
	}
	defer func() { _ = inbox.Unsubscribe() }()
	ctx, cancel := context.WithTimeout(ctx, AnswerTime)
	defer cancel()
	if conn.Core().PublishRequest(statusSubject(name), inbox.Subject, nil) != nil {
		return answers
	}
	for len(answers) < services {
		message, err := inbox.NextMsgWithContext(ctx)
		if err != nil { // time is up, or nobody listens
			break
		}
		var got answer
		if json.Unmarshal(message.Data, &got) == nil && (run == Run{} || run == got.Run) {
			for _, status := range got.Services {
				answers[status.Name] = status
			}
		}
	}
	return answers
}

// IsServed says whether any process runs some of a flow.
func IsServed(ctx context.Context, conn *bus.Conn, name string) bool {
	return len(Ask(ctx, conn, name, Run{}, 1)) > 0
}
