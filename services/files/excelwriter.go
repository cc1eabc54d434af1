package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/xlsx"
)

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
