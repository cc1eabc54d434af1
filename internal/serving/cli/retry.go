package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (a *app) retryCommand() *cobra.Command {
	var reason string
	var dryRun bool
	command := &cobra.Command{
		Use: "retry FLOW", Short: "Have a flow try its rejects once more", Args: takes(1, 1),
		Long: "Has a flow try each of its rejects once more at its next step, and only in the tables that lack it. Submit or run the mended script first. " +
			"A reject that fails again is a new one, for the next retry.",
		RunE: a.connected(openIfIdle, func(ctx context.Context, conn *bus.Conn, arguments []string) (err error) {
			if a.registry, err = a.allOperators(); err != nil {
				return err
			}
			name := arguments[0]
			found, err := a.editor(conn).Retry(ctx, name, operator.Reason(strings.TrimPrefix(reason, "any")), dryRun)
			if err != nil {
				return err
			}
			if !dryRun && slices.ContainsFunc(found, flowstore.Retried.IsTried) && !monitor.IsServed(ctx, conn, name) {
				a.log.Info().Msg("nothing is running the flow; they are tried when it next runs")
			}
			_, err = io.WriteString(a.stdout, describeRetry(name, found, dryRun))
			return err
		}),
	}
	reasons := []string{"any"}
	for _, known := range operator.Reasons {
		reasons = append(reasons, string(known))
	}
	choiceFlag(command.Flags(), &reason, "reason", "only the rejects of this reason", reasons...)
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only count them")
	return command
}

func describeRetry(flow string, found []flowstore.Retried, dryRun bool) (text string) {
	if len(found) == 0 {
		return flow + " has no such reject that is yet to be tried again\n"
	}
	for _, r := range found {
		fate := "to be tried again"
		if !r.IsTried() {
			fate = "left, as " + r.WhyNot
		} else if dryRun {
			fate = "would be tried again"
		}
		text += fmt.Sprintf("%d of table %s, for %s: %s\n", r.Count, r.Table, r.Reason, fate)
	}
	return text
}
