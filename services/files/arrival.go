package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/delimited"
)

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
		folder := w.node.Options.Text("doneDir")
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
			next = entry{version: f.version, read: x.to, accepted: x.to, withheld: x.withheld}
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
		f.rows = new(before.read)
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
	e.accepted = x.from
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
