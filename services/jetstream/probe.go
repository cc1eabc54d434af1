package jetstream

import (
	"context"
	"time"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// probeInterval is the least time between two questions whether a stream has unread messages.
const probeInterval = 50 * time.Millisecond

// probe is when the streams may next be asked, and whether event time waits for that.
type probe struct {
	due  time.Time
	owed bool
}

// describeStreams tells event time which of several streams have unread messages. That a feed has caught up
// is old news by the time of a step, which may have later rows of another stream; so the server is asked.
// In the steps between, every stream counts as unread.
func (s *source) describeStreams(ctx context.Context, step *operator.Step) (asked bool, _ error) {
	if !s.node.Output.Timed || len(s.streams) < 2 {
		return false, nil
	}
	now := time.Now()
	s.probe.owed = s.probe.owed || len(s.messages) > 0
	if !s.probe.owed {
		return false, nil
	}
	ask, unread := !now.Before(s.probe.due), false
	for _, h := range s.streams {
		c := s.latest[h.info.Config.Name]
		stream := operator.Stream{Name: h.info.Config.Name}
		for _, stored := range h.stored {
			for _, pattern := range subject.Overlapping(h.subjects, stored) {
				stream.Subjects = append(stream.Subjects, subject.Intersect(pattern, stored))
			}
		}
		switch {
		case c.Position.Finished():
		case c.Pending > 0 || !ask:
			stream.Unread = true
		default:
			next, err := jsapi.NextSequence(ctx, s.JS, stream.Name, h.subjects, c.Position.Sequence)
			if err != nil {
				return false, err
			}
			stream.Unread, asked = next > 0, true
		}
		step.Out.Streams, unread = append(step.Out.Streams, stream), unread || stream.Unread
	}
	if ask {
		s.probe.due = now.Add(probeInterval * time.Duration(len(s.streams)))
	}
	s.probe.owed = unread
	if unread {
		step.WakeAt = s.probe.due
	}
	return asked, nil
}
