package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// sourceState is how far a source has read each stream that holds some of its path.
type sourceState struct {
	Path      string                   `msgpack:"path"`
	Positions map[string]feed.Position `msgpack:"positions"`
	// Started is the server's time at the first start, in nanoseconds.
	Started int64 `msgpack:"started,omitempty"`
	// Lost counts the messages that failOnDataLoss="false" has passed over.
	Lost int64 `msgpack:"lost,omitempty"`
	// Began is the time before which the first start left messages unread, in nanoseconds.
	Began int64 `msgpack:"began,omitempty"`

	// Done is what the sources that this one goes on from have read, and Unplaced names their streams until its first start.
	Done     reach    `msgpack:"done,omitempty"`
	Unplaced []string `msgpack:"unplaced,omitempty"`
	// Unread has the subjects that the flow had read before a rebuild without them, so that its sinks have their rows and its state has not.
	Unread []string `msgpack:"unread,omitempty"`
	// In a rebuild, Limit is how far the Round reads, and Replayed counts the messages of all rounds.
	Round    int   `msgpack:"round,omitempty"`
	Limit    reach `msgpack:"limit,omitempty"`
	Replayed int64 `msgpack:"replayed,omitempty"`
}

type source struct {
	*reader
	state   sourceState
	decoder *rowjson.Decoder
	queue   *queue
	stop    context.CancelFunc
	running sync.WaitGroup

	streams []sourceStream
	// latest has the last chunk taken from each feed, without its messages.
	latest   map[string]feed.Chunk
	messages []rowjson.Message
	replies  []string
	losses   []feed.Loss
	lossLog  lossLog
	probe    probe
	windows  map[string]window
}

func newSource(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	r, err := parseReader(ctx, env, node)
	if err == nil {
		r.link, err = connect(ctx, env, node)
	}
	if err != nil {
		return nil, err
	}
	return &source{reader: r, decoder: rowjson.NewDecoder(node, false), queue: newQueue()}, nil
}

func (s *source) State() any { return &s.state }

func (s *source) Ready() <-chan struct{} { return s.queue.ready }

