package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/peterh/liner"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/script"
)

const (
	firstPrompt = "tidemark> "
	laterPrompt = "       -> "
)

// Prompt runs what is typed at the terminal of standard input and output, until Ctrl-D or the end of ctx.
// It takes over SIGINT, which from then on ends an entry and not the program. historyFile may be "".
func (s *Shell) Prompt(ctx context.Context, historyFile string) (err error) {
	signal.Reset(os.Interrupt)
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)

	editor := liner.NewLiner()
	defer func() { err = errors.Join(err, editor.Close()) }()
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	editor.SetTabCompletionStyle(liner.TabPrints)
	past := history{path: historyFile, log: s.Env.Log}
	for _, line := range past.load() {
		editor.AppendHistory(line)
	}
	for ctx.Err() == nil {
		entry, err := readEntry(ctx, func(pending string) (string, error) { return s.ask(ctx, editor, pending) })
		switch {
		case errors.Is(err, errAbandoned):
			continue
		case errors.Is(err, io.EOF) || ctx.Err() != nil:
			_, err := fmt.Fprintln(s.Stderr)
			return err
		case err != nil:
			return err
		}
		line := strings.ReplaceAll(strings.TrimSpace(entry), "\n", lineBreak)
		editor.AppendHistory(line)
		past.add(line)
		running, stop := signal.NotifyContext(ctx, os.Interrupt)
		_ = s.run(running, entry) // it has been shown
		stop()
	}
	return nil
}

func (s *Shell) ask(ctx context.Context, editor *liner.State, pending string) (string, error) {
	editor.SetWordCompleter(func(line string, cursor int) (string, []string, string) {
		before := string([]rune(line)[:min(cursor, utf8.RuneCountInString(line))])
		after := line[len(before):]
		if strings.TrimSpace(before) == "" && pending != "" {
			return before, []string{"  "}, after // a tab that indents, as in pasted text
		}
		word, choices := s.complete(ctx, pending+before, after)
		return strings.TrimSuffix(before, word), choices, after
	})
	prompt := firstPrompt
	if pending != "" {
		prompt = laterPrompt
	}
	line, err := editor.Prompt(prompt)
	if errors.Is(err, liner.ErrPromptAborted) || errors.Is(err, io.EOF) && pending != "" {
		return "", errAbandoned
	}
	return strings.ReplaceAll(line, lineBreak, "\n"), err
}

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
