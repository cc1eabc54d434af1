package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/running/flowstore"
)

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use: "stop FLOW", Short: "Drain a flow, and keep it stopped", Args: takes(1, 1),
		Long: "Has a flow stop reading, drain and flush its sinks, and waits for that. It keeps its state; run or submit its script to go on.",
		RunE: func(command *cobra.Command, arguments []string) error {
			name := arguments[0]
			a.embedding = openIfIdle
			conn, err := a.nats(command.Context())
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(command.Context(), a.settings.drainTimeout)
			defer cancel()
			switch err := flowstore.Stop(ctx, conn, name); {
			case errors.Is(err, flowstore.ErrUnattended):
				a.log.Warn().Msgf("flow %s is stopped; nothing was running it, so rows may still be on their way", name)
			case err != nil && ctx.Err() != nil:
				return fmt.Errorf("flow %[1]s has not drained yet; see what it waits for with: tidemark status %[1]s", name)
			case err != nil:
				return err
			default:
				a.log.Info().Msgf("flow %s is stopped", name)
			}
			return nil
		},
	}
}
