package shell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// longestLine bounds the memory that a file without line ends takes.
const longestLine = 64 << 20

// Read runs each entry of a pipe or a file as it arrives. It goes on after one that fails, and fails at the end.
func (s *Shell) Read(ctx context.Context, input io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(encoding.Nop.NewDecoder())))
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
