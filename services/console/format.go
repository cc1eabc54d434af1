package console

import (
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Rows are printed a page at a time, and a table's columns are as wide as they had to be so far.
const (
	pageRows  = 1000
	pageBytes = 1 << 20
	// widestColumn keeps one long value from pushing the rest of every row out of sight. Nothing is cut.
	widestColumn = 80
)

type row []sql.NullString

// format is a way to print rows.
type format interface {
	// cells is the SQL for each cell of a row.
	cells() []string
	header() []byte
	appendPage(out []byte, rows []row) []byte
}

func newFormat(env *operator.Env, schema operator.Schema, unbounded bool) format {
	if env.PrintFormat == "json" {
		return jsonLines(rowjson.Object(schema, env.Zone))
	}
	var text columns
	for _, c := range schema {
		text.names = append(text.names, sql.NullString{String: c.Name, Valid: true})
		text.values = append(text.values, rowjson.Text(operator.Ident(c.Name), c.Type, env.Zone))
	}
	if env.PrintFormat == "csv" {
		return csv{text}
	}
	return newTable(text, schema, unbounded)
}

// render gives a relation's rows to show, a page at a time. It calls show at least once.
func render(ctx context.Context, db *operator.DB, f format, relation string, show func([]byte) error) error {
	cells := f.cells()
	current, into := make(row, len(cells)), make([]any, len(cells))
	for i := range current {
		into[i] = &current[i]
	}
	var page []row
	var text []byte
	size := 0
	turn := func() error {
		text, page, size = f.appendPage(text[:0], page), page[:0], 0
		return show(text)
	}
	err := db.Each(ctx, "select "+strings.Join(cells, ", ")+" from "+relation, into, func() error {
		page = append(page, slices.Clone(current))
		for _, cell := range current {
			size += len(cell.String)
		}
		if len(page) < pageRows && size < pageBytes {
			return nil
		}
		return turn()
	})
	if err != nil {
		return err
	}
	return turn()
}

type jsonLines string

func (j jsonLines) cells() []string { return []string{string(j)} }
func (jsonLines) header() []byte    { return nil }

func (jsonLines) appendPage(out []byte, rows []row) []byte {
	for _, r := range rows {
		out = append(append(out, r[0].String...), '\n')
	}
	return out
}

type columns struct {
	names  row
	values []string
}

func (c columns) cells() []string { return c.values }

// csv leaves NULL empty and quotes an empty string, which encoding/csv cannot tell apart.
type csv struct{ columns }

func (c csv) header() []byte { return c.appendPage(nil, []row{c.names}) }

func (csv) appendPage(out []byte, rows []row) []byte {
	for _, r := range rows {
		for i, cell := range r {
			if i > 0 {
				out = append(out, ',')
			}
			if cell.Valid && cell.String == "" || strings.ContainsAny(cell.String, ",\"\r\n") {
				cell.String = `"` + strings.ReplaceAll(cell.String, `"`, `""`) + `"`
			}
			out = append(out, cell.String...)
		}
		out = append(out, '\n')
	}
	return out
}

type table struct {
	columns
	widths  []int
	numeric []bool
}

func newTable(text columns, schema operator.Schema, unbounded bool) *table {
	t := &table{columns: text, widths: make([]int, len(schema))}
	for i, c := range schema {
		t.numeric = append(t.numeric, c.Type.IsNumber())
		if unbounded { // room for the rows to come, as the header cannot be printed again
			t.widths[i] = 10
		}
	}
	t.fit(t.names)
	return t
}

func (t *table) header() []byte {
	rule := make(row, len(t.widths))
	for i, width := range t.widths {
		rule[i].String = strings.Repeat("-", width)
	}
	return t.appendLine(t.appendLine(nil, t.names), rule)
}

func (t *table) appendPage(out []byte, rows []row) []byte {
	for _, r := range rows {
		t.fit(r)
	}
	for _, r := range rows {
		out = t.appendLine(out, r)
	}
	return out
}

// fit makes a row's cells safe to print, and widens the columns for them.
func (t *table) fit(r row) {
	for i := range r {
		r[i].String = escape(r[i].String)
		if !r[i].Valid {
			r[i].String = "NULL"
		}
		t.widths[i] = max(t.widths[i], min(uniseg.StringWidth(r[i].String), widestColumn))
	}
}

func (t *table) appendLine(out []byte, r row) []byte {
	for i, cell := range r {
		padding := strings.Repeat(" ", max(t.widths[i]-uniseg.StringWidth(cell.String), 0))
		if i > 0 {
			out = append(out, "  "...)
		}
		if t.numeric[i] {
			out = append(out, padding...)
		}
		out = append(out, cell.String...)
		if !t.numeric[i] && i < len(r)-1 {
			out = append(out, padding...)
		}
	}
	return append(out, '\n')
}

// escape spells out the characters that would move a terminal's cursor or turn its text around.
func escape(text string) string {
	isControl := func(r rune) bool {
		return unicode.IsControl(r) || r > 0xff && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	}
	if !strings.ContainsFunc(text, isControl) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if isControl(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
