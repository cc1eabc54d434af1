package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/services/window"
)

// A running aggregate over append-only rows gives only its groups' new rows, for as long as all that read it can
// tell by their key which old ones they replace. That is cheaper than changes, which would carry the old rows too.

// takesUpserts says whether a vertex gives the same as over a file, if it reads such an aggregate. For mode="complete" it has that give all its rows.
func takesUpserts(v *vertex) bool {
	switch aggregate := v.runningAggregate; {
	case aggregate == nil || aggregate == v:
		return true
	case !v.IsSink():
		return v.lineage.Change == logical.Upserts
	}
	mode, option := saveMode(v.def), keyOption(v.def)
	if mode == "changes" || option == "" && mode != "update" && mode != "complete" {
		return false
	}
	return checkKey(v.inputs[0], option, v.Options.List(option)) == nil && (mode != "complete" || option != "" || givesAllGroups(v))
}

// checkKey makes sure that whoever gets only the new rows of a table can tell which ones they replace.
// option, if it is not "", names the columns that it goes by.
func checkKey(v *vertex, option string, names []string) error {
	table := v.lineage
	key := slices.DeleteFunc(slices.Clone(table.Columns), func(c logical.Column) bool { return c.Varies })
	if option != "" {
		key = nil
		for _, name := range names {
			column, ok := table.Column(name)
			if !ok || column.Varies {
				return fmt.Errorf("%s names %s, which changes in a row of %s; name the columns of its key", option, name, v.Name)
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
		return fmt.Errorf(`the rows of %s could not be told apart, as %s lacks its key %s%s. Or else send old rows too, with mode="changes"`,
			v.Name, cmp.Or(option, "it"), part, advice)
	}
	return nil
}

// givesAllGroups has the running aggregate before a console emit every group after each change, if nothing else reads it.
func givesAllGroups(sink *vertex) bool {
	aggregate := sink.runningAggregate
	for v := sink.inputs[0]; v != aggregate; v = v.inputs[0] {
		if len(v.readers) > 1 || len(v.inputs) == 0 {
			return false
		}
	}
	var grouping window.Grouping
	if !sink.footprint().Stdout || len(aggregate.readers) > 1 || aggregate.Operator != window.Aggregate || aggregate.GetSettings(&grouping) != nil {
		return false
	}
	grouping.Complete = true
	return aggregate.SetSettings(grouping) == nil
}

// deleteFailedRows is for a select between a running aggregate and keyed sinks. A row that fails there, or that a sink
// refuses, then leaves its key no row, as it does in any changing table. The select must pass the sinks' whole keys on as they are.
func deleteFailedRows(v *vertex) {
	if v.runningAggregate == nil || v.selection == nil || len(v.inputs) != 1 {
		return
	}
	from, offered := map[string]string{}, v.inputs[0].lineage.Columns
	for _, sink := range v.readers {
		if !sink.IsSink() || !sink.def.Spec.Deletes || keyOption(sink.def) == "" {
			return
		}
		for _, name := range sink.Options.List(keyOption(sink.def)) {
			column, _ := v.lineage.Column(name)
			i := slices.IndexFunc(offered, func(c logical.Column) bool { return c.KeyPart == column.KeyPart })
			if i < 0 || column.KeyPart == "" {
				return
			}
			from[column.Name] = offered[i].Name
		}
	}
	v.selection.KeyFrom, v.Output.Changing = from, true
	for _, sink := range v.readers {
		sink.Inputs[0].Changing = true
	}
}

func commas(names []string) string { return strings.Join(names, ", ") }
