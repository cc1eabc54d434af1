package jetstream

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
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
	s := &coreSource{env: env, decoder: rowjson.NewDecoder(node, false), backlog: &backlog{ready: make(chan struct{}, 1), tempFile: env.TempFile}}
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
	messages, waiting, dropped, err := s.backlog.take()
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

// maxSpills bounds a backlog at about 8 GB of scratch files.
const maxSpills = 2048

// backlog keeps messages for a reader that may be slow, and spills them to files a step's worth at a time.
type backlog struct {
	ready    chan struct{}
	tempFile func() string

	mutex   sync.Mutex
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
	}
	signal(b.ready)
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
func (b *backlog) take() (messages []rowjson.Message, waiting int64, dropped int, err error) {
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
	if b.waiting > 0 {
		signal(b.ready)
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
