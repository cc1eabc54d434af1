package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/parquetfile"
)

// mostLayouts bounds what a watched folder's reader remembers.
const mostLayouts = 1000

// parquetReader converts the columns of each file on its own. DuckDB would cast them to a common type first, which rounds.
type parquetReader struct {
	load *load
	// layouts saves asking DuckDB about each file.
	layouts map[string]*layout
}

// layout is the columns of Parquet files that are alike.
type layout struct{ columns []storedColumn }

func newParquetReader(l *load) (reader, error) {
	return &parquetReader{load: l, layouts: map[string]*layout{}}, nil
}

func (*parquetReader) line(part, int64) int64 { return 0 }

func (r *parquetReader) open(ctx context.Context, f file) (p part, err error) {
	p.file = f
	if f.Size == 0 {
		return p, nil
	}
	opened, err := os.Open(f.path)
	if err != nil {
		return p, f.undecodable(0, err)
	}
	defer func() { _ = opened.Close() }()
	footer, err := parquetfile.ReadFooter(opened, f.Size)
	if err != nil {
		return p, f.undecodable(0, err)
	}
	if footer.NeedsRecoding {
		p.source = r.load.scratch(4 * f.Size)
		err = writeFile(p.source, func(out io.Writer) error { return footer.Recode(out, opened) })
		if err != nil && !errors.As(err, new(*fs.PathError)) {
			err = f.undecodable(0, err)
		}
	} else {
		p.source, err = r.load.inPlace(f)
	}
	p.layout = r.layouts[footer.Layout]
	if err != nil || p.layout != nil {
		return p, err
	}
	columns, err := r.load.DB.Describe(ctx, "from "+parquetScan([]part{p}))
	if err != nil {
		return p, unreadable(ctx, p, err)
	}
	if len(r.layouts) == mostLayouts {
		clear(r.layouts)
	}
	p.layout = &layout{storedColumns(columns, footer.Leaves)}
	r.layouts[footer.Layout] = p.layout
	return p, nil
}

// parquetScan reads files whose columns do not clash. Statistics leave NaN out, so they say nothing of it.
func parquetScan(parts []part, options ...string) string {
	differ := slices.ContainsFunc(parts, func(p part) bool { return p.layout != parts[0].layout })
	options = append(options, "hive_partitioning = false", "can_have_nan = true", "union_by_name = "+strconv.FormatBool(differ))
	return fmt.Sprintf("read_parquet(%s, %s)", listOf(parts, func(p part) string { return operator.Literal(p.source) }), strings.Join(options, ", "))
}

// clashError names two files whose types for a column cannot be widened.
type clashError string

func (e clashError) Error() string {
	return string(e) + `; no type holds both, so load them apart, or choose one with schema="…"`
}

func (r *parquetReader) infer(ctx context.Context, parts []part) (shape, error) {
	found := shape{widenedBy: map[string]string{}}
	var typedBy []string // the file that gave each column its type
	seen := map[*layout]bool{}
	for _, p := range parts {
		if seen[p.layout] {
			continue
		}
		seen[p.layout] = true
		for _, stored := range p.layout.columns {
			own, i := stored.scriptType(), indexOf(found.Columns, stored.Name)
			if i < 0 {
				found.Columns, typedBy = append(found.Columns, operator.Column{Name: stored.Name, Type: own}), append(typedBy, p.path)
				continue
			}
			column := &found.Columns[i]
			both := fmt.Sprintf("column %s is %s in %s, and %s in %s", column.Name, column.Type.Spark(), typedBy[i], own.Spark(), p.path)
			wider, ok := widen(column.Type, own)
			if !ok {
				return found, clashError(both)
			}
			if column.Type != own {
				found.widenedBy[column.Name] = both
			}
			if column.Type != wider {
				column.Type, typedBy[i] = wider, p.path
			}
		}
	}
	if !slices.ContainsFunc(found.Columns, func(c operator.Column) bool { return c.Type.IsNested() }) {
		return found, nil
	}
	// Types are compared as text, so they must be in DuckDB's spelling.
	var err error
	found.Columns, err = r.load.DB.Describe(ctx, found.Columns.Empty())
	return found, err
}

