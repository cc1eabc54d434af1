package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/cells"
)

const (
	// hiddenPrefix starts the names of work in progress, and of a flow's marker.
	hiddenPrefix = ".tidemark-"
	// stagedSuffix keeps other programs' globs off a file until it is published.
	stagedSuffix = ".tmp"
	// columnsNote has the columns of a folder of no rows, for a format that cannot tell them.
	columnsNote = "_columns"
)

// writer is one format's way from SQL to files.
type writer interface {
	// write puts a query's rows in a file, or with partitions in files below a folder.
	write(ctx context.Context, query string, to destination) (rows int64, err error)
}

// destination is where a writer writes.
type destination struct {
	// path is a file, or a folder if the rows are partitioned.
	path        string
	partitioned bool
	// after is a file whose content comes first, or "".
	after string
}

// output is one save statement at work.
type output struct {
	*operator.Env
	writer
	node *operator.Node
	// path is absolute, and past any link.
	path string
	// single says that path is one file, and not a folder of them.
	single    bool
	extension string
	// columns are stored in the files, and partitions in the names of folders.
	columns, partitions operator.Schema
	// charset is nil for UTF-8.
	charset encoding.Encoding
	style   cells.Style
}

func (f format) newOutput(env *operator.Env, node *operator.Node) (*output, error) {
	table := node.Inputs[0]
	path, err := localPath(node.Path)
	if err != nil {
		return nil, err
	}
	o := &output{Env: env, node: node, path: localpath.Real(path), extension: f.extensions[0]}
	named := slices.Contains(f.extensions, filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")))
	grows := table.Unbounded && !table.Whole
	o.single = f.alwaysSingle || named && !grows && len(node.PartitionBy) == 0 && !isFolder(o.path)
	switch {
	case o.single && grows:
		return nil, fmt.Errorf(`a workbook is written once, and table %s never ends; save it as csv or parquet, or have mode="complete" write all of it again and again`, table.Name)
	case table.Whole && len(node.PartitionBy) > 0:
		return nil, errors.New(`mode="complete" replaces one file, so that a reader never finds half a table; leave out partitionBy`)
	case o.single && len(node.PartitionBy) > 0:
		return nil, errors.New("a workbook cannot be partitioned; leave out partitionBy")
	case o.single && isFolder(o.path):
		return nil, fmt.Errorf("%s is a folder; name a file, such as %s", node.Path, filepath.Join(node.Path, "table"+o.extension))
	}
	if table, ok := tableAround(o.folder()); ok {
		return nil, table.saveError(node.Path)
	}
	if err := o.splitColumns(table); err != nil {
		return nil, err
	}
	if o.charset, o.style, err = textOptions(node.Options); err != nil {
		return nil, err
	}
	if o.writer, err = f.newWriter(o); err != nil {
		return nil, err
	}
	return o, o.checkOwnText()
}

func (o *output) splitColumns(table operator.Table) error {
	for _, name := range o.node.PartitionBy {
		column, err := table.Column(name)
		if err != nil {
			return fmt.Errorf("partitionBy: %w", err)
		}
		if len(partition{column: column.Name, null: true}.name()) > longestName {
			return fmt.Errorf("partitionBy: the name %.40q… is too long for a folder; give the column a shorter one", column.Name)
		}
		if !slices.Contains(o.partitions, column) {
			o.partitions = append(o.partitions, column)
		}
	}
	o.columns = slices.DeleteFunc(slices.Clone(table.Schema), func(c operator.Column) bool { return slices.Contains(o.partitions, c) })
	if len(o.columns) == 0 {
		return errors.New("partitionBy names every column, which leaves none for the files")
	}
	return nil
}

func (o *output) mode() operator.SaveMode { return cmp.Or(o.node.Mode, operator.ErrorIfExists) }

// folder is where the files go.
func (o *output) folder() string {
	if o.single {
		return filepath.Dir(o.path)
	}
	return o.path
}

// admit applies the save mode to what is there. It says whether to write.
func (o *output) admit() (bool, error) {
	info, err := os.Stat(o.path)
	if isAbsent(err) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	taken := !info.IsDir() || hasData(o.path)
	switch mode := o.mode(); {
	case taken && mode == operator.Ignore:
		return false, nil
	case taken && mode == operator.ErrorIfExists:
		return false, fmt.Errorf("%s already exists; say what to do with it: save overwrite, save append or save ignore", o.node.Path)
	case o.single && mode == operator.Append && o.node.Inputs[0].Whole:
		return false, fmt.Errorf(`%s already exists, and mode="complete" would replace it; say so with save overwrite, or name another file`, o.node.Path)
	case o.single && !info.Mode().IsRegular():
		return false, fmt.Errorf("%s is not an ordinary file", o.node.Path)
	case !o.single && !info.IsDir():
		return false, fmt.Errorf("%s is a file, and this save writes a folder; remove it, or name another path (a bounded table is one file if its path ends in %s)",
			o.node.Path, o.extension)
	case !o.single && mode == operator.Overwrite:
		return true, checkReplaceable(o.path)
	}
	return true, nil
}

// stage writes a query's rows to a hidden folder, and makes them durable. The folder is gone if it fails.
func (o *output) stage(ctx context.Context, query, name, stem string) (d delivery, rows int64, err error) {
	d = delivery{Stage: name}
	stage := filepath.Join(o.folder(), name)
	if err := os.MkdirAll(stage, 0o777); err != nil {
		return d, 0, err
	}
	rows, err = o.fill(ctx, query, stage, stem)
	if err = asFatal(ctx, err); err == nil {
		if err := o.CrashPoint("files written"); err != nil {
			return d, 0, err
		}
		var paths []string
		err = filepath.WalkDir(stage, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				d.Files = append(d.Files, strings.TrimSuffix(path[len(stage)+1:], stagedSuffix))
			}
			paths = append(paths, path)
			return err
		})
		err = cmp.Or(err, syncAll(paths, false))
	}
	if err != nil {
		return d, 0, errors.Join(err, os.RemoveAll(stage))
	}
	if err := syncPath(o.folder()); err != nil {
		return d, 0, err
	}
	return d, rows, o.CrashPoint("files synced")
}

