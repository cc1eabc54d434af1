package bus

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
)

// Record is a whole record of a log. That of a Data or State record is in a file, which the caller removes.
type Record struct {
	Kind   Kind
	Format int
	Span
	Body  []byte
	Path  string
	Bytes int64
	// Behind is the number of frames that follow.
	Behind uint64
}

// Decode reads the value that was given to [Writer.Append].
func (r Record) Decode(value any) error { return Unmarshal(r.Body, value) }

// Replay visits the records of the given kinds, and the claims, that lie between a sequence and the writer's claim.
// What it saw is the whole story only if the writer's next write succeeds: a later one may have trimmed.
func (w *Writer) Replay(ctx context.Context, after uint64, kinds []Kind, spool func(int64) string, visit func(Record) error) error {
	return w.Follow(ctx, Follower{After: after, Kinds: append([]Kind{Claim}, kinds...), Spool: spool, Visit: func(r Record) (bool, error) {
		if r.Last > w.claim {
			_ = os.Remove(r.Path)
			return true, ErrFenced
		}
		return r.Last == w.claim, visit(r)
	}})
}

func (f *frame) decode(message []byte) error {
	err := Unmarshal(message, f)
	if f.Format > NewestFormat {
		return ErrNewerFormat
	}
	if err != nil {
		return fmt.Errorf("a message in the log is not Tidemark's: %w", err)
	}
	return nil
}

// assembly puts one record together from its frames.
type assembly struct {
	spool  func(int64) string
	record Record
	frame  frame
}

func (a *assembly) add(kind Kind, message []byte, metadata *jetstream.MsgMetadata) (record Record, whole bool, err error) {
	a.frame = frame{Body: a.frame.Body[:0]}
	if err := a.frame.decode(message); err != nil {
		return record, false, err
	}
	f, sequence := &a.frame, metadata.Sequence.Stream
	if f.Part == 0 {
		a.discard()
		a.record = Record{Kind: kind, Format: f.Format, Span: Span{First: sequence}}
		if size := int64(len(f.Body)); kind.IsData() || kind == State {
			if f.More {
				size = 1 << 40
			}
			a.record.Path = a.spool(size)
		}
	} else if a.record.First == 0 || sequence != a.record.Last+1 {
		a.discard() // the rest of a record that is being trimmed
		return record, false, nil
	}
	a.record.Last, a.record.Behind = sequence, metadata.NumPending
	a.record.Bytes += int64(len(f.Body))
	if a.record.Path == "" {
		a.record.Body = append(a.record.Body, f.Body...)
	} else if err := appendToFile(a.record.Path, f.Body, f.Part == 0); err != nil {
		return record, false, err
	}
	if f.More {
		return record, false, nil
	}
	record, a.record = a.record, Record{}
	a.frame.Body = nil // an idle reader should hold no buffer
	return record, true, nil
}

func (a *assembly) discard() {
	if a.record.Path != "" {
		_ = os.Remove(a.record.Path)
	}
	a.record = Record{}
}

// appendToFile makes the file only for the first frame. Made anew for a later one, it would lack its start.
func appendToFile(path string, content []byte, first bool) error {
	flags := os.O_WRONLY | os.O_APPEND
	if first {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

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
