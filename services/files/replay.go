package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// storedLedger is the files that the stored flow's sources have taken, in a rebuild. It is nil if it has none.
func (w *watcher) storedLedger(ctx context.Context, step *operator.Step) (taken map[string]entry, _ error) {
	for _, stored := range step.Replay.Stored {
		l, err := readLedger(ctx, step, stored.Held(ledgerBuffer), &ledgerState{})
		if err != nil {
			return nil, err
		}
		if folder := stored.Node.Options["doneDir"]; folder != "" && !step.Replay.Partial {
			return nil, operator.Fatal(fmt.Errorf("%w: the files that it has read were moved to %s", operator.ErrHistoryGone, folder))
		}
		taken = l.taken
	}
	return taken, nil
}

// queueHistory lists what is left to read in a round of a rebuild, oldest first.
func (w *watcher) queueHistory(ctx context.Context, step *operator.Step) (err error) {
	if w.history, err = w.storedLedger(ctx, step); err != nil {
		return err
	}
	found, err := w.files()
	if err != nil {
		return asTemporary(err, w.node.Path, "readable")
	}
	lacking := maps.Clone(w.history)
	maps.DeleteFunc(lacking, func(path string, then entry) bool {
		return w.ledger.taken[path].version == then.version || w.history[path].accepted != then.read // what was rejected is no loss
	})
	for _, f := range found {
		then, wasRead := w.history[f.path]
		switch before := step.Replay.Before; {
		case w.history == nil && (w.node.Options.Has("doneDir") || w.node.Options.Has("rejectDir")): // a rebuild moves no file
		case w.history != nil && (!wasRead || then.version != f.version && !w.startsWith(f, then.read)):
		case w.ledger.taken[f.path].version == cmp.Or(then.version, f.version), !before.IsZero() && cmp.Or(then.Modified, f.Modified) >= before.UnixNano():
			delete(lacking, f.path)
		default:
			w.queue = append(w.queue, f)
			delete(lacking, f.path)
		}
	}
	if paths := slices.Sorted(maps.Keys(lacking)); len(paths) > 0 && !step.Replay.Partial {
		return operator.Fatal(fmt.Errorf("%w: %d of the files that it has read are gone or replaced, the first of them %s", operator.ErrHistoryGone, len(paths), paths[0]))
	}
	slices.SortStableFunc(w.queue, func(a, b file) int {
		return cmp.Compare(cmp.Or(w.history[a.path].Modified, a.Modified), cmp.Or(w.history[b.path].Modified, b.Modified))
	})
	return nil
}

// replay takes the next files of a round, each as far as the stored flow has read it.
func (w *watcher) replay(ctx context.Context, step *operator.Step) (err error) {
	if !w.isQueued {
		w.scratch, w.isQueued, step.WakeAt = step.TempFile, true, step.Now
		return w.queueHistory(ctx, step)
	}
	w.scratch = step.TempFile
	batch, entries := nextBatch(w.queue), map[string]entry{}
	w.queue = w.queue[len(batch):]
	for i := range batch {
		if entries[batch[i].path], err = w.historyOf(&batch[i], step.Now); err != nil {
			return err
		}
	}
	if _, err := w.take(ctx, step, batch); err != nil {
		return err
	}
	w.state.Replayed += int64(len(batch))
	step.Report.Lag, step.Report.Replayed = int64(len(w.queue)), w.state.Replayed
	if step.CaughtUp = len(w.queue) == 0; !step.CaughtUp {
		step.WakeAt = step.Now
	}
	return w.ledger.note(ctx, step, entries)
}

// historyOf says what is to be taken of a file, and gives its entry afterwards.
func (w *watcher) historyOf(f *file, now time.Time) (_ entry, err error) {
	then, wasRead := w.history[f.path]
	if !wasRead {
		next, _, err := w.compare(f, now)
		return next, err
	}
	own, known := w.ledger.taken[f.path]
	switch then.accepted = then.read; {
	case then.version == f.version && !then.withheld && !known:
	case w.growsAtItsEnd(*f):
		from := newHasher().prefix()
		if known && w.startsWith(*f, own.read) {
			from = own.read
		}
		f.excerpt, err = w.excerptBetween(*f, from, then.read)
	default:
		f.rows = new(own.read)
	}
	return then, err
}

// excerptBetween copies the lines from one prefix of a file to a longer one.
func (l *load) excerptBetween(f file, from, to prefix) (*excerpt, error) {
	start := file{path: l.scratch(to.length), version: version{Size: to.length}}
	err := writeFile(start.path, func(out io.Writer) error {
		_, _ = io.WriteString(out, byteOrderMark) // the next write fails too
		return l.readText(f, func(text *fileText) error {
			_, err := io.CopyN(out, text, to.length)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	x, err := l.excerptOf(start, from, false)
	x.of = f.path
	return &x, err
}

// retry takes rejected files again: from where they lie, or else as their rejects have them.
func (w *watcher) retry(ctx context.Context, step *operator.Step) error {
	w.scratch = step.TempFile
	found, err := w.files()
	if err != nil {
		return asTemporary(err, w.node.Path, "readable")
	}
	for _, reject := range step.Retry {
		f := file{path: reject.Origin.File}
		if i := slices.IndexFunc(found, func(other file) bool { return other.path == f.path }); i >= 0 {
			f = found[i]
		}
		if err := w.retryFile(ctx, step, f, reject); err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) retryFile(ctx context.Context, step *operator.Step, f file, reject operator.Reject) error {
	taken, stays := w.ledger.taken[f.path]
	content, _ := os.ReadFile(f.path) // it may have been moved
	_, rows, _ := bytes.Cut(reject.Payload, []byte("\n"))
	hasPayload := len(reject.Payload) > 0 && !reject.Truncated
	switch isOpen := taken.accepted != taken.read || !w.growsAtItsEnd(f) && bytes.Equal(content, reject.Payload); {
	case stays && content != nil && (isOpen || !hasPayload && !w.growsAtItsEnd(f) && taken.read == prefix{}):
		// The next look finds what has not been accepted, as if the file had been mended.
		return w.ledger.note(ctx, step, map[string]entry{f.path: {read: taken.accepted, accepted: taken.accepted}})
	case stays && content != nil && (!w.growsAtItsEnd(f) || !bytes.Contains(content, rows)):
		return nil // it has been mended, and was taken then
	case hasPayload:
		copied := step.TempFile(int64(len(reject.Payload))) + filepath.Ext(f.path)
		defer os.Remove(copied)
		if err := os.WriteFile(copied, reject.Payload, 0o600); err != nil {
			return err
		}
		f.excerpt = &excerpt{path: copied, of: f.path}
	default:
		moved := filepath.Join(w.node.Options.Text("rejectDir"), filepath.Base(f.path))
		if stays || !w.node.Options.Has("rejectDir") || !exists(moved) {
			reject.Err = errors.New("the rejected rows were too many for their reject, and are no longer where they were")
			return step.Reject(reject)
		}
		f.excerpt = &excerpt{path: moved, of: f.path}
	}
	_, err := w.take(ctx, step, []file{f})
	return err
}
