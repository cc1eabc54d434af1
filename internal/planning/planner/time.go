package planner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/window"
)

// timed gives a table the event time that its definition declares, if any. A bounded table only
// gets the column: all its rows are there, so none is late.
func (b *builder) timed(d *catalog.Definition, input *vertex) (*vertex, error) {
	if d.Time == nil {
		return input, nil
	}
	if input.Output.Changing {
		return nil, fmt.Errorf("the rows of table %s change, so it has no event time; put eventTime on its load, or on its changes: run %[1]s as Changes.`` as changes;", input.Name)
	}
	column, err := input.Output.Field(d.Time.Column)
	if err == nil && column.Type != operator.Timestamp && column.Type != operator.LocalTimestamp {
		declared := operator.Timestamp
		for _, name := range slices.Backward(column.Path[1:]) {
			declared = operator.Schema{{Name: name, Type: declared}}.Struct()
		}
		err = fmt.Errorf(`the event time %s is a %s, and must be a timestamp; declare it so with schema="%s %s, …", and epochUnit if it is a number`,
			column.Name, column.Type.Spark(), column.Path[0], declared.Spark())
	}
	if err != nil {
		return nil, &operator.OptionError{Name: "eventTime", Err: err}
	}
	if !input.Output.Unbounded {
		input.Output.TimeColumns = []string{column.Name}
		return input, nil
	}
	v := b.helper(d, "time", window.EventTime, input)
	v.Output.Timed, v.Output.TimeColumns = true, []string{column.Name}
	v.passesColumns, v.follows, v.idles = column.Path[:1], true, d.Time.Idle > 0
	clock := window.Clock{Column: column.Name, Delay: d.Time.Delay, MaxAhead: d.Time.MaxAhead, Idle: d.Time.Idle}
	for _, source := range sourcesOf(input) {
		source.Output.Timed, clock.Stamped = true, true
		clock.Subjects = append(clock.Subjects, source.footprint().Subjects...)
	}
	return v, v.SetSettings(clock)
}

// sourcesOf finds the source, or its partitions, whose rows reach a vertex one by one with the time they were stored.
func sourcesOf(v *vertex) []*vertex {
	for v.goesRowByRow() || len(v.inputs) == 1 && isCopy(v) {
		v = v.inputs[0]
	}
	switch {
	case len(v.inputs) == 0:
		return []*vertex{v}
	case v.Operator == window.Gather && len(v.inputs[0].inputs) == 0:
		return v.inputs
	}
	return nil
}

func isCopy(v *vertex) bool { return copies(v.Operator) }

func copies(operatorName string) bool {
	return operatorName == "StreamCopy" || operatorName == "DatasetCopy"
}

// inheritedTime finds, for a bounded query that is run whole, the time columns above it that it still has.
func inheritedTime(d *catalog.Definition, schema operator.Schema) (names []string) {
	for ancestor := range catalog.Lineage(d) {
		if ancestor.Time == nil {
			continue
		}
		if column, err := (operator.Table{Schema: schema}).Field(ancestor.Time.Column); err == nil {
			names = append(names, column.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// checkIdle refuses idle where it cannot work: only its own service knows that a source is silent.
func checkIdle(vertices []*vertex, services []*plan.Service) error {
	for _, v := range vertices {
		if !v.idles {
			continue
		}
		sources := sourcesOf(v.inputs[0])
		together := func(s *plan.Service) bool {
			return slices.Contains(s.Nodes, v.ID) && slices.Contains(s.Nodes, sources[0].ID)
		}
		if sources == nil || !slices.ContainsFunc(services, together) {
			return v.def.Fail(errors.New("idle needs to see its source fall silent; put eventTime and idle on the load"))
		}
	}
	return nil
}
