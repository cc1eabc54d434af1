package jetstream

import (
	"context"
	"iter"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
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

// visitor gets messages in turn, and says whether it wants more.
type visitor = func(rowjson.Message) bool

func planLoad(ctx context.Context, env *operator.Env, node *operator.Node) error {
	r, err := parseReader(ctx, env, node)
	if err != nil {
		return err
	}
	node.Output.Unbounded = !r.bounded()
	// A flow that has run waits for a missing stream, and must not be given a new one.
	if !env.DryRun && node.Previous == nil {
		err := withLink(ctx, env, node, func(l link) error {
			r.link = l
			_, err := r.findStreams(ctx, nil, true)
			return err
		})
		if err != nil {
			return err
		}
	}
	return rowjson.Plan(ctx, env, node, r.each(ctx, r.sample))
}

func queryLoad(ctx context.Context, env *operator.Env, node *operator.Node, _ []string) (operator.Query, error) {
	r, err := parseReader(ctx, env, node)
	if err != nil {
		return operator.Query{}, err
	}
	if len(node.Output.Schema) == 0 { // the node has not been planned
		if err := rowjson.Plan(ctx, env, node, r.each(ctx, r.sample)); err != nil {
			return operator.Query{}, err
		}
	}
	return queryMessages(env, node, rowjson.NewDecoder(node, false), r.each(ctx, r.history))
}

// queryMessages makes a bounded table of messages.
func queryMessages(env *operator.Env, node *operator.Node, decoder *rowjson.Decoder, all messages) (operator.Query, error) {
	query := operator.Query{SQL: node.Output.Schema.Empty(), Schema: node.Output.Schema}
	var err error
	if !env.DryRun {
		query.SQL, err = decoder.Query(env.TempFile(), all)
	}
	return query, err
}

// readWithLink connects each time that the messages are ranged over. They end with read's error, if any.
func readWithLink(ctx context.Context, env *operator.Env, node *operator.Node, read func(link, visitor) error) messages {
	return func(yield func(rowjson.Message, error) bool) {
		more := true
		visit := func(message rowjson.Message) bool {
			more = more && yield(message, nil)
			return more
		}
		if err := withLink(ctx, env, node, func(l link) error { return read(l, visit) }); err != nil && more {
			yield(rowjson.Message{}, err)
		}
	}
}

// each reads one stream after the other.
func (r *reader) each(ctx context.Context, read func(context.Context, sourceStream, visitor) error) messages {
	return readWithLink(ctx, r.env, r.node, func(l link, visit visitor) error {
		r.link = l
		streams, err := r.findStreams(ctx, nil, true)
		for i, more := 0, true; i < len(streams) && more && err == nil; i++ {
			err = read(ctx, streams[i], func(message rowjson.Message) bool { more = visit(message); return more })
		}
		return err
	})
}

// history reads the messages present, from the start option on.
func (r *reader) history(ctx context.Context, h sourceStream, visit visitor) error {
	f, _, err := r.newFeed(ctx, h, &sourceState{}, nil)
	if err != nil {
		return err
	}
	skipped, err := f.Each(ctx, visit)
	var log lossLog
	log.add(skipped)
	log.write(r, true)
	return r.advise(err)
}

// sample looks at the messages that the table will start with, or at any if there are none of those yet.
func (r *reader) sample(ctx context.Context, h sourceStream, visit visitor) error {
	if h.info.Config.Retention != jetstream.LimitsPolicy {
		return r.sampleByGets(ctx, h, visit)
	}
	from, err := r.firstPosition(ctx, h.info, false)
	if err != nil {
		return err
	}
	if from.Sequence == h.info.State.LastSeq {
		from.Sequence = 0
	}
	f := feed.Feed{JS: r.JS, Subjects: h.subjects, Unaudited: true, Position: from.Until(h.info.State.LastSeq)}
	size := 0
	_, err = f.Each(ctx, func(message rowjson.Message) bool {
		size += len(message.Data) + feed.MessageOverhead
		return visit(message) && (size <= sampleBytes || r.bounded())
	})
	return err
}

func (r *reader) sampleByGets(ctx context.Context, h sourceStream, visit visitor) error {
	for _, pattern := range h.subjects {
		request := jsapi.GetRequest{From: 1, Next: pattern}
		for range sampleGets {
			message, err := jsapi.GetMessage(ctx, r.JS, h.info.Config.Name, request)
			if err != nil || message != nil && !visit(rowjson.Message{Data: message.Data}) {
				return err
			}
			if message == nil {
				break
			}
			request.From = message.Sequence + 1
		}
	}
	return nil
}