// run is neighbouring files that one scan can read, as no column of theirs is stored in two ways.
type run struct {
	parts   []part
	start   int
	columns []storedColumn
}

func runsOf(parts []part) (runs []*run) {
	var fitting map[*layout]bool
	for i, p := range parts {
		if !fitting[p.layout] && (i == 0 || !runs[len(runs)-1].add(p.layout)) {
			runs, fitting = append(runs, &run{start: i, columns: slices.Clone(p.layout.columns)}), map[*layout]bool{}
		}
		last := runs[len(runs)-1]
		fitting[p.layout], last.parts = true, parts[last.start:i+1]
	}
	return runs
}

// add takes in a layout's columns, unless one of them clashes.
func (r *run) add(l *layout) bool {
	columns := r.columns
	for _, column := range l.columns {
		if known, ok := findStored(r.columns, column.Name); !ok {
			columns = append(columns, column)
		} else if known.Type != column.Type || !slices.Equal(known.leaves, column.leaves) {
			return false
		}
	}
	r.columns = columns
	return true
}

// scan is a relation t of the run's rows, and the expression for their partColumn.
func (r *run) scan() (from, index string) {
	if _, taken := findStored(r.columns, "file_index"); !taken {
		return parquetScan(r.parts) + " t", fmt.Sprintf("file_index::bigint + %d", r.start)
	}
	const name = operator.HiddenPrefix + "file"
	sources := listOf(r.parts, func(p part) string { return operator.Literal(p.source) })
	return parquetScan(r.parts, "filename = '"+name+"'") + " t", fmt.Sprintf("list_position(%s, %s)::bigint + %d", sources, name, r.start-1)
}

func (r *parquetReader) cell(own *run, column operator.Column) cell {
	stored, ok := findStored(own.columns, column.Name)
	if !ok {
		return cell{value: "null::" + string(column.Type)}
	}
	first := slices.IndexFunc(own.parts, func(p part) bool { _, ok := findStored(p.layout.columns, column.Name); return ok })
	c := converter{zone: r.load.Zone, declared: r.load.node.Options.Has("schema"), subject: fmt.Sprintf("column %s of %s", column.Name, own.parts[first].path)}
	return c.cell("t."+operator.Ident(stored.Name), stored, column.Type)
}

func (r *parquetReader) read(_ context.Context, parts []part, found shape) (reading, error) {
	runs := runsOf(parts)
	selections, rows := make([][]string, len(runs)), reading{}
	for i, column := range found.Columns {
		converted := make([]cell, len(runs))
		for j, own := range runs {
			converted[j] = r.cell(own, column)
		}
		name := operator.HiddenPrefix + "cell" + strconv.Itoa(i)
		shared := cell{value: name}
		if slices.ContainsFunc(converted, func(c cell) bool { return c.text != "" }) {
			shared.text, shared.misfit = name+"_text", name+"_misfit"
		}
		for j, c := range converted {
			selections[j] = append(selections[j], c.value+" as "+shared.value)
			if c.text == "" {
				c.text, c.misfit = "null::varchar", "false"
			}
			if shared.text != "" {
				selections[j] = append(selections[j], c.text+" as "+shared.text, c.misfit+" as "+shared.misfit)
			}
		}
		rows.cells = append(rows.cells, shared)
	}
	scans := make([]string, len(runs))
	for j, own := range runs {
		from, index := own.scan()
		scans[j] = fmt.Sprintf("select %s as %s, %s from %s", index, partColumn, strings.Join(selections[j], ", "), from)
		for _, column := range own.columns {
			if indexOf(found.Columns, column.Name) < 0 {
				r.load.unknown[column.Name]++
			}
		}
	}
	rows.from = unionAll(scans)
	return rows, nil
}

func (r *parquetReader) diagnose(ctx context.Context, p part) error {
	_, err := r.load.DB.Exec(ctx, "select max(hash(columns(*))) from "+parquetScan([]part{p}))
	return unreadable(ctx, p, err)
}

