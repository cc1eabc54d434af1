package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/tidemark/tidemark/pkg/operator"
)

// retry takes rejected files again: from where they lie, or else as their rejects have them.
func (w *watcher) retry(ctx context.Context, step *operator.Step) error {
	w.scratch = step.TempFile
	found, err := w.files()
	if err != nil {
		return asTemporary(err, w.node.Path, "readable")
	}
	listed, tried := map[string]file{}, map[string]bool{}
	for _, f := range found {
		listed[f.path] = f
	}
	for _, reject := range step.Retry {
		path := reject.Origin.File
		f, isThere := listed[path]
		taken, isKnown := w.ledger.taken[path]
		switch {
		case w.node.Options.Has("rejectDir"):
			err = w.retryFromElsewhere(ctx, step, reject, isKnown)
		case isThere && !isKnown && !w.hasPiece(f, reject): // this is not the flow's source, but one that leads the rows to a sink
			reject.Err = errors.New("the file has changed or is taken whole, so its rejected rows cannot be told from the others; a rebuild with --emit-from sends them")
			err = step.Reject(reject)
		case !isThere && isKnown && taken.digest == "" && len(taken.gaps) == 0:
			w.warn("the rejected rows of %s were mended or replaced before it was removed, and are not tried again", path)
		case !isThere || !isKnown:
			err = w.retryFromElsewhere(ctx, step, reject, isKnown)
		case !tried[path]:
			tried[path] = true
			err = w.retryInPlace(ctx, step, f, taken, reject)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// retryInPlace takes what the ledger lacks of a file, whichever of its rejects asks. One that has been mended since is taken as that.
func (w *watcher) retryInPlace(ctx context.Context, step *operator.Step, f file, taken entry, reject operator.Reject) error {
	switch {
	case len(taken.gaps) > 0 && w.startsWith(f, taken.read):
		gaps := taken.gaps
		taken.gaps = nil
		for _, piece := range gaps {
			if err := w.takePiece(ctx, step, f, piece, &taken); err != nil {
				return err
			}
		}
	case taken.digest != "" && isAsRejected(f, taken, reject):
		taken = entry{read: taken.accepted, accepted: taken.accepted} // so the next look finds it changed
	default:
		w.warn("%s has no rejected rows any more: they were taken, mended or replaced. If they are still lacking, put the reject's payload into the folder as a new file", f.path)
		return nil
	}
	return w.ledger.note(ctx, step, map[string]entry{f.path: taken})
}

// hasPiece says whether a file of text still has a reject's rows. Its first line may be a header.
func (w *watcher) hasPiece(f file, reject operator.Reject) (has bool) {
	_, rows, _ := bytes.Cut(reject.Payload, []byte("\n"))
	_ = w.readText(f, func(text *fileText) error { // one that cannot be read has none
		content, err := io.ReadAll(text)
		has = bytes.Contains(content, reject.Payload) || len(rows) > 0 && bytes.Contains(content, rows)
		return err
	})
	return has && w.growsAtItsEnd(f)
}

// isAsRejected is for a file that is not known by its text. If its reject does not have it, no row of it must have been taken.
func isAsRejected(f file, taken entry, reject operator.Reject) bool {
	if len(reject.Payload) == 0 || reject.Truncated {
		return taken.read == prefix{}
	}
	content, _ := os.ReadFile(f.path) // the next look says why not
	return bytes.Equal(content, reject.Payload)
}

// retryFromElsewhere takes the reject's payload, or else the file in rejectDir, unless some of that was taken before it moved.
func (w *watcher) retryFromElsewhere(ctx context.Context, step *operator.Step, reject operator.Reject, wasTaken bool) error {
	f := file{path: reject.Origin.File}
	extension := filepath.Ext(f.path)
	from := filepath.Join(w.node.Options.Text("rejectDir"), filepath.Base(f.path))
	switch {
	case len(reject.Payload) > 0 && !reject.Truncated:
		from = step.TempFile(int64(len(reject.Payload))) + extension
		defer os.Remove(from)
		if err := os.WriteFile(from, reject.Payload, 0o600); err != nil {
			return err
		}
	case wasTaken || !w.node.Options.Has("rejectDir") || !exists(from):
		reject.Err = errors.New("the rejected rows were too many for their reject, and are no longer where they were; put them into the folder as a new file")
		return step.Reject(reject)
	case exists(numbered(from, 2)):
		reject.Err = fmt.Errorf("the file was too large for its reject, and may be %s or a later one of that name; move it back into the folder instead", from)
		return step.Reject(reject)
	}
	f.excerpt = &excerpt{path: from, of: f.path}
	rejected, err := w.take(ctx, step, []file{f})
	if len(rejected) == 0 {
		w.state.Elsewhere++
	}
	return err
}
