package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/incremental"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// replaceEvery is how often mode="complete" writes a table again, unless it prints or has a duration.
const replaceEvery = 10 * time.Second

func saveMode(save *catalog.Definition) string {
	return strings.ToLower(save.Node.Options.Text("mode"))
}

// keyOption is the option in which a save has named its key, or "".
func keyOption(save *catalog.Definition) string {
	if option := save.Spec.KeyOption; save.Node.Options.Has(option) {
		return option
	}
	return ""
}

// exit gives a save the rows that its mode asks for of a table.
func (b *builder) exit(ctx context.Context, save *catalog.Definition, table *vertex) (*vertex, error) {
	mode, option := saveMode(save), keyOption(save)
	if key := save.Node.Options.List("keyCol"); mode == "changes" && key != nil && table.endless() {
		if i := slices.IndexFunc(save.Node.PartitionBy, func(name string) bool { return !sqltree.HasName(key, name) }); i >= 0 {
			return nil, operator.BadOption("keyCol", "partitionBy %s would spread one key's changes over folders, and lose their order; "+
				"partition by columns of keyCol, or not at all", save.Node.PartitionBy[i])
		}
	}
	switch {
	case table.runningAggregate != nil:
		return table, nil // see takesUpserts
	case mode == "changes":
		return b.changes(ctx, save, table, save.Node.Options.List("keyCol"))
	case mode == "complete" && option == "" && table.endless() || save.Prints && table.Output.Changing:
		return b.snapshot(save, table)
	case !table.Output.Changing:
		return table, nil
	case mode == "update" && table.lineage.Change != logical.Upserts:
		return nil, operator.BadOption("mode", `mode="update" writes only new rows, and table %s can lose a row without another taking its place; `+
			`mode="changes" writes deletes too`, table.Name)
	case option != "" && save.Spec.Deletes:
		return b.latest(save, table, option, save.Node.Options.List(option), table.shown())
	case mode != "update" && (option == "" || table.lineage.Change != logical.Upserts):
		return nil, refuseAppend(save, table)
	}
	if err := checkKey(table, option, save.Node.Options.List(option)); err != nil {
		return nil, err
	}
	return b.leave(save, table, changing.Changelog{Columns: table.shown().Names(), OnlyRows: true}, table.shown(), incremental.Cost{Does: "the new rows"})
}

// describeUpserts tells a sink how the rows of a running aggregate replace one another, where it can act on that.
func describeUpserts(save *catalog.Definition, table *operator.Table) {
	isKeyed := keyOption(save) != ""
	table.Whole = !isKeyed && saveMode(save) == "complete"
	table.Upserts = table.Whole || isKeyed && save.Spec.Deletes
}

func refuseAppend(save *catalog.Definition, table *vertex) error {
	modes := `mode="changes" writes each insert and delete, or with keyCol="…" each key's new row`
	if table.lineage.Change == logical.Upserts {
		modes += `; mode="update" writes only new rows`
	}
	if save.Spec.Replaces {
		modes += `; mode="complete" writes the whole table again`
	}
	keep := ". Or keep the table itself, in kv with keyCol or in jdbc with idCol"
	if save.Spec.Deletes {
		modes, keep = save.Spec.KeyOption+`="…" keeps the table itself, by upserts and deletes; `+modes, ""
	}
	why := ""
	if table.whyChanging != "" {
		why = ". " + table.whyChanging
	} else if table.order != nil && !slices.ContainsFunc(table.Inputs, func(in operator.Table) bool { return in.Changing }) {
		why = ". Without its order by, it gives the same rows as they arrive"
	}
	return fmt.Errorf("the rows of table %s change as events arrive, and this save cannot take a row back. Say how to write them: %s%s%s", table.Name, modes, keep, why)
}

// leave plans the operator by which changes leave a table, for a save or for Changes.
func (b *builder) leave(d *catalog.Definition, table *vertex, settings changing.Settings, schema operator.Schema, cost incremental.Cost) (*vertex, error) {
	var v *vertex
	if node := (operator.Node{Verb: operator.Run, Operator: settings.Operator()}); d.Node.Verb == operator.Save {
		v = b.newVertex(d, nameOf(d)+"_rows", node, table)
		v.Name, v.Output.Name, v.Announces = nameOf(d), table.Output.Name, ""
	} else {
		v = b.newVertex(d, d.Name, node, table)
	}
	return v, b.stateful(v, settings, logical.Keyed(schema, logical.AppendOnly, nil), cost)
}

