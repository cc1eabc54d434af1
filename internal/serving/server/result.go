package server

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/tidemark/tidemark/internal/language/session"
)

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

// keep notes the table that is being printed, and returns its id.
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
		return j.printer.sendFile(ctx, w.results[i].path)
	}
	return r.stream(j)
}

// pieces sends rows a few at a time, so that a table of any size takes little memory.
type pieces struct {
	*printer
	rows  []json.RawMessage
	bytes int
}

func (p *pieces) add(row []byte) {
	p.rows, p.bytes = append(p.rows, row), p.bytes+len(row)
	if p.bytes >= pieceBytes {
		p.flush()
	}
}

func (p *pieces) flush() {
	p.send(event{Rows: p.rows})
	p.rows, p.bytes = nil, 0
}

func (p *printer) sendFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	lines, out := bufio.NewReader(file), pieces{printer: p}
	defer out.flush()
	for ctx.Err() == nil {
		row, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		out.add(row)
	}
	return ctx.Err()
}

// sendAll sends every row of a relation.
func (t *printout) sendAll(ctx context.Context, relation string) error {
	t.send(t.header)
	out := pieces{printer: t.printer}
	defer out.flush()
	return t.each(ctx, relation, out.add)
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
