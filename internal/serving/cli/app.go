package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/pkg/operator"
)

// app is one call of the command.
type app struct {
	// exits says that the process ends with the command.
	exits          bool
	stdin          io.Reader
	stdout, stderr io.Writer
	operators      []*operator.Spec
	settings       settings
	log            zerolog.Logger
	progress       *progress
	// called says that the command line was understood.
	called bool
	// embedding says what to do without --nats.
	embedding embedding
	// guarded has the embedded server demand its token even on loopback.
	guarded bool
	// broken ends, with the reason as its cause, once the embedded server can store no more. The command then ends too.
	broken    context.Context
	breakDown context.CancelCauseFunc

	mu      sync.Mutex
	conn    *bus.Conn
	closers []func() error
}

func (a *app) begin(command *cobra.Command) error {
	if err := a.settings.complete(command.Flags(), command.Root().PersistentFlags()); err != nil {
		return err
	}
	if err := a.settings.check(); err != nil {
		return err
	}
	a.called = true
	a.progress = newProgress(a.stderr)
	output := a.progress.around(a.stderr)
	if a.settings.logFormat == "text" {
		output = zerolog.ConsoleWriter{Out: output, NoColor: !isTerminal(a.stderr) || os.Getenv("NO_COLOR") != "", TimeFormat: time.TimeOnly}
	}
	level, err := zerolog.ParseLevel(a.settings.logLevel)
	a.log = zerolog.New(output).Level(level).With().Timestamp().Logger()
	return err
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (a *app) close() error {
	var errs []error
	for _, closer := range slices.Backward(a.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// writeIndented prints a result of --format json.
func writeIndented(w io.Writer, result any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}