// changes gives those of a table as append-only rows: each one, or the last of each key in a step.
func (b *builder) changes(ctx context.Context, d *catalog.Definition, table *vertex, key []string) (*vertex, error) {
	schema, err := changing.WithOp(operator.Table{Name: table.Name, Schema: table.shown()})
	switch op := zset.Insert; {
	case err != nil:
		return nil, err
	case key != nil && table.Output.Marks == "":
		return b.latest(d, table, "keyCol", key, schema)
	case table.Output.Changing:
		return b.leave(d, table, changing.Changelog{Columns: table.shown().Names()}, schema, incremental.Cost{Does: "the inserts and deletes"})
	case key != nil:
		if _, err := changing.KeyOf(operator.Table{Name: table.Name, Schema: table.shown()}, "keyCol", key); err != nil {
			return nil, err
		}
		op = zset.Upsert
		fallthrough
	default: // so marks and datasets stay
		return b.over(ctx, d, "changes", table, fmt.Sprintf("'%s' as %s, %s", op, zset.OpColumn, table.shown().List()), "true")
	}
}

// latest gives the newest row of each key that a step has changed. If schema has only the table's own columns, it does so by weights.
func (b *builder) latest(d *catalog.Definition, table *vertex, option string, names []string, schema operator.Schema) (*vertex, error) {
	key, err := changing.KeyOf(operator.Table{Name: table.Name, Schema: table.shown()}, option, names)
	if err != nil {
		return nil, err
	}
	settings := changing.Latest{Columns: table.shown().Names(), Key: key.Names()}
	own, isKeyed := table.lineage.UniqueKey()
	settings.Stateless = !table.Output.Changing || isKeyed && !slices.ContainsFunc(own, func(name string) bool { return !slices.Contains(settings.Key, name) })
	cost := incremental.Cost{Does: "the newest row of each " + commas(settings.Key)}
	if !settings.Stateless {
		cost.Holds, cost.Bounded = "its rows, as the plan does not show that no two share that key", hasFewRows(table)
	}
	v, err := b.leave(d, table, settings, schema, cost)
	v.Output.Changing = len(schema) == len(settings.Columns)
	return v, err
}

// snapshot gives the whole table. It runs in its sink's service, so that no log carries all rows at each change.
func (b *builder) snapshot(save *catalog.Definition, table *vertex) (*vertex, error) {
	if !save.Spec.Replaces {
		return nil, operator.BadOption("mode", `mode="complete" goes to console and to files, and not to %s; mode="changes" writes each insert and delete, `+
			"and kv with keyCol, or jdbc with idCol, holds the whole table", save.Spec.Name)
	}
	settings := changing.Snapshot{Columns: table.shown().Names(), Order: table.order, AtEnd: save.Prints}
	if key, ok := table.lineage.UniqueKey(); ok { // so that a row keeps its place when it is updated
		for _, name := range key {
			if column, _ := table.Output.Schema.Find(name); table.order == nil && packed.Sortable(column.Type) {
				settings.Order = append(settings.Order, changing.Sort{Column: name, Order: packed.Order{NullsFirst: true}})
			}
		}
	}
	v, err := b.leave(save, table, settings, table.shown(), incremental.Cost{Does: "the whole table", Holds: "its rows", Bounded: hasFewRows(table)})
	v.inRegion, v.hostsSink, v.Output.Whole = false, true, true
	// The interval is set once the state has its identity, so that an edit of it keeps the rows.
	if _, isWritten := save.Written.Find("duration"); isWritten {
		settings.Every = save.Node.Options.Duration("duration")
	} else if !save.Footprint().Stdout {
		settings.Every = replaceEvery
	}
	return v, cmp.Or(err, v.SetSettings(settings))
}

// hasFewRows says that a table does not grow with its input, and so neither does a save's copy of it: it is made of one row, or of a top N.
func hasFewRows(v *vertex) bool {
	if key, ok := v.lineage.UniqueKey(); ok && len(key) == 0 {
		return true
	}
	var top changing.Top
	if v.Operator == top.Operator() && v.GetSettings(&top) == nil && len(top.Partition) == 0 {
		return true
	}
	return v.Output.Changing && len(v.inputs) > 0 && !slices.ContainsFunc(v.inputs, func(input *vertex) bool { return input.Output.Unbounded && !hasFewRows(input) })
}

// refuseChanges is for an operator that takes rows as final.
func refuseChanges(d *catalog.Definition, table *vertex) error {
	return fmt.Errorf("%s takes each row as final, and the rows of table %s change; give it the changes, which are: run %[2]s as %s.`` as changes;",
		d.Spec.Name, table.Name, changing.Changes)
}
