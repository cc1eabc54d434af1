package files

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/cells"
)

// partColumn is the index of a row's file among the parts that are read.
const partColumn = operator.HiddenPrefix + "part"

// reading is the rows of some parts, before their values are checked.
type reading struct {
	// from is a relation with a partColumn.
	from  string
	cells []cell
	// malformed is a condition for a row that cannot be used at all, or "".
	malformed string
}

// cell holds the expressions for one column.
type cell struct {
	// value is NULL where the cell does not fit.
	value string
	// text is the cell as the file spells it, or "" if it always fits.
	text string
	// misfit is true where the cell does not fit.
	misfit string
}

// textCell reads text as a type. Nothing but spaces is NULL.
func textCell(text string, t operator.Type, style cells.Style) cell {
	if t == operator.String {
		return cell{value: text}
	}
	return cell{value: style.Parse(text, t), text: text, misfit: "trim(" + text + ") <> ''"}
}

// table is some files as one query.
type table struct {
	*load
	reading
	parts []part
	shape shape
}

func (l *load) newTable(ctx context.Context, parts []part, found shape) (*table, error) {
	t := &table{load: l, parts: parts, shape: found}
	if len(parts) == 0 {
		return t, nil
	}
	var err error
	if t.reading, err = l.read(ctx, parts, found); err != nil {
		return nil, l.blame(ctx, parts, err)
	}
	partitioned := partitionColumns(parts)
	for i, column := range found.Columns {
		if !containsFold(partitioned, column.Name) {
			continue
		}
		if t.cells[i], err = t.partitionCell(ctx, column, t.cells[i]); err != nil {
			return nil, err
		}
	}
	if i := slices.IndexFunc(found.Columns, t.checksOp); i >= 0 && t.cells[i].text == "" {
		op := t.cells[i].value
		t.cells[i] = cell{value: "case when not " + zset.IsUnknownOp(op) + " then " + op + " end", text: op, misfit: op + " is not null"}
	}
	return t, nil
}

// checksOp says that a column is the one in which the files themselves say what each row does.
func (t *table) checksOp(column operator.Column) bool {
	options := t.node.Options
	return zset.IsOpColumn(column) && column.Type == operator.String && options.Has(zset.KeyOption) && !options.Has(zset.EnvelopeOption)
}

// partitionCell takes a column from the names of folders, and from inFile for the files that lie in none.
func (t *table) partitionCell(ctx context.Context, column operator.Column, inFile cell) (cell, error) {
	values := partitionValues(t.parts, column.Name)
	c := textCell(values+"["+partColumn+" + 1]", column.Type, cells.Style{})
	if c.text != "" {
		// A check of each row would keep filters from skipping files.
		var needsCheck bool
		each := textCell("v", column.Type, cells.Style{})
		query := fmt.Sprintf("select count(*) > 0 from (select unnest(%s) as v) where (%s) is null and %s", values, each.value, each.misfit)
		if err := t.DB.QueryRowContext(ctx, query).Scan(&needsCheck); err != nil {
			return c, err
		}
		if !needsCheck {
			c = cell{value: c.value}
		}
	}
	if !slices.ContainsFunc(t.parts, func(p part) bool { _, ok := p.partition(column.Name); return !ok }) {
		return c, nil
	}
	inFolder := t.perPart(func(p part) string { _, ok := p.partition(column.Name); return strconv.FormatBool(ok) })
	either := func(a, b, otherwise string) string {
		return fmt.Sprintf("(case when %s then %s else %s end)", inFolder, cmp.Or(a, otherwise), cmp.Or(b, otherwise))
	}
	both := cell{value: either(c.value, inFile.value, "")}
	if c.text != "" || inFile.text != "" {
		both.text, both.misfit = either(c.text, inFile.text, "null"), either(c.misfit, inFile.misfit, "false")
	}
	return both, nil
}

// query selects the columns and the extra expressions. A value that does not fit raises an error,
// but only if its column is read.
func (t *table) query(unused []string, extra ...string) string {
	if len(t.parts) == 0 {
		return t.schema(t.shape).Empty()
	}
	var values []string
	for i, column := range t.shape.Columns {
		value := t.cells[i].value
		if slices.Contains(unused, column.Name) {
			value = "null::" + string(column.Type)
		} else if t.cells[i].text != "" {
			value = fmt.Sprintf("coalesce(%s, case when %s then error(%s) end)", value, t.cells[i].misfit, operator.Literal(t.misfitError(column)))
		}
		values = append(values, value+" as "+operator.Ident(column.Name))
	}
	if t.node.Options.Bool("metadata") {
		values = append(values, t.perPart(func(p part) string { return pathLiteral(filepath.Base(p.name())) })+" as "+streamName)
	}
	query := "select " + strings.Join(append(values, extra...), ", ") + " from " + t.from
	if t.malformed != "" {
		query += fmt.Sprintf(" where case when %s then error(%s) else true end", t.malformed, operator.Literal(t.malformedError()))
	}
	return query
}

// hidden is the columns that a flow needs beside the table's own.
func (t *table) hidden() []string {
	var before int64
	// Where a file has one row to a line, the line follows from the row's number.
	shift := t.perPart(func(p part) string {
		first, regular := p.lines.regular()
		defer func() { before += p.lines.rows }()
		if !regular {
			return "null::bigint"
		}
		return strconv.FormatInt(p.excerpt.lineInFile(first)-before-1, 10)
	})
	line := "null"
	if before > 0 {
		line = "row_number() over () + " + shift
	}
	return []string{
		t.perPart(func(p part) string { return strconv.FormatInt(p.dataset, 10) }) + "::bigint as " + operator.DatasetColumn,
		batch.Origin(t.perPart(func(p part) string { return pathLiteral(p.name()) }), "("+line+")", true),
	}
}

// perPart is an expression that has a constant for each file.
func (t *table) perPart(constant func(part) string) string {
	return listOf(t.parts, constant) + "[" + partColumn + " + 1]"
}

func listOf(parts []part, constant func(part) string) string {
	items := make([]string, len(parts))
	for i, p := range parts {
		items[i] = constant(p)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// pathLiteral is a name as text, which a file's name need not be.
func pathLiteral(name string) string { return operator.Literal(strings.ToValidUTF8(name, "\uFFFD")) }

// scanAll reads parts in order, each run of like ones with one call of a DuckDB reader.
// selection gives the select list for a run from its first part.
func scanAll(function string, parts []part, selection func(part) string) string {
	var scans []string
	for start, end := 0, 0; start < len(parts); start = end {
		first := parts[start]
		for end < len(parts) && parts[end].options == first.options && slices.Equal(parts[end].columns, first.columns) {
			end++
		}
		sources := listOf(parts[start:end], func(p part) string { return operator.Literal(p.source) })
		scans = append(scans, fmt.Sprintf("select file_index::bigint + %d as %s, %s from %s(%s, hive_partitioning = false, %s)",
			start, partColumn, selection(first), function, sources, first.options))
	}
	return unionAll(scans)
}

// unionAll is a relation of the rows of each query in turn. It nests them by halves, as a long chain is too deep for DuckDB.
func unionAll(queries []string) string {
	if half := len(queries) / 2; half > 8 {
		queries = []string{unionAll(queries[:half]), unionAll(queries[half:])}
	}
	return "(" + strings.Join(queries, " union all ") + ")"
}
