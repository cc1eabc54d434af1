// Package shell is a prompt on one session. Each entry, which is lines up to a closing semicolon,
// runs as a script of its own.
package shell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/pkg/operator"
)

// fileName is what errors call an entry, and the name of a flow that is given none.
const fileName = "shell"

// Shell runs what is typed or piped in.
type Shell struct {
	Session  *session.Session
	Env      *operator.Env
	Registry operator.Registry
	Stderr   io.Writer
	// Busy is called as each entry starts, and its result as that ends.
	Busy func() (done func())
}

// errAbandoned says that Ctrl-C has dropped what was being typed.
var errAbandoned = errors.New("abandoned")

// nextLine gives a line of the entry that begins with pending. It fails with io.EOF or errAbandoned.
type nextLine func(pending string) (string, error)

// readEntry returns an entry that is not blank. The end of input closes the last one.
func readEntry(ctx context.Context, next nextLine) (string, error) {
	var entry strings.Builder
	for {
		line, err := await(ctx, func() (string, error) { return next(entry.String()) })
		if errors.Is(err, io.EOF) && entry.Len() > 0 {
			return entry.String(), nil
		} else if err != nil {
			return "", err
		}
		first := entry.Len() == 0
		if first && isExit(line) {
			return "", io.EOF
		}
		entry.WriteString(line + "\n")
		if !first && !strings.Contains(line, ";") && !strings.Contains(line, "*/") {
			continue
		}
		switch progressOf(entry.String()) {
		case blank:
			entry.Reset()
		case whole:
			return entry.String(), nil
		}
	}
}

// await lets a read that cannot be cancelled go on alone.
func await(ctx context.Context, read func() (string, error)) (string, error) {
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return line, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func isExit(line string) bool {
	word := strings.ToLower(strings.Trim(line, "; \t"))
	return word == "exit" || word == "quit"
}

// run runs an entry, shows its error as tidemark run does, and returns it.
func (s *Shell) run(ctx context.Context, entry string) error {
	done := s.Busy()
	err := s.Session.Run(ctx, fileName, asScript(entry))
	done()
	if err == nil || errors.Is(err, syscall.EPIPE) {
		return err
	}
	if ctx.Err() != nil && !operator.IsFatal(err) {
		err = errors.New("interrupted before the statement had ended")
	}
	_, _ = fmt.Fprintln(s.Stderr, "error:", err)
	return err
}

// longestLine bounds the memory that a file without line ends takes.
const longestLine = 64 << 20

// Read runs each entry of a pipe or a file as it arrives. It goes on after one that fails, and fails at the end.
func (s *Shell) Read(ctx context.Context, input io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, longestLine)
	next := func(string) (string, error) {
		if lines.Scan() {
			return lines.Text(), nil
		} else if err := lines.Err(); err != nil {
			return "", fmt.Errorf("reading standard input, whose lines may have %d MB: %w", longestLine>>20, err)
		}
		return "", io.EOF
	}
	entries, failed := 0, 0
	for ; ctx.Err() == nil; entries++ {
		entry, err := readEntry(ctx, next)
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, io.EOF) && failed > 0:
			return fmt.Errorf("%d of %d entries failed", failed, entries)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		default:
			if err := s.run(ctx, entry); errors.Is(err, syscall.EPIPE) {
				return err
			} else if err != nil {
				failed++
			}
		}
	}
	return errors.New("interrupted before the input had ended")
}
