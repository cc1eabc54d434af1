package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/rowjson"
)

// sourceState is how far a source has read each stream that holds some of its path.
type sourceState struct {
	Path      string              `msgpack:"path"`
	Positions map[string]position `msgpack:"positions"`
}

type source struct {
	*reading
	state   sourceState
	decoder *rowjson.Decoder
	queue   *queue
	stop    context.CancelFunc
	running sync.WaitGroup

	// latest has the last chunk taken from each feed, without its messages.
	latest   map[string]chunk
	messages []rowjson.Message
	replies  []string
}

func newSource(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	r, err := newReading(ctx, env, node)
	if err != nil {
		return nil, err
	}
	return &source{reading: r, decoder: rowjson.NewDecoder(node, false), queue: newQueue(), latest: map[string]chunk{}}, nil
}

func (s *source) State() any             { return &s.state }
func (s *source) Ready() <-chan struct{} { return s.queue.ready }

func (s *source) Read(ctx context.Context, step *operator.Step) error {
	var chunks []chunk
	var err error
	if s.stop == nil {
		err = s.start(ctx)
	} else {
		chunks, err = s.queue.take()
	}
	if errors.As(err, new(lossError)) {
		return operator.Fatal(fmt.Errorf("%w; to go on with what the stream has now, run `tidemark reset %s`", err, s.env.Instance.Flow))
	}
	if err != nil {
		return err
	}
	for _, c := range chunks {
		s.messages, s.replies = append(s.messages, c.messages...), append(s.replies, c.replies...)
		s.advance(c.position, c.pending)
	}
	s.report(step)
	// A feed that has just been level with its stream is behind by chance, and a named consumer may hold the rest back.
	step.Report.Backlog = step.Report.Lag > 0 && !slices.ContainsFunc(chunks, func(c chunk) bool { return c.pending == 0 || len(c.replies) > 0 })
	// Only a feed that is connected delivers chunks, empty ones too.
	step.Out.Quiet = step.Report.Lag == 0 && len(chunks) > 0
	err = s.decoder.Emit(ctx, step, s.messages)
	s.messages = slices.Delete(s.messages, 0, len(s.messages))
	return err
}

func (s *source) advance(to position, pending uint64) {
	s.latest[to.Stream] = chunk{position: to, pending: pending}
	if !s.bounded() { // the end that --once sets is this run's alone
		to.Last = nil
	}
	s.state.Positions[to.Stream] = to
}

func (s *source) report(step *operator.Step) {
	finished := true
	for _, c := range s.latest {
		finished = finished && c.position.finished()
		if !c.position.finished() {
			step.Report.Lag += int64(c.pending)
		}
	}
	step.CaughtUp, step.Out.End = finished, finished && s.bounded()
}

// start sets the feeds going. The step that calls it stores where they start, before anything is read.
func (s *source) start(ctx context.Context) error {
	feeds, err := s.feeds(ctx, s.state)
	if err != nil {
		return err
	}
	s.state = sourceState{Path: s.node.Path, Positions: map[string]position{}}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, f := range feeds {
		s.advance(f.position, f.chunk.pending)
		s.running.Go(func() {
			deliver := func(c chunk) error { s.queue.put(c); return nil }
			if err := f.run(ctx, deliver, func() { s.queue.awaitRoom(ctx) }); err != nil {
				s.queue.fail(err)
			}
		})
	}
	return nil
}

// Acknowledge tells a named consumer of the stored messages. Any that it misses come again, and are skipped.
func (s *source) Acknowledge(context.Context) error {
	if len(s.replies) == 0 {
		return nil
	}
	conn, last := s.js.Conn(), len(s.replies)-1
	for _, reply := range s.replies[:last] {
		if err := conn.Publish(reply, nil); err != nil {
			return outage("NATS", err)
		}
	}
	_, err := conn.Request(s.replies[last], nil, patience)
	s.replies = s.replies[:0]
	return outage("consumer "+s.node.Options.Text("consumer"), err)
}

func (s *source) Close() error {
	if s.stop != nil {
		s.stop()
	}
	s.running.Wait()
	return s.link.Close()
}
