package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/cells"
)

// shape is a table's columns. A flow keeps it with its plan.
type shape struct {
	Columns operator.Schema `json:"columns"`
	// Layouts has the date layouts that were inferred, by column.
	Layouts map[string][]string `json:"layouts,omitempty"`
	// madeUp says that no file had any columns.
	madeUp bool
	// widenedBy names two files that differ in a column's type, by column.
	widenedBy map[string]string
}

// noColumns stands in for the columns of files that are empty: a table needs one.
var noColumns = operator.Schema{{Name: "value", Type: operator.String}}

// shapeOf is the declared or inferred columns, then those of partition folders.
func (l *load) shapeOf(ctx context.Context, parts []part) (found shape, err error) {
	found.Columns = l.node.Options.Schema("schema")
	if found.Columns == nil && len(parts) > 0 {
		if found, err = l.infer(ctx, parts); err != nil {
			return found, l.blame(ctx, parts, err)
		}
	}
	if found.Columns == nil {
		found.Columns, found.madeUp = slices.Clone(l.columnsOfNothing()), true
	}
	if l.readsOps() {
		found.Columns = zset.WithOpColumn(found.Columns)
	}
	for _, name := range partitionColumns(parts) {
		if _, ok := found.Columns.Find(name); ok {
			continue
		}
		values := "(select unnest(" + partitionValues(parts, name) + ") as v)"
		guesses, err := cells.Style{}.Infer(ctx, l.DB, values, []string{"v"})
		if err != nil {
			return found, err
		}
		// Two folders, such as 1.1 and 1.10, must not become one value, nor an empty name NULL.
		var merges bool
		query := fmt.Sprintf("select count(distinct v) > count(distinct %s) from %s", cells.Style{}.Parse("v", guesses[0].Type), values)
		if err := l.DB.QueryRowContext(ctx, query).Scan(&merges); err != nil {
			return found, err
		}
		if merges || guesses[0].Unsettled || guesses[0].Layouts != nil {
			guesses[0].Type = operator.String
		}
		found.Columns = append(found.Columns, operator.Column{Name: name, Type: guesses[0].Type})
	}
	for _, column := range found.Columns {
		if strings.HasPrefix(strings.ToLower(column.Name), operator.HiddenPrefix) {
			return found, fmt.Errorf(`%s has a column %s, and names that start with %s are reserved; list the others in schema="…"`,
				l.node.Path, column.Name, operator.HiddenPrefix)
		}
	}
	if l.node.Options.Bool("metadata") {
		found.Columns = slices.DeleteFunc(found.Columns, func(c operator.Column) bool { return strings.EqualFold(c.Name, streamName) })
	}
	return found, nil
}

// readsOps says that the load is keyed, and that its files name their columns, so that any of them may have one that says what each row does.
func (l *load) readsOps() bool {
	table, isGrid := l.reader.(interface{ hasHeader() bool })
	return l.node.Options.Has(zset.KeyOption) && (!isGrid || table.hasHeader())
}

// mayLack says that a file without a column is nothing to warn of.
func (l *load) mayLack(column operator.Column) bool { return l.readsOps() && zset.IsOpColumn(column) }

// columnsOfNothing is what a save of no rows noted in the folder, or else noColumns.
func (l *load) columnsOfNothing() operator.Schema {
	if note, err := os.ReadFile(filepath.Join(l.path, columnsNote)); err == nil && l.path != "" {
		if columns, err := operator.ParseSchema(string(note)); err == nil {
			return columns
		}
	}
	return noColumns
}

func (l *load) schema(found shape) operator.Schema {
	if l.node.Options.Bool("metadata") {
		return append(slices.Clip(found.Columns), operator.Column{Name: streamName, Type: operator.String})
	}
	return found.Columns
}

// readsAsBefore says whether the stored flow's types still apply.
func (l *load) readsAsBefore() bool {
	before := l.node.Previous
	return before != nil && before.Path == l.node.Path && before.Options.Has(zset.KeyOption) == l.node.Options.Has(zset.KeyOption) && !slices.ContainsFunc(typingOptions, func(name string) bool {
		return before.Options[name] != l.node.Options[name]
	})
}

// shapeForFlow passes over bad files, which the flow will reject when it comes to them.
func (l *load) shapeForFlow(ctx context.Context) (shape, error) {
	watched := isWatched(l.node)
	if watched && l.node.Options.Has("schema") {
		return l.shapeOf(ctx, nil)
	}
	defer l.ownScratch()()
	var bad error
	parts, err := l.openAll(ctx, func(err error) error {
		bad = cmp.Or(bad, err)
		return nil
	})
	if err != nil {
		return shape{}, err
	}
	found, err := l.shapeOf(ctx, parts)
	for errors.As(err, new(*fileError)) && len(parts) > 1 {
		culprit, _ := errors.AsType[*fileError](err)
		parts = slices.DeleteFunc(parts, func(p part) bool { return p.path == culprit.path })
		found, err = l.shapeOf(ctx, parts)
	}
	_, isText := l.reader.(textReader)
	switch {
	case err != nil || len(parts) > 0 && !found.madeUp || isText || l.node.Options.Has("schema"):
		for i, column := range found.Columns {
			if column.Type == operator.Integer && watched && l.node.Options.Bool("inferSchema") {
				found.Columns[i].Type = operator.BigInt // room for the files that are yet to come
			}
		}
		return found, err
	case bad != nil:
		return found, bad
	case watched:
		return found, fmt.Errorf(`%s has no rows yet to take the columns from; declare them, as in schema="id bigint, name string"`, l.node.Path)
	}
	return found, nil
}

// keepPlanned gives Parquet columns the types that a running flow was planned with. Each value is checked against them.
func (l *load) keepPlanned(found shape) {
	if _, isParquet := l.reader.(*parquetReader); !isParquet || l.node.Options.Has("schema") {
		return
	}
	for i, column := range found.Columns {
		if planned, ok := l.node.Output.Schema.Find(column.Name); ok {
			found.Columns[i].Type = planned.Type
		}
	}
}
