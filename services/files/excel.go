package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/delimited"
	"github.com/tidemark/tidemark/services/files/xlsx"
)

func excelAddress(options operator.Options) (xlsx.Address, error) {
	area, err := xlsx.ParseAddress(options.Text("dataAddress"))
	if err != nil {
		return area, operator.BadOption("dataAddress", "dataAddress: %w", err)
	}
	sheet := options.Text("sheetName")
	if sheet != "" && area.Sheet != "" && !strings.EqualFold(sheet, area.Sheet) {
		return area, operator.BadOption("sheetName", "sheetName says %q and dataAddress %q; name the sheet once", sheet, area.Sheet)
	}
	area.Sheet = cmp.Or(area.Sheet, sheet)
	return area, nil
}

// excelReader streams a sheet into a CSV file for DuckDB.
type excelReader struct {
	grid
	area xlsx.Address
}

func newExcelReader(l *load) (reader, error) {
	g, err := newGrid(l)
	if err != nil {
		return nil, err
	}
	area, err := excelAddress(l.node.Options)
	area.Top += int(min(g.skip, xlsx.MostRows))
	return excelReader{g, area}, err
}

func (r excelReader) open(ctx context.Context, f file) (p part, err error) {
	if f.Size == 0 {
		return part{file: f}, nil
	}
	book, err := xlsx.Open(f.path)
	if err != nil {
		return p, f.undecodable(0, err)
	}
	defer func() { _ = book.Close() }()
	sheets := slices.DeleteFunc(slices.Clone(book.Sheets), func(s xlsx.Sheet) bool { return s.Hidden })
	if r.area.Sheet != "" {
		sheet, err := book.Find(r.area.Sheet)
		if err != nil {
			return p, f.undecodable(0, err)
		}
		sheets = []xlsx.Sheet{sheet}
	}
	for _, sheet := range sheets {
		if p, err = r.openSheet(ctx, f, book, sheet); err != nil || p.columns != nil {
			if r.area.Sheet == "" && len(sheets) > 1 {
				r.load.warn("%s has several sheets; reading %q, as no sheetName says otherwise", r.load.node.Path, sheet.Name)
			}
			return p, err
		}
	}
	return part{file: f}, nil
}

func (r excelReader) openSheet(ctx context.Context, f file, book *xlsx.Workbook, sheet xlsx.Sheet) (part, error) {
	p := part{file: f}
	var header [][]byte
	var headerRow int
	var below firstRows
	var filled []bool // by column
	widest, doubles := 0, r.doubles(f, nil)
	declared := r.load.node.Options.Has("schema")
	// Noise in the last digits is dropped from a formula's result, and from what must fit a declared type.
	exact := func(cell int, formula bool) bool { return !declared && !formula || slices.Contains(doubles, cell) }
	longest, err := r.rewrite(&p, func(w *delimited.Writer) error {
		err := book.Rows(sheet, r.area, exact, func(row int, cells [][]byte) error {
			width := filledWidth(cells)
			switch {
			case width == 0:
			case r.header && header == nil:
				header, headerRow = cloneCells(cells[:width]), row
				doubles = r.doubles(f, header)
			default:
				filled = append(filled, make([]bool, max(width-len(filled), 0))...)
				for i, cell := range cells[:width] {
					filled[i] = filled[i] || len(cell) > 0
				}
				below.add(cells)
				w.Record(cells, len(cells))
				widest = max(widest, len(cells))
				p.lines.add(int64(row))
			}
			return ctx.Err()
		})
		if err != nil && ctx.Err() == nil {
			return f.undecodable(0, err)
		}
		return err
	})
	if err != nil || header == nil && filled == nil {
		return p, err
	}
	p.columns = columnNames(header, max(len(header), len(filled)))
	p.options = copyOptions(max(len(p.columns), widest), longest) + ", null_padding = true, parallel = false"
	if !r.header {
		return p, nil
	}
	named, kept := dropEmptyColumns(p.columns, header, filled)
	if options := r.load.node.Options; (isTitle(named, kept) || below.holdHeader(header)) && !options.Has("dataAddress") && !options.Has("skipFirstNLines") {
		return p, f.undecodable(int64(headerRow), fmt.Errorf(
			`%.100q on sheet %q looks like a title, as the rows below have more cells; name the header's first cell, as in dataAddress="%s"`,
			header[len(header)-1], sheet.Name, xlsx.CellName(slices.Index(filled, true)+1, int(p.lines.at(0)))))
	}
	return p, nil
}

