package files

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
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
	}
	ledger *ledger
	// waiting has the files that have yet to settle, and is nil before the first look.
	waiting map[string]sighting
	// unended is a file whose last line is withheld, or "".
	unended string
	queue   []file
	started time.Time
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
		if w.ledger, err = openLedger(ctx, step, &w.state.Ledger); err != nil {
			return err
		}
	}
	if err := w.Acknowledge(ctx); err != nil {
		return err
	}
	w.state.Moves = nil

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
	step.CaughtUp = w.Once && len(w.queue) == 0 && !w.worthWaiting()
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
	if len(w.waiting) > 0 {
		w.warn("files in %s have not settled yet, and are left for the next run; settle says how long that takes", w.node.Path)
	}
	return false
}

func (f file) isUnchanged() bool {
	info, err := os.Stat(f.path)
	return err == nil && versionOf(info) == f.version
}
