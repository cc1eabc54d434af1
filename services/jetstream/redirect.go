package jetstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// resume finds out how much of an intent is stored. One that was made before an edit changed the
// subject goes on under the new subject, after the messages that the old one has.
func (s *sink) resume(ctx context.Context, h heading) (*publisher, error) {
	if h.Subject == s.pattern {
		return s.findPublisher(ctx, h)
	}
	next := h.First
	if old, err := (link{js: s.js}).findPublisher(ctx, h); err == nil {
		next = old.next
	} else if !errors.As(err, new(noStreamError)) {
		return nil, err
	}
	target, err := s.locate(ctx, s.pattern, "")
	if err != nil {
		return nil, err
	}
	// With no Base the whole subject is searched, since an earlier instance may have got some way there too.
	p := newPublisher(s.js, heading{Subject: s.pattern, IDPrefix: h.IDPrefix, First: h.First}, target.info)
	p.next, p.redirect = next, s.redirect
	return p, p.catchUp(ctx)
}

func (s *sink) redirect(literal string) (string, error) {
	switch {
	case !subject.HasWildcard(s.pattern):
		return s.pattern, nil
	case subject.Covers(s.pattern, literal):
		return literal, nil
	}
	return "", operator.Fatal(fmt.Errorf("rows from before the edit are on their way to %s, which %s does not match; "+
		"first save to one subject, or to a wildcard that matches it", literal, s.pattern))
}
