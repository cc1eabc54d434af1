package files

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/transform"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// lineWriter writes CSV, JSON and text.
type lineWriter struct {
	*output
	selection, options string
	header, gzipped    bool
}

// verbatim has DuckDB's CSV writer write a single column as it is.
const verbatim = "header false, quote '', escape ''"

func newLineWriter(o *output, selection, options string) lineWriter {
	w := lineWriter{output: o, selection: selection, options: options}
	w.gzipped = o.node.Options.Text("compression") == "gzip" || o.single && strings.HasSuffix(strings.ToLower(o.node.Path), ".gz")
	if w.gzipped {
		o.extension += ".gz"
	}
	return w
}

func newJSONWriter(o *output) (writer, error) {
	return newLineWriter(o, rowjson.Object(o.columns, o.Zone)+" as "+rowjson.TextColumn, verbatim), nil
}

func newTextWriter(o *output) (writer, error) {
	if len(o.columns) > 1 {
		return nil, fmt.Errorf("text has one column, and this table has %d (%s); join them with concat_ws, or save it as csv",
			len(o.columns), strings.Join(o.columns.Names(), ", "))
	}
	column := o.columns[0]
	return newLineWriter(o, rowjson.Text(operator.Ident(column.Name), column.Type, o.Zone)+" as "+operator.Ident(column.Name), verbatim), nil
}

func newCSVWriter(o *output) (writer, error) {
	dialect, err := csvDialect(o.node.Options)
	if err != nil {
		return nil, err
	}
	switch {
	case dialect.Quote == 0:
		return nil, operator.BadOption("quote", "without a quote, a cell that holds the separator could not be read back; save lines as they are with the format text")
	case len(dialect.Separator) > 4:
		return nil, operator.BadOption("sep", "a separator that is written has at most 4 bytes")
	case dialect.Separator == "" && strings.HasSuffix(strings.TrimSuffix(strings.ToLower(o.node.Path), ".gz"), ".tsv"):
		dialect.Separator = "\t"
	}
	header := o.node.Options.Bool("header")
	w := newLineWriter(o, csvSelection(o), fmt.Sprintf("header %t, delimiter %s, quote %s, escape %s, nullstr %s", header,
		operator.Literal(cmp.Or(dialect.Separator, ",")), operator.Literal(string(dialect.Quote)), operator.Literal(string(dialect.Escape)),
		operator.Literal(o.node.Options.Text("nullValue"))))
	w.header = header
	if o.node.Options.Bool("quoteAll") {
		w.options += ", force_quote (" + o.columns.List() + ")"
	}
	return w, nil
}

func csvSelection(o *output) string {
	var texts, nulls []string
	for _, column := range o.columns {
		texts = append(texts, o.style.Format(operator.Ident(column.Name), column.Type, o.Zone))
		nulls = append(nulls, operator.Ident(column.Name)+" is null")
	}
	if o.node.Options.Text("nullValue") == "" {
		// A row of NULLs starts with "", or it would be read as a blank row.
		texts[0] = fmt.Sprintf("if(%s, '', %s)", strings.Join(nulls, " and "), texts[0])
	}
	for i, column := range o.columns {
		texts[i] += " as " + operator.Ident(column.Name)
	}
	return strings.Join(texts, ", ")
}

func (w lineWriter) write(ctx context.Context, query string, to destination) (int64, error) {
	rework, compression := to.after != "" || w.charset != nil, "none"
	if w.gzipped && !rework {
		compression = "gzip"
	}
	rows, err := w.copyTo(ctx, w.selection, query, to, fmt.Sprintf("format csv, compression '%s', %s", compression, w.options))
	if err != nil || !rework {
		return rows, err
	}
	return rows, filepath.WalkDir(to.path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if err := writeFile(path+"~", func(out io.Writer) error { return w.rework(out, to.after, path) }); err != nil {
			return err
		}
		return os.Rename(path+"~", path)
	})
}

// rework does what DuckDB cannot: it puts an older file first, and changes the encoding.
func (w lineWriter) rework(out io.Writer, older, newer string) (err error) {
	if w.gzipped {
		packer := gzip.NewWriter(out)
		defer func() { err = errors.Join(err, packer.Close()) }()
		out = packer
	}
	if w.charset != nil {
		encoder := transform.NewWriter(out, w.charset.NewEncoder())
		defer func() {
			if err = cmp.Or(err, encoder.Close()); err != nil {
				err = fmt.Errorf("writing %s in the encoding %s: %w", w.node.Path, w.node.Options.Text("encoding"), err)
			}
		}()
		out = encoder
	}
	opened, err := os.Open(newer)
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close() }()
	rows := bufio.NewReader(opened)
	if older != "" {
		if err := w.copyOlder(out, older, rows); err != nil {
			return err
		}
	}
	_, err = io.Copy(out, rows)
	return err
}

// copyOlder copies the file that is appended to, and takes the header off the new rows.
func (w lineWriter) copyOlder(out io.Writer, path string, rows *bufio.Reader) error {
	older, err := openText(path, w.charset)
	if err != nil {
		return fmt.Errorf("%s: %w", w.node.Path, err)
	}
	defer func() { _ = older.Close() }()
	if strings.HasPrefix(w.extension, ".json") && isArray(older) {
		return fmt.Errorf("%s holds one array, and lines cannot be added to it; load it, and overwrite it with the union of both", w.node.Path)
	}
	if w.header {
		header, _ := rows.ReadString('\n')
		header = strings.TrimSuffix(header, "\n")
		sample, _ := older.Peek(sampleSize)
		first, _, _ := strings.Cut(string(sample), "\n")
		bare := strings.NewReplacer(`"`, "", "\r", "")
		if !strings.EqualFold(bare.Replace(first), bare.Replace(header)) {
			return fmt.Errorf("%s starts with %.200q, and these rows have the header %.200q; select the same columns in the same order, or append to a folder",
				w.node.Path, first, header)
		}
	}
	tail := lastByte{Writer: out}
	if _, err := io.Copy(&tail, older); err != nil || tail.last == '\n' || tail.last == 0 {
		return err
	}
	_, err = io.WriteString(out, "\n")
	return err
}

type lastByte struct {
	io.Writer
	last byte
}

func (w *lastByte) Write(data []byte) (int, error) {
	if len(data) > 0 {
		w.last = data[len(data)-1]
	}
	return w.Writer.Write(data)
}
