package server

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

// stalledReader is how long a browser may leave a cell's output unread.
const stalledReader = time.Minute

// runCell runs a notebook's cell, and sends its events as they come. Hanging up stops it.
func runCell(r *request) error {
	u := r.user
	u.mu.Lock()
	u.cells++
	j := &job{file: "cell-" + strconv.Itoa(u.cells), script: r.text("sql")}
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
		last.Error = u.Respell(err.Error())
	}
	j.printer.send(last)
	return nil
}
