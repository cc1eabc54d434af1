package jetstream

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// subjectRenderer checks the path and options of a save to subjects. held says whether a stream takes a subject.
func subjectRenderer(env *operator.Env, node *operator.Node, held func(literal string) bool) (*renderer, error) {
	pattern, input := strings.TrimSpace(node.Path), node.Inputs[0]
	if err := subject.CheckTarget(pattern); err != nil {
		return nil, err
	}
	if strings.Contains(pattern, ",") {
		return nil, fmt.Errorf("a save takes one subject, not the list %s; use a wildcard and subjectCol, or a save for each", pattern)
	}
	r := &renderer{env: env, schema: input.Schema, packer: packer{perMessage: node.Options.Count("rowsPerMessage")}}
	if node.Options.Text(rowjson.ValueFormat.Name) == "msgpack" {
		r.packer.msgpack = input.Schema.Struct()
	}
	if !node.Options.Has("subjectCol") {
		if subject.HasWildcard(pattern) {
			return nil, fmt.Errorf(`cannot publish on the wildcard %s; name one subject, or the column that has each row's with subjectCol="…"`, pattern)
		}
		r.address, r.subject = "null", func(*string) (string, error) { return pattern, nil }
		return r, nil
	}
	column, err := input.Column(node.Options.Text("subjectCol"))
	if err != nil {
		return nil, &operator.OptionError{Name: "subjectCol", Err: err}
	}
	invalid := fmt.Errorf("column %s does not hold a subject that can be published on", column.Name)
	outside := fmt.Errorf("the subject in column %s does not match %s", column.Name, pattern)
	unheld := fmt.Errorf("the stream of %s does not hold the subject in column %s", pattern, column.Name)
	r.address = rowjson.Text(operator.Ident(column.Name), column.Type, env.Zone)
	r.subject = func(literal *string) (string, error) {
		if literal == nil {
			return "", fmt.Errorf("%w: it is NULL", invalid)
		}
		switch err := subject.CheckTarget(*literal); {
		case err != nil:
			return "", fmt.Errorf("%w: %w", invalid, err)
		case subject.HasWildcard(*literal):
			return "", fmt.Errorf("%w: it has a wildcard", invalid)
		case !subject.Covers(pattern, *literal):
			return "", outside
		case !held(*literal):
			return "", unheld
		}
		return *literal, nil
	}
	return r, nil
}

func planSave(ctx context.Context, env *operator.Env, node *operator.Node) error {
	if _, err := subjectRenderer(env, node, nil); err != nil || env.DryRun || node.Previous != nil {
		return err
	}
	return checkSink(ctx, env, node, func(l link) error {
		_, err := l.locate(ctx, strings.TrimSpace(node.Path), "")
		return err
	})
}

type sink struct {
	link
	*renderer
	pattern string
	outbox  Outbox
	target  *Target
	// publisher is that of the last intent.
	publisher *publisher
	// advised says that the hint on a slow stream has been logged.
	advised bool
}

func newSink(ctx context.Context, env *operator.Env, node *operator.Node) (_ operator.Sink, err error) {
	s := &sink{pattern: strings.TrimSpace(node.Path)}
	held := func(literal string) bool { return subject.AnyCovers(s.target.info.Config.Subjects, literal) }
	if s.renderer, err = subjectRenderer(env, node, held); err != nil {
		return nil, err
	}
	s.link, err = connect(ctx, env, node)
	return s, err
}

func (s *sink) State() any { return &s.outbox }

func (s *sink) Prepare(ctx context.Context, step *operator.Step) (intent operator.Intent, err error) {
	if step.In[0].Count == 0 {
		return intent, nil
	}
	if s.target, err = s.relocate(ctx, s.target, s.pattern, s.env.Instance.ID); err != nil {
		return intent, err
	}
	if !s.advised && step.In[0].Count >= windowMessages && oneByOne(s.target.info) {
		s.advised = true
		s.env.Log.Info().Msgf("stream %s takes one message at a time; turn on its allow_atomic, or set rowsPerMessage, to save faster", s.target.info.Config.Name)
	}
	intent, count, err := s.render(ctx, step, s.outbox.heading(s.target), s.target.room)
	s.outbox.Sent += count
	return intent, err
}

func (s *sink) Publish(ctx context.Context, intent operator.Intent) (err error) {
	open := s.resume
	if before := s.publisher; before != nil && !intent.Repeated && before.wroteLastIn(s.target.info) {
		open = func(_ context.Context, h heading) (*publisher, error) { return before.successor(h, s.target.info), nil }
	}
	s.publisher, err = publish(ctx, intent, open, s.env.CrashPoint)
	return err
}
