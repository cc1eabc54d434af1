package cli

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (a *app) runCommand() *cobra.Command {
	var call scriptCall
	var format string
	var once bool
	command := &cobra.Command{
		Use: "run SCRIPT", Short: "Run a script",
		Long: "Runs a script, and prints its last table. A flow over a stream runs until SIGTERM or Ctrl-C, and resumes where it stopped.",
		RunE: func(command *cobra.Command, arguments []string) error {
			a.embedding = runEmbedded
			w, err := a.workbench()
			if err != nil {
				return err
			}
			w.env.PrintFormat, w.env.Once = format, once
			metrics := prometheus.NewRegistry()
			runner := w.runner(metrics)
			if err := a.serveHTTP(metrics, runner.Ready); err != nil {
				return err
			}
			defer a.progress.show(runner.Progress)()
			err = call.run(command.Context(), arguments[0], session.Config{Env: w.env, Registry: w.registry, Flows: w.flowsOn(runner)})
			if err != nil && command.Context().Err() != nil && !operator.IsFatal(err) {
				return errors.New("interrupted before the script had ended")
			}
			return err
		},
	}
	call.declare(command)
	choiceFlag(command.Flags(), &format, "format", "how tables are printed; json is one object a line", "table", "json", "csv")
	command.Flags().BoolVar(&once, "once", false, "take what is there now, then stop")
	return command
}
