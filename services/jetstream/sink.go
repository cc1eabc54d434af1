package jetstream

import (
	"context"
	"strings"

	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

func planSave(ctx context.Context, env *operator.Env, node *operator.Node) error {
	if _, err := subjectRenderer(env, node, nil); err != nil || env.DryRun || node.Previous != nil {
		return err
	}
	return checkSink(ctx, env, node, func(l link) error {
		_, err := (&outbox.Sender{Client: l.Client, Pattern: strings.TrimSpace(node.Path)}).Locate(ctx)
		return err
	})
}

type sink struct {
	link
	*renderer
	outbox outbox.Outbox
	sender outbox.Sender
	target *outbox.Target
	// advised says that the hint on a slow stream has been logged.
	advised bool
}

func newSink(ctx context.Context, env *operator.Env, node *operator.Node) (_ operator.Sink, err error) {
	s := &sink{}
	held := func(literal string) bool { return subject.AnyCovers(s.target.Info.Config.Subjects, literal) }
	if s.renderer, err = subjectRenderer(env, node, held); err != nil {
		return nil, err
	}
	s.link, err = connect(ctx, env, node)
	s.sender = outbox.Sender{Client: s.Client, Pattern: strings.TrimSpace(node.Path), Instance: env.Instance.ID, CrashPoint: env.CrashPoint}
	return s, err
}

func (s *sink) State() any { return &s.outbox }

func (s *sink) Prepare(ctx context.Context, step *operator.Step) (intent operator.Intent, err error) {
	if step.In[0].Count == 0 {
		return intent, nil
	}
	if s.target, err = s.sender.Locate(ctx); err != nil {
		return intent, err
	}
	if !s.advised && step.In[0].Count >= publish.WindowMessages && outbox.OneByOne(s.target.Info) {
		s.advised = true
		s.env.Log.Info().Msgf("stream %s takes one message at a time; turn on its allow_atomic, or set rowsPerMessage, to save faster", s.target.Info.Config.Name)
	}
	intent, count, err := s.render(ctx, step, s.outbox.Header(s.target), s.target.Limits)
	s.outbox.Sent += count
	return intent, err
}

func (s *sink) Publish(ctx context.Context, intent operator.Intent) error {
	return s.sender.Publish(ctx, intent)
}
