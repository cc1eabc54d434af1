package shell

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/script"
)

// lineBreak stands for one in a recalled entry, as the editor holds a single line.
const lineBreak = "↵"

// history is a file of entries, one a line. Shells append to it, so several can share it.
type history struct {
	path string
	log  zerolog.Logger
}

// load gives the latest entries, and cuts the file down to them once it has twice as many.
func (h *history) load() []string {
	if h.path == "" {
		return nil
	}
	content, err := os.ReadFile(h.path)
	lines := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
	latest := lines[max(len(lines)-liner.HistoryLimit, 0):]
	if len(lines) > 2*liner.HistoryLimit {
		err = os.WriteFile(h.path, []byte(strings.Join(latest, "\n")+"\n"), 0o600)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		h.check(err)
	}
	return latest
}

// add leaves out an entry that spells out a password.
func (h *history) add(line string) {
	if h.path == "" || script.Mask(line) != line {
		return
	}
	_ = os.MkdirAll(filepath.Dir(h.path), 0o700) // opening the file tells
	file, err := os.OpenFile(h.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = file.WriteString(line + "\n")
		err = errors.Join(err, file.Close())
	}
	h.check(err)
}

func (h *history) check(err error) {
	if err != nil {
		h.log.Warn().Msgf("the history is not kept: %v; name another file with --history", err)
		h.path = ""
	}
}
