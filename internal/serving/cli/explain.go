package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/planning/explain"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/planning/planner"
	"github.com/tidemark/tidemark/internal/running/launch"
)

func (a *app) explainCommand() *cobra.Command {
	var format string
	command := &cobra.Command{
		Use: "explain SCRIPT", Short: "Check a script, and show its queries, services and subjects", Args: takes(1, 1),
		Long: "Checks a script, and shows the merged queries, the services and the subjects. It writes nothing.",
		RunE: func(command *cobra.Command, arguments []string) error {
			e := a.explanation()
			if err := a.runScript(command.Context(), arguments[0], e, e.add); err != nil {
				return err
			}
			for _, warning := range e.warnings() {
				a.log.Warn().Msg(warning)
			}
			switch format {
			case "json":
				return e.writeJSON(a.stdout)
			case "svg":
				return explain.WriteSVG(a.stdout, e.plans)
			}
			return e.writeText(a.stdout)
		},
	}
	choiceFlag(command.Flags(), &format, "format", "how the plan is shown", "text", "json", "svg")
	return a.runsScripts(command)
}

// explanation collects what a script would do.
type explanation struct {
	launch.Flows
	queries []explainedQuery
	plans   []*plan.Plan
}

// explanation turns the environment to dry runs, whose standard output is kept free for the result.
func (a *app) explanation() *explanation {
	a.env.DryRun, a.env.Stdout = true, a.stderr
	return &explanation{Flows: a.flows(nil)}
}

type explainedQuery struct {
	At      string   `json:"at"`
	What    string   `json:"statement"`
	SQL     string   `json:"sql"`
	LeftOut []string `json:"leftOut,omitempty"`
}

func (e *explanation) add(action session.Action) {
	e.queries = append(e.queries, explainedQuery{action.At.String(), action.What, action.SQL, action.LeftOut})
}

// Run plans a flow without a server, and so as a new one.
func (e *explanation) Run(ctx context.Context, flow *catalog.Flow, compiler *catalog.Compiler) error {
	planned, err := planner.Planner{Env: e.Env, Registry: e.Registry, Compiler: compiler}.Build(ctx, flow, nil)
	if err == nil {
		e.plans = append(e.plans, planned)
	}
	return err
}

func (e *explanation) warnings() []string {
	warnings := []string{}
	for _, planned := range e.plans {
		warnings = append(warnings, explain.Warnings(planned)...)
	}
	return warnings
}

func (e *explanation) writeJSON(w io.Writer) error {
	services := []explain.ServiceSummary{}
	for _, planned := range e.plans {
		services = append(services, explain.Summary(planned)...)
	}
	return writeIndented(w, map[string]any{"queries": append([]explainedQuery{}, e.queries...), "services": services, "warnings": e.warnings()})
}

func (e *explanation) writeText(w io.Writer) error {
	var parts []string
	for _, query := range e.queries {
		text := fmt.Sprintf("%s (%s), as one query:\n  %s\n", query.What, query.At, strings.ReplaceAll(query.SQL, "\n", "\n  "))
		if len(query.LeftOut) > 0 {
			text += "  left out: " + strings.Join(query.LeftOut, ", ") + "\n"
		}
		parts = append(parts, text)
	}
	for _, planned := range e.plans {
		parts = append(parts, explain.Text(planned))
	}
	if len(parts) == 0 {
		parts = []string{"The script does no work: it saves nothing, and does not end with a table.\n"}
	}
	_, err := io.WriteString(w, strings.Join(parts, "\n"))
	return err
}