// unreadable blames a file for DuckDB's failure to read it, unless the machine is at fault.
func unreadable(ctx context.Context, p part, err error) error {
	if err == nil || ctx.Err() != nil || isOutOfResources(err) {
		return err
	}
	if !exists(p.path) {
		return p.undecodable(0, errors.New("the file was removed while it was read, perhaps by an overwrite; load it again"))
	}
	message, _, _ := strings.Cut(strings.ReplaceAll(err.Error(), p.source, p.path), "\n\nLINE ")
	return p.undecodable(0, fmt.Errorf("the Parquet file is damaged, or of a kind that is not read: %s", message))
}

func isOutOfResources(err error) bool {
	failure, ok := errors.AsType[*duckdb.Error](err)
	return !ok || failure.Type == duckdb.ErrorTypeOutOfMemory || failure.Type == duckdb.ErrorTypeInterrupt
}

// hugeInt is the type of a sum of integers. Parquet would round it to a double; to a script it is a bigint.
const hugeInt operator.Type = "HUGEINT"

type parquetWriter struct{ *output }

func newParquetWriter(o *output) (writer, error) {
	if o.single && strings.HasSuffix(strings.ToLower(o.path), ".gz") {
		return nil, errors.New(`a Parquet file packs itself; leave .gz out of the path, and set compression="gzip"`)
	}
	return parquetWriter{o}, nil
}

func (w parquetWriter) write(ctx context.Context, query string, to destination) (int64, error) {
	columns := slices.Clone(w.columns)
	for i, column := range columns {
		columns[i].Type = mapLeaves(column.Type, func(t operator.Type) operator.Type {
			if t == hugeInt {
				return operator.BigInt
			}
			return t
		})
	}
	selection := columns.Join(func(c operator.Column) string {
		if slices.Contains(w.columns, c) {
			return operator.Ident(c.Name)
		}
		return fmt.Sprintf("%[1]s::%[2]s as %[1]s", operator.Ident(c.Name), c.Type)
	})
	codec := strings.Replace(w.node.Options.Text("compression"), "none", "uncompressed", 1)
	options := "format parquet, compression " + operator.Literal(cmp.Or(codec, "snappy"))
	if to.after == "" {
		return w.copyTo(ctx, selection, query, to, options)
	}
	l := &load{Env: w.Env, node: w.node}
	defer l.ownScratch()()
	both, err := w.appended(ctx, l, to.after, fmt.Sprintf("(select %s from (%s\n))", selection, query), columns)
	if err != nil {
		return 0, err
	}
	return w.copyTo(ctx, "*", both, to, options)
}

// appended is a query of a file's rows and then the new ones, in types that hold both. It fails where a value would change.
func (w parquetWriter) appended(ctx context.Context, l *load, path, rows string, columns operator.Schema) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	r := parquetReader{load: l, layouts: map[string]*layout{}}
	old, err := r.open(ctx, file{path: path, version: versionOf(info)})
	if err != nil {
		return "", err
	}
	added := part{file: file{path: "the new rows"}, layout: &layout{storedColumns(columns, nil)}}
	found, err := r.infer(ctx, []part{old, added})
	if clash, ok := errors.AsType[clashError](err); ok {
		return "", fmt.Errorf("%s; no type holds both, so cast the new ones, or save them to another file", string(clash))
	} else if err != nil {
		return "", err
	}
	selection := func(p part) string {
		return found.Columns.Join(func(column operator.Column) string {
			c := r.cell(&run{parts: []part{p}, columns: p.layout.columns}, column)
			if c.text != "" {
				problem := fmt.Sprintf(" would change as %s: %s; cast the new ones, or save them to another file", column.Type.Spark(), found.widenedBy[column.Name])
				c.value = fmt.Sprintf("case when %s then error(left(%s, 200) || %s) else %s end", c.misfit, c.text, operator.Literal(problem), c.value)
			}
			return c.value + " as " + operator.Ident(column.Name)
		})
	}
	return fmt.Sprintf("select %s from %s t union all select %s from %s t", selection(old), parquetScan([]part{old}), selection(added), rows), nil
}
