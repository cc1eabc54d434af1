package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/cells"
)

// streamName is the column that metadata="true" adds.
const streamName = "streamName"

// reader is one format's way from files to SQL.
type reader interface {
	// open checks a file and readies it for DuckDB. It fails with a [fileError] if the file is at fault.
	open(context.Context, file) (part, error)
	// infer works out the columns of some parts.
	infer(context.Context, []part) (shape, error)
	// read gives the rows of some parts, with a cell for each column of the shape.
	read(context.Context, []part, shape) (reading, error)
	// line is where a row starts, or 0. Rows count from 0.
	line(p part, row int64) int64
	// diagnose returns a [fileError] if a part is broken in a way that open does not see.
	diagnose(context.Context, part) error
}

// part is a file that DuckDB can read.
type part struct {
	file
	// source is the path for DuckDB, or "" if the file is empty.
	source string
	// options is what DuckDB's reader needs to be told about the file.
	options string
	// columns names the cells of a grid's rows; "" is a column that is left out.
	columns []string
	lines   lineMap
	// layout is set for a Parquet file.
	layout *layout
	// dataset is the file's number in a flow.
	dataset int64
	// skipped counts the rows at the start that a flow has taken before.
	skipped int64
}

// load is one load statement at work.
type load struct {
	*operator.Env
	reader
	node *operator.Node
	// path is "" if the text comes from a variable.
	path, text string
	// charset is nil for UTF-8.
	charset encoding.Encoding
	style   cells.Style
	// scratch returns a path for a file of about that size.
	scratch func(size int64) string
	// unknown counts the columns met that the schema lacks.
	unknown map[string]int64
	warned  map[string]bool
	// listed is what the path last stood for.
	listed listing
}

func (f format) newLoad(env *operator.Env, node *operator.Node) (l *load, err error) {
	l = &load{Env: env, node: node, text: node.Options["text"], unknown: map[string]int64{}, warned: map[string]bool{}}
	l.scratch = func(int64) string { return env.TempFile() }
	if !f.fromVariable {
		if l.path, err = localPath(node.Path); err != nil {
			return nil, err
		}
	}
	if l.charset, l.style, err = textOptions(node.Options); err != nil {
		return nil, err
	}
	l.reader, err = f.newReader(l)
	return l, err
}

// ownScratch has the load keep track of its scratch files, until remove is called.
func (l *load) ownScratch() (remove func()) {
	var paths []string
	l.scratch = func(int64) string {
		paths = append(paths, l.TempFile())
		return paths[len(paths)-1]
	}
	return func() {
		for _, path := range paths {
			_ = os.Remove(path)
		}
	}
}

func (f format) query(ctx context.Context, env *operator.Env, node *operator.Node, _ []string) (operator.Query, error) {
	l, err := f.newLoad(env, node)
	if err != nil {
		return operator.Query{}, err
	}
	parts, err := l.openAll(ctx, func(err error) error { return err })
	if err != nil {
		return operator.Query{}, err
	}
	found, err := l.shapeOf(ctx, parts)
	if err != nil {
		return operator.Query{}, err
	}
	l.keepPlanned(found)
	t, err := l.newTable(ctx, parts, found)
	if err != nil {
		return operator.Query{}, err
	}
	for name := range l.unknown {
		l.warn("%s has a column %s that the schema lacks; it is left out", node.Path, name)
	}
	return operator.Query{SQL: t.query(nil), Schema: l.schema(found), Files: l.listed.reads(), Explain: t.explain}, nil
}

func (f format) plan(ctx context.Context, env *operator.Env, node *operator.Node) error {
	l, err := f.newLoad(env, node)
	if err != nil {
		return err
	}
	if err := checkWatch(node); err != nil {
		return err
	}
	if err := l.checkPlain(nil); err != nil && isWatched(node) {
		return err
	}
	var found shape
	if !isWatched(node) || !l.readsAsBefore() || node.Previous.GetSettings(&found) != nil {
		if found, err = l.shapeForFlow(ctx); err != nil {
			return err
		}
	}
	node.Output.Schema, node.Output.Unbounded = l.schema(found), isWatched(node)
	return node.SetSettings(found)
}

// files lists what there is to read. A bounded load needs its path to exist.
func (l *load) files() ([]file, error) {
	if l.path == "" {
		return []file{{path: l.node.Path, version: version{Size: int64(len(l.text))}}}, nil
	}
	var err error
	l.listed, err = listWhole(l.Env, l.path, l.node.Options.Bool("recursiveFileLookup"))
	if err == nil {
		err = l.dropUncommitted()
	}
	found := l.listed.files
	if err == nil {
		err = l.checkPlain(found)
	}
	if err != nil || isWatched(l.node) {
		return withoutMoved(found, l.node.Options), err
	}
	if len(found) > 0 {
		return found, nil
	}
	if deeper, _ := list(l.path, true); len(deeper.files) > 0 && l.listed.sparkLogs == nil {
		return nil, fmt.Errorf(`%s has files only in folders below it; read those with recursiveFileLookup="true", or a glob such as %s`,
			l.node.Path, filepath.Join(l.path, "*"))
	}
	if isFolder(l.path) {
		if l.node.Options.Has("schema") {
			return nil, nil
		}
		return nil, fmt.Errorf(`the folder %s has no files to take the columns from (names that start with . or _ are skipped); declare them with schema="…"`, l.node.Path)
	}
	absolute, _ := filepath.Abs(l.path)
	return nil, fmt.Errorf("there is no file at %s (looked for %s)", l.node.Path, absolute)
}

// checkPlain refuses the files of a table format. One file that is named in full means just its own rows.
func (l *load) checkPlain(found []file) error {
	if _, isParquet := l.reader.(*parquetReader); !isParquet || len(found) == 1 && found[0].path == l.path {
		return nil
	}
	folders := []string{l.path}
	for _, f := range found {
		folders = append(folders, filepath.Dir(f.path))
	}
	if table, ok := tableAround(slices.Compact(folders)...); ok {
		return operator.Fatal(table.loadError(l.node.Path))
	}
	return nil
}

// openAll opens each file, and leaves out the empty ones. onBad decides about one that cannot be used.
func (l *load) openAll(ctx context.Context, onBad func(error) error) ([]part, error) {
	found, err := l.files()
	if err != nil {
		return nil, err
	}
	var parts []part
	for _, f := range found {
		p, err := l.open(ctx, f)
		if errors.As(err, new(*fileError)) {
			err = onBad(err)
		} else if p.source != "" {
			parts = append(parts, p)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// warn logs a message once.
func (l *load) warn(format string, args ...any) {
	l.warnOf(fmt.Sprintf(format, args...), format, args...)
}

// warnOf logs the first message about a topic.
func (l *load) warnOf(topic, format string, args ...any) {
	if !l.warned[topic] {
		l.warned[topic] = true
		l.Log.Warn().Msgf(format, args...)
	}
}
