package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
)

// vertex is a node while it is being planned.
type vertex struct {
	*plan.Node
	def     *catalog.Definition
	inputs  []*vertex
	trigger *vertex
	// readers has a vertex for each time that the rows are read. awaited says that a trigger names it.
	readers []*vertex
	awaited bool
	// selection is set for a select.
	selection *selection
	// passesColumns is set for an operator that passes its rows on at once, and reads only these columns.
	passesColumns []string
	// follows puts the vertex in the service of its input, if it is that input's only reader.
	follows bool
	// service names the service that a helper of a select goes into otherwise.
	service string
	// idles is set for an event time that advances with the clock.
	idles bool
	// changesBy is not nil for a running aggregate, and has its keys.
	changesBy []string
}

// connect lists all that the sinks need, inputs first, and notes who reads what.
func connect(sinks []*vertex) []*vertex {
	var vertices []*vertex
	seen := map[*vertex]bool{}
	var visit func(*vertex)
	visit = func(v *vertex) {
		if seen[v] {
			return
		}
		seen[v], v.readers, v.awaited, v.From = true, nil, false, nil
		for _, input := range v.inputs {
			visit(input)
			input.readers, v.From = append(input.readers, v), append(v.From, input.ID)
		}
		if v.trigger != nil {
			visit(v.trigger)
			v.trigger.awaited, v.TriggerFrom = true, v.trigger.ID
		}
		vertices = append(vertices, v)
	}
	for _, sink := range sinks {
		visit(sink)
	}
	return vertices
}

// strict says whether a row that cannot be used stops the flow. It does if any load above says so,
// and otherwise if no load says to reject, or is unbounded.
func strict(d *catalog.Definition) bool {
	rejects := false
	for ancestor := range catalog.Lineage(append(slices.Clip(d.Inputs), &catalog.Definition{OnError: d.OnError})...) {
		if ancestor.OnError == "fail" {
			return true
		}
		rejects = rejects || ancestor.OnError == "reject"
	}
	return !rejects && !d.Unbounded()
}

// newVertex gives a node its names and its inputs.
func (b *builder) newVertex(d *catalog.Definition, name string, node operator.Node, inputs ...*vertex) *vertex {
	v := &vertex{def: d, Node: &plan.Node{Node: node, At: d.At.String()}}
	qualified := name
	for p := d.Process; p != nil; p = p.Parent {
		v.Processes = slices.Insert(v.Processes, 0, plan.Process{Name: p.Name, Call: p.Call, Serial: p.Serial})
		qualified = p.Call + "/" + qualified
	}
	v.ID = strings.ToLower(qualified)
	for n := 2; b.ids[v.ID]; n++ {
		v.ID = fmt.Sprintf("%s#%d", strings.ToLower(qualified), n)
	}
	b.ids[v.ID], v.Name, v.Announces = true, name, qualified
	v.read(inputs...)
	v.Output.Name = name
	return v
}

// helper makes a vertex that does part of a table's work, under that table's name.
func (b *builder) helper(d *catalog.Definition, role, operatorName string, inputs ...*vertex) *vertex {
	v := b.newVertex(d, d.Name+"_"+role, operator.Node{Verb: operator.Run, Operator: operatorName}, inputs...)
	v.service = strings.ToLower(strings.TrimSuffix(v.Announces, "_"+role))
	v.Name, v.Output.Name, v.Announces = d.Name, d.Name, ""
	return v
}

// read gives a vertex its inputs, and presets its output from them.
func (v *vertex) read(inputs ...*vertex) {
	v.inputs, v.Inputs = inputs, nil
	for i, input := range inputs {
		if v.Inputs = append(v.Inputs, input.Output); i == 0 {
			v.Output = input.Output
			v.Output.Name, v.Output.StreamSet, v.Output.Copied = v.Name, false, false
		}
		v.Output.Unbounded = v.Output.Unbounded || input.Output.Unbounded
	}
	v.Strict = strict(v.def)
}