func (s *source) Read(ctx context.Context, step *operator.Step) error {
	if step.Retry != nil && step.RetryLater {
		return s.emitWithLater(ctx, step)
	} else if step.Retry != nil {
		return emitRejected(ctx, step, s.decoder, s.JS)
	}
	chunks, err := s.queue.take(step.Gap)
	s.accept(chunks)
	switch {
	case s.stop == nil:
		s.replay = step.Replay
		// The server lists all streams slowly while one is without a leader, so a restart leaves that to watch.
		err = s.start(ctx, len(s.state.Positions) == 0 || s.env.Once)
	case errors.Is(err, errStreamsChanged) || feed.IsLoss(err) && s.skipsLosses():
		s.stopFeeds()
		s.queue.fail(nil)
		chunks, _ = s.queue.take(step.Gap)
		s.accept(chunks)
		err = s.start(ctx, true)
	}
	if err != nil {
		return s.advise(err)
	}
	s.report(step)
	step.Report.Backlog = step.Report.Lag > 0 && len(chunks) > 0 && !slices.ContainsFunc(chunks, func(c feed.Chunk) bool { return !isBacklog(c) })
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

func (s *source) accept(chunks []feed.Chunk) {
	for _, c := range chunks {
		if c.Messages = s.unseen(c.Position.Stream, c.Messages); s.replay != nil {
			s.state.Replayed += int64(len(c.Messages))
			c.Pending = min(c.Pending, *c.Position.Last-min(c.Position.Sequence, *c.Position.Last))
		}
		s.messages, s.replies, s.losses = append(s.messages, c.Messages...), append(s.replies, c.Replies...), append(s.losses, c.Losses...)
		s.advance(c.Position, c.Pending)
	}
}

func (s *source) advance(to feed.Position, pending uint64) {
	s.latest[to.Stream] = feed.Chunk{Position: to, Pending: pending}
	if !s.bounded() { // the end that --once sets is this run's alone
		to.Last = nil
	}
	s.state.Positions[to.Stream] = to
}

func (s *source) report(step *operator.Step) {
	finished := true
	for _, c := range s.latest {
		finished = finished && c.Position.Finished()
		if !c.Position.Finished() {
			step.Report.Lag += int64(c.Pending)
		}
	}
	step.CaughtUp, step.Out.End, step.Report.Replayed = finished, finished && s.bounded(), s.state.Replayed
	step.Report.Lost, s.losses = s.lossLog.add(s.losses), nil
	s.lossLog.write(s.reader, finished)
	s.state.Lost += step.Report.Lost
	if s.state.Lost > 0 && !step.Out.End {
		step.Report.Waiting = fmt.Sprintf("events from %s (up to %d lost so far)", s.node.Path, s.state.Lost)
	}
}

// start sets the feeds going. The step that calls it stores where they start, before anything is read.
func (s *source) start(ctx context.Context, thorough bool) (err error) {
	read := slices.Sorted(maps.Keys(s.state.Positions))
	if s.streams, err = s.findStreams(ctx, slices.Concat(read, s.state.Unplaced), thorough); err != nil {
		return err
	}
	if err := s.checkStreams(ctx, read); err != nil {
		return err
	}
	if s.replay != nil {
		err = s.beginRound(ctx)
	} else if s.state.Round != 0 {
		s.state.endRound()
		s.state.Replayed = 0
	}
	if err != nil {
		return err
	}
	before := s.state
	defer func() { s.state.Done = before.Done }()
	s.state.Path, s.state.Positions, s.state.Unplaced = s.node.Path, map[string]feed.Position{}, nil
	s.latest, s.windows = map[string]feed.Chunk{}, map[string]window{}
	if s.state.Started == 0 {
		s.state.Started = s.streams[0].info.TimeStamp.UnixNano()
		s.state.Began = cmp.Or(s.state.Began, s.beginning(s.state.Started))
	}
	feeding, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = stop
	for _, h := range s.streams {
		if _, known := before.Positions[h.info.Config.Name]; s.bounded() && len(read) > 0 && !known {
			continue // it came after the table's end was fixed
		}
		_, last := before.windowOf(h)
		f, from, err := s.newFeed(ctx, h, &before, last)
		if err != nil {
			return err
		}
		s.windows[from.Stream], _ = before.windowOf(h)
		s.advance(from, f.Chunk.Pending+uint64(len(f.Chunk.Messages)))
		if from.Finished() { // it will deliver no chunk
			s.losses, f.Chunk.Losses = append(s.losses, f.Chunk.Losses...), nil
		}
		s.spawn(feeding, func() error {
			return f.Run(feeding, func(c feed.Chunk) error { s.queue.put(c); return nil }, func() { s.queue.awaitRoom(feeding) })
		})
	}
	if streams := s.streams; !s.bounded() && !s.env.Once {
		s.spawn(feeding, func() error { return s.watch(feeding, streams, thorough) })
	}
	return nil
}

// checkStreams looks for one that was being read, and is gone.
func (s *source) checkStreams(ctx context.Context, read []string) error {
	if s.state.Path != s.node.Path {
		read = nil
	}
	for _, name := range s.state.Unplaced { // one that is still there may hold only another partition's subjects
		if _, err := jsapi.StreamInfo(ctx, s.JS, name); errors.Is(err, jetstream.ErrStreamNotFound) {
			read = append(read, name)
		} else if err != nil {
			return err
		}
	}
	for _, name := range read {
		if !slices.ContainsFunc(s.streams, func(h sourceStream) bool { return h.info.Config.Name == name }) {
			gone := feed.Loss{What: fmt.Sprintf("stream %s, which the flow was reading, was deleted or recreated under another name, or no longer holds %s", name, s.node.Path)}
			s.losses = append(s.losses, gone)
			if !s.skipsLosses() {
				return gone
			}
		}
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

func (s *source) stopFeeds() {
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
	conn, last := s.JS.Conn(), len(s.replies)-1
	for _, reply := range s.replies[:last] {
		if err := conn.Publish(reply, nil); err != nil {
			return jsapi.Classify("NATS", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, jsapi.Timeout)
	defer cancel()
	reply := s.replies[last]
	_, err := jsapi.Ask(ctx, s.JS, func(ctx context.Context) (*nats.Msg, error) { return conn.RequestWithContext(ctx, reply, nil) })
	s.replies = s.replies[:0]
	return jsapi.Classify("consumer "+s.node.Options.Text("consumer"), err)
}

func (s *source) Close() error {
	s.stopFeeds()
	s.lossLog.write(s.reader, true)
	return s.link.Close()
}

// Lag counts the messages after the last step's, for a flow that is too far ahead of a reader to take another.
func (s *source) Lag(ctx context.Context) (lag int64, err error) {
	for stream, p := range s.state.Positions {
		if p.Finished() {
			continue
		}
		count, err := s.unread(ctx, stream, p)
		if err != nil {
			return 0, jsapi.Classify("stream "+stream, err)
		}
		if p.Last != nil {
			count = min(count, *p.Last-p.Sequence)
		}
		lag += int64(count)
	}
	return lag, nil
}

func (s *source) unread(ctx context.Context, stream string, p feed.Position) (uint64, error) {
	if durable := s.node.Options.Text("consumer"); durable != "" {
		consumer, err := s.JS.Consumer(ctx, stream, durable)
		if err != nil {
			return 0, err
		}
		info := consumer.CachedInfo()
		return info.NumPending + uint64(info.NumAckPending), nil
	}
	return feed.CountAfter(ctx, s.JS, p, s.subjects)
}

// probeInterval is the least time between two questions whether a stream has unread messages.
const probeInterval = 50 * time.Millisecond

// probe is when the streams may next be asked, and whether event time waits for that.
type probe struct {
	due  time.Time
	owed bool
}

// describeStreams tells event time which of several streams have unread messages. That a feed has caught up
// is old news by the time of a step, which may have later rows of another stream; so the server is asked.
// In the steps between, every stream counts as unread.
func (s *source) describeStreams(ctx context.Context, step *operator.Step) (asked bool, _ error) {
	if !s.node.Output.Timed || len(s.streams) < 2 {
		return false, nil
	}
	now := time.Now()
	s.probe.owed = s.probe.owed || len(s.messages) > 0
	if !s.probe.owed {
		return false, nil
	}
	ask, unread := !now.Before(s.probe.due), false
	for _, h := range s.streams {
		c := s.latest[h.info.Config.Name]
		stream := operator.Stream{Name: h.info.Config.Name}
		for _, stored := range h.stored {
			for _, pattern := range subject.Overlapping(h.subjects, stored) {
				stream.Subjects = append(stream.Subjects, subject.Intersect(pattern, stored))
			}
		}
		switch {
		case c.Position.Finished():
		case c.Pending > 0 || !ask:
			stream.Unread = true
		default:
			next, err := jsapi.NextSequence(ctx, s.JS, stream.Name, h.subjects, c.Position.Sequence)
			if err != nil {
				return false, err
			}
			stream.Unread, asked = next > 0, true
		}
		step.Out.Streams, unread = append(step.Out.Streams, stream), unread || stream.Unread
	}
	if ask {
		s.probe.due = now.Add(probeInterval * time.Duration(len(s.streams)))
	}
	s.probe.owed = unread
	if unread {
		step.WakeAt = s.probe.due
	}
	return asked, nil
}
