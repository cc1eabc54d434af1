package jetstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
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

var errSuperseded = errors.New("a later message may have replaced its row, and those since are too many to tell, are gone, " +
	"or came from other streams or subjects; a rebuild takes it in")

// emitWithLater emits rejected messages, and after them again all that were read since. So each key ends with its newest row.
func (s *source) emitWithLater(ctx context.Context, step *operator.Step) error {
	streams, err := s.findStreams(ctx, slices.Sorted(maps.Keys(s.state.Positions)), false)
	if err != nil {
		return err
	}
	after, last := s.repeatable(streams)
	first, tried := last+1, map[operator.Origin]bool{}
	for _, reject := range step.Retry {
		if at := uint64(reject.Origin.Sequence); after < at && at <= last && subject.AnyCovers(s.subjects, reject.Origin.Subject) {
			first, tried[reject.Origin] = min(first, at), true
		}
	}
	var messages []rowjson.Message
	if size := 0; first <= last {
		f := feed.Feed{JS: s.JS, Subjects: streams[0].subjects, Unaudited: true, Position: feed.StartAt(streams[0].info, first-1).Until(last)}
		_, err := f.Each(ctx, func(m rowjson.Message) bool {
			messages, size = append(messages, m), size+len(m.Data)
			return size < mostLaterBytes
		})
		if err != nil {
			return err
		} else if size >= mostLaterBytes {
			messages, tried = nil, nil
		}
	}
	for _, reject := range step.Retry {
		if reject.Err = errSuperseded; !tried[reject.Origin] {
			err = cmp.Or(err, step.Reject(reject))
		}
	}
	s.decoder.Excuses = func(origin operator.Origin) bool { return !tried[origin] }
	defer func() { s.decoder.Excuses = nil }()
	return cmp.Or(err, s.decoder.Emit(ctx, step, messages))
}

// repeatable gives the sequences after which and up to which a stream has exactly what the source has read last, in that order.
// Any message more or less would put an old row over a newer one.
func (s *source) repeatable(streams []sourceStream) (after, last uint64) {
	if len(streams) != 1 || streams[0].info.Config.Retention != jetstream.LimitsPolicy || streams[0].info.State.NumDeleted > 0 {
		return 0, 0
	}
	var read reach
	read.add(s.state)
	name := streams[0].info.Config.Name
	after = max(streams[0].info.State.FirstSeq, 1) - 1
	for _, share := range read.Shares {
		switch at, has := share.Positions[name]; {
		case !has || len(share.Positions) > 1:
			return 0, 0
		case slices.Equal(share.Subjects, s.subjects):
			last = max(last, at.Sequence)
		default: // an edit has changed the subjects since
			after = max(after, at.Sequence, s.state.Done.Rest[name].Sequence)
		}
	}
	return max(after, last-min(last, mostLater)), last
}
