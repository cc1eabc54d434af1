package planner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/services/window"
)

// checkChanges refuses a reader of a running aggregate whose result would differ from that over a file.
// Rows can be replaced by their key, and nothing can take one back yet.
func checkChanges(v *vertex) error {
	aggregate := v.runningAggregate
	switch {
	case aggregate == nil || aggregate == v:
		return nil
	case v.IsSink():
		return checkKeyedSave(v, aggregate)
	case v.lineage.Change == logical.Upserts:
		return nil
	}
	return fmt.Errorf("%s is a running aggregate, whose rows change, so only projections that keep its key can follow, and filters and joins on that key; "+
		"having, or any other filter or group by over its results, would have to take rows back. %s", aggregate.Name, overStoredRows)
}

// checkKeyedSave makes sure that whoever gets the rows can tell which of them replace one another.
func checkKeyedSave(sink, aggregate *vertex) error {
	table, option := sink.inputs[0].lineage, keyOption(sink)
	key := slices.DeleteFunc(slices.Clone(table.Columns), func(c logical.Column) bool { return c.Varies })
	if mode := saveMode(sink); option == "" && mode != "update" && mode != "complete" {
		return fmt.Errorf(`%s is a running aggregate, whose rows change as events arrive; save it to kv, upsert it with idCol, or write each change with where mode="update", `+
			"as in: save append %s as console.`` where mode=\"update\";", aggregate.Name, sink.Inputs[0].Name)
	}
	if option != "" {
		key = nil
		for _, name := range sink.Options.List(option) {
			column, ok := table.Column(name)
			if !ok || column.Varies {
				return fmt.Errorf("%s names %s, which changes with the running aggregate %s; name the columns of its key", option, name, aggregate.Name)
			}
			key = append(key, column)
		}
	}
	for _, part := range table.Key.Parts {
		if slices.ContainsFunc(key, func(c logical.Column) bool { return c.KeyPart == part }) {
			continue
		}
		advice := "; keep the whole key"
		if i := slices.IndexFunc(key, func(c logical.Column) bool { return slices.Contains(c.MadeOf, part) }); i >= 0 {
			advice = fmt.Sprintf(": the column %s is worked out from it, and may be the same for two groups; "+
				"keep the key as it is beside that column, or put the column's expression in the group by", key[i].Name)
		}
		return fmt.Errorf("the rows of the running aggregate %s could not be told apart, as %s lacks its key %s%s",
			aggregate.Name, cmp.Or(option, sink.Inputs[0].Name), part, advice)
	}
	return nil
}

// keyOption is the option in which a save has named its key, or "".
func keyOption(sink *vertex) string {
	if option := sink.def.Spec.KeyOption; sink.Options.Has(option) {
		return option
	}
	return ""
}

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
