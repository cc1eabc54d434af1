package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/pkg/operator"
)

// sourceStream is a stream, and what a source reads of it.
type sourceStream struct {
	info     *jetstream.StreamInfo
	subjects []string
	// stored is all that the stream may store, and shared says that some of its sequences are not the source's.
	stored []string
	shared bool
}

// candidate is the part of a source's subject that one stream stores.
type candidate struct {
	stream string
	storedPattern
}

// findStreams finds the streams that store the source's subjects, so that each message is read from one of them.
// It keeps to the streams that are read already. Unless it is thorough, it finds others only by what they listen on.
func (r *reader) findStreams(ctx context.Context, read []string, thorough bool) ([]sourceStream, error) {
	if err := jsapi.CheckServer(r.JS.Conn()); err != nil {
		return nil, operator.Fatal(err)
	}
	d, names := directory{js: r.JS, infos: map[string]*jetstream.StreamInfo{}, read: read}, slices.Clone(read)
	if thorough {
		indirect, err := d.indirect(ctx)
		if err != nil {
			return nil, err
		}
		names = append(names, indirect...)
	}
	found := map[string]*sourceStream{}
	for _, pattern := range r.subjects {
		candidates, err := r.candidatesFor(ctx, d, pattern, names)
		if err != nil {
			return nil, err
		}
		chosen, hasCopies, err := withoutCopies(candidates, read)
		if err != nil {
			return nil, err
		}
		for _, o := range chosen {
			if found[o.stream] == nil {
				found[o.stream] = &sourceStream{info: d.infos[o.stream]}
			}
			// The whole subject takes in what the stream is given later, but would take in its copies too.
			if h := found[o.stream]; slices.Contains(hasCopies, o.stream) {
				h.subjects = subject.Add(h.subjects, o.subject)
			} else {
				h.subjects = subject.Add(h.subjects, pattern)
			}
		}
	}
	var streams []sourceStream
	for _, name := range slices.Sorted(maps.Keys(found)) {
		h := found[name]
		if h.info.Config.Retention != jetstream.LimitsPolicy && !r.node.Options.Has("consumer") {
			return nil, operator.Fatal(fmt.Errorf(`stream %s is a work-queue or interest stream, which forgets messages once they are acknowledged; read it through consumer="name"`, name))
		}
		all, err := d.patterns(ctx, h.info.Config)
		if err != nil {
			return nil, err
		}
		h.shared = jsapi.SkipsSequences(h.info.Config)
		for _, s := range all {
			h.stored, h.shared = append(h.stored, s.subject), h.shared || !subject.AnyCovers(h.subjects, s.subject)
		}
		streams = append(streams, *h)
	}
	return streams, nil
}

// candidatesFor looks in the named streams and in those that listen on a subject, and makes a stream if the link may.
func (r *reader) candidatesFor(ctx context.Context, d directory, pattern string, names []string) ([]candidate, error) {
	listening, err := jsapi.StreamNames(ctx, r.JS, pattern)
	if err != nil {
		return nil, err
	}
	candidates, err := d.candidates(ctx, pattern, slices.Concat(names, listening))
	if err != nil || len(candidates) > 0 {
		return candidates, err
	}
	if listening, err = r.Streams(ctx, pattern); err != nil {
		return nil, err
	}
	maps.DeleteFunc(d.infos, func(_ string, info *jetstream.StreamInfo) bool { return info == nil })
	if candidates, err = d.candidates(ctx, pattern, listening); err != nil || len(candidates) > 0 {
		return candidates, err
	}
	info := d.infos[listening[0]]
	if info == nil || info.Config.SubjectTransform == nil {
		return nil, jsapi.NoStreamError(pattern)
	}
	var spellings []string
	transform := *info.Config.SubjectTransform
	transform.Source = cmp.Or(transform.Source, ">")
	for _, listened := range subject.Overlapping(info.Config.Subjects, pattern) {
		spellings = append(spellings, storedPattern{subject: subject.Intersect(listened, pattern)}.transformed(transform).subject)
	}
	return nil, operator.Fatal(fmt.Errorf("stream %s transforms subjects, and stores what is sent to %s as %s; load that", listening[0], pattern, strings.Join(spellings, ",")))
}

// withoutCopies drops the candidates whose messages another has too. It prefers a stream that is read already,
// then one that has more, then the one nearest to the origin. hasCopies names the streams of those that it drops.
func withoutCopies(candidates []candidate, read []string) (chosen []candidate, hasCopies []string, _ error) {
	root := func(o candidate) string { return append([]string{o.stream}, o.origins...)[len(o.origins)] }
	copies := func(a, b candidate) bool {
		return a.stream != b.stream && root(a) == root(b) && subject.Overlap(a.subject, b.subject)
	}
	replaces := func(a, b candidate) bool {
		if !copies(a, b) || !subject.Covers(a.subject, b.subject) {
			return false
		}
		if isRead := slices.Contains(read, a.stream); isRead != slices.Contains(read, b.stream) {
			return isRead
		}
		return a.subject != b.subject || cmp.Or(len(a.origins)-len(b.origins), cmp.Compare(a.stream, b.stream)) < 0
	}
	for _, o := range candidates {
		if slices.ContainsFunc(candidates, func(other candidate) bool { return replaces(other, o) }) {
			hasCopies = append(hasCopies, o.stream)
			continue
		}
		if i := slices.IndexFunc(chosen, func(other candidate) bool { return copies(other, o) }); i >= 0 {
			return nil, nil, operator.Fatal(fmt.Errorf("streams %s (%s) and %s (%s) have some of the same messages, which would be read twice; load subjects that one of them has whole",
				chosen[i].stream, chosen[i].subject, o.stream, o.subject))
		}
		chosen = append(chosen, o)
	}
	return chosen, hasCopies, nil
}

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
