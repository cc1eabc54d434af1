package jetstream

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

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

// storedPattern is a pattern of subjects under which a stream may store messages.
type storedPattern struct {
	subject string
	// except is a part of it that a transform takes elsewhere, or "".
	except string
	// origins names the streams that have the same messages under the same subjects, the nearest first.
	origins []string
	// guessed says that the messages come from a stream that cannot be seen from here, and may have any such subject or none.
	guessed bool
	// orphaned says that they are copies from a stream which no longer exists.
	orphaned bool
}

// patterns works out a stream's subjects from its settings. through is the streams that have led here, as sources may form a ring.
func (d directory) patterns(ctx context.Context, config jetstream.StreamConfig, through ...string) (all []storedPattern, _ error) {
	for _, pattern := range config.Subjects {
		all = append(all, storedPattern{subject: pattern})
	}
	through = append(slices.Clip(through), config.Name)
	for _, source := range append(slices.Clip(config.Sources), config.Mirror) {
		if source == nil || source.External == nil && slices.Contains(through, source.Name) {
			continue
		}
		ofOrigin, err := d.originPatterns(ctx, source, through)
		if err != nil {
			return nil, err
		}
		for _, transform := range jsapi.Transforms(source) {
			for _, s := range ofOrigin {
				if subject.Overlap(s.subject, transform.Source) {
					all = append(all, s.transformed(transform))
				}
			}
		}
	}
	if config.SubjectTransform == nil {
		return all, nil
	}
	transform := *config.SubjectTransform
	transform.Source = cmp.Or(transform.Source, ">")
	var result []storedPattern
	for _, s := range all {
		if subject.Overlap(s.subject, transform.Source) {
			result = append(result, s.transformed(transform))
		}
		if !subject.Covers(transform.Source, s.subject) {
			s.except = transform.Source
			result = append(result, s)
		}
	}
	return result, nil
}

// originPatterns is what the origin of a source or a mirror stores.
func (d directory) originPatterns(ctx context.Context, source *jetstream.StreamSource, through []string) ([]storedPattern, error) {
	if source.External != nil {
		return []storedPattern{{subject: ">", origins: []string{source.External.APIPrefix + " " + source.Name}, guessed: true}}, nil
	}
	origin, err := d.info(ctx, source.Name)
	if origin == nil {
		return []storedPattern{{subject: ">", origins: []string{source.Name}, guessed: true, orphaned: true}}, err
	}
	ofOrigin, err := d.patterns(ctx, origin.Config, through...)
	for i := range ofOrigin {
		ofOrigin[i].origins = append([]string{source.Name}, ofOrigin[i].origins...)
	}
	return ofOrigin, err
}

var (
	wildcardFunction = regexp.MustCompile(`^(?:\$(\d+)|\{\{\s*[wW]ildcard\s*\(\s*(\d+)\s*\)\s*\}\})$`)
	// These functions give several tokens, and the others one.
	splitFunction = regexp.MustCompile(`(?i)^\{\{\s*(split|slice)`)
)

// transformed is what a transform makes of the part of s that it applies to.
func (s storedPattern) transformed(transform jetstream.SubjectTransformConfig) storedPattern {
	s.subject = subject.Intersect(s.subject, transform.Source)
	s.guessed = s.guessed && s.subject == ">"
	if transform.Destination == "" {
		return s
	}
	tokens := strings.Split(s.subject, ".")
	var wildcards, tail, result []string
	for i, token := range strings.Split(transform.Source, ".") {
		switch token {
		case "*":
			wildcards = append(wildcards, tokens[i])
		case ">":
			tail = tokens[i:]
		}
	}
	for token := range strings.SplitSeq(transform.Destination, ".") {
		if match := wildcardFunction.FindStringSubmatch(token); match != nil {
			if n, _ := strconv.Atoi(match[1] + match[2]); n >= 1 && n <= len(wildcards) {
				token = wildcards[n-1]
			}
		} else if splitFunction.MatchString(token) {
			result = append(result, ">")
			break
		} else if strings.HasPrefix(token, "{{") {
			token = "*"
		} else if token == ">" {
			token = strings.Join(tail, ".")
		}
		result = append(result, token)
	}
	if pattern := strings.Join(result, "."); pattern != s.subject {
		return storedPattern{subject: pattern, guessed: s.guessed && strings.Trim(pattern, "*.>") == ""}
	}
	return s
}
