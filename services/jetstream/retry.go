package jetstream

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// emitRejected emits rejected messages. The stream's copy has their headers and times, and all of one that was too long for its reject.
func emitRejected(ctx context.Context, step *operator.Step, decoder *rowjson.Decoder, js jetstream.JetStream) error {
	recaller := jsapi.NewRecaller(js)
	var messages []rowjson.Message
	for _, reject := range step.Retry {
		message := rowjson.Message{Data: reject.Payload, Place: reject.Origin.Subject, Position: reject.Origin.Sequence, Time: step.Now}
		stored, err := recaller.Message(ctx, message.Place, uint64(message.Position))
		if err != nil {
			return err
		}
		switch {
		case stored != nil && (reject.Truncated && bytes.HasPrefix(stored.Data, reject.Payload) || bytes.Equal(stored.Data, reject.Payload)):
			message.Data, message.Time, message.Headers = stored.Data, stored.Time, stored.Header
		case reject.Truncated:
			reject.Err = errors.New("its reject has only the start of the message, and the stream has it no longer")
			if err := step.Reject(reject); err != nil {
				return err
			}
			continue
		}
		messages = append(messages, message)
	}
	return decoder.Emit(ctx, step, messages)
}

// A retry into a keyed load reads up to this many later messages, of this size in all.
const mostLater, mostLaterBytes = 200_000, 64 << 20

var errSuperseded = errors.New("a later message may have replaced its row, and there are too many of those to tell, or they are gone; a rebuild takes it in")

// emitWithLater emits rejected messages, and after them again all that were read since. So each key ends with its newest row.
func (s *source) emitWithLater(ctx context.Context, step *operator.Step) error {
	streams, err := s.findStreams(ctx, slices.Sorted(maps.Keys(s.state.Positions)), false)
	if err != nil {
		return err
	}
	var read reach
	read.add(s.state)
	var messages []rowjson.Message
	left, tried := step.Retry, map[operator.Origin]bool{}
	for _, h := range streams {
		positions, _ := read.positions(h.info.Config.Name, h.subjects)
		if positions == nil || h.info.Config.Retention != jetstream.LimitsPolicy {
			continue
		}
		last, first := positions[len(positions)-1].Sequence, uint64(math.MaxUint64)
		isOwn := func(r operator.Reject) bool {
			at := uint64(r.Origin.Sequence)
			return subject.AnyCovers(h.stored, r.Origin.Subject) && subject.AnyCovers(h.subjects, r.Origin.Subject) && at >= h.info.State.FirstSeq && at <= last && last-at < mostLater
		}
		for _, reject := range left {
			if isOwn(reject) {
				first, tried[reject.Origin] = min(first, uint64(reject.Origin.Sequence)), true
			}
		}
		if first > last {
			continue
		}
		later, size := messages, 0
		f := feed.Feed{JS: s.JS, Subjects: h.subjects, Unaudited: true, Position: feed.StartAt(h.info, first-1).Until(last)}
		if _, err := f.Each(ctx, func(m rowjson.Message) bool {
			later, size = append(later, m), size+len(m.Data)
			return size < mostLaterBytes
		}); err != nil {
			return err
		}
		if size < mostLaterBytes {
			messages, left = later, slices.DeleteFunc(slices.Clone(left), isOwn)
		}
	}
	for _, reject := range left {
		reject.Err = errSuperseded
		if err := step.Reject(reject); err != nil {
			return err
		}
	}
	s.decoder.Excuses = func(origin operator.Origin) bool { return !tried[origin] }
	defer func() { s.decoder.Excuses = nil }()
	return s.decoder.Emit(ctx, step, messages)
}
