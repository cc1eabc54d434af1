package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// clientBuffer is what the client may hold for a subscription while the backlog writes to disk.
const clientBuffer = 256 << 20

func planCoreSource(ctx context.Context, env *operator.Env, node *operator.Node) error {
	if _, err := subject.ParseList(node.Path); err != nil {
		return err
	}
	node.Output.Unbounded, node.Output.StreamSet = true, true
	return rowjson.Plan(ctx, env, node, func(func(rowjson.Message, error) bool) {})
}

// coreSource reads core subjects, which keep nothing for a reader that is away.
type coreSource struct {
	link
	env           *operator.Env
	decoder       *rowjson.Decoder
	backlog       *backlog
	subscriptions []*nats.Subscription
	dropped       int
	reconnects    uint64
}

func newCoreSource(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	subjects, err := subject.ParseList(node.Path)
	if err != nil {
		return nil, err
	}
	s := &coreSource{env: env, decoder: rowjson.NewDecoder(node, false), backlog: &backlog{alarm: newAlarm(), tempFile: env.TempFile}}
	if s.link, err = connect(ctx, env, node); err != nil {
		return nil, err
	}
	conn := s.JS.Conn()
	s.reconnects = conn.Stats().Reconnects
	for _, pattern := range subjects {
		subscription, err := conn.Subscribe(pattern, func(m *nats.Msg) {
			s.backlog.add(rowjson.Message{Data: m.Data, Place: m.Subject, Time: time.Now(), Headers: m.Header})
		})
		if err == nil {
			s.subscriptions = append(s.subscriptions, subscription)
			err = subscription.SetPendingLimits(-1, clientBuffer)
		}
		if err != nil {
			return nil, errors.Join(jsapi.Classify("NATS", err), s.Close())
		}
	}
	if err := conn.FlushTimeout(jsapi.Timeout); err != nil {
		return nil, errors.Join(jsapi.Classify("NATS", err), s.Close())
	}
	return s, nil
}

func (s *coreSource) Ready() <-chan struct{} { return s.backlog.ready }

func (s *coreSource) Read(ctx context.Context, step *operator.Step) error {
	if step.Retry != nil {
		return emitRejected(ctx, step, s.decoder, s.JS)
	}
	messages, waiting, dropped, err := s.backlog.take(step.Gap)
	if err != nil {
		return err
	}
	s.reportLoss(dropped)
	step.Report.Lag, step.CaughtUp = waiting, waiting == 0
	step.Out.Quiet = waiting == 0 && s.JS.Conn().IsConnected()
	step.WakeAt = step.Now.Add(feed.FollowWait)
	return s.decoder.Emit(ctx, step, messages)
}

func (s *coreSource) reportLoss(dropped int) {
	for _, subscription := range s.subscriptions {
		n, _ := subscription.Dropped()
		dropped += max(n, 0)
	}
	if dropped > s.dropped {
		s.env.Log.Error().Int("messages", dropped-s.dropped).Msg("core NATS messages were dropped: the flow is too far behind, or the scratch disk is full; jetstream loses none")
	}
	reconnects := s.JS.Conn().Stats().Reconnects
	if reconnects > s.reconnects {
		s.env.Log.Warn().Msg("the connection to NATS was broken; core messages published meanwhile are lost")
	}
	s.dropped, s.reconnects = dropped, reconnects
}

func (s *coreSource) Close() error {
	for _, subscription := range s.subscriptions {
		_ = subscription.Unsubscribe()
	}
	if lost := s.backlog.close(); lost > 0 {
		s.env.Log.Error().Int64("messages", lost).Msg("core NATS messages that had not been read were dropped when the source stopped")
	}
	return s.link.Close()
}

// maxSpills bounds a backlog at about 10 GB of scratch files.
const maxSpills = 1024

// backlog keeps messages for a reader that may be slow, and spills them to files a step's worth at a time.
type backlog struct {
	tempFile func() string

	mutex sync.Mutex
	alarm
	// next is the earliest time for another step.
	next    time.Time
	spills  []string
	newest  []rowjson.Message
	size    int
	waiting int64
	dropped int
	closed  bool
}

func (b *backlog) add(message rowjson.Message) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.closed {
		return
	}
	b.newest, b.size, b.waiting = append(b.newest, message), b.size+len(message.Data)+feed.MessageOverhead, b.waiting+1
	if b.size >= queueBudget {
		if len(b.spills) >= maxSpills || b.spill() != nil {
			b.dropped, b.waiting = b.dropped+len(b.newest), b.waiting-int64(len(b.newest))
		}
		b.newest, b.size = nil, 0
		b.ring()
	}
	b.ringBy(b.next)
}

func (b *backlog) spill() error {
	content, err := msgpack.Marshal(b.newest)
	if err != nil {
		return err
	}
	path := b.tempFile()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		_ = os.Remove(path)
		return err
	}
	b.spills = append(b.spills, path)
	return nil
}

