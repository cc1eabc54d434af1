package files

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/cells"
	"github.com/tidemark/tidemark/services/files/delimited"
)

const (
	jsonSpace = " \t\r\n"
	// DuckDB sets aside twice the largest object for each thread, so only a large file may have a large one.
	usualObject = 16 << 20
)

var commaAfterObject = regexp.MustCompile(`(?m)\},[ \t]*$`)

// jsonReader reads objects that follow one another, on one line each or not, or that stand in one array.
type jsonReader struct {
	load *load
	// twins has two fields that differ only in case, for each inferred column that had such.
	twins map[string][2]string
}

func newJSONReader(l *load) (reader, error) {
	l.text = withoutCommas(l.text)
	plain := jsonReader{l, map[string][2]string{}}
	if events := rowjson.NewDebezium(l.node, l.node.Options.Schema("schema"), streamName); events != nil {
		return envelopeReader{plain, events}, nil
	}
	return plain, nil
}

// withoutCommas mends a variable that has an object to a line, and commas after some, as scripts written for Byzer do.
func withoutCommas(text string) string {
	if !commaAfterObject.MatchString(text) {
		return text
	}
	mended := commaAfterObject.ReplaceAllString(text, "}")
	for line := range strings.Lines(mended) {
		if strings.TrimSpace(line) != "" && !json.Valid([]byte(line)) {
			return text
		}
	}
	return mended
}

func (r jsonReader) open(_ context.Context, f file) (part, error) {
	text, err := r.load.openText(f)
	if err != nil {
		return part{}, err
	}
	defer func() { _ = text.Close() }()
	p := part{file: f}
	sample, err := text.Peek(sampleSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return p, f.undecodable(0, err)
	}
	if err != nil && len(bytes.TrimLeft(sample, jsonSpace)) == 0 {
		return p, nil
	}
	p.options = "format = 'unstructured', "
	if isArray(text) {
		p.options = "format = 'array', "
	}
	if f.Size > usualObject && !bytes.Contains(sample, []byte("}\n{")) {
		p.options += fmt.Sprintf("maximum_object_size = %d, ", delimited.LongestRecord)
	}
	if !text.recoded {
		p.options += text.compression()
		p.source, err = r.load.inPlace(f)
		return p, err
	}
	p.options += "compression = 'none'"
	p.source = r.load.scratch(f.Size)
	return p, writeFile(p.source, func(out io.Writer) error {
		_, err := io.Copy(out, text)
		if err != nil && !errors.As(err, new(*os.PathError)) {
			return f.undecodable(0, err)
		}
		return err
	})
}

func isArray(text *fileText) bool {
	sample, _ := text.Peek(sampleSize)
	return bytes.HasPrefix(bytes.TrimLeft(sample, jsonSpace), []byte("["))
}

func (jsonReader) objects(parts []part) string {
	return scanAll("read_json_objects", parts, func(part) string { return "json::varchar as " + rowjson.TextColumn })
}

func (r jsonReader) infer(ctx context.Context, parts []part) (shape, error) {
	columns, twins, err := rowjson.Infer(ctx, r.load.DB, r.objects(parts))
	maps.Copy(r.twins, twins)
	return shape{Columns: columns}, err
}

// read takes every field as text first, so that a column which the script does not use is never converted.
func (r jsonReader) read(ctx context.Context, parts []part, found shape) (reading, error) {
	r.countUnknown(ctx, parts, found.Columns)
	var texts operator.Table
	rows := reading{malformed: rowjson.ProblemColumn + " is not null"}
	for _, column := range found.Columns {
		texts.Schema = append(texts.Schema, operator.Column{Name: column.Name, Type: operator.String})
		text := "t." + operator.Ident(column.Name)
		c := cell{value: text}
		if column.Type != operator.String {
			c = cell{value: rowjson.Value(text, column.Type, r.load.node.Options.Text("epochUnit")), text: text, misfit: text + " is not null"}
		}
		if cells.IsTime(column.Type) && len(r.load.style.Dates)+len(r.load.style.Timestamps) > 0 {
			c.value = "coalesce(" + r.load.style.Parse(text, column.Type) + ", " + c.value + ")"
		}
		if pair, ok := r.twins[column.Name]; ok {
			c = cell{value: "error(" + operator.Literal(fmt.Sprintf(twinFields, r.load.node.Path, pair[0], pair[1])) + ")::" + string(column.Type)}
		}
		rows.cells = append(rows.cells, c)
	}
	rows.from = "(" + rowjson.Rows(r.objects(parts), texts, "") + ") t"
	return rows, nil
}

