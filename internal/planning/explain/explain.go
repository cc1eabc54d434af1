// Package explain shows a plan: as text, as JSON and as a picture.
package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
	"github.com/tidemark/tidemark/services/changing"
	"github.com/tidemark/tidemark/services/query"
)

// ServiceSummary is a service as explain shows it. Its JSON is a promise.
type ServiceSummary struct {
	Name string `json:"name"`
	Flow string `json:"flow"`
	// Operators has the tables and saves that the service runs, and Inputs the services whose rows it reads.
	Operators []string `json:"operators"`
	Inputs    []string `json:"inputs"`
	// Trigger is the table or save whose trigger the service waits for, with commas if there are several.
	Trigger *string           `json:"trigger"`
	Log     string            `json:"log"`
	Details []OperatorSummary `json:"details"`
}

// OperatorSummary is one operator of a service.
type OperatorSummary struct {
	Name      string   `json:"name"`
	Does      string   `json:"does"`
	At        string   `json:"at"`
	Inputs    []string `json:"inputs,omitempty"`
	Trigger   string   `json:"trigger,omitempty"`
	Columns   string   `json:"columns,omitempty"`
	Marks     string   `json:"marks,omitempty"`
	Variables string   `json:"variables,omitempty"`
	State     string   `json:"state,omitempty"`
	// Rows says whether the table changes. Holds is what the operator keeps, and Redoes what a step works out again.
	Rows   string `json:"rows,omitempty"`
	Key    string `json:"key,omitempty"`
	Holds  string `json:"holds,omitempty"`
	Redoes string `json:"redoes,omitempty"`
	// Unsplit says why parallelism does not split it.
	Unsplit   string            `json:"unsplit,omitempty"`
	Announces string            `json:"announces,omitempty"`
	Plan      string            `json:"plan,omitempty"`
	SQL       string            `json:"sql,omitempty"`
	Lookups   map[string]string `json:"lookups,omitempty"`
}

// Summary describes each service.
func Summary(p *plan.Plan) []ServiceSummary {
	links := p.Links()
	summaries := make([]ServiceSummary, len(p.Services))
	for i, service := range p.Services {
		s := ServiceSummary{
			Name: service.Name, Flow: p.Name, Inputs: []string{},
			Log: fmt.Sprintf("tidemark.log.%s.%s.>", watermark.Token(p.Name), watermark.Token(service.Name)),
		}
		for _, link := range links {
			if link.To == service && len(link.Rows) > 0 {
				s.Inputs = append(s.Inputs, link.From.Name)
			}
		}
		var triggers []string
		for _, id := range service.Nodes {
			node := p.Node(id)
			s.Operators, s.Details = append(s.Operators, id), append(s.Details, summarize(p, node))
			if node.TriggerFrom != "" && !slices.Contains(triggers, node.TriggerFrom) {
				triggers = append(triggers, node.TriggerFrom)
			}
		}
		if len(triggers) > 0 {
			s.Trigger = new(strings.Join(triggers, ","))
		}
		summaries[i] = s
	}
	return summaries
}

func summarize(p *plan.Plan, node *plan.Node) OperatorSummary {
	s := OperatorSummary{
		Name: node.ID, Does: does(node), At: node.At, Inputs: node.From, Trigger: node.TriggerFrom, Plan: node.Logical,
		State: secret.Mask(node.StateIdentity.String()), Marks: node.Output.Marks, Variables: strings.Join(node.Output.Variables.Spark(), ", "),
	}
	s.Rows, s.Key, s.Holds, s.Redoes, s.Unsplit = node.Cost.Rows, node.Cost.Key, node.Cost.Holds, node.Cost.Redoes, node.Cost.Whole
	if node.Cost.FreedBy != "" {
		s.Holds += ", for ever"
	}
	if !node.IsSink() {
		s.Columns = strings.Join(node.Output.Used().Spark(), ", ")
	}
	if node.IsSource() || node.StateIdentity.Kind == plan.ChangingTable {
		s.State = ""
	}
	if node.Announces != "" && node.Output.Marks != "" {
		s.Announces = watermark.Subject(p.Name, node.Announces)
	}
	if node.Operator == query.Select || node.Operator == (changing.Recompute{}).Operator() { // both have it under one name
		s.SQL = secret.Mask(selectSettings(node).SQL)
	}
	for _, lookup := range node.Lookups {
		if lookup.View {
			s.SQL = secret.Mask(lookup.Query.String())
			continue
		}
		if s.Lookups == nil {
			s.Lookups = map[string]string{}
		}
		s.Lookups[lookup.Table] = secret.Mask(lookup.Query.String())
	}
	return s
}

