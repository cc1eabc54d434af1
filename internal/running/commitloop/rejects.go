package commitloop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

const (
	loggedPayload = 2 << 10
	// mostRecalled bounds the requests that one step makes for the messages behind its rejected rows.
	mostRecalled = 1000
)

// RejectsSubject is where a flow's rejects are stored.
func RejectsSubject(flow string) string { return "tidemark.rejected." + watermark.Token(flow) }

// rejects publishes a service's rejects as a sink would: an intent in the step that made them.
type rejects struct {
	in       *instance
	identity string
	outbox   outbox.Outbox
}

func (in *instance) newRejects(state []byte) (*rejects, error) {
	stream := bus.StreamName(in.log.Subjects())
	r := &rejects{in: in, identity: in.flow.Logs.Incarnation + stream[len(stream)-8:]}
	if state == nil {
		return r, nil
	}
	return r, bus.Unmarshal(state, &r.outbox)
}

func (r *rejects) state() ([]byte, error) { return msgpack.Marshal(r.outbox) }

// prepare adds the step's rejects to its intents. A flow that stores nothing logs them.
func (r *rejects) prepare(ctx context.Context, result *engine.Result) error {
	f, name := r.in.flow, r.in.flow.rejectsName()
	if len(result.Rejects) == 0 || name == "" {
		return nil
	}
	if !f.Plan.Stored {
		return r.log(result.Rejects)
	}
	if err := KeepRejects(ctx, f.Outside, name); err != nil {
		return err
	}
	target, err := outbox.Locate(ctx, f.Outside.JetStream(), RejectsSubject(name), r.identity)
	if err != nil {
		return err
	}
	payloads, messages := make([][]byte, len(result.Rejects)), jsapi.NewRecaller(f.Outside.JetStream())
	for i, reject := range result.Rejects {
		if reject.IsRow && i < mostRecalled {
			r.recall(ctx, messages, &reject)
		}
		if payloads[i], err = reject.JSON(target.Room); err != nil {
			return err
		}
	}
	first := result.Rejects[0]
	r.in.rejectLog.Warn().Int("count", len(payloads)).Str("table", first.Table).Str("first", first.Error).
		Msgf("rejected; see: tidemark rejected %s", name)
	result.Intents[rejectsID], err = r.outbox.Prepare(target, payloads, r.in.engine.TempFile)
	return err
}

// recall puts the message that a rejected row came from in its place, so that the payload is byte for byte and has the columns
// that were never read. The row is kept beside it, unless the node takes its source's columns as they are.
func (r *rejects) recall(ctx context.Context, messages *jsapi.Recaller, reject *engine.Reject) {
	message, _ := r.in.flow.recall(ctx, messages, reject.Origin) // the row will do
	if message == nil {
		return
	}
	if !edit.TakesMessages(r.in.flow.Plan, edit.RejecterID(reject.Table, reject.Operator)) && reject.Reason != operator.Late && !reject.Truncated {
		reject.Row = reject.Payload
	}
	reject.Payload, reject.Truncated = message, false
}

// recall gives the message of an origin if that is one row of JSON, or nil.
func (f *Flow) recall(ctx context.Context, messages *jsapi.Recaller, origin operator.Origin) ([]byte, error) {
	elsewhere := slices.ContainsFunc(f.Plan.Nodes, func(n *plan.Node) bool {
		_, touched := f.footprint(n)
		return n.IsSource() && touched.NATSServers != ""
	})
	if elsewhere {
		return nil, nil
	}
	message, err := messages.Message(ctx, origin.Subject, uint64(origin.Sequence))
	if message == nil || !bytes.HasPrefix(bytes.TrimSpace(message.Data), []byte("{")) || !json.Valid(message.Data) {
		return nil, err
	}
	return message.Data, nil
}

func (r *rejects) log(all []engine.Reject) error {
	for _, reject := range all {
		text, err := reject.JSON(loggedPayload)
		if err != nil {
			return err
		}
		r.in.logger.Warn().Msg("rejected " + string(text))
	}
	return nil
}

func (r *rejects) publish(ctx context.Context, intent operator.Intent) error {
	if intent.Repeated {
		if err := KeepRejects(ctx, r.in.flow.Outside, r.in.flow.rejectsName()); err != nil {
			return err
		}
	}
	return outbox.Publish(ctx, r.in.flow.Outside.JetStream(), intent)
}

// KeepRejects makes sure that a stream stores the flow's rejects. It outlives the flow.
func KeepRejects(ctx context.Context, conn *bus.Conn, flow string) error {
	subject := RejectsSubject(flow)
	return conn.Keep(ctx, subject, bus.StreamName(subject))
}

// DeleteRejects deletes the streams that [KeepRejects] has made for those names.
func DeleteRejects(ctx context.Context, conn *bus.Conn, names []string) error {
	for _, name := range names {
		if err := conn.JetStream().DeleteStream(ctx, bus.StreamName(RejectsSubject(name))); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	return nil
}

// StoredRejects gives those of a flow's rejects that are among the latest messages of their stream, oldest first.
// The stream may hold other subjects too. A flow that has never been stored has none.
func StoredRejects(ctx context.Context, conn *bus.Conn, flow string, latest uint64) (messages []*jetstream.RawStreamMsg, err error) {
	js, subject := conn.JetStream(), RejectsSubject(flow)
	name, err := js.StreamNameBySubject(ctx, subject)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	last := stream.CachedInfo().State.LastSeq
	for next := last - min(last, latest) + 1; next <= last; {
		message, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
		messages, next = append(messages, message), message.Sequence+1
	}
	return messages, nil
}
