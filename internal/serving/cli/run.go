package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/launch"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/serving/shell"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (a *app) runCommand() *cobra.Command {
	var format string
	var once bool
	command := &cobra.Command{
		Use: "run SCRIPT", Short: "Run a script", Args: takes(1, 1),
		Long: "Runs a script, and prints its last table. A flow over a stream runs until SIGTERM or Ctrl-C, and resumes where it stopped.",
		RunE: func(command *cobra.Command, arguments []string) error {
			a.env.PrintFormat, a.env.Once = format, once
			runner, err := a.foregroundRunner()
			if err != nil {
				return err
			}
			defer a.progress.show(runner.Progress)()
			err = a.runScript(command.Context(), arguments[0], a.flowsOn(runner), nil)
			if err != nil && command.Context().Err() != nil && !operator.IsFatal(err) {
				return errors.New("interrupted before the script had ended")
			}
			return err
		},
	}
	choiceFlag(command.Flags(), &format, "format", "how tables are printed; json is one object a line", "table", "json", "csv")
	command.Flags().BoolVar(&once, "once", false, "take what is there now, then stop")
	return a.rebuilds(a.runsScripts(command))
}

// foregroundRunner runs the flows of run and shell, and serves their metrics and probes.
func (a *app) foregroundRunner() (*scheduler.Runner, error) {
	a.embedding = runEmbedded
	a.showChanges()
	metrics := prometheus.NewRegistry()
	runner := a.runner(metrics)
	runner.Rebuild = a.rebuild
	return runner, a.serveHTTP(metrics, runner.Ready)
}

// flowsOn runs each of a script's flows with the runner.
func (a *app) flowsOn(runner *scheduler.Runner) launch.Flows {
	return a.flows(func(ctx context.Context, conn *bus.Conn, p *plan.Plan) (err error) {
		// A flow that stores nothing starts no server for its triggers, but announces them where there is one.
		if conn == nil && (a.settings.nats.URL != "" && p.HasMarks() || a.conn != nil) {
			if conn, err = a.nats(ctx); err != nil {
				return err
			}
		}
		if p.Stored {
			defer a.watchRebuild(ctx, conn, flowstore.Name(p))()
		}
		return runner.Run(ctx, conn, p)
	})
}

func (a *app) shellCommand() *cobra.Command {
	var format, history string
	command := &cobra.Command{
		Use: "shell", Short: "Type statements at a prompt, on one catalog", Args: takes(0, 0),
		Long: "Runs statements as they are typed or piped in. Tables and variables last until it ends.\n" +
			"Tab completes, Ctrl-C cancels a query or stops a stream, and Ctrl-D leaves.",
		RunE: func(command *cobra.Command, _ []string) error {
			a.env.PrintFormat, a.env.Stdin = format, nil // standard input has the statements
			s, err := a.newShell()
			if err != nil {
				return err
			}
			if a.stdin != os.Stdin || !isTerminal(os.Stdin) || !isTerminal(a.stdout) {
				return s.Read(command.Context(), a.stdin)
			}
			if !command.Flags().Changed("history") {
				history = defaultHistory()
			}
			_, _ = fmt.Fprintf(a.stderr, "Tidemark %s. End a statement with ; Tab completes, Ctrl-C cancels, Ctrl-D leaves. Try: !show commands;\n", version())
			return s.Prompt(command.Context(), history)
		},
	}
	choiceFlag(command.Flags(), &format, "format", "how tables are printed; json is one object a line", "table", "json", "csv")
	command.Flags().StringVar(&history, "history", "", `the `+"`FILE`"+` that keeps what was typed, or "" for none (default ~/.local/state/tidemark/history)`)
	return a.runsScripts(command)
}

func (a *app) newShell() (*shell.Shell, error) {
	variables, err := a.variables()
	if err != nil {
		return nil, err
	}
	runner, err := a.foregroundRunner()
	return &shell.Shell{
		Session: session.New(session.Config{
			Env: a.env, Registry: a.registry, Variables: variables, Version: version(), KeepVariables: true,
			Flows: a.flowsOn(runner),
		}),
		Env: a.env, Registry: a.registry, Stderr: a.stderr,
		Busy: func() func() {
			_, _ = a.env.Stdout.Write(nil) // restarts quietTime, so that the time at the prompt does not count
			return a.progress.show(runner.Progress)
		},
	}, err
}

func defaultHistory() string {
	state := os.Getenv("XDG_STATE_HOME")
	if home, err := os.UserHomeDir(); state == "" && err != nil {
		return ""
	} else if state == "" {
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "tidemark", "history")
}
