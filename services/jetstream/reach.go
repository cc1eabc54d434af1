package jetstream

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// reach is how far the messages of some streams have been read, by subject. It is for a source that goes on from others:
// before an edit, a partition or a load of other subjects had a position of its own in the same stream.
type reach struct {
	Shares []share `msgpack:"shares,omitempty"`
	// Rest has, by stream, the position for the subjects that no share has.
	Rest map[string]feed.Position `msgpack:"rest,omitempty"`
}

// share is how far one source had got. It is kept after its subjects are dropped, so that they can be added again.
type share struct {
	Subjects  []string                 `msgpack:"subjects"`
	Positions map[string]feed.Position `msgpack:"positions"`
}

// add takes in a source's shares, and its own position.
func (r *reach) add(state sourceState) {
	state.endRound()
	shares := state.Done.Shares
	if subjects, err := subject.ParseList(state.Path); err == nil && len(state.Positions) > 0 {
		shares = append(slices.Clip(shares), share{subjects, state.Positions})
	} else if err == nil && len(state.Done.Rest) > 0 { // it has not started since a rebuild
		for _, pattern := range subjects {
			shares = append(slices.Clip(shares), state.Done.restOf(pattern))
		}
	}
	for _, s := range shares {
		if len(s.Positions) > 0 && !slices.ContainsFunc(r.Shares, func(known share) bool { return reflect.DeepEqual(known, s) }) {
			r.Shares = append(r.Shares, s)
		}
	}
}

// restOf is a share for the streams in which no other has anything of a pattern.
func (r *reach) restOf(pattern string) share {
	rest := maps.Clone(r.Rest)
	maps.DeleteFunc(rest, func(stream string, _ feed.Position) bool { return len(r.overlapping(stream, []string{pattern})) > 0 })
	return share{[]string{pattern}, rest}
}

// furthest is the position of the furthest share that has all of a subject or a pattern.
func (r *reach) furthest(stream, pattern string) (found feed.Position, ok bool) {
	for _, s := range r.Shares {
		if p, has := s.Positions[stream]; has && (!ok || p.Sequence > found.Sequence) && subject.AnyCovers(s.Subjects, pattern) {
			found, ok = p, true
		}
	}
	return found, ok
}

// has says whether a message lies within the reach.
func (r *reach) has(stream string, message rowjson.Message) bool {
	p, ok := r.furthest(stream, message.Place)
	if !ok {
		p = r.Rest[stream]
	}
	return uint64(message.Position) <= p.Sequence
}

// overlapping lists the shares that have a position in a stream, and any of some subjects.
func (r *reach) overlapping(stream string, patterns []string) []share {
	return slices.DeleteFunc(slices.Clone(r.Shares), func(s share) bool {
		_, has := s.Positions[stream]
		return !has || !slices.ContainsFunc(patterns, func(pattern string) bool { return len(subject.Overlapping(s.Subjects, pattern)) > 0 })
	})
}

