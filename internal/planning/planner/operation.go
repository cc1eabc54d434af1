package planner

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/mark"
	"github.com/tidemark/tidemark/services/window"
)

// operation plans a load, a run or a save.
func (b *builder) operation(ctx context.Context, d *catalog.Definition) (*vertex, error) {
	inputs := make([]*vertex, len(d.Inputs))
	for i, input := range d.Inputs {
		var err error
		if inputs[i], err = b.vertex(ctx, input); err != nil {
			return nil, err
		}
	}
	if err := b.adapt(ctx, d, inputs); err != nil {
		return nil, err
	}
	var trigger *vertex
	if d.Trigger != nil && !d.Trigger.Done {
		var err error
		if trigger, err = b.vertex(ctx, d.Trigger); err != nil {
			return nil, err
		}
	} else if d.Trigger != nil && len(inputs) > 0 && inputs[0].Output.Marks != "" {
		return nil, operator.BadOption("trigger", "the trigger %s can never fire for the marks of %s, as it saves a table without marks; let both come from one AddWaterMark",
			d.Awaits, inputs[0].Name)
	}
	isWait := d.Spec.Name == mark.WaitFor
	if isWait && d.Trigger != nil && trigger == nil {
		return inputs[0], nil // it has fired already
	}
	if trigger != nil && len(inputs) > 0 && !isWait {
		wait, err := b.internal(ctx, d, nameOf(d)+"_waits", mark.WaitFor, nil, inputs[0], trigger)
		if err != nil {
			return nil, err
		}
		inputs[0], trigger = wait, nil
	}
	v := b.newVertex(d, nameOf(d), d.Node, inputs...)
	if d.Name == "" {
		v.Announces = ""
	}
	if v.IsSink() && v.runningAggregate != nil {
		describeUpserts(d, &v.Inputs[0])
	}
	if err := b.translateOptions(ctx, v, d.Spec); err != nil {
		return nil, err
	}
	if isCopy(v) {
		v.lineage, v.order, v.inRegion = inputs[0].lineage, inputs[0].order, v.Output.Changing
	}
	spec := d.Spec
	if spec.Name == mark.Add && v.Options.Has("window") {
		var err error
		if spec, err = b.Registry.Find(operator.Run, window.Marks); err != nil {
			return nil, err
		}
		v.Operator = spec.Name
	}
	return v, b.plan(ctx, v, spec, trigger)
}

// adapt gives an operator its inputs in a form that it can take, or refuses one.
func (b *builder) adapt(ctx context.Context, d *catalog.Definition, inputs []*vertex) (err error) {
	if d.Node.Verb == operator.Save {
		inputs[0], err = b.exit(ctx, d, inputs[0])
		return err
	}
	for _, input := range inputs {
		if input.Output.Changing && !copies(d.Spec.Name) {
			return refuseChanges(d, input)
		}
	}
	return nil
}

// internal plans an operator that the script implies, and that nothing announces.
func (b *builder) internal(ctx context.Context, d *catalog.Definition, name, operatorName string, options operator.Options, input, trigger *vertex) (*vertex, error) {
	spec, err := b.Registry.Find(operator.Run, operatorName)
	if err != nil {
		return nil, err
	}
	v := b.newVertex(d, name, operator.Node{Verb: operator.Run, Operator: spec.Name, Options: options}, input)
	v.Announces, v.Output.Name = "", input.Output.Name
	return v, b.plan(ctx, v, spec, trigger)
}

// plan lets an operator check its node and describe its output.
func (b *builder) plan(ctx context.Context, v *vertex, spec *operator.Spec, trigger *vertex) error {
	if spec.Source == nil && spec.Operator == nil && spec.Sink == nil {
		return fmt.Errorf("%s works on a bounded table without marks only, and cannot be part of a flow; save to parquet, and load that in a later run", spec.Name)
	}
	v.trigger = trigger
	if trigger != nil {
		v.Trigger = new(trigger.Output)
		v.Output.Unbounded = v.Output.Unbounded || trigger.Output.Unbounded
	}
	if spec.Source != nil {
		v.Output.Unbounded = v.def.Unbounded()
	}
	if spec.Plan == nil {
		return nil
	}
	if b.previous != nil {
		v.Previous = predecessor(b.previous, v.Node)
	}
	// Marks are named after the node that makes them, so it goes by its unique name here.
	name := v.Name
	v.Name = v.ID
	err := spec.Plan(ctx, b.Env, &v.Node.Node)
	v.Name, v.Previous = name, nil
	if err != nil {
		return err
	}
	for _, column := range v.Output.Schema {
		if strings.HasPrefix(strings.ToLower(column.Name), operator.HiddenPrefix) && v.order == nil {
			return fmt.Errorf("column %s cannot be in a flow, where names that begin with %s are reserved; rename it", column.Name, operator.HiddenPrefix)
		}
	}
	if len(v.Output.Schema) == 0 && !v.IsSink() {
		return fmt.Errorf("%s gives table %s no columns", spec.Name, v.Name)
	}
	return nil
}

// predecessor finds the node whose inferred types a node that is being planned should keep.
func predecessor(p *plan.Plan, node *plan.Node) *operator.Node {
	var found *operator.Node
	for _, old := range p.Nodes {
		if old.Verb == node.Verb && old.Operator == node.Operator && cmp.Or(old.Listed, old.Path) == node.Path && (old.ID == node.ID || found == nil && node.Path != "") {
			found = &old.Node
		}
	}
	return found
}
