// Package protocol_test holds the commit protocol to its guarantees, from outside: scripts run on a real
// NATS server while services crash, compete and lose records, and every row of the result is compared.
package protocol_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
)

var load = flowtest.Script(`load jetstream.'in' where schema="n bigint" as events; `)

// pass is an operator that changes nothing. It gives a flow one more service, and so one more log.
type pass struct{}

func (pass) Step(ctx context.Context, s *operator.Step) error { return s.Pass(ctx) }

func newWorld(t *testing.T) *flowtest.World {
	t.Parallel()
	w := flowtest.New(t)
	w.Registry = append(w.Registry, &operator.Spec{
		Verb: operator.Run, Name: "Pass",
		Operator: func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) { return pass{}, nil },
	})
	return w
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func streamOf(w *flowtest.World, subject string) jetstream.Stream {
	ctx, js := context.Background(), w.Conn.JetStream()
	return must(js.Stream(ctx, must(js.StreamNameBySubject(ctx, subject))))
}

// logBytes is the size of all the flow's logs.
func logBytes(w *flowtest.World) (total uint64) {
	ctx := context.Background()
	for _, log := range must(w.Conn.ServiceLogs(ctx, "flow")) {
		total += must(log.Size(ctx))
	}
	return total
}

func logOf(w *flowtest.World, service string) jetstream.Stream {
	return streamOf(w, "tidemark.log.flow."+service+".>")
}

// records lists the sequences of the messages of one kind in a service's log.
func records(w *flowtest.World, service string, kind bus.Kind) (sequences []uint64) {
	log := logOf(w, service)
	subject := strings.TrimSuffix(log.CachedInfo().Config.Subjects[0], "*") + string(kind)
	for next := uint64(1); ; {
		message, err := log.GetMsg(context.Background(), next, jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return sequences
		}
		w.Check(err)
		sequences, next = append(sequences, message.Sequence), message.Sequence+1
	}
}
