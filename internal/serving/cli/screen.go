package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// previewRows is more than a terminal is likely to have.
const previewRows = 250

// The control sequences that clear from the cursor to the end of its line, and of the screen.
const clearLine, clearBelow = "\x1b[K", "\x1b[J"

// screen is standard output on a terminal, where a changing table is redrawn in place.
type screen struct {
	clearing
	tty *os.File
}

// showChanges has changing tables redrawn, if standard output is a terminal that can move its cursor.
func (a *app) showChanges() {
	if tty, _ := a.stdout.(*os.File); isTerminal(a.stdout) && os.Getenv("TERM") != "dumb" {
		a.env.Stdout, a.env.PreviewRows = screen{clearing{a.progress, tty}, tty}, previewRows
	}
}

// Redraw and Erase are how the format console draws.
func (s screen) Redraw(header, rows []string, omitted int64) {
	s.progress.mu.Lock()
	defer s.progress.mu.Unlock()
	s.progress.clear()
	s.progress.preview = &preview{s.tty, header, rows, omitted}
	s.progress.preview.draw()
}

func (s screen) Erase() {
	s.progress.mu.Lock()
	defer s.progress.mu.Unlock()
	s.progress.preview.erase()
	s.progress.preview = nil
}

// preview is the table on the screen, or nil. The cursor rests on an empty line above it, so that neither
// what is typed nor a window that changes its size can hide where it begins.
type preview struct {
	tty          *os.File
	header, rows []string
	omitted      int64
}

func (p *preview) draw() {
	if p == nil {
		return
	}
	width, height, err := term.GetSize(int(p.tty.Fd()))
	if err != nil || width == 0 || height == 0 {
		width, height = 80, 24
	}
	if lines := p.fit(width, height-1); len(lines) > 0 {
		text := "\r\n" + strings.Join(lines, clearLine+"\r\n") + clearBelow
		_, _ = fmt.Fprintf(p.tty, "%s\x1b[%dA\r", text, len(lines)) // the final table tells of a broken terminal
	}
}

func (p *preview) erase() {
	if p != nil {
		_, _ = io.WriteString(p.tty, "\r"+clearBelow)
	}
}

// fit gives at most height lines, none of which wraps. The last one counts the rows.
func (p *preview) fit(width, height int) (lines []string) {
	shown := p.rows[:max(min(len(p.rows), height-len(p.header)-1), 0)]
	total := int64(len(p.rows)) + p.omitted
	count := fmt.Sprintf("%d rows", total)
	if left := total - int64(len(shown)); left > 0 {
		count = fmt.Sprintf("… and %d more, of %d rows", left, total)
	} else if total == 1 {
		count = "1 row"
	}
	for _, part := range [][]string{p.header, shown, {count + "; live, Ctrl-C stops"}} {
		for _, line := range part {
			lines = append(lines, clip(line, width-1))
		}
	}
	return lines[max(len(lines)-height, 0):]
}

// clip cuts a line that takes more than so many columns.
func clip(line string, columns int) string {
	end, used := 0, 0
	for clusters := uniseg.NewGraphemes(line); clusters.Next(); {
		used += clusters.Width()
		if used > columns {
			return line[:end] + "…"
		} else if used < columns {
			_, end = clusters.Positions()
		}
	}
	return line
}
