package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/delimited"
)

const (
	pollEvery = 250 * time.Millisecond
	// longestWaitOnce is how long a flow that takes what is there now waits for a file to settle.
	longestWaitOnce = 15 * time.Second
)

func isWatched(node *operator.Node) bool { return node.Options.Bool("watch") }

// watcher keeps taking the files that have settled.
type watcher struct {
	ingester
	state struct {
		Ledger ledgerState `msgpack:"ledger"`
		// Moves are those of the last step that took files. They may not have been made yet.
		Moves []move `msgpack:"moves"`
		// Replayed counts the files that a rebuild has taken.
		Replayed int64 `msgpack:"replayed,omitempty"`
		// No rebuild finds the rows of those that were Replaced under their names, or that a retry has taken from Elsewhere.
		Replaced  int64 `msgpack:"replaced,omitempty"`
		Elsewhere int64 `msgpack:"elsewhere,omitempty"`
	}
	ledger *ledger
	// waiting has the files that have yet to settle, and is nil before the first look.
	waiting map[string]sighting
	// unended is a file whose last line is withheld, or "".
	unended string
	queue   []file
	started time.Time
	// In a rebuild, isQueued says that the queue has been filled from history, which is the stored flow's ledger.
	isQueued bool
	history  map[string]entry
}

// sighting says since when a file has been as it is.
type sighting struct {
	version
	since time.Time
}

func (w *watcher) State() any { return &w.state }

func (w *watcher) Acknowledge(context.Context) error {
	for _, m := range w.state.Moves {
		if err := m.make(w.Env); err != nil {
			return asTemporary(fmt.Errorf("moving %s to %s: %w", m.From, m.To, err), filepath.Dir(m.To), "writable")
		}
	}
	return nil
}

func (w *watcher) Read(ctx context.Context, step *operator.Step) (err error) {
	if w.ledger == nil {
		w.started = step.Now
		if w.ledger, err = readLedger(ctx, step, step.Held(ledgerBuffer, operator.All), &w.state.Ledger); err != nil {
			return err
		}
	}
	if err := w.Acknowledge(ctx); err != nil {
		return err
	}
	switch w.state.Moves = nil; {
	case step.Replay != nil:
		return w.replay(ctx, step)
	case step.Retry != nil:
		return w.retry(ctx, step)
	}

	pause := time.Duration(0)
	if len(w.queue) == 0 {
		before := time.Now()
		if err := w.look(step.Now); err != nil {
			return asTemporary(err, w.node.Path, "readable")
		}
		pause = max(pollEvery, 10*time.Since(before))
	}
	batch := nextBatch(w.queue)
	w.queue = w.queue[len(batch):]
	if err := w.takeChanged(ctx, step, batch); err != nil {
		return err
	}
	if len(w.queue) > 0 {
		pause = 0
	}
	step.WakeAt = step.Now.Add(pause)
	step.Report.Lag = int64(len(w.queue) + len(w.waiting))
	if len(w.waiting) > 0 {
		step.Report.Waiting = fmt.Sprintf("%d files to settle", len(w.waiting))
	} else if w.unended != "" {
		step.Report.Waiting = "the end of the last line of " + w.unended
	}
	step.Out.Quiet = step.Report.Lag == 0
	step.CaughtUp = len(w.queue) == 0 && !w.worthWaiting() // a folder to which files keep coming is never quiet
	return nil
}

// look queues the files that have settled and differ from what was taken.
func (w *watcher) look(now time.Time) error {
	found, err := w.files()
	if err != nil {
		return err
	}
	waiting := map[string]sighting{}
	w.unended = ""
	for _, f := range found {
		if before := w.ledger.taken[f.path]; before.version == f.version {
			if before.withheld && f.hasStoppedGrowing(now) {
				w.queue = append(w.queue, f)
			} else if before.withheld {
				w.unended = f.path
			}
			continue
		}
		seen, ok := w.waiting[f.path]
		if !ok || seen.version != f.version {
			seen = sighting{f.version, now}
		}
		// A copy in progress may carry an old date, so a date is believed only of files that were there at the start.
		if modified := time.Unix(0, f.Modified); w.waiting == nil && modified.Before(now) {
			seen.since = modified
		}
		if now.Sub(seen.since) >= w.node.Options.Duration("settle") {
			w.queue = append(w.queue, f)
		} else {
			waiting[f.path] = seen
		}
	}
	w.waiting = waiting
	return nil
}

// worthWaiting says whether a file that was there at the start is about to settle.
func (w *watcher) worthWaiting() bool {
	for _, seen := range w.waiting {
		if !seen.since.After(w.started) && seen.since.Add(w.node.Options.Duration("settle")).Sub(w.started) <= longestWaitOnce {
			return true
		}
	}
	if len(w.waiting) > 0 && w.Once {
		w.warn("files in %s have not settled yet, and are left for the next run; settle says how long that takes", w.node.Path)
	}
	return false
}

func (f file) isUnchanged() bool {
	info, err := os.Stat(f.path)
	return err == nil && versionOf(info) == f.version
}

// lastLineWait is how long a growing file must stay the same before a last line without an end counts as whole.
const lastLineWait = 5 * time.Minute

