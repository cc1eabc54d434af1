package jetstream

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/pkg/operator"
)

// announcer publishes on core subjects, at most once.
type announcer struct {
	link
	*renderer
	// allowed has subjects on which the server has taken a message.
	allowed map[string]bool
}

// mostTried bounds the subjects whose first message waits for the server's word.
const mostTried = 1000

// interrupted has, by an intent's IDPrefix, how many of its messages had gone when the server denied a permission.
// The next instance in this process goes on from there. Any other cannot know what was sent, and drops the intent.
var interrupted sync.Map

func planAnnouncer(_ context.Context, env *operator.Env, node *operator.Node) error {
	_, err := subjectRenderer(env, node, nil)
	return err
}

func newAnnouncer(ctx context.Context, env *operator.Env, node *operator.Node) (_ operator.Sink, err error) {
	a := &announcer{allowed: map[string]bool{}}
	if a.renderer, err = subjectRenderer(env, node, func(string) bool { return true }); err != nil {
		return nil, err
	}
	a.link, err = connect(ctx, env, node)
	return a, err
}

func (a *announcer) Prepare(ctx context.Context, step *operator.Step) (operator.Intent, error) {
	if step.In[0].Count == 0 {
		return operator.Intent{}, nil
	}
	// An intent gets one try, so none is made during an outage.
	if !a.js.Conn().IsConnected() {
		return operator.Intent{}, fmt.Errorf("NATS %w", operator.ErrUnreachable)
	}
	// The prefix tells this intent from every other.
	intent, _, err := a.render(ctx, step, heading{IDPrefix: rand.Text()}, coreRoom(a.js.Conn()))
	return intent, err
}

func (a *announcer) Publish(ctx context.Context, intent operator.Intent) error {
	messages, err := openIntent(intent)
	if err != nil {
		return err
	}
	defer func() { _ = messages.Close() }()
	skip := 0
	if intent.Repeated {
		tried, known := interrupted.LoadAndDelete(messages.IDPrefix)
		if skip, _ = tried.(int); !known {
			a.env.Log.Warn().Msg("the last rows before a restart may not have been published; core NATS is at most once")
			return nil
		}
	}
	for done := 0; ; {
		window, err := messages.fill(nil, windowMessages)
		if err != nil || len(window) == 0 {
			return err
		}
		from := min(max(skip-done, 0), len(window))
		if sent, err := a.send(ctx, window[from:]); err != nil {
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
func (a *announcer) send(ctx context.Context, window []*nats.Msg) (sent int, err error) {
	conn := a.js.Conn()
	anyDenied := denials(conn, among(window))
	for i, message := range window {
		var denied func() error
		if !a.allowed[message.Subject] && len(a.allowed) < mostTried {
			denied = denials(conn, among(window[i:i+1]))
		}
		if err := conn.PublishMsg(message); err != nil {
			return i, outage("NATS", err)
		}
		if denied != nil {
			if err := a.confirm(ctx, denied); err != nil {
				return i, err
			}
			a.allowed[message.Subject] = true
		}
	}
	return len(window), a.confirm(ctx, anyDenied)
}

// confirm waits until the server has dealt with all that was sent.
func (a *announcer) confirm(ctx context.Context, denied func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := failover.Do(ctx, a.js, "", a.js.Conn().FlushWithContext); err != nil {
		return outage("NATS", err)
	}
	return denied()
}