const twinFields = `%s has the fields %s and %s, which SQL cannot tell apart; declare the one that you mean, spelled as it is there, with schema="…"`

// countUnknown counts the fields that the columns lack: in a flow all of them, and for a query's warning those of its first rows.
func (r jsonReader) countUnknown(ctx context.Context, parts []part, columns operator.Schema) {
	objects, inFlow := r.objects(parts), r.load.node.Settings != nil
	if !inFlow && !r.load.node.Options.Has("schema") {
		return
	} else if !inFlow {
		objects = "(from " + objects + " limit 1000)"
	}
	// A broken file fails again when its rows are read, and is explained then.
	_ = rowjson.CountUnknown(ctx, r.load.DB, objects, operator.Table{Schema: columns, Unused: r.load.node.Output.Unused}, r.load.unknown)
}

func (r jsonReader) line(p part, row int64) int64 {
	line, _ := r.walk(p, func(json.RawMessage) bool { row--; return row >= 0 })
	return line
}

func (r jsonReader) diagnose(ctx context.Context, p part) error {
	var problem error
	line, err := r.walk(p, func(value json.RawMessage) bool {
		switch {
		case !utf8.Valid(value):
			problem = delimited.ErrEncoding
		case value[0] != '{':
			problem = fmt.Errorf("expected an object, found %.60s; each row is an object, one after another or all in one array", value)
		case len(value) > delimited.LongestRecord:
			problem = errors.New("an object is larger than 64 MB; write the rows as an array, or one to a line")
		}
		return problem == nil && ctx.Err() == nil
	})
	if err != nil {
		problem = fmt.Errorf("this is not valid JSON: %w", err)
	}
	if problem == nil {
		return nil
	}
	return p.undecodable(line, problem)
}

// walk visits a file's rows until told to stop, and gives the line of the row at which it stopped or failed.
func (r jsonReader) walk(p part, visit func(json.RawMessage) bool) (line int64, err error) {
	text, err := r.load.openText(p.file)
	if err != nil {
		return 0, err
	}
	defer func() { _ = text.Close() }()
	inArray := isArray(text)
	values := json.NewDecoder(text)
	if inArray {
		_, _ = values.Token()
	}
	for {
		if inArray && !values.More() {
			if _, err := values.Token(); err != nil {
				return r.lineAfter(p.file, values.InputOffset()), errors.New("the array is never closed")
			}
			if values.More() {
				return r.lineAfter(p.file, values.InputOffset()), errors.New("more follows the array; a file has one array, or one object to a line")
			}
		}
		var value json.RawMessage
		start := values.InputOffset()
		if err = values.Decode(&value); errors.Is(err, io.EOF) {
			return 0, nil
		} else if err != nil || !visit(value) {
			return r.lineAfter(p.file, start), err
		}
	}
}

// lineAfter is the line on which the first value after an offset starts.
func (r jsonReader) lineAfter(f file, offset int64) int64 {
	text, err := r.load.openText(f)
	if err != nil {
		return 0
	}
	defer func() { _ = text.Close() }()
	for line := int64(1); ; offset-- {
		c, err := text.ReadByte()
		if err != nil || offset <= 0 && c > ' ' && c != ',' {
			return line
		}
		if c == '\n' || c == '\r' && !text.startsWith("\n") {
			line++
		}
	}
}
