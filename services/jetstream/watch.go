package jetstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// The names of streams are cheap to ask for. Their settings are listed when the names change, and now and then.
	namesInterval    = 2 * time.Second
	settingsInterval = 30 * time.Second
)

var errStreamsChanged = errors.New("other streams hold the source's subjects now")

// watch returns errStreamsChanged once there is more to read than these streams. Outages are for the feeds to report.
func (r *reader) watch(ctx context.Context, streams []sourceStream, thorough bool) error {
	var read, names []string
	for _, h := range streams {
		read = append(read, h.info.Config.Name)
	}
	// It must not make a stream in place of one that was deleted.
	looking := *r
	looking.Embedded, looking.Create = false, false
	interval := settingsInterval
	if slices.ContainsFunc(r.subjects, subject.HasWildcard) {
		interval = namesInterval
	}
	var listed time.Time
	for wait := thorough; ; wait = true {
		if wait && !retry.Wait(ctx, interval) {
			return nil
		}
		now, err := r.allNames(ctx)
		if err != nil || slices.Equal(now, names) && time.Since(listed) < settingsInterval {
			continue
		}
		found, err := looking.findStreams(ctx, read, true)
		if operator.IsFatal(err) {
			return err
		}
		if err != nil {
			continue
		}
		if !slices.EqualFunc(found, streams, func(a, b sourceStream) bool {
			return a.info.Config.Name == b.info.Config.Name && slices.Equal(a.subjects, b.subjects)
		}) {
			return errStreamsChanged
		}
		names, listed = now, time.Now()
	}
}

// allNames names all streams, and then those that listen on each subject.
func (r *reader) allNames(ctx context.Context) (all []string, _ error) {
	for _, subject := range append([]string{""}, r.subjects...) {
		names, err := jsapi.StreamNames(ctx, r.JS, subject)
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return all, nil
}
