package outbox

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Sender does [Locate] and [Publish] for one sink. It remembers the last stream and publisher, which spares
// most requests, and it redirects an intent that was made before an edit changed the subject.
type Sender struct {
	// Client says whether a missing stream may be created.
	Client jsapi.Client
	// Pattern is the subject, or a wildcard over the messages' subjects. With "", intents keep their own.
	Pattern string
	// Instance is [operator.Instance.ID], and CrashPoint is [operator.Env.CrashPoint].
	Instance   string
	CrashPoint func(name string) error

	target *Target
	// publisher is that of the last intent.
	publisher *publisher
}

// Locate finds the stream for a subject; it creates none. The instance is [operator.Instance.ID].
// Errors that waiting can mend, a missing stream among them, are [operator.IsTemporary].
func Locate(ctx context.Context, js jetstream.JetStream, pattern, instance string) (*Target, error) {
	return locate(ctx, jsapi.Client{JS: js}, pattern, instance)
}

func locate(ctx context.Context, c jsapi.Client, pattern, instance string) (*Target, error) {
	names, err := c.Streams(ctx, pattern)
	if errors.As(err, new(jsapi.NoStreamError)) {
		return nil, operator.Blocked("a stream that holds "+pattern, err)
	} else if err != nil {
		return nil, err
	}
	if len(names) > 1 {
		return nil, operator.Fatal(fmt.Errorf("%s is spread over the streams %s, and a save writes to one; narrow the subject", pattern, strings.Join(names, ", ")))
	}
	info, err := jsapi.StreamInfo(ctx, c.JS, names[0])
	if err != nil {
		return nil, err
	}
	return newTarget(c.JS.Conn(), info, pattern, instance)
}

// Locate asks the last stream first: no other can have come to hold a subject that this one still does.
func (s *Sender) Locate(ctx context.Context) (_ *Target, err error) {
	if s.target != nil {
		info, err := jsapi.StreamInfo(ctx, s.Client.JS, s.target.Info.Config.Name)
		if err == nil && subject.AnyCovers(info.Config.Subjects, s.Pattern) {
			s.target, err = newTarget(s.Client.JS.Conn(), info, s.Pattern, s.Instance)
			return s.target, err
		} else if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
	}
	s.target, err = locate(ctx, s.Client, s.Pattern, s.Instance)
	return s.target, err
}

// Publish carries out an intent; see [Publish].
func (s *Sender) Publish(ctx context.Context, intent operator.Intent) error {
	previous := s.publisher
	s.publisher = nil
	if len(intent.Data) == 0 && intent.File == "" {
		return nil
	}
	messages, err := Open(intent)
	if err != nil {
		return err
	}
	defer func() { _ = messages.Close() }()
	var p *publisher
	if previous != nil && !intent.Repeated && previous.wroteLastIn(s.target.Info) {
		p = previous.successor(messages.Header, s.target.Info)
	} else if p, err = s.resume(ctx, messages.Header); err != nil {
		return err
	}
	s.publisher = p
	return p.run(ctx, messages, s.CrashPoint)
}

// resume finds out how much of an intent is stored. One that was made before an edit changed the
// subject goes on under the new subject, after the messages that the old one has.
func (s *Sender) resume(ctx context.Context, h Header) (*publisher, error) {
	if s.Pattern == "" || s.Pattern == h.Subject {
		return findPublisher(ctx, s.Client, h)
	}
	next := h.First
	if old, err := findPublisher(ctx, jsapi.Client{JS: s.Client.JS}, h); err == nil {
		next = old.next
	} else if !errors.As(err, new(jsapi.NoStreamError)) {
		return nil, err
	}
	target, err := locate(ctx, s.Client, s.Pattern, "")
	if err != nil {
		return nil, err
	}
	// With no Base the whole subject is searched, since an earlier instance may have got some way there too.
	p := newPublisher(s.Client.JS, Header{Subject: s.Pattern, IDPrefix: h.IDPrefix, First: h.First}, target.Info)
	p.next, p.redirect = next, s.redirect
	return p, p.catchUp(ctx)
}

// findPublisher finds out how much of an intent is stored under its own subject.
func findPublisher(ctx context.Context, c jsapi.Client, h Header) (*publisher, error) {
	info, err := jsapi.StreamInfo(ctx, c.JS, h.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) { // another may hold the subject by now
		var target *Target
		if target, err = locate(ctx, c, h.Subject, ""); err == nil {
			info = target.Info
		}
	}
	if err != nil {
		return nil, err
	}
	p := newPublisher(c.JS, h, info)
	return p, p.catchUp(ctx)
}

func (s *Sender) redirect(old string) (string, error) {
	switch {
	case !subject.HasWildcard(s.Pattern):
		return s.Pattern, nil
	case subject.Covers(s.Pattern, old):
		return old, nil
	}
	return "", operator.Fatal(fmt.Errorf("rows from before the edit are on their way to %s, which %s does not match; "+
		"first save to one subject, or to a wildcard that matches it", old, s.Pattern))
}