func selectSettings(n *plan.Node) (settings query.Settings) {
	_ = n.GetSettings(&settings) // the planner wrote them
	return settings
}

// does says in a few words what a node is. It shows no options, as they may hold secrets.
func does(n *plan.Node) string {
	switch {
	case n.Cost.Does != "":
		return n.Cost.Does
	case n.Operator == query.Select && len(n.Tables) > 1:
		return fmt.Sprintf("select %s, %s", strings.Join(n.Tables, " + "), selectSettings(n).Mode)
	case n.Operator == query.Select:
		return "select, " + string(selectSettings(n).Mode)
	case n.Operator == query.Bounded:
		return "one bounded query"
	case n.Verb == operator.Run || n.Verb == operator.Predict:
		return strings.TrimPrefix(n.Operator, operator.HiddenPrefix)
	}
	return fmt.Sprintf("%s %s.`%s`", n.Verb, n.Operator, secret.Mask(n.Path))
}

// Warnings lists what is allowed, and often a mistake.
func Warnings(p *plan.Plan) []string {
	var warnings []string
	for _, node := range p.Nodes {
		for _, in := range node.Inputs {
			if top := node.Inputs[0]; in.Marks != "" && in.Marks != top.Marks {
				warnings = append(warnings, fmt.Sprintf("%s: in %s, marks of different origins meet: those of %s and of %s. They pair up by number, or by their windows' ends",
					node.At, node.Name, top.Marks, in.Marks))
			}
		}
	}
	return append(warnings, Costs(p)...)
}

// Costs names each table that is kept for ever, and each that costs a step more than its own rows.
func Costs(p *plan.Plan) (notes []string) {
	add := func(node *plan.Node, text string) {
		name := node.Name
		var snapshot changing.Snapshot
		if node.Operator == snapshot.Operator() && node.GetSettings(&snapshot) == nil && snapshot.AtEnd { // the script has no save to name
			name = node.Output.Name
		}
		if note := node.At + ": table " + name + text; !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	for _, node := range p.Nodes {
		if node.Cost.Redoes != "" {
			add(node, ": a step works out again "+node.Cost.Redoes)
		}
		if node.Cost.FreedBy != "" {
			add(node, " keeps rows for ever; if old ones need not count, "+node.Cost.FreedBy+" would free them")
		}
	}
	return notes
}

// Text shows the plan to a person.
func Text(p *plan.Plan) string {
	var text strings.Builder
	kept := "stores nothing"
	if p.Stored {
		kept = "resumes where it stopped"
	}
	fmt.Fprintf(&text, "flow %s: %d services; %s\n", p.Name, len(p.Services), kept)
	for _, service := range Summary(p) {
		fmt.Fprintf(&text, "\n  service %s, with its log on %s\n", service.Name, service.Log)
		for _, o := range service.Details {
			fmt.Fprintf(&text, "    %s: %s (%s)\n", o.Name, o.Does, o.At)
			lines := [][2]string{
				{"reads", strings.Join(o.Inputs, ", ")}, {"waits for", o.Trigger}, {"columns", o.Columns}, {"rows", o.Rows}, {"key", o.Key},
				{"marks of", o.Marks}, {"variables", o.Variables}, {"keeps", o.State}, {"holds", o.Holds}, {"redoes", o.Redoes}, {"not split", o.Unsplit},
				{"announces", o.Announces}, {"plan", o.Plan}, {"sql", o.SQL},
			}
			for _, name := range slices.Sorted(maps.Keys(o.Lookups)) {
				lines = append(lines, [2]string{"looks up", operator.Ident(name) + " as " + o.Lookups[name]})
			}
			for _, line := range lines {
				if line[1] != "" {
					fmt.Fprintf(&text, "      %-10s %s\n", line[0], strings.ReplaceAll(line[1], "\n", "\n"+strings.Repeat(" ", 17)))
				}
			}
		}
	}
	return text.String()
}
