package cli

import (
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/running/flowstore"
)

func (a *app) resetCommand() *cobra.Command {
	return &cobra.Command{
		Use: "reset FLOW", Short: "Delete a flow's state, so that it starts afresh", Args: takes(1, 1),
		Long: "Deletes a flow's plan, positions and state. Its next run reads the sources from their start, and so repeats rows in its sinks. " +
			"Its rejects stay. A run that is going on stops with an error, and workers drop the flow.",
		RunE: func(command *cobra.Command, arguments []string) error {
			ctx, name := command.Context(), arguments[0]
			a.embedding = openIfIdle
			conn, err := a.nats(ctx)
			if err != nil {
				return err
			}
			if err := flowstore.Reset(ctx, conn, name); err != nil {
				return err
			}
			a.log.Info().Msgf("flow %s is reset", name)
			return nil
		},
	}
}
