package cli

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (a *app) workerCommand() *cobra.Command {
	var offer placement.Offer
	command := &cobra.Command{
		Use: "worker", Short: "Run the services of submitted flows", Args: takes(0, 0),
		Long: "Runs its share of the services of submitted flows, and takes over those of a worker that dies. " +
			"On SIGTERM it hands them to the other workers at once.",
		RunE: func(command *cobra.Command, _ []string) error {
			metrics := prometheus.NewRegistry()
			worker, err := a.newWorker(command, metrics)
			if err != nil {
				return err
			}
			worker.Offer = offer
			if err := a.serveHTTP(metrics, worker.Ready); err != nil {
				return err
			}
			return worker.Run(command.Context())
		},
	}
	command.Flags().StringArrayVar(&offer.Flows, "flow", nil, "run only the flow of this `NAME`; may be repeated")
	command.Flags().StringArrayVar(&offer.Only, "only", nil, "run only this `SERVICE`, as explain names it; may be repeated")
	return command
}

func (a *app) newWorker(command *cobra.Command, metrics prometheus.Registerer) (*scheduler.Worker, error) {
	a.embedding = runEmbedded
	// This database shows that the settings work before any flow depends on them.
	if err := a.openDatabase(); err != nil {
		return nil, err
	}
	conn, err := a.nats(command.Context())
	if err != nil {
		return nil, err
	}
	open := func() (*duck.Database, *operator.Env, error) {
		own, err := duck.Open(duck.Config{MemoryLimit: a.settings.memoryLimit})
		if err != nil {
			return nil, nil, err
		}
		env := *a.env
		env.DB, env.TempFile = own.DB, own.Scratch.OnDisk
		return own, &env, nil
	}
	return &scheduler.Worker{Conn: conn, Open: open, Log: a.log, Registry: a.registry, Metrics: monitor.NewMetrics(metrics)}, a.db.DB.Close()
}
