package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
	"github.com/tidemark/tidemark/services/query"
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
	// hashesKeys is set for the select that gives each row its partition, and picksPartition for those that each take
	// one partition's rows from it. They run in one service, so that a partition fetches no rows but its own.
	hashesKeys, picksPartition bool
	// service names the service that a helper of a select goes into otherwise.
	service string
	// splitBy is set where partitions meet whose rows would otherwise be in the order of their arrival. It names each part of their key, as [logical.Column.SplitBy] does.
	splitBy []string
	// idles is set for an event time that advances with the clock.
	idles bool
	// lineage is the key of the output and how its rows change, if the vertex is known to keep those.
	lineage logical.Properties
	// runningAggregate is the nearest one that the rows come from, which may be the vertex itself, or nil.
	runningAggregate *vertex

	// order is set for a sorted table, whose last columns are then those that it names. ranks is for [incremental.Table].
	order []changing.Sort
	ranks []string
	// isCollated says that the select gives a column with a collation, which its rows lose on their way.
	isCollated bool
	// whyChanging is for an error, if a table changes that was likely meant not to.
	whyChanging string
	// inRegion is set for a vertex that takes or gives changes. region is that of any vertex, or nil.
	inRegion bool
	region   *region
	// catchesUp is the input that must catch up after each start, before the vertex gives any rows.
	catchesUp *vertex
	// hostsSink puts the save that reads the vertex in its service.
	hostsSink bool
	digest    string
}

// relation is the name by which SQL reads a vertex.
func (v *vertex) relation() string { return v.ID + "@flow" }

// endless says that the output has neither an end nor marks.
func (v *vertex) endless() bool { return v.Output.Unbounded && v.Output.Marks == "" }

// goesRowByRow says that the vertex is a select, each of whose rows comes from one row of its only input.
func (v *vertex) goesRowByRow() bool {
	return len(v.inputs) == 1 && v.selection != nil && v.selection.Mode == query.RowByRow
}

// footprint is what the operator that the script names touches. It is empty for a helper that the planner has made.
func (v *vertex) footprint() operator.Footprint {
	if v.def.Spec == nil || v.def.Spec.Name != v.Operator {
		return operator.Footprint{}
	}
	return v.def.Spec.Footprint(&v.Node.Node)
}

// properties is what a select knows of the output, if it reads that as a stream.
func (v *vertex) properties() logical.Properties {
	p := bounded(v.Output.Schema)
	p.Stream, p.Endless, p.Change, p.Key = true, v.endless(), v.lineage.Change, v.lineage.Key
	copy(p.Columns, v.lineage.Columns)
	for i, column := range p.Columns {
		if name := column.TimeColumn(); name == "" && !v.Output.Timed || name != "" && !sqltree.HasName(v.Output.TimeColumns, name) {
			p.Columns[i].Clock = logical.Clock{}
		}
	}
	// An operator that a script names has no lineage, and passes its time columns on by name.
	for id, name := range v.Output.TimeColumns {
		field, _ := v.Output.Field(name)
		i := slices.IndexFunc(p.Columns, func(c logical.Column) bool { return field.Path != nil && c.Name == field.Path[0] })
		if i < 0 || p.Columns[i].Clock.Form != 0 {
			continue
		}
		clock := logical.Clock{ID: -1 - id, Form: logical.Instant}
		if _, isStruct := field.Type.Fields(); isStruct {
			clock.Form, clock.OfWindow = logical.WholeWindow, true
		} else if len(field.Path) > 1 {
			clock.Form, clock.Fields = logical.Nested, field.Path[1:]
		}
		p.Columns[i].Clock = clock
	}
	return p
}

// bounded is the properties of a table that is there whole.
func bounded(schema operator.Schema) (p logical.Properties) {
	for _, column := range schema {
		p.Columns = append(p.Columns, logical.Column{Name: column.Name, Type: column.Type})
	}
	return p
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
	v.Output.Name, b.made = name, append(b.made, v)
	return v
}

// helper makes a vertex that does part of a table's work, under that table's name.
func (b *builder) helper(d *catalog.Definition, role, operatorName string, inputs ...*vertex) *vertex {
	v := b.newVertex(d, nameOf(d)+"_"+role, operator.Node{Verb: operator.Run, Operator: operatorName}, inputs...)
	v.service = strings.ToLower(strings.TrimSuffix(v.Announces, "_"+role))
	v.Name, v.Output.Name, v.Announces = nameOf(d), nameOf(d), ""
	return v
}

// read gives a vertex its inputs, and presets its output from them.
func (v *vertex) read(inputs ...*vertex) {
	v.inputs, v.Inputs, v.runningAggregate = inputs, nil, nil
	for i, input := range inputs {
		v.Inputs = append(v.Inputs, input.Output)
		if i == 0 {
			v.Output = input.Output
			v.Output.Name, v.Output.StreamSet, v.Output.Copied = v.Name, false, false
		}
		v.Output.Unbounded = v.Output.Unbounded || input.Output.Unbounded
		v.whyChanging = cmp.Or(v.whyChanging, input.whyChanging)
		v.runningAggregate = cmp.Or(v.runningAggregate, input.runningAggregate)
	}
	v.Strict = strict(v.def)
}

// describe completes what people are told of a vertex's table.
func (v *vertex) describe(flow *catalog.Flow) {
	if v.IsSink() || !v.endless() {
		return
	}
	v.Cost.Rows = [...]string{logical.AppendOnly: "append-only", logical.Upserts: "changing, and never losing a key", logical.Retracts: "changing"}[v.lineage.Change]
	if key, ok := v.lineage.UniqueKey(); ok {
		v.Cost.Key = cmp.Or(commas(key), "none, as it has one row")
	}
	if v.region != nil && v.Cost.Holds != "" && flow.Parallelism > 1 {
		v.Cost.Whole = "changing tables that read one another are one service, so that each step is one answer"
	}
}
