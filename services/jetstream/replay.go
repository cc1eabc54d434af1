package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/nats/subject"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// endRound makes all that a round of a rebuild was to read the past.
func (s *sourceState) endRound() {
	if s.Round != 0 {
		s.Done, s.Limit, s.Round, s.Positions = s.Limit, reach{}, 0, nil
	}
}

// beginRound fixes how far a round reads each stream, unless an earlier instance has.
func (s *source) beginRound(ctx context.Context) error {
	if s.state.Round == s.replay.Round {
		return nil
	}
	isFirst := s.state.Round == 0
	s.state.endRound()
	stored, began, err := s.storedReach(ctx)
	if err != nil {
		return err
	}
	if isFirst && s.reader.start() == "new" {
		s.state.Began = began
	}
	s.state.Unread = nil
	for _, share := range stored.Shares {
		for _, pattern := range share.Subjects {
			if !subject.AnyCovers(s.subjects, pattern) && !slices.Contains(s.state.Unread, pattern) {
				s.state.Unread = append(s.state.Unread, pattern)
			}
		}
	}
	for _, name := range stored.streams(s.subjects) {
		lacks, err := s.lacks(ctx, stored, name, began, isFirst)
		if err != nil {
			return err
		} else if lacks != "" && !s.replay.Partial {
			return operator.Fatal(fmt.Errorf("%w: stream %s %s", operator.ErrHistoryGone, name, lacks))
		}
	}
	s.state.Round, s.state.Limit = s.replay.Round, reach{}
	if s.replay.Before.IsZero() {
		s.state.Limit.Shares = stored.Shares
	}
	for _, h := range s.streams {
		if err := s.limit(ctx, h, stored); err != nil {
			return err
		}
	}
	return nil
}

// storedReach is how far the stored flow has read, and when it began.
func (s *source) storedReach(ctx context.Context) (all *reach, began int64, err error) {
	all = &reach{}
	for _, stored := range s.replay.Stored {
		var state sourceState
		if err := stored.Decode(&state); err != nil {
			return nil, 0, err
		}
		if began, err = beginning(ctx, s.env, stored.Node, state); err != nil {
			return nil, 0, err
		}
		all.add(state)
	}
	return all, began, nil
}

// limit notes where a round ends in a stream for the subjects that the stored flow lacks, and where the first one begins.
func (s *source) limit(ctx context.Context, h sourceStream, stored *reach) (err error) {
	name, end := h.info.Config.Name, feed.StartAt(h.info, h.info.State.LastSeq)
	read, _ := stored.positions(name, h.subjects)
	if read != nil {
		end = read[0]
	}
	if _, hasBegun := s.state.Done.Rest[name]; !hasBegun {
		begin := end // a work queue has nothing that was read, and no second reader
		if h.info.Config.Retention == jetstream.LimitsPolicy {
			begin, err = s.firstReplayed(ctx, h, stored)
		} else if read == nil {
			begin, end = feed.StartAt(h.info, 0), feed.StartAt(h.info, 0)
		}
		s.state.Done.setRest(begin)
	}
	if before := s.replay.Before; !before.IsZero() && err == nil {
		var then feed.Position
		if then, err = s.positionAt(ctx, h.info, before); then.Sequence < end.Sequence {
			end = then
		}
	}
	if rest := s.state.Done.Rest[name]; end.Sequence < rest.Sequence {
		end = rest
	}
	s.state.Limit.setRest(end)
	return err
}

// firstReplayed applies the start option, where "new" is what it was for the stored flow.
func (s *source) firstReplayed(ctx context.Context, h sourceStream, stored *reach) (feed.Position, error) {
	if s.reader.start() != "new" || s.state.Began == 0 {
		return s.firstPosition(ctx, h.info, false)
	}
	begin, err := s.positionAt(ctx, h.info, time.Unix(0, s.state.Began))
	// The sequence is exact, where a message was stored just as the flow began.
	if shares := stored.overlapping(h.info.Config.Name, h.subjects); len(shares) == 1 {
		if first := shares[0].Positions[h.info.Config.Name].First; first > 0 && first-1 <= begin.Sequence && first >= h.info.State.FirstSeq {
			begin = feed.StartAt(h.info, first-1)
		}
	}
	return begin, err
}

// lacks says what is missing of the messages that the stored flow has read of a stream, or gives "".
// Unless it is thorough, it leaves those that are removed to the feeds, which notice that.
func (s *source) lacks(ctx context.Context, stored *reach, name string, began int64, thorough bool) (string, error) {
	info, err := jsapi.StreamInfo(ctx, s.JS, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stored.forget(name)
		return "has been deleted", nil
	} else if err != nil {
		return "", err
	}
	for _, share := range stored.overlapping(name, s.subjects) {
		p, lacks := share.Positions[name], ""
		if info, err = feed.AwaitLeader(ctx, s.JS, p, info); err != nil {
			return "", err
		}
		if p.Check(s.JS, info) != nil {
			stored.forget(name)
			return "has been recreated, or has lost its end", nil
		}
		if thorough {
			if lacks, err = p.Lacks(ctx, s.JS, info, share.Subjects, time.Unix(0, began)); lacks != "" || err != nil {
				return lacks, err
			}
		}
	}
	return "", nil
}

// unseen leaves out the messages that an earlier source has read, and in a rebuild those that the stored flow has not.
func (s *source) unseen(stream string, messages []rowjson.Message) []rowjson.Message {
	window := s.windows[stream]
	if len(messages) == 0 || uint64(messages[0].Position) > window.allDone && uint64(messages[len(messages)-1].Position) <= window.allDue {
		return messages
	}
	return slices.DeleteFunc(messages, func(m rowjson.Message) bool {
		return s.state.Done.has(stream, m) || s.state.Round != 0 && !s.state.Limit.has(stream, m)
	})
}

// window spares most messages a look at their subjects: all that are after allDone, and up to allDue, are to be read.
type window struct{ allDone, allDue uint64 }

// windowOf also gives where a round ends in the stream.
func (s *sourceState) windowOf(h sourceStream) (w window, last *uint64) {
	w.allDue = math.MaxUint64
	if done, _ := s.Done.positions(h.info.Config.Name, h.subjects); done != nil {
		w.allDone = done[len(done)-1].Sequence
	}
	if due, _ := s.Limit.positions(h.info.Config.Name, h.subjects); due != nil {
		w.allDue, last = due[0].Sequence, &due[len(due)-1].Sequence
	} else if s.Round != 0 { // the stream has appeared since the round began
		last = new(uint64)
	}
	return w, last
}