// positions lists those by which any of some subjects go, least first. needsRest says that the Rest is among them, or would be if there were one.
func (r *reach) positions(stream string, patterns []string) (all []feed.Position, needsRest bool) {
	for _, pattern := range patterns {
		whole, isCovered := r.furthest(stream, pattern)
		if rest, has := r.Rest[stream]; isCovered {
			all = append(all, whole)
		} else if needsRest = true; has {
			all = append(all, rest)
		}
		for _, s := range r.overlapping(stream, []string{pattern}) {
			for _, part := range subject.Overlapping(s.Subjects, pattern) {
				p, _ := r.furthest(stream, subject.Intersect(part, pattern))
				all = append(all, p)
			}
		}
	}
	slices.SortFunc(all, func(a, b feed.Position) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return all, needsRest
}

// streams names those in which any of some subjects have been read.
func (r *reach) streams(patterns []string) (names []string) {
	for _, s := range r.Shares {
		for name := range s.Positions {
			if len(r.overlapping(name, patterns)) > 0 {
				names = append(names, name)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (r *reach) setRest(p feed.Position) {
	if r.Rest == nil {
		r.Rest = map[string]feed.Position{}
	}
	r.Rest[p.Stream] = p
}

// inherit is the [operator.Spec.Inherit] of a load. A subject that none of the stored ones had begins at the start option.
func inherit(ctx context.Context, env *operator.Env, node *operator.Node, stored []operator.Stored) (any, error) {
	r, err := parseReader(ctx, env, node)
	if err != nil {
		return nil, err
	}
	var heir sourceState
	var had []string
	for _, s := range stored {
		subjects, _ := subject.ParseList(s.Node.Path) // it has been read
		had = append(had, subjects...)
	}
	for _, s := range stored {
		var old sourceState
		if err := s.Decode(&old); err != nil {
			return nil, err
		}
		if old.Began, err = beginning(ctx, env, s.Node, old); err != nil {
			return nil, err
		}
		if start := node.Options.Text("start"); old.Started != 0 && start != s.Node.Options.Text("start") && r.start() != "new" && r.beginning(0) < old.Began {
			return nil, fmt.Errorf("start=%q is earlier than %s, where the flow began, and a stored flow goes on from its position: %w",
				start, time.Unix(0, old.Began).UTC().Format(time.RFC3339), operator.ErrNeedsRebuild)
		}
		if len(stored) == 1 && s.Node.Path == node.Path {
			return old, nil
		}
		if r.bounded() {
			return nil, fmt.Errorf("its place was kept for `%s`, and a bounded load cannot go on with other subjects: %w", s.Node.Path, operator.ErrNeedsRebuild)
		}
		for _, unread := range old.Unread {
			if subject.AnyCovers(had, unread) { // another partition has it
				continue
			}
			heir.Unread = append(heir.Unread, unread)
			if slices.ContainsFunc(subject.Overlapping(r.subjects, unread), func(pattern string) bool { return !subject.AnyCovers(had, pattern) }) {
				return nil, fmt.Errorf("a rebuild has taken the messages of %s out of the state, and the sinks must not get them twice: %w", unread, operator.ErrNeedsRebuild)
			}
		}
		heir.Done.add(old)
		heir.Started, heir.Began, heir.Lost = max(heir.Started, old.Started), cmp.Or(heir.Began, old.Began), max(heir.Lost, old.Lost)
		if slices.ContainsFunc(r.subjects, func(pattern string) bool { return overlaps(old.Path, pattern) }) {
			heir.Unplaced = append(heir.Unplaced, slices.Sorted(maps.Keys(old.Positions))...)
		}
	}
	return heir, nil
}

func overlaps(path, pattern string) bool {
	subjects, _ := subject.ParseList(path) // it has been read
	return len(subject.Overlapping(subjects, pattern)) > 0
}

// beginning is a stored source's [sourceState.Began]. The first release did not note that, and is taken to have kept its option.
func beginning(ctx context.Context, env *operator.Env, node *operator.Node, state sourceState) (int64, error) {
	if state.Began != 0 || state.Started == 0 {
		return state.Began, nil
	}
	r, err := parseReader(ctx, env, node)
	if err != nil {
		return 0, err
	}
	return r.beginning(state.Started), nil
}

// beginning is the start option in nanoseconds, for a first start at that time.
func (r *reader) beginning(started int64) int64 {
	switch {
	case r.start() == "new":
		return started
	case r.from.Unix() <= 0:
		return 1
	}
	return time.Unix(0, 0).Add(r.from.Sub(time.Unix(0, 0))).UnixNano() // Sub stops at the year 2262, where UnixNano would wrap
}

// placeByReach gives the position for a stream in which others have read some of the subjects.
// ok is false if none has. counted is as for [reader.place].
func (r *reader) placeByReach(ctx context.Context, f *feed.Feed, done *reach) (counted, ok bool, err error) {
	name := f.Info.Config.Name
	_, hadRest := done.Rest[name]
	known, needsRest := done.positions(name, f.Subjects)
	if known == nil {
		return false, false, nil
	}
	for _, p := range known {
		if err := p.Check(r.JS, f.Info); err != nil && !f.SkipLosses {
			return false, false, err
		} else if err != nil {
			done.forget(name)
			return false, false, nil
		}
	}
	f.Position, counted = known[0].ForOtherSubjects(), true
	if needsRest && !hadRest {
		rest, err := r.firstPosition(ctx, f.Info, false)
		if err != nil {
			return false, false, err
		}
		if done.setRest(rest); rest.Sequence < f.Position.Sequence {
			f.Position, counted = rest, false
		}
	}
	// A first start takes what is there, and would pass over this.
	if first := f.Info.State.FirstSeq; (!counted || r.replay != nil) && first > known[0].Sequence+1 && !f.SkipLosses && f.Info.Config.Retention == jetstream.LimitsPolicy {
		err = feed.Loss{What: fmt.Sprintf("stream %s was trimmed past the flow's position: sequences %d to %d were purged or expired before they were read", name, known[0].Sequence+1, first-1)}
	}
	return counted, true, err
}

// forget is for a stream that has been recreated.
func (r *reach) forget(stream string) {
	delete(r.Rest, stream)
	for _, s := range r.Shares {
		delete(s.Positions, stream)
	}
}
