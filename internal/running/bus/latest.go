package bus

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
)

// Latest is the last whole record of any of those kinds, for a reader that makes no claim.
// Its Body is nil if there is none.
func (l Log) Latest(ctx context.Context, kinds ...Kind) (Record, error) {
	return failover.Ask(ctx, l.conn.js, func(ctx context.Context) (Record, error) { return l.latestOf(ctx, kinds) })
}

func (l Log) latestOf(ctx context.Context, kinds []Kind) (Record, error) {
	stream, err := l.conn.js.Stream(ctx, l.stream)
	if err != nil {
		return Record{}, err
	}
	for end := stream.CachedInfo().State.LastSeq; ; {
		var latest Record
		for _, kind := range kinds {
			record, err := l.latest(ctx, stream, kind)
			if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
				return Record{}, err
			}
			if record.Last > latest.Last {
				latest = record
			}
		}
		if latest.Last > 0 {
			return latest, nil
		}
		// A writer may have stored a newer record, and trimmed the one that we were reading.
		info, err := stream.Info(ctx)
		if err != nil || info.State.LastSeq == end {
			return Record{}, err
		}
		end = info.State.LastSeq
	}
}

// latest reads a record from its last frame back, and passes over one whose writer died halfway.
func (l Log) latest(ctx context.Context, stream jetstream.Stream, kind Kind) (latest Record, err error) {
	message, err := stream.GetLastMsgForSubject(ctx, l.subject(kind))
	for err == nil {
		var f frame
		if err = f.decode(message.Data); err != nil {
			break
		}
		if message.Subject == l.subject(kind) && (!f.More || latest.Last > 0) {
			latest.Body, latest.Last = append(f.Body, latest.Body...), max(latest.Last, message.Sequence)
			if f.Part == 0 {
				latest.Kind, latest.Format, latest.First = kind, f.Format, message.Sequence
				return latest, nil
			}
		}
		if message.Sequence == 1 {
			break
		}
		message, err = stream.GetMsg(ctx, message.Sequence-1)
	}
	return Record{}, err
}