// doubles is the positions of the columns that are declared as double, and so want every digit.
func (r excelReader) doubles(f file, header [][]byte) (found []int) {
	schema := r.load.node.Options.Schema("schema")
	for i, position := range r.positions(part{file: f, columns: columnNames(header, max(len(header), len(schema)))}, schema) {
		if schema[i].Type == operator.Double {
			found = append(found, position)
		}
	}
	return found
}

// dropEmptyColumns blanks the names of margins: columns with neither header nor values. It counts those
// that have a header, and those that stay. A table's first column may well have none, and counts as named.
func dropEmptyColumns(names []string, header [][]byte, filled []bool) (named, kept int) {
	for i := range names {
		hasHeader := i < len(header) && !isBlank(header[i])
		if !hasHeader && (i >= len(filled) || !filled[i]) {
			names[i] = ""
			continue
		}
		if kept++; hasHeader || kept == 1 {
			named++
		}
	}
	return named, kept
}

// excelDigits is how many digits of a number a spreadsheet keeps.
const excelDigits = 15

type excelWriter struct {
	*output
	area xlsx.Address
}

func newExcelWriter(o *output) (writer, error) {
	area, err := excelAddress(o.node.Options)
	area.Sheet = cmp.Or(area.Sheet, "Sheet1")
	return excelWriter{o, area}, err
}

func (w excelWriter) write(ctx context.Context, query string, to destination) (rows int64, err error) {
	var failure error
	err = writeFile(to.path, func(out io.Writer) error {
		return xlsx.Write(out, to.after, w.area, len(w.columns), func(sheet *xlsx.Writer) error {
			rows, failure = w.fill(ctx, sheet, query)
			return failure
		})
	})
	if err != nil && failure == nil {
		err = fmt.Errorf("%s: %w", w.node.Path, err)
	}
	return rows, err
}

func (w excelWriter) fill(ctx context.Context, sheet *xlsx.Writer, query string) (rows int64, err error) {
	values, into := make([]any, len(w.columns)), make([]any, len(w.columns))
	for i, column := range w.columns {
		values[i], into[i] = column.Name, &values[i]
	}
	if w.node.Options.Bool("header") {
		if err := sheet.Row(values); err != nil {
			return 0, err
		}
	}
	err = w.DB.Each(ctx, "select "+w.columns.Join(w.fetch)+" from ("+query+"\n)", into, func() error {
		for i, column := range w.columns {
			if text, ok := values[i].(string); ok {
				values[i] = excelValue(text, column.Type)
			}
		}
		rows++
		return sheet.Row(values)
	})
	return rows, err
}

// fetch selects a column as a boolean, or as text. A time is on the clock of the script's zone.
func (w excelWriter) fetch(c operator.Column) string {
	switch name := operator.Ident(c.Name); c.Type {
	case operator.Boolean:
		return name
	case operator.Timestamp:
		return rowjson.Text(name+"::timestamp", operator.LocalTimestamp, w.Zone)
	default:
		return rowjson.Text(name, c.Type, w.Zone)
	}
}

// excelValue leaves as text a number that a spreadsheet would round, and a time that no calendar of its has.
func excelValue(text string, t operator.Type) any {
	_, _, decimal := t.Decimal()
	switch {
	case t == operator.Date:
		if day, err := time.Parse(time.DateOnly, text); err == nil {
			return xlsx.Day(day)
		}
	case t == operator.Timestamp || t == operator.LocalTimestamp:
		if clock, err := time.Parse("2006-01-02T15:04:05", text); err == nil {
			return clock
		}
	case (decimal || t.IsInteger()) && len(strings.Trim(strings.Replace(text, ".", "", 1), "-0")) <= excelDigits,
		(t == operator.Double || t == operator.Float) && !strings.ContainsAny(text, "NI"):
		number, _ := strconv.ParseFloat(text, 64)
		return number
	}
	return text
}
