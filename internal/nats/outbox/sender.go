package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// targetLife is how long a stream's settings are taken to stay as they were.
	targetLife = time.Second
	// contestLife is how long others are expected to go on writing, once they have.
	contestLife = 10 * time.Second
)

// Sender does [Locate] and [Publish] for one sink, and redirects an intent that was made before an edit changed the subject.
//
// A steady step costs one round trip, as the sender goes by what it last knew of the stream. Exactly once does not
// rest on that. An old Base is only further back, and that of a stream which has been replaced counts as 0. The first
// message has its guard. And at the first surprise the sender forgets all, and goes on as it would after a crash.
type Sender struct {
	// Client says whether a missing stream may be created.
	Client jsapi.Client
	// Pattern is the subject, or a wildcard over the messages' subjects. With "", intents keep their own.
	Pattern string
	// Instance is [operator.Instance.ID], and CrashPoint is [operator.Env.CrashPoint].
	Instance   string
	CrashPoint func(name string) error

	inbox publish.Inbox
	// target holds until it expires, or until the connection has more reconnects.
	target     *Target
	expires    time.Time
	reconnects uint64
	// previous has published the last intent, to the target's stream.
	previous *publisher
	// overtaken says that the target's stream did not end with previous's last message.
	overtaken bool
	// contested is when another writer was last met.
	contested time.Time
}

// Close drops the sender's subscription.
func (s *Sender) Close() { s.inbox.Close() }

// Recall is the last target, or nil if it is time to [Sender.Locate] again. Its limits may have been raised since,
// so no row should be rejected on its word.
func (s *Sender) Recall() *Target {
	if time.Now().After(s.expires) || s.Client.JS.Conn().Stats().Reconnects != s.reconnects {
		return nil
	}
	return s.target
}

// Locate asks the server for the target.
func (s *Sender) Locate(ctx context.Context) (_ *Target, err error) {
	s.expires, s.reconnects = time.Now().Add(targetLife), s.Client.JS.Conn().Stats().Reconnects
	s.target, err = s.find(ctx)
	if err != nil || s.previous != nil && !s.previous.canGoOnIn(s.target.Info) {
		s.previous = nil
	}
	s.overtaken = s.previous != nil && (s.target.Info.State.Msgs == 0 || s.target.Info.State.LastSeq != s.previous.last)
	return s.target, err
}

// find asks the last stream first: no other can have come to hold a subject that this one still does.
func (s *Sender) find(ctx context.Context) (*Target, error) {
	if s.target != nil {
		info, err := jsapi.StreamInfo(ctx, s.Client.JS, s.target.Info.Config.Name)
		if err == nil && subject.AnyCovers(info.Config.Subjects, s.Pattern) {
			return newTarget(s.Client.JS.Conn(), info, s.Pattern, s.Instance)
		} else if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, err
		}
	}
	return locate(ctx, s.Client, s.Pattern, s.Instance)
}

// Publish carries out an intent; see [Publish].
func (s *Sender) Publish(ctx context.Context, intent operator.Intent) error {
	if len(intent.Data) == 0 && intent.File == "" {
		return nil
	}
	begin := s.resume
	if s.previous != nil && s.target != nil && !intent.Repeated {
		begin = s.succeed
	}
	p, err := s.publish(ctx, intent, begin)
	if errors.Is(err, errSurprised) {
		s.expires, s.contested = time.Time{}, time.Now()
		stored := p.next // a stream that keeps no messages could not tell
		p, err = s.publish(ctx, intent, func(ctx context.Context, h Header) (*publisher, error) {
			p, err := s.resume(ctx, h)
			if err == nil {
				p.next = max(p.next, stored)
			}
			return p, err
		})
	}
	s.previous = p
	if err != nil {
		s.previous, s.expires = nil, time.Time{}
	} else if s.target != nil && jsapi.Identity(p.info) != jsapi.Identity(s.target.Info) {
		s.expires = time.Time{}
	}
	return err
}

// publish runs the publisher that begin makes for the intent's header.
func (s *Sender) publish(ctx context.Context, intent operator.Intent, begin func(context.Context, Header) (*publisher, error)) (*publisher, error) {
	messages, err := Open(intent)
	if err != nil {
		return nil, err
	}
	defer func() { _ = messages.Close() }()
	p, err := begin(ctx, messages.Header)
	if err != nil {
		return p, err
	}
	s.inbox.JS, p.inbox = s.Client.JS, &s.inbox
	return p, p.run(ctx, messages, s.CrashPoint)
}

// succeed goes on where the last intent ended. Where the guard is likely to be refused it asks for the subject's
// last message first, since core subscribers get a refused message too.
func (s *Sender) succeed(ctx context.Context, h Header) (*publisher, error) {
	info := s.target.Info
	p := newPublisher(s.Client.JS, h, info)
	p.presumes, p.last, p.seen, p.windowSize = true, s.previous.last, max(p.seen, s.previous.seen), max(p.windowSize, s.previous.windowSize)
	p.alone = info.Config.Retention == jetstream.LimitsPolicy && !s.overtaken && time.Since(s.contested) > contestLife
	s.overtaken = false
	if p.alone {
		return p, nil
	}
	err := p.catchUp(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return p, errSurprised
	}
	if p.last > s.previous.last {
		s.contested = time.Now()
	}
	return p, err
}

// resume finds out how much of an intent is stored. One that was made before an edit changed the
// subject goes on under the new subject, after the messages that the old one has.
func (s *Sender) resume(ctx context.Context, h Header) (*publisher, error) {
	if s.Pattern == "" || s.Pattern == h.Subject {
		p, err := findPublisher(ctx, s.Client, h)
		if err != nil || subject.AnyCovers(p.info.Config.Subjects, h.Subject) {
			return p, err
		}
		return p.moveOn(ctx, s.Client)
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

// moveOn goes on in the stream that holds the subject now, if that is another, after the messages that either has.
func (p *publisher) moveOn(ctx context.Context, c jsapi.Client) (*publisher, error) {
	target, err := locate(ctx, c, p.Subject, "")
	if err != nil || target.Info.Config.Name == p.info.Config.Name {
		return p, err
	}
	heir := newPublisher(p.js, p.Header, target.Info)
	heir.next = p.next
	return heir, heir.catchUp(ctx)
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
