package planner

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/services/window"
)

func saveMode(sink *vertex) string { return strings.ToLower(sink.Options.Text("mode")) }

// planComplete gives a save of a stream with mode="complete" the whole table after each change, or refuses it.
func planComplete(sink *vertex) error {
	const otherModes = `mode="update" writes the rows that change, and kv with keyCol, or jdbc with idCol, holds the whole table`
	aggregate, shared := sink.runningAggregate, false
	for v := sink.inputs[0]; v != aggregate && len(v.inputs) > 0; v = v.inputs[0] {
		shared = shared || len(v.readers) > 1
	}
	switch {
	case aggregate == nil:
		return fmt.Errorf(`mode="complete" is for a running aggregate, a group by without a window. The rows of %s never change, `+
			"so leave the mode out, and each is written once", sink.Inputs[0].Name)
	case keyOption(sink) != "":
		return nil // the upserts add up to it
	case !sink.footprint().Stdout:
		return fmt.Errorf(`mode="complete" goes to console only, and not to %s; %s`, sink.Operator, otherModes)
	case shared || len(aggregate.readers) > 1:
		return fmt.Errorf(`mode="complete" needs the running aggregate %s to itself, and another statement reads it too; `+
			"repeat its select under another name for this save. Or else, %s", aggregate.Name, otherModes)
	case aggregate.Operator != window.Aggregate:
		return errors.New(`mode="complete" cannot be split by set parallelism; ` + otherModes)
	}
	var grouping window.Grouping
	if err := aggregate.GetSettings(&grouping); err != nil {
		return err
	}
	grouping.Complete = true
	return aggregate.SetSettings(grouping)
}
