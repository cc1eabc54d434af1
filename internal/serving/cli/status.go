package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
)

func (a *app) statusCommand() *cobra.Command {
	var format string
	var check bool
	command := &cobra.Command{
		Use: "status [FLOW]", Short: "Show how each service stands, and what it waits for", Args: takes(0, 1),
		RunE: func(command *cobra.Command, arguments []string) error {
			a.embedding = openIfIdle
			flows, err := a.statuses(command.Context(), arguments)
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
		},
	}
	choiceFlag(command.Flags(), &format, "format", "how the status is shown", "text", "json")
	command.Flags().BoolVar(&check, "check", false, "exit with 1 if any service is stuck")
	return command
}

func (a *app) statuses(ctx context.Context, names []string) ([]monitor.FlowStatus, error) {
	conn, err := a.nats(ctx)
	if err != nil {
		return nil, err
	}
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
	for _, s := range flow.Services {
		if s.LastError != "" {
			fmt.Fprintf(&text, "last error of %s%s: %s\n", s.Name, ago(s.LastErrorAt), s.LastError)
		}
	}
	if flow.EditPending {
		text.WriteString("An edit takes over once the flow has drained.\n")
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
