package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/logical"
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
