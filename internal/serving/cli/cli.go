// Package cli has the commands of tidemark.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// The exit codes.
const (
	exitFailed    = 1
	exitWrongCall = 2
	// exitPipeClosed is what a shell reports for SIGPIPE.
	exitPipeClosed = 141
)

// brokenGrace is how long a command may take to end once its embedded server can store no more.
const brokenGrace = 5 * time.Second

// Main runs the command line with the built-in operators and these, and exits.
func Main(operators ...*operator.Spec) {
	tuneMemory()
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal stops in good order; a second one ends the process at once.
	context.AfterFunc(ctx, release)
	// A closed pipe is then an error from Write, and scratch files are still removed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, operators: operators, exits: true}
	os.Exit(a.main(ctx, os.Args[1:]))
}

// Run is Main for a test: it returns the exit code. Ending ctx is what SIGTERM does.
func Run(ctx context.Context, arguments []string, stdin io.Reader, stdout, stderr io.Writer, operators ...*operator.Spec) int {
	return (&app{stdin: stdin, stdout: stdout, stderr: stderr, operators: operators}).main(ctx, arguments)
}

func (a *app) main(ctx context.Context, arguments []string) int {
	a.broken, a.breakDown = context.WithCancelCause(context.Background())
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(a.broken, func() {
		stop()
		if a.exits {
			// Neither a flow nor the server is sure to stop in good order on a disk that fails, and neither needs to.
			time.Sleep(brokenGrace)
			_, _ = fmt.Fprintln(a.stderr, "error:", context.Cause(a.broken))
			os.Exit(exitFailed)
		}
	})
	root := a.commands()
	root.SetArgs(append([]string{}, arguments...))
	command, err := execute(ctx, root)
	if a.broken.Err() != nil {
		err = context.Cause(a.broken) // whatever else has failed follows from it
	}
	if err = errors.Join(err, a.close()); err == nil {
		return 0
	}
	if write := new(fs.PathError); errors.As(err, &write) && errors.Is(write, syscall.EPIPE) {
		return exitPipeClosed
	}
	_, _ = fmt.Fprintln(a.stderr, "error:", err)
	if !a.called || errors.As(err, new(wrongCall)) {
		_, _ = fmt.Fprintf(a.stderr, "See %s --help.\n", command.CommandPath())
		return exitWrongCall
	}
	return exitFailed
}

func execute(ctx context.Context, root *cobra.Command) (command *cobra.Command, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			command, err = root, fmt.Errorf("a fault in tidemark or in an added operator, and not in your script: %v", cause)
		}
	}()
	return root.ExecuteContextC(ctx)
}

// wrongCall is a mistake in the command line or the settings.
type wrongCall struct{ error }

func wrongCallf(format string, args ...any) error { return wrongCall{fmt.Errorf(format, args...)} }

func (a *app) commands() *cobra.Command {
	root := &cobra.Command{
		Use: "tidemark", Short: "Runs a SQL script as small operator services on NATS, exactly once.",
		Long: "Runs a SQL script as small operator services on NATS, exactly once.\n\n" +
			"A setting comes from its flag, else from TIDEMARK_<FLAG> in the environment, else from the --config file.",
		Version: version(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return a.begin(command) },
		RunE: func(*cobra.Command, []string) error {
			return wrongCallf("name a command, as in: tidemark run script.byzer")
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	a.settings.declare(root.PersistentFlags())
	root.AddCommand(
		a.runCommand(), a.explainCommand(), a.testCommand(), a.shellCommand(), a.serveCommand(), a.operatorsCommand(),
		a.submitCommand(), a.workerCommand(), a.statusCommand(), a.stopCommand(), a.retryCommand(), a.resetCommand(), a.deployCommand(), a.probeCommand(),
		a.publishCommand(), a.tailCommand(), a.triggersCommand(), a.rejectedCommand(),
	)
	offerCompletions(root)
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// takes is a command's check of its arguments, with an error that shows what they are.
func takes(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, arguments []string) error {
		if len(arguments) < least || len(arguments) > most {
			return wrongCallf("expected: tidemark %s", command.Use)
		}
		return nil
	}
}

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

	// assignments are the NAME=VALUE of --set.
	assignments []string
	// rebuild is set by --rebuild.
	rebuild *flowstore.RebuildOptions
	// A command that runs scripts has these from [app.openDatabase].
	registry operator.Registry
	db       *duck.Database
	env      *operator.Env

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

var scriptExtensions = []string{"byzer", "mlsql", "sql"}

// offerCompletions tells cobra's completion scripts what each argument and flag takes, from how its help spells it.
func offerCompletions(command *cobra.Command) {
	switch {
	case command.ValidArgsFunction != nil || command.HasSubCommands() || strings.Contains(command.Use, "FILE"):
	case strings.Contains(command.Use, "SCRIPT"):
		command.ValidArgsFunction = completeScript(command)
	default:
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	offer := func(flag *pflag.Flag) {
		complete := cobra.NoFileCompletions
		if values, ok := flag.Value.(choice); ok {
			complete = cobra.FixedCompletions(values.allowed, cobra.ShellCompDirectiveNoFileComp)
		} else if takes, _ := pflag.UnquoteUsage(flag); takes == "FOLDER" {
			complete = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		} else if takes == "FILE" {
			return
		}
		_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // a flag that has its own keeps it
	}
	command.PersistentFlags().VisitAll(offer)
	command.Flags().VisitAll(offer)
	for _, sub := range command.Commands() {
		offerCompletions(sub)
	}
}

// completeScript offers scripts, and before them any choice that the usage line spells as a|b.
func completeScript(command *cobra.Command) cobra.CompletionFunc {
	first := strings.Fields(command.Use)[1]
	return func(_ *cobra.Command, arguments []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(arguments) == 0 && strings.Contains(first, "|") {
			return strings.Split(first, "|"), cobra.ShellCompDirectiveNoFileComp
		}
		return scriptExtensions, cobra.ShellCompDirectiveFilterFileExt
	}
}
