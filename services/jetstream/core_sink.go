package jetstream

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/pkg/operator"
)

// coreSink publishes on core subjects, at most once.
type coreSink struct {
	link
	*renderer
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
	s := &coreSink{allowed: map[string]bool{}}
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
