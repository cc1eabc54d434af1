package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
)

func (a *app) statusCommand() *cobra.Command {
	var format string
	var check bool
	command := &cobra.Command{
		Use: "status [FLOW]", Short: "Show how each service stands, and what it waits for", Args: takes(0, 1),
		RunE: a.connected(openIfIdle, func(ctx context.Context, conn *bus.Conn, arguments []string) error {
			flows, err := statuses(ctx, conn, arguments)
			if err != nil {
				return err
			}
			write := writeStatusText
			if format == "json" {
				write = writeStatusJSON
			}
			if err := write(a.stdout, flows); err != nil || !check {
				return err
			}
			return checkStatus(flows)
		}),
	}
	choiceFlag(command.Flags(), &format, "format", "how the status is shown", "text", "json")
	command.Flags().BoolVar(&check, "check", false, "exit with 1 if any service is stuck")
	return command
}

func statuses(ctx context.Context, conn *bus.Conn, names []string) ([]monitor.FlowStatus, error) {
	if len(names) == 0 {
		return flowstore.List(ctx, conn)
	}
	flow, err := flowstore.Status(ctx, conn, names[0])
	return []monitor.FlowStatus{flow}, err
}

func checkStatus(flows []monitor.FlowStatus) error {
	var stuck []string
	for _, flow := range flows {
		for _, s := range flow.Services {
			if s.Stuck {
				stuck = append(stuck, fmt.Sprintf("service %s of %s waits for %s", s.Name, flow.Name, s.WaitsFor))
			}
		}
	}
	if len(stuck) == 0 {
		return nil
	}
	return fmt.Errorf("%d stuck; %s", len(stuck), stuck[0])
}

func writeStatusJSON(w io.Writer, flows []monitor.FlowStatus) error {
	services, summaries := []monitor.ServiceStatus{}, []monitor.FlowStatus{}
	for _, flow := range flows {
		services, flow.Services = append(services, flow.Services...), nil
		summaries = append(summaries, flow)
	}
	return writeIndented(w, map[string]any{"flows": summaries, "services": services})
}

func writeStatusText(w io.Writer, flows []monitor.FlowStatus) error {
	parts := make([]string, len(flows))
	for i, flow := range flows {
		parts[i] = describeFlow(flow)
	}
	_, err := io.WriteString(w, cmp.Or(strings.Join(parts, "\n"), "No flow is stored.\n"))
	return err
}

func describeFlow(flow monitor.FlowStatus) string {
	var text strings.Builder
	fmt.Fprintf(&text, "flow %s: %s", flow.Name, flow.State)
	if flow.Format > 0 {
		fmt.Fprintf(&text, " (format %d)", flow.Format)
	}
	text.WriteString("\n")
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "SERVICE\tSTATE\tOWNER\tLAG\tEVENT TIME\tHELD MARKS\tREJECTS\tWAITS FOR")
	for _, s := range flow.Services {
		eventTime, lag, held := "-", "-", "-"
		if !s.EventTime.IsZero() {
			eventTime = s.EventTime.UTC().Format(time.RFC3339)
		}
		if s.Owner != "" {
			lag, held = fmt.Sprint(s.Lag), fmt.Sprint(s.HeldMarks)
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%d\t%s\n", s.Name, s.State, cmp.Or(s.Owner, "-"), lag, eventTime, held, s.Rejects, cmp.Or(s.WaitsFor, "-"))
	}
	_ = table.Flush() // it writes to memory
	heldRows := map[string]int64{}
	for _, s := range flow.Services {
		for name, count := range s.HeldRows {
			heldRows[name] += count // partitions share a name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(heldRows)) {
		fmt.Fprintf(&text, "held rows of %s: %d\n", name, heldRows[name])
	}
	for _, s := range flow.Services {
		if s.LastError != "" {
			fmt.Fprintf(&text, "last error of %s%s: %s\n", s.Name, ago(s.LastErrorAt), s.LastError)
		}
	}
	if flow.EditPending {
		text.WriteString("An edit takes over once the flow has drained.\n")
	}
	if flow.Rebuild != nil {
		fmt.Fprintf(&text, "A rebuild is going on: %s\n", flow.Rebuild)
	}
	if flow.EditRefused != "" {
		fmt.Fprintf(&text, "The last edit was refused: %s\n", flow.EditRefused)
	}
	return text.String()
}

func ago(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf(", %s ago", max(time.Since(t), 0).Round(time.Second))
}

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use: "stop FLOW", Short: "Drain a flow, and keep it stopped", Args: takes(1, 1),
		Long: "Has a flow stop reading, drain and flush its sinks, and waits for that. It keeps its state; run or submit its script to go on.",
		RunE: a.connected(openIfIdle, func(ctx context.Context, conn *bus.Conn, arguments []string) error {
			name := arguments[0]
			ctx, cancel := context.WithTimeout(ctx, a.settings.drainTimeout)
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
		}),
	}
}

func (a *app) resetCommand() *cobra.Command {
	return &cobra.Command{
		Use: "reset FLOW", Short: "Delete a flow's state, so that it starts afresh", Args: takes(1, 1),
		Long: "Deletes a flow's plan, positions and state. Its next run reads the sources from their start, and so repeats rows in its sinks. " +
			"Its rejects stay. A run that is going on stops with an error, and workers drop the flow. " +
			"To change a flow, or to mend its results, submit or run its script with --rebuild instead.",
		RunE: a.connected(openIfIdle, func(ctx context.Context, conn *bus.Conn, arguments []string) error {
			if err := flowstore.Reset(ctx, conn, arguments[0]); err != nil {
				return err
			}
			a.log.Info().Msgf("flow %s is reset", arguments[0])
			return nil
		}),
	}
}
