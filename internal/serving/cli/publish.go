package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/running/bus"
)

func (a *app) publishCommand() *cobra.Command {
	var create bool
	command := &cobra.Command{
		Use: "publish SUBJECT [FILE]", Short: "Send each line of a file, or of standard input, to JetStream", Args: takes(1, 2),
		RunE: func(command *cobra.Command, arguments []string) error {
			ctx, target, input := command.Context(), arguments[0], a.stdin
			if subject.Check(target) != nil || strings.ContainsAny(target, "*>") {
				return wrongCallf("%q is not a subject to publish on: it has no wildcards, spaces or empty parts", target)
			}
			if len(arguments) == 2 && arguments[1] != "-" {
				file, err := os.Open(arguments[1])
				if err != nil {
					return wrongCall{err}
				}
				input, a.closers = file, append(a.closers, file.Close)
			}
			conn, err := a.nats(ctx)
			if err != nil {
				return err
			}
			if _, err := conn.JetStream().StreamNameBySubject(ctx, target); errors.Is(err, natsjs.ErrStreamNotFound) && !create && a.settings.nats.URL != "" {
				return fmt.Errorf("no stream holds %s; create one, or add --create", target)
			}
			if err := jsapi.EnsureStream(ctx, conn, target, true); err != nil {
				return err
			}
			return a.publish(ctx, conn, target, input)
		},
	}
	command.Flags().BoolVar(&create, "create", false, "create a stream if none holds the subject; the embedded server does so anyway")
	return command
}

// line is a line of the input that is not blank.
type line struct {
	number int
	text   []byte
}

// publish sends lines as they come, all that wait at once, and checks that each was stored.
func (a *app) publish(ctx context.Context, conn *bus.Conn, subject string, input io.Reader) error {
	lines := make(chan line, publish.WindowMessages)
	var unread error
	go func() {
		defer close(lines)
		unread = readLines(ctx, input, int(conn.Core().MaxPayload()), lines)
	}()
	producer := publish.Producer{JetStream: conn.JetStream(), Subject: subject}
	for count := 0; ; {
		numbers, texts := waitingLines(ctx, lines)
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("interrupted after %d lines", count)
		case len(texts) == 0 && unread != nil:
			return unread
		case len(texts) == 0:
			a.log.Info().Msgf("published %d lines on %s", count, subject)
			return nil
		}
		// Lines that are on their way are seen through, so that the count is right after an interrupt.
		stored, err := producer.Send(context.WithoutCancel(ctx), texts)
		if _, refused := errors.AsType[*natsjs.APIError](err); refused {
			return fmt.Errorf("line %d was not stored, though some after it may have been: %w", numbers[stored], err)
		} else if err != nil {
			return fmt.Errorf("lines %d to %d may or may not be stored, and none after them is: %w", numbers[stored], numbers[len(numbers)-1], err)
		}
		count += stored
	}
}

func readLines(ctx context.Context, input io.Reader, longest int, lines chan<- line) error {
	scanner, number := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop))), 1
	scanner.Buffer(nil, longest+len("\r\n"))
	for ; scanner.Scan() && len(scanner.Bytes()) <= longest; number++ {
		if len(bytes.TrimSpace(scanner.Bytes())) == 0 {
			continue
		}
		select {
		case lines <- line{number, bytes.Clone(scanner.Bytes())}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := scanner.Err()
	if errors.Is(err, bufio.ErrTooLong) || len(scanner.Bytes()) > longest {
		err = fmt.Errorf("it is longer than the %d bytes that the server takes", longest)
	}
	if err != nil {
		return fmt.Errorf("line %d was not published, and neither were those after it: %w", number, err)
	}
	return nil
}

// waitingLines waits for one line, and takes those behind it too. It gives none at the end.
func waitingLines(ctx context.Context, lines <-chan line) (numbers []int, texts [][]byte) {
	for size := 0; len(texts) == 0 || len(lines) > 0 && len(texts) < publish.WindowMessages && size < publish.WindowBytes; {
		select {
		case <-ctx.Done():
			return nil, nil
		case next, more := <-lines:
			if !more {
				return nil, nil
			}
			numbers, texts, size = append(numbers, next.number), append(texts, next.text), size+len(next.text)
		}
	}
	return numbers, texts
}