func (o *output) fill(ctx context.Context, query, stage, stem string) (int64, error) {
	if o.single {
		to := destination{path: filepath.Join(stage, filepath.Base(o.path)+stagedSuffix)}
		old, err := os.Stat(o.path)
		if err == nil && o.mode() == operator.Append && old.Size() > 0 && !o.node.Inputs[0].Whole {
			to.after = o.path
		}
		rows, err := o.write(ctx, query, to)
		if err == nil && old != nil {
			err = os.Chmod(to.path, old.Mode().Perm())
		}
		return rows, err
	}
	folder := stage
	if len(o.partitions) > 0 {
		rows, err := o.writePartitions(ctx, query, stage, stem)
		if err != nil || rows > 0 {
			return rows, err
		}
		// No rows make no partitions, so one is made up: the folder must load, with all its columns.
		for _, column := range o.partitions {
			folder = filepath.Join(folder, partition{column: column.Name, null: true}.name())
		}
		if query, err = o.columns.Empty(), os.MkdirAll(folder, 0o777); err != nil {
			return 0, err
		}
	}
	path := filepath.Join(folder, stem+o.extension+stagedSuffix)
	rows, err := o.write(ctx, query, destination{path: path})
	if err == nil && rows == 0 && o.extension != ".parquet" {
		err = os.WriteFile(filepath.Join(stage, columnsNote+stagedSuffix), []byte(declaration(slices.Concat(o.columns, o.partitions))), 0o666)
	}
	return rows, err
}

// declaration spells columns as the option schema does.
func declaration(columns operator.Schema) string {
	return columns.Join(func(c operator.Column) string {
		return "`" + strings.ReplaceAll(c.Name, "`", "``") + "` " + c.Type.Spark()
	}) + "\n"
}

// copyTo has DuckDB write the selection of a query.
func (o *output) copyTo(ctx context.Context, selection, query string, to destination, options string) (int64, error) {
	rows := fmt.Sprintf("select %s from (%s\n)", selection, query)
	if to.partitioned {
		keys, names := o.partitionKeys()
		rows = grouped(fmt.Sprintf("select %s, %s from (%s\n)", selection, keys, query), names)
		options += ", partition_by (" + names + ")"
	}
	return o.DB.Exec(ctx, fmt.Sprintf("copy (%s) to %s (%s)", rows, operator.Literal(to.path), options))
}

// partName starts with the time, so that a folder's files sort in the order they were written.
func partName(at time.Time, id string) string {
	return "part-" + strings.Replace(at.UTC().Format("20060102-150405.000000"), ".", "", 1) + "-" + id[:min(len(id), 8)]
}

func randomID() string { return strings.ToLower(rand.Text()) }
