package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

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
	s := &coreSource{env: env, decoder: rowjson.NewDecoder(node, false), backlog: newBacklog(env.TempFile)}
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
