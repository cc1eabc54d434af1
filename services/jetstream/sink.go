package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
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
	env    *operator.Env
	outbox outbox.Outbox
	sender outbox.Sender
	target *outbox.Target
	// advised says that the hint on a slow stream has been logged.
	advised bool
}

func newSink(ctx context.Context, env *operator.Env, node *operator.Node) (_ operator.Sink, err error) {
	s := &sink{env: env}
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
	// A row is rejected only by what the stream says now, so the last target serves only if it takes them all.
	if s.target = s.sender.Recall(); s.target != nil {
		intent, count, refusals, err := s.draft(ctx, step, step.In[0].Rows, s.outbox.Header(s.target), s.target.Limits)
		if err != nil || len(refusals) == 0 {
			s.outbox.Sent += count
			return intent, err
		}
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

func (s *sink) Close() error {
	s.sender.Close()
	return s.link.Close()
}

// renderer turns the rows of a step into the messages of an intent, and rejects those that cannot be sent.
type renderer struct {
	// object is the SQL for a row's JSON.
	object string
	// address is the SQL for the text that subject turns into a row's subject.
	address     string
	subject     func(address *string) (string, error)
	newestFirst bool
	// deletes says that a message without a payload deletes its key. A row that is refused gives one too.
	deletes bool
	packer  packer
}

// render writes the step's input, and counts the messages.
func (r *renderer) render(ctx context.Context, step *operator.Step, h outbox.Header, room publish.Room) (operator.Intent, uint64, error) {
	for rows := step.In[0].Rows; ; {
		intent, count, refusals, err := r.draft(ctx, step, rows, h, room)
		if err != nil || len(refusals) == 0 {
			return intent, count, err
		}
		// A mark is all or nothing, and its first rows were written by the time a bad one was met. A changing table has no marks.
		if rows, err = step.Refuse(ctx, rows, refusals); err != nil || r.deletes {
			return intent, count, err
		}
	}
}

// draft writes some rows. The intent is of use only if none is refused.
func (r *renderer) draft(ctx context.Context, step *operator.Step, rows string, h outbox.Header, room publish.Room) (operator.Intent, uint64, []operator.Refusal, error) {
	w := outbox.NewWriter(h, step.TempFile)
	r.packer.start(w, room)
	refusals, err := r.write(ctx, step, rows)
	intent, failure := w.Finish()
	return intent, w.Count, refusals, cmp.Or(err, failure)
}

func (r *renderer) write(ctx context.Context, step *operator.Step, rows string) (refusals []operator.Refusal, err error) {
	var row int64
	var address *string
	var object string
	query := fmt.Sprintf("select %s, %s, %s from %s", operator.RowColumn, r.address, r.object, rows)
	if r.newestFirst {
		query += " order by 1 desc"
	}
	err = batch.EffectsOf(step).Each(ctx, query, []any{&row, &address, &object}, func() error {
		subject, err := r.subject(address)
		isDelete := object == ""
		if err == nil && !isDelete {
			err = r.packer.add(subject, object)
		}
		if r.deletes && subject != "" && (isDelete || err != nil) {
			r.packer.addEmpty(subject)
		}
		if isDelete { // a key that cannot be spelled was never written
			return nil
		}
		if errors.As(err, new(sizeError)) {
			refusals = append(refusals, operator.Refusal{Number: row, Reason: operator.TooLarge, Err: err})
		} else if err != nil {
			refusals = append(refusals, operator.Refusal{Number: row, Reason: operator.FailedSQL, Err: err})
		}
		return nil
	})
	r.packer.flush()
	return refusals, err
}

// subjectRenderer checks the path and options of a save to subjects. held says whether a stream takes a subject.
func subjectRenderer(env *operator.Env, node *operator.Node, held func(literal string) bool) (*renderer, error) {
	pattern, input := strings.TrimSpace(node.Path), node.Inputs[0]
	if err := subject.CheckTarget(pattern); err != nil {
		return nil, err
	}
	if strings.Contains(pattern, ",") {
		return nil, fmt.Errorf("a save takes one subject, not the list %s; use a wildcard and subjectCol, or a save for each", pattern)
	}
	r := &renderer{object: rowjson.Object(input.Schema, env.Zone), packer: packer{perMessage: node.Options.Count("rowsPerMessage")}}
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

// sizeError says that a row is larger than the room for it.
type sizeError int

func (room sizeError) Error() string {
	return fmt.Sprintf("the row is larger than the %d bytes that a message has room for; select less, or raise the server's max_payload, "+
		"or the max_msg_size or max_bytes of the stream or bucket", int(room))
}
