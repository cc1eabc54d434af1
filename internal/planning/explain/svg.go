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
	top := &diagram.Frame{Title: "The script has no flow: each action is one query."}
	for _, p := range plans {
		top.Title, top.Frames = "flows", append(top.Frames, frameOf(p))
	}
	if len(plans) == 1 {
		top = top.Frames[0]
	}
	return diagram.WriteSVG(w, top)
}

func frameOf(p *plan.Plan) *diagram.Frame {
	type call struct {
		around *diagram.Frame
		plan.Process
	}
	flow := &diagram.Frame{Title: "flow " + p.Name}
	frames, drawn := map[call]*diagram.Frame{}, map[string]*diagram.Node{}
	for _, node := range p.Nodes {
		box := boxOf(node)
		for _, from := range node.From {
			box.In = append(box.In, diagram.Edge{From: drawn[from]})
		}
		if node.TriggerFrom != "" {
			box.In = append(box.In, diagram.Edge{From: drawn[node.TriggerFrom], Dashed: true})
		}
		frame := flow
		for _, process := range node.Processes {
			key := call{frame, process}
			if frames[key] == nil {
				frames[key] = &diagram.Frame{Title: fmt.Sprintf("process %s as %s", process.Name, process.Call)}
				if frame.Frames = append(frame.Frames, frames[key]); process.Serial {
					frames[key].Title += ", serial"
				}
			}
			frame = frames[key]
		}
		frame.Nodes, drawn[node.ID] = append(frame.Nodes, box), box
	}
	return flow
}

func boxOf(n *plan.Node) *diagram.Node {
	box := &diagram.Node{Title: n.Name, Text: does(n), Square: n.IsSource() || n.IsSink()}
	if n.Output.Marks != "" {
		box.Notes = []string{"marks of " + n.Output.Marks}
	}
	if len(n.Output.Variables) > 0 {
		box.Notes = append(box.Notes, "with "+strings.Join(n.Output.Variables.Names(), ", "))
	}
	return box
}
