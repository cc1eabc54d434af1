package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/serving/shell"
)

func (a *app) shellCommand() *cobra.Command {
	var call scriptCall
	var format, history string
	command := &cobra.Command{
		Use: "shell", Short: "Type statements at a prompt, on one catalog",
		Long: "Runs statements as they are typed or piped in. Tables and variables last until it ends.\n" +
			"Tab completes, Ctrl-C cancels a query or stops a stream, and Ctrl-D leaves.",
		RunE: func(command *cobra.Command, _ []string) error {
			variables, err := call.variables()
			if err != nil {
				return err
			}
			s, err := a.newShell(format, variables)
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
	call.declare(command)
	command.Args = takes(0, 0)
	choiceFlag(command.Flags(), &format, "format", "how tables are printed; json is one object a line", "table", "json", "csv")
	command.Flags().StringVar(&history, "history", "", `the `+"`FILE`"+` that keeps what was typed, or "" for none (default ~/.local/state/tidemark/history)`)
	return command
}

func (a *app) newShell(format string, variables map[string]string) (*shell.Shell, error) {
	a.embedding = runEmbedded
	w, err := a.workbench()
	if err != nil {
		return nil, err
	}
	w.env.PrintFormat, w.env.Stdin = format, nil // standard input has the statements
	metrics := prometheus.NewRegistry()
	runner := w.runner(metrics)
	return &shell.Shell{
		Session: session.New(session.Config{
			Env: w.env, Registry: w.registry, Variables: variables, Version: version(), KeepVariables: true,
			Flows: w.flowsOn(runner),
		}),
		Env: w.env, Registry: w.registry, Stderr: a.stderr,
		Busy: func() func() {
			_, _ = w.env.Stdout.Write(nil) // the time at the prompt is no silence of this entry's
			return a.progress.show(runner.Progress)
		},
	}, a.serveHTTP(metrics, runner.Ready)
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
