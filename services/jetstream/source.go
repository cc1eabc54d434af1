package jetstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// sourceState is how far a source has read each stream that holds some of its path.
type sourceState struct {
	Path      string              `msgpack:"path"`
	Positions map[string]position `msgpack:"positions"`
	// Started is the server's time at the first start, in nanoseconds.
	Started int64 `msgpack:"started,omitempty"`
	// Lost counts the messages that failOnDataLoss="false" has passed over.
	Lost int64 `msgpack:"lost,omitempty"`
}

type source struct {
	*reading
	state   sourceState
	decoder *rowjson.Decoder
	queue   *queue
	stop    context.CancelFunc
	running sync.WaitGroup

	held []holding
	// latest has the last chunk taken from each feed, without its messages.
	latest   map[string]chunk
	messages []rowjson.Message
	replies  []string
	losses   []loss
	lossLog  lossLog
	probe    probe
}

func newSource(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	r, err := newReading(ctx, env, node)
	if err != nil {
		return nil, err
	}
	return &source{reading: r, decoder: rowjson.NewDecoder(node, false), queue: newQueue()}, nil
}

func (s *source) State() any             { return &s.state }
func (s *source) Ready() <-chan struct{} { return s.queue.ready }

func (s *source) Read(ctx context.Context, step *operator.Step) error {
	chunks, err := s.queue.take()
	s.accept(chunks)
	switch {
	case s.stop == nil:
		// The server lists all streams slowly while one is without a leader, so a restart leaves that to watch.
		err = s.start(ctx, len(s.state.Positions) == 0 || s.env.Once)
	case errors.Is(err, errStreamsChanged) || isLoss(err) && s.tolerant():
		s.halt()
		s.queue.fail(nil)
		chunks, _ = s.queue.take()
		s.accept(chunks)
		err = s.start(ctx, true)
	}
	if err != nil {
		return s.advise(err)
	}
	s.report(step)
	// A feed that has just been level with its stream is behind by chance, and a named consumer may hold the rest back.
	step.Report.Backlog = step.Report.Lag > 0 && !slices.ContainsFunc(chunks, func(c chunk) bool { return c.pending == 0 || len(c.replies) > 0 })
	asked, err := s.describeStreams(ctx, step)
	if err != nil {
		return err
	}
	// Only a feed that is connected delivers chunks, empty ones too.
	step.Out.Quiet = step.Report.Lag == 0 && (len(chunks) > 0 || asked)
	err = s.decoder.Emit(ctx, step, s.messages)
	s.messages = slices.Delete(s.messages, 0, len(s.messages))
	return err
}

func (s *source) accept(chunks []chunk) {
	for _, c := range chunks {
		s.messages, s.replies, s.losses = append(s.messages, c.messages...), append(s.replies, c.replies...), append(s.losses, c.losses...)
		s.advance(c.position, c.pending)
	}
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
	step.Report.Lost, s.losses = s.lossLog.add(s.losses), nil
	s.lossLog.write(s.reading, finished)
	if s.state.Lost += step.Report.Lost; s.state.Lost > 0 && !step.Out.End {
		step.Report.Waiting = fmt.Sprintf("events from %s (up to %d lost so far)", s.node.Path, s.state.Lost)
	}
}

// start sets the feeds going. The step that calls it stores where they start, before anything is read.
func (s *source) start(ctx context.Context, thorough bool) (err error) {
	before := s.state
	read := slices.Sorted(maps.Keys(before.Positions))
	if s.held, err = s.holdings(ctx, read, thorough); err != nil {
		return err
	}
	for _, name := range read {
		if before.Path == s.node.Path && !slices.ContainsFunc(s.held, func(h holding) bool { return h.info.Config.Name == name }) {
			gone := loss{what: fmt.Sprintf("stream %s, which the flow was reading, was deleted or recreated under another name, or no longer holds %s", name, s.node.Path)}
			if s.losses = append(s.losses, gone); !s.tolerant() {
				return gone
			}
		}
	}
	s.state.Path, s.state.Positions, s.latest = s.node.Path, map[string]position{}, map[string]chunk{}
	if s.state.Started == 0 {
		s.state.Started = s.held[0].info.TimeStamp.UnixNano()
	}
	feeding, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = stop
	for _, h := range s.held {
		if _, known := before.Positions[h.info.Config.Name]; s.bounded() && len(read) > 0 && !known {
			continue // it came after the table's end was fixed
		}
		f, from, err := s.feed(ctx, h, before)
		if err != nil {
			return err
		}
		s.advance(from, f.chunk.pending+uint64(len(f.chunk.messages)))
		if from.finished() { // it will deliver no chunk
			s.losses, f.chunk.losses = append(s.losses, f.chunk.losses...), nil
		}
		s.spawn(feeding, func() error {
			return f.run(feeding, func(c chunk) error { s.queue.put(c); return nil }, func() { s.queue.awaitRoom(feeding) })
		})
	}
	if holdings := s.held; !s.bounded() && !s.env.Once {
		s.spawn(feeding, func() error { return s.watch(feeding, holdings, thorough) })
	}
	return nil
}

func (s *source) spawn(ctx context.Context, work func() error) {
	s.running.Go(func() {
		if err := work(); err != nil && ctx.Err() == nil {
			s.queue.fail(err)
		}
	})
}

func (s *source) halt() {
	if s.stop != nil {
		s.stop()
	}
	s.running.Wait()
}

// Acknowledge tells a named consumer of the stored messages. Any that it misses come again, and are skipped.
func (s *source) Acknowledge(ctx context.Context) error {
	if len(s.replies) == 0 {
		return nil
	}
	conn, last := s.js.Conn(), len(s.replies)-1
	for _, reply := range s.replies[:last] {
		if err := conn.Publish(reply, nil); err != nil {
			return outage("NATS", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply := s.replies[last]
	_, err := insist(ctx, s.js, func(ctx context.Context) (*nats.Msg, error) { return conn.RequestWithContext(ctx, reply, nil) })
	s.replies = s.replies[:0]
	return outage("consumer "+s.node.Options.Text("consumer"), err)
}

func (s *source) Close() error {
	s.halt()
	s.lossLog.write(s.reading, true)
	return s.link.Close()
}