// takeChanged takes what is new in the files, and notes or moves them.
func (w *watcher) takeChanged(ctx context.Context, step *operator.Step, batch []file) error {
	w.scratch = step.TempFile
	var changed []file
	entries := map[string]entry{}
	for _, f := range batch {
		if !f.isUnchanged() {
			continue
		}
		next, isNew, err := w.compare(&f, step.Now)
		if err != nil {
			return err
		}
		entries[f.path] = next
		if isNew {
			changed = append(changed, f)
		}
	}
	rejected, err := w.take(ctx, step, changed)
	for _, f := range changed {
		if f.content() == f.path && !f.isUnchanged() {
			return fmt.Errorf("%s changed while it was read, and will be read again; a longer settle gives its writer time", f.path)
		}
	}
	if err != nil {
		return err
	}
	for _, f := range changed {
		folder, before := w.node.Options.Text("doneDir"), w.ledger.taken[f.path]
		if f.excerpt != nil && f.excerpt.from.length == 0 && before.accepted.length > 0 || f.rows != nil && *f.isReplaced {
			w.state.Replaced++
		}
		if bad := rejected[f.path]; bad != nil {
			folder, entries[f.path] = w.node.Options.Text("rejectDir"), entries[f.path].afterReject(f.excerpt, bad)
		} else if f.rows != nil {
			entries[f.path] = entry{version: f.version, digest: entries[f.path].digest, read: *f.rows, accepted: *f.rows}
		}
		if folder != "" {
			w.state.Moves = append(w.state.Moves, planMove(f, folder, w.state.Moves))
			delete(entries, f.path)
		}
	}
	return w.ledger.note(ctx, step, entries)
}

// compare gives a file's next entry, and says whether it has anything to take. Of text, it sets the file's excerpt.
func (w *watcher) compare(f *file, now time.Time) (next entry, isNew bool, err error) {
	before, known := w.ledger.taken[f.path]
	// A file that moves to doneDir is a delivery of its own.
	stays := w.node.Options.Text("doneDir") == ""
	if stays && w.growsAtItsEnd(*f) {
		var x excerpt
		from, grown := w.takenOf(*f, before)
		if grown {
			x, err = w.excerptOf(*f, from, !f.hasStoppedGrowing(now))
		} else if x, err = w.wholeOf(*f); err == nil && x.unended && !f.hasStoppedGrowing(now) && hasWriter(f.path) {
			// Many finished files lack a last line end, but this is where a writer's buffer happened to end.
			from, grown = x.from, true
			x, err = w.excerptOf(*f, from, true)
		}
		if err == nil {
			f.excerpt = &x
			if x.withheld && w.Once {
				w.warn("the last line of %s has no end yet, and is left for a later run", f.path)
			}
			next = entry{version: f.version, read: x.to, accepted: x.to, withheld: x.withheld, gaps: before.gapsBefore(x.from.length)}
			if isNew = !grown || x.to != from; !isNew && from == before.read {
				next.accepted = before.accepted
			}
			return next, isNew, nil
		}
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == x.path {
			return next, false, err
		}
	}
	if stays {
		f.rows, f.isReplaced = new(before.read), new(false)
	}
	// If the file is rejected, what was taken of it still counts, should it be mended.
	next = entry{version: f.version, digest: digest(f.path), read: before.read, accepted: before.accepted}
	return next, !known || before.digest != next.digest || before.digest == "", nil
}

// takenOf is the start of a file that has been dealt with, if the file still has it.
func (w *watcher) takenOf(f file, before entry) (prefix, bool) {
	switch {
	case before.read.digest == "" && before.digest == "":
		return prefix{}, false
	case before.read.digest == "":
		return w.textOfBytes(f, before)
	case w.startsWith(f, before.read):
		return before.read, true
	}
	// Rows that were rejected may have been mended in place.
	return before.accepted, before.accepted != before.read && before.accepted.length > 0 && w.startsWith(f, before.accepted)
}

// hasStoppedGrowing says that a file has not changed for so long that its last line is as it will stay.
func (f file) hasStoppedGrowing(now time.Time) bool {
	return now.Sub(time.Unix(0, f.Modified)) >= lastLineWait
}

// afterReject is the entry of a file whose excerpt was rejected. One that ends in the middle of a row is read again when it grows.
func (e entry) afterReject(x *excerpt, why error) entry {
	if x == nil {
		return e
	}
	e.accepted, e.gaps = x.from, append(e.gaps, gap{x.from.length, x.to.length})
	if x.unended || errors.Is(why, io.ErrUnexpectedEOF) || errors.Is(why, delimited.ErrOpenQuote) {
		e.read = x.from
	}
	return e
}

// content is the path of what is to be read of a file.
func (f file) content() string {
	if f.excerpt != nil && f.excerpt.path != "" {
		return f.excerpt.path
	}
	return f.path
}

// toRead is a file for a reader, which is given the copy of an excerpt.
func (f file) toRead() file {
	if f.content() != f.path {
		if info, err := os.Stat(f.content()); err == nil {
			f.Size = info.Size()
		}
		f.path = f.content()
	}
	return f
}

// name is the path by which the user knows a file, or a copy of some of it.
func (f file) name() string {
	if f.excerpt != nil {
		return f.excerpt.of
	}
	return f.path
}