// take returns the oldest messages, how many are left, and how many have been dropped in all.
func (b *backlog) take(gap time.Duration) (messages []rowjson.Message, waiting int64, dropped int, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.spills) == 0 {
		messages, b.newest, b.size = b.newest, nil, 0
	} else {
		var content []byte
		if content, err = os.ReadFile(b.spills[0]); err == nil {
			err = msgpack.Unmarshal(content, &messages)
		}
		_ = os.Remove(b.spills[0])
		b.spills = b.spills[1:]
	}
	b.waiting -= int64(len(messages))
	if len(messages) > 0 {
		b.next = time.Now().Add(gap)
	}
	b.clear()
	if b.waiting > 0 {
		b.ring()
	}
	return messages, b.waiting, b.dropped, err
}

// close removes the files, and says how many messages were never taken.
func (b *backlog) close() int64 {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, path := range b.spills {
		_ = os.Remove(path)
	}
	b.closed = true
	return b.waiting
}

// coreSink publishes on core subjects, at most once.
type coreSink struct {
	link
	*renderer
	env *operator.Env
	// allowed has subjects on which the server has taken a message.
	allowed map[string]bool
}

// maxConfirmed bounds the subjects whose first message is confirmed before the next is sent.
const maxConfirmed = 1000

// interrupted has, by an intent's IDPrefix, how many of its messages had gone when the server denied a permission.
// The next instance in this process goes on from there. Any other cannot know what was sent, and drops the intent.
var interrupted sync.Map

func planCoreSink(_ context.Context, env *operator.Env, node *operator.Node) error {
	_, err := subjectRenderer(env, node, nil)
	return err
}

func newCoreSink(ctx context.Context, env *operator.Env, node *operator.Node) (_ operator.Sink, err error) {
	s := &coreSink{env: env, allowed: map[string]bool{}}
	if s.renderer, err = subjectRenderer(env, node, func(string) bool { return true }); err != nil {
		return nil, err
	}
	s.link, err = connect(ctx, env, node)
	return s, err
}

func (s *coreSink) Prepare(ctx context.Context, step *operator.Step) (operator.Intent, error) {
	if step.In[0].Count == 0 {
		return operator.Intent{}, nil
	}
	// An intent gets one try, so none is made during an outage.
	if !s.JS.Conn().IsConnected() {
		return operator.Intent{}, fmt.Errorf("NATS %w", operator.ErrUnreachable)
	}
	// The prefix tells this intent from every other.
	intent, _, err := s.render(ctx, step, outbox.Header{IDPrefix: rand.Text()}, publish.CoreRoom(s.JS.Conn()))
	return intent, err
}

func (s *coreSink) Publish(ctx context.Context, intent operator.Intent) error {
	messages, err := outbox.Open(intent)
	if err != nil {
		return err
	}
	defer func() { _ = messages.Close() }()
	skip := 0
	if intent.Repeated {
		tried, known := interrupted.LoadAndDelete(messages.IDPrefix)
		skip, _ = tried.(int)
		if !known {
			s.env.Log.Warn().Msg("the last rows before a restart may not have been published; core NATS is at most once")
			return nil
		}
	}
	for done := 0; ; {
		window, err := messages.Fill(nil, publish.WindowMessages)
		if err != nil || len(window) == 0 {
			return err
		}
		from := min(max(skip-done, 0), len(window))
		if sent, err := s.send(ctx, window[from:]); err != nil {
			if operator.BlockedBy(err) != "" {
				interrupted.Store(messages.IDPrefix, done+from+sent)
			}
			return err
		}
		done += len(window)
	}
}

// send counts the messages that may have reached somebody. The first on a subject is confirmed before
// the next goes: if the server denies it, nobody has had it, and it can wait with the rest.
func (s *coreSink) send(ctx context.Context, window []*nats.Msg) (sent int, err error) {
	conn := s.JS.Conn()
	anyDenied := publish.Denials(conn, window)
	for i, message := range window {
		var denied func() error
		if !s.allowed[message.Subject] && len(s.allowed) < maxConfirmed {
			denied = publish.Denials(conn, window[i:i+1])
		}
		if err := conn.PublishMsg(message); err != nil {
			return i, jsapi.Classify("NATS", err)
		}
		if denied != nil {
			if err := s.confirm(ctx, denied); err != nil {
				return i, err
			}
			s.allowed[message.Subject] = true
		}
	}
	return len(window), s.confirm(ctx, anyDenied)
}

// confirm waits until the server has dealt with all that was sent.
func (s *coreSink) confirm(ctx context.Context, denied func() error) error {
	ctx, cancel := context.WithTimeout(ctx, jsapi.Timeout)
	defer cancel()
	if err := failover.Do(ctx, s.JS, "", s.JS.Conn().FlushWithContext); err != nil {
		return jsapi.Classify("NATS", err)
	}
	return denied()
}
