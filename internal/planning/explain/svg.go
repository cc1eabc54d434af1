package explain

import (
	"fmt"
	"io"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/explain/diagram"
	"github.com/tidemark/tidemark/internal/planning/plan"
)

// WriteSVG draws flows: processes as boxes, rows as solid edges, triggers as dashed ones, and marked tables in colour.
func WriteSVG(w io.Writer, plans []*plan.Plan) error {
	top := frame("The script has no flow: each action is one query.")
	for i, p := range plans {
		top.Title, top.Inside = "flows", append(top.Inside, frameOf(p, fmt.Sprint(i, " ")))
	}
	if len(plans) == 1 {
		top = top.Inside[0]
	}
	return diagram.WriteSVG(w, top)
}

func frame(title string) *diagram.Box { return &diagram.Box{Label: diagram.Label{Title: title}} }

// frameOf draws a flow. The prefix tells the IDs of its nodes from those of other flows.
func frameOf(p *plan.Plan, prefix string) *diagram.Box {
	type call struct {
		around *diagram.Box
		plan.Process
	}
	flow, frames := frame("flow "+p.Name), map[call]*diagram.Box{}
	for _, node := range p.Nodes {
		box := &diagram.Box{ID: prefix + node.ID, Label: labelOf(node)}
		for _, from := range node.From {
			box.In = append(box.In, diagram.Edge{From: prefix + from})
		}
		if node.TriggerFrom != "" {
			box.In = append(box.In, diagram.Edge{From: prefix + node.TriggerFrom, Dashed: true})
		}
		around := flow
		for _, process := range node.Processes {
			key := call{around, process}
			if frames[key] == nil {
				frames[key] = frame(fmt.Sprintf("process %s as %s", process.Name, process.Call))
				around.Inside = append(around.Inside, frames[key])
				if process.Serial {
					frames[key].Title += ", serial"
				}
			}
			around = frames[key]
		}
		around.Inside = append(around.Inside, box)
	}
	return flow
}

func labelOf(n *plan.Node) diagram.Label {
	label := diagram.Label{Title: n.Name, Text: does(n), Square: n.IsSource() || n.IsSink()}
	if n.Output.Marks != "" {
		label.Notes = []string{"marks of " + n.Output.Marks}
	}
	if len(n.Output.Variables) > 0 {
		label.Notes = append(label.Notes, "with "+strings.Join(n.Output.Variables.Names(), ", "))
	}
	return label
}
