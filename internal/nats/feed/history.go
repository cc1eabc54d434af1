package feed

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

// ForOtherSubjects is the position for a reader that goes on from it with other subjects, whose counts are not its own.
func (p Position) ForOtherSubjects() Position {
	p.First, p.Read, p.Owed, p.Last = p.Sequence+1, 0, 0, nil
	return p
}

// Lacks completes "stream S …" with what it no longer has of the messages that were read up to the position, or gives "".
// began is for a position of the first release, which does not say where it started: no message stored before then was read.
func (p Position) Lacks(ctx context.Context, js jetstream.JetStream, info *jetstream.StreamInfo, subjects []string, began time.Time) (string, error) {
	state := info.State
	first := cmp.Or(p.First, info.Config.FirstSeq, 1)
	switch isTrimmed := state.FirstSeq > first; {
	case p.Sequence < first || p.First != 0 && p.Read == 0:
		return "", nil
	case info.Config.Retention != jetstream.LimitsPolicy:
		return "forgets messages once they are acknowledged", nil
	case !isTrimmed && state.NumDeleted == 0:
		return "", nil
	case p.First == 0 && isTrimmed && (state.Msgs == 0 || state.FirstTime.After(began)):
		return fmt.Sprintf("begins at sequence %d now, and the flow may have read those before", state.FirstSeq), nil
	case p.First == 0 && state.NumDeleted > 0:
		return fmt.Sprintf("has had %d messages removed, which the flow may have read", state.NumDeleted), nil
	case p.First == 0:
		return "", nil
	}
	left := p.Sequence + 1 - min(max(first, state.FirstSeq), p.Sequence+1) // at most
	if left >= p.Read {
		// Reading the headers counts exactly while more messages come, which two counts of what is pending would not.
		f := Feed{JS: js, Subjects: subjects, HeadersOnly: true, Unaudited: true, Markers: true, Position: StartAt(info, first-1).Until(p.Sequence)}
		left = 0
		if _, err := f.Each(ctx, func(rowjson.Message) bool { left++; return true }); err != nil || left >= p.Read {
			return "", err
		}
	}
	return fmt.Sprintf("has at most %d of the %d messages that the flow has read, of sequences %d to %d", left, p.Read, first, p.Sequence), nil
}
