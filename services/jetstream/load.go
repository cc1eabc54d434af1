package jetstream

import (
	"context"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// An unbounded table's schema is inferred from this much of each stream.
const (
	sampleBytes = 64 << 20
	// sampleGets is for a stream on which a consumer would change what is kept.
	sampleGets = 1000
)

type messages = iter.Seq2[rowjson.Message, error]

func planLoad(ctx context.Context, env *operator.Env, node *operator.Node) error {
	r, err := checkReading(ctx, env, node)
	if err != nil {
		return err
	}
	node.Output.Unbounded = !r.bounded()
	// A flow that has run waits for a missing stream, and must not be given a new one.
	if !env.DryRun && node.Previous == nil {
		if err := r.connected(ctx, func() error { _, err := r.holdings(ctx, nil, true); return err }); err != nil {
			return err
		}
	}
	return rowjson.Plan(ctx, env, node, r.each(ctx, r.sample))
}

func queryLoad(ctx context.Context, env *operator.Env, node *operator.Node, _ []string) (operator.Query, error) {
	r, err := checkReading(ctx, env, node)
	if err != nil {
		return operator.Query{}, err
	}
	return queryMessages(ctx, env, node, r.each(ctx, r.sample), r.each(ctx, r.history))
}

// queryMessages makes a bounded table of messages, for a node that may not have been planned.
func queryMessages(ctx context.Context, env *operator.Env, node *operator.Node, sample, all messages) (operator.Query, error) {
	if len(node.Output.Schema) == 0 {
		if err := rowjson.Plan(ctx, env, node, sample); err != nil {
			return operator.Query{}, err
		}
	}
	query := operator.Query{SQL: node.Output.Schema.Empty(), Schema: node.Output.Schema}
	var err error
	if !env.DryRun {
		query.SQL, err = rowjson.NewDecoder(node, false).Query(env.TempFile(), all)
	}
	return query, err
}

// connected gives the reading a link for the length of a call.
func (r *reading) connected(ctx context.Context, use func() error) error {
	return withLink(ctx, r.env, r.node, func(l link) error {
		r.link = l
		return use()
	})
}

// each connects when it is ranged over, and reads one stream after the other.
func (r *reading) each(ctx context.Context, read func(context.Context, holding) messages) messages {
	return func(yield func(rowjson.Message, error) bool) {
		stopped := false
		err := r.connected(ctx, func() error {
			holdings, err := r.holdings(ctx, nil, true)
			for _, h := range holdings {
				for message, err := range read(ctx, h) {
					if stopped = !yield(message, err); stopped {
						return nil
					}
				}
			}
			return err
		})
		if err != nil && !stopped {
			yield(rowjson.Message{}, err)
		}
	}
}

// history is the messages present, from the start option on.
func (r *reading) history(ctx context.Context, h holding) messages {
	return func(yield func(rowjson.Message, error) bool) {
		f, _, err := r.feed(ctx, h, sourceState{})
		if err != nil {
			yield(rowjson.Message{}, err)
			return
		}
		var log lossLog
		defer log.write(r, true)
		for message, err := range f.allNoting(ctx, func(losses []loss) { log.add(losses) }) {
			if !yield(message, r.advise(err)) {
				return
			}
		}
	}
}

// sample looks at the messages that the table will start with, or at any if there are none of those yet.
func (r *reading) sample(ctx context.Context, h holding) messages {
	if h.info.Config.Retention != jetstream.LimitsPolicy {
		return r.sampleByGets(ctx, h)
	}
	return func(yield func(rowjson.Message, error) bool) {
		from, err := r.firstPosition(ctx, h.info, false)
		if err != nil {
			yield(rowjson.Message{}, err)
			return
		}
		if from.Sequence == h.info.State.LastSeq {
			from.Sequence = 0
		}
		f := feed{js: r.js, subjects: h.subjects, lenient: true, position: from.until(h.info.State.LastSeq)}
		size := 0
		for message, err := range f.all(ctx) {
			if size += len(message.Data) + messageOverhead; !yield(message, err) || size > sampleBytes && !r.bounded() {
				return
			}
		}
	}
}

func (r *reading) sampleByGets(ctx context.Context, h holding) messages {
	return func(yield func(rowjson.Message, error) bool) {
		for _, subject := range h.subjects {
			request := getRequest{From: 1, Next: subject}
			for range sampleGets {
				message, err := getMessage(ctx, r.js, h.info.Config.Name, request)
				if err != nil {
					yield(rowjson.Message{}, err)
					return
				}
				if message == nil {
					break
				}
				if request.From = message.Sequence + 1; !yield(rowjson.Message{Data: message.Data}, nil) {
					return
				}
			}
		}
	}
}
