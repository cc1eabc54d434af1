package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// storedLedger is the files that the stored flow's sources have taken, in a rebuild. It is nil if it has none. found is those that are there now.
func (w *watcher) storedLedger(ctx context.Context, step *operator.Step, found []file) (taken map[string]entry, _ error) {
	for _, stored := range step.Replay.Stored {
		l, err := readLedger(ctx, step, stored.Held(ledgerBuffer), &ledgerState{})
		if err != nil {
			return nil, err
		}
		var old watcher
		switch err := stored.Decode(&old.state); {
		case err != nil:
			return nil, err
		case step.Replay.Partial:
		case stored.Node.Options.Has("doneDir"):
			return nil, operator.Fatal(fmt.Errorf("%w: the files that it has read were moved to %s", operator.ErrHistoryGone, stored.Node.Options["doneDir"]))
		case old.state.Replaced > 0:
			return nil, operator.Fatal(fmt.Errorf("%w: %d files that it has read in %s were replaced by others of their names", operator.ErrHistoryGone, old.state.Replaced, stored.Node.Path))
		case old.state.Elsewhere > 0:
			return nil, operator.Fatal(fmt.Errorf("%w: a retry has taken %d files that were no longer in %s", operator.ErrHistoryGone, old.state.Elsewhere, stored.Node.Path))
		}
		if stored.Node.Path != w.node.Path { // a file that is still there is then left out on purpose
			listed := map[string]bool{}
			for _, f := range found {
				listed[f.path] = true
			}
			maps.DeleteFunc(l.taken, func(path string, _ entry) bool { return !listed[path] && exists(path) })
		}
		taken = l.taken
	}
	return taken, nil
}

// queueHistory lists what is left to read in a round of a rebuild, in the order in which it was taken.
func (w *watcher) queueHistory(ctx context.Context, step *operator.Step) (err error) {
	found, unreadable := w.files()
	if w.history, err = w.storedLedger(ctx, step, found); err != nil {
		return err
	}
	if unreadable != nil { // a history that is gone is the better reason, as waiting cannot help it
		return asTemporary(unreadable, w.node.Path, "readable")
	}
	lacking := maps.Clone(w.history)
	maps.DeleteFunc(lacking, func(path string, then entry) bool {
		return w.ledger.taken[path].version == then.version || len(then.gaps) > 0 && then.accepted.length == 0 // what was rejected is no loss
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
	slices.SortStableFunc(w.queue, func(a, b file) int { return w.history[a.path].place - w.history[b.path].place })
	return nil
}

// replay takes the next files of a round, each as far as the stored flow has read it.
func (w *watcher) replay(ctx context.Context, step *operator.Step) (err error) {
	w.scratch = step.TempFile
	if !w.isQueued {
		w.isQueued, step.WakeAt = true, step.Now
		return w.queueHistory(ctx, step)
	}
	batch, entries := nextBatch(w.queue), map[string]entry{}
	w.queue = w.queue[len(batch):]
	var whole []file
	for _, f := range batch {
		if then := w.history[f.path]; len(then.gaps) > 0 {
			entries[f.path], err = w.replayPieces(ctx, step, f, then)
		} else {
			entries[f.path], err = w.historyOf(&f, step.Now)
			whole = append(whole, f)
		}
		if err != nil {
			return err
		}
	}
	rejected, err := w.take(ctx, step, whole)
	if err != nil {
		return err
	}
	for _, f := range whole {
		switch e, bad := entries[f.path], rejected[f.path]; {
		case bad == nil:
		case w.growsAtItsEnd(f):
			e.gaps = append(e.gaps, gap{w.replayedOf(f).read.length, e.read.length})
			entries[f.path] = e
		case w.history[f.path].read.length > 0 && !step.Replay.Partial:
			return operator.Fatal(fmt.Errorf("%w: it has taken rows of a file that is now rejected whole: %w", operator.ErrHistoryGone, bad))
		}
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
		own = w.replayedOf(*f)
		then.gaps = own.gaps
		f.excerpt, err = w.excerptBetween(*f, gap{own.read.length, then.read.length})
	default:
		f.rows = new(own.read)
	}
	return then, err
}

// replayedOf is what earlier rounds have taken of a growing file, unless it has been replaced since.
func (w *watcher) replayedOf(f file) entry {
	if own, known := w.ledger.taken[f.path]; known && w.startsWith(f, own.read) {
		return own
	}
	return entry{}
}

// replayPieces takes a growing file of which the stored flow has rejected some, so that a bad row again costs only its own piece.
func (w *watcher) replayPieces(ctx context.Context, step *operator.Step, f file, then entry) (entry, error) {
	own, ends := w.replayedOf(f), []int64{then.read.length}
	for _, g := range then.gaps {
		ends = append(ends, min(g.from, then.read.length), min(g.to, then.read.length))
	}
	slices.Sort(ends)
	then.gaps = own.gaps
	for from := own.read.length; len(ends) > 0; ends = ends[1:] {
		if ends[0] > from {
			if err := w.takePiece(ctx, step, f, gap{from, ends[0]}, &then); err != nil {
				return then, err
			}
			from = ends[0]
		}
	}
	return then, nil
}

// takePiece takes some of a growing file, and notes in its entry whether that is a gap.
func (w *watcher) takePiece(ctx context.Context, step *operator.Step, f file, piece gap, e *entry) (err error) {
	if f.excerpt, err = w.excerptBetween(f, piece); err != nil {
		return err
	}
	rejected, err := w.take(ctx, step, []file{f})
	if rejected[f.path] != nil {
		e.gaps = append(slices.Clip(e.gaps), piece)
	} else if piece.to > e.accepted.length {
		if e.accepted = f.excerpt.to; piece.to > e.read.length {
			e.read = e.accepted
		}
	}
	return err
}

// excerptBetween copies the lines of a piece of a file's text.
func (l *load) excerptBetween(f file, piece gap) (*excerpt, error) {
	start := file{path: l.scratch(piece.to), version: version{Size: piece.to}}
	err := writeFile(start.path, func(out io.Writer) error {
		_, _ = io.WriteString(out, byteOrderMark) // the next write fails too
		return l.readText(f, func(text *fileText) error {
			_, err := io.CopyN(out, text, piece.to)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	x, err := l.excerptOf(start, prefix{length: piece.from}, false)
	x.of = f.path
	return &x, err
}
