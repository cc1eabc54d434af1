package jetstream

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
)

// directory knows streams by name, and asks for each once.
type directory struct {
	js    jetstream.JetStream
	infos map[string]*jetstream.StreamInfo
	// read names the streams that the source has a position in.
	read []string
}

// info is nil for a stream that does not exist.
func (d directory) info(ctx context.Context, name string) (*jetstream.StreamInfo, error) {
	info, known := d.infos[name]
	if known {
		return info, nil
	}
	info, err := jsapi.StreamInfo(ctx, d.js, name)
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, err
	}
	d.infos[name] = info
	return info, nil
}

// indirect names the streams that store other subjects than they listen on, which the server cannot look up
// by subject. A user who may not list streams finds none.
func (d directory) indirect(ctx context.Context) (names []string, _ error) {
	infos, err := jsapi.IfPermitted(ctx, d.js, "STREAM.LIST", func(ctx context.Context) ([]*jetstream.StreamInfo, error) {
		return jsapi.Ask(ctx, d.js, func(ctx context.Context) (infos []*jetstream.StreamInfo, _ error) {
			lister := d.js.ListStreams(ctx)
			for info := range lister.Info() {
				infos = append(infos, info)
			}
			return infos, lister.Err()
		})
	})
	if err != nil && !errors.Is(err, nats.ErrPermissionViolation) {
		return nil, jsapi.Classify("JetStream", err)
	}
	for _, info := range infos {
		if c := info.Config; c.SubjectTransform != nil || c.Mirror != nil || len(c.Sources) > 0 {
			names, d.infos[c.Name] = append(names, c.Name), info
		}
	}
	return names, nil
}

// candidates lists what the named streams store of a subject.
func (d directory) candidates(ctx context.Context, pattern string, names []string) (found []candidate, _ error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		info, err := d.info(ctx, name)
		var all []storedPattern
		if info != nil {
			all, err = d.patterns(ctx, info.Config)
		}
		if err != nil {
			return nil, err
		}
		for _, s := range all {
			if !subject.Overlap(s.subject, pattern) {
				continue
			}
			s.subject = subject.Intersect(s.subject, pattern)
			if s.except != "" && subject.Covers(s.except, s.subject) {
				continue
			}
			// Only a first start takes up such copies. A source that has run has read them from their origin.
			if s.orphaned && len(d.read) > 0 && !slices.Contains(d.read, name) {
				continue
			}
			if s.guessed { // what the stream holds has to tell
				if next, err := jsapi.NextSequence(ctx, d.js, name, []string{s.subject}, 0); err != nil {
					return nil, err
				} else if next == 0 && !slices.Contains(d.read, name) {
					continue
				}
			}
			found = append(found, candidate{name, s})
		}
	}
	return found, nil
}
