package server

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/tidemark/tidemark/internal/language/session"
)

// stalledReader is how long a browser may leave a cell's output unread.
const stalledReader = time.Minute

// runCell runs a notebook's cell, and sends its events as they come. Hanging up stops it.
func runCell(r *request) error {
	u, rebuild := r.user, r.rebuildOptions()
	if r.wrong != nil {
		return r.wrong
	}
	u.mu.Lock()
	u.cells++
	j := &job{file: "cell-" + strconv.Itoa(u.cells), script: r.text("sql"), rebuild: rebuild}
	u.mu.Unlock()
	return r.stream(j)
}

// stream runs a job for the page, and sends each of its events as a line.
func (r *request) stream(j *job) error {
	u, control, lines := r.user, http.NewResponseController(r.w), json.NewEncoder(r.w)
	j.Timeout = -1
	j.printer = u.newPrinter(defaultRows, func(e event) {
		_ = control.SetWriteDeadline(time.Now().Add(stalledReader)) // every connection of net/http can
		if err := lines.Encode(e); err != nil || control.Flush() != nil {
			j.cancel(errKilled)
		}
		_ = control.SetWriteDeadline(time.Time{})
	})
	j.printer.forPage = true
	end, err := u.accept(r.Context(), j)
	if err != nil {
		return err
	}
	defer end()
	defer j.printer.close()
	r.w.Header().Set("Content-Type", "application/x-ndjson")
	j.printer.send(event{File: j.file})
	last := event{Done: true}
	if err := j.run(); err != nil {
		last.Error, last.Needs = u.reword(err.Error()), remedyFor(err.Error())
	}
	j.printer.send(last)
	return nil
}

const (
	// keptResults is how many of a user's latest tables that were cut short can be downloaded.
	keptResults = 100
	// pieceBytes is about the size of one event of a download.
	pieceBytes = 256 << 10
)

// result is a table that a cell has shown in part, and the way to all its rows. That of one query is
// run again. That of a flow is in a file, since the flow may wait for saves, which must not run twice.
type result struct {
	id      string
	printed session.Printed
	// path names the file, which has a row on each line.
	path string
}

// keep notes the table that is being printed.
func (w *workspace) keep(inFlow bool) result {
	kept := result{id: rand.Text()}
	if inFlow {
		kept.path = w.db.Scratch.OnDisk()
	} else {
		kept.printed = w.session.Printing()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.results = append(w.results, kept)
	if len(w.results) > keptResults {
		if oldest := w.results[0]; oldest.path != "" {
			_ = os.Remove(oldest.path) // at the latest it goes with the database
		}
		w.results = w.results[1:]
	}
	return kept
}

// sendResult sends all rows of a table that a cell has shown in part, as events like a cell's.
func sendResult(r *request) error {
	id := r.text("id")
	j := &job{script: "-- the download of a table"}
	j.instead = func(ctx context.Context, w *workspace) error {
		i := slices.IndexFunc(w.results, func(kept result) bool { return kept.id == id })
		j.printer.whole = true
		switch {
		case i < 0:
			return errors.New("the server no longer has this table; run its cell again")
		case w.results[i].path == "":
			return w.session.PrintAgain(ctx, w.results[i].printed)
		}
		return j.printer.inPieces(func(add func([]byte)) error { return eachLine(ctx, w.results[i].path, add) })
	}
	return r.stream(j)
}

// inPieces sends the rows that produce adds a few at a time, so that a table of any size takes little memory.
func (p *printer) inPieces(produce func(add func(row []byte)) error) error {
	var piece []json.RawMessage
	size := 0
	err := produce(func(row []byte) {
		piece, size = append(piece, row), size+len(row)
		if size >= pieceBytes {
			p.send(event{Rows: piece})
			piece, size = nil, 0
		}
	})
	p.send(event{Rows: piece})
	return err
}

func eachLine(ctx context.Context, path string, visit func(line []byte)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewReader(file)
	for ctx.Err() == nil {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		visit(line)
	}
	return ctx.Err()
}

// sendAll sends every row of a relation.
func (t *printout) sendAll(ctx context.Context, relation string) error {
	t.send(t.header)
	return t.inPieces(func(add func([]byte)) error { return t.each(ctx, relation, add) })
}

// spool adds a step's rows to the file of a flow's table, once that has more than the page shows.
func (t *printout) spool(ctx context.Context, relation string, shown event) (id string, err error) {
	if !shown.More {
		t.unspooled = append(t.unspooled, shown.Rows...)
		return "", nil
	}
	if t.kept.id == "" {
		t.kept = t.keep(true)
	}
	file, err := os.OpenFile(t.kept.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	out := bufio.NewWriter(file)
	write := func(row []byte) { _, _ = out.WriteString(string(row) + "\n") } // Flush tells
	for _, row := range t.unspooled {
		write(row)
	}
	t.unspooled = nil
	return t.kept.id, errors.Join(t.each(ctx, relation, write), out.Flush(), file.Close())
}

func (t *printout) each(ctx context.Context, relation string, visit func(row []byte)) error {
	var row []byte
	return t.db.Each(ctx, "select "+t.row+" from "+relation, []any{&row}, func() error {
		visit(row)
		return nil
	})
}
