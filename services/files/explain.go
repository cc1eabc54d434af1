package files

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/duckdb/duckdb-go/v2"
	"golang.org/x/text/encoding/unicode"

	"github.com/tidemark/tidemark/internal/sql/inference"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/cells"
)

// fileError says why a file cannot be used.
type fileError struct {
	path   string
	line   int64
	reason operator.Reason
	err    error
}

func (e *fileError) Unwrap() error { return e.err }

func (e *fileError) Error() string {
	if e.line == 0 {
		return fmt.Sprintf("%s: %v", e.path, e.err)
	}
	return fmt.Sprintf("%s:%d: %v", e.path, e.line, e.err)
}

// undecodable is a fileError at a line, or at none for 0.
func (f file) undecodable(line int64, err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("%w; the file is cut short", err)
	case errors.Is(err, unicode.ErrMissingBOM):
		err = errors.New(`the file has no byte-order mark; set encoding="UTF-16LE" or "UTF-16BE"`)
	}
	return &fileError{path: f.path, line: line, reason: operator.Undecodable, err: err}
}

// blame looks for the broken file behind an error from DuckDB.
func (l *load) blame(ctx context.Context, parts []part, err error) error {
	if errors.As(err, new(*fileError)) {
		return err
	}
	for _, p := range parts {
		if ctx.Err() != nil {
			break
		}
		if better := l.diagnose(ctx, p); errors.As(better, new(*fileError)) {
			return better
		}
	}
	return err
}

// misfitError is the error that a table's query raises. It has no line: counting rows would slow every query.
func (t *table) misfitError(column operator.Column) string {
	return fmt.Sprintf("%s has a value in column %s that does not fit %s", t.node.Path, column.Name, column.Type.Spark())
}

func (t *table) malformedError() string { return t.node.Path + " has a row that is not an object" }

// explain finds the file and line behind an error, or returns nil if it is not about this table.
func (t *table) explain(ctx context.Context, err error) error {
	message := err.Error()
	for i, c := range t.cells {
		if c.text != "" && strings.Contains(message, t.misfitError(t.shape.Columns[i])) {
			return t.firstMisfit(ctx, i)
		}
		if lost, ok := (inference.Text{Path: t.node.Path, Column: t.shape.Columns[i].Name}).Lost(err); ok {
			if better := t.firstLost(ctx, i, lost); better != nil {
				return better
			}
		}
	}
	var suspects []part
	for _, p := range t.parts {
		if strings.Contains(message, p.source) || strings.Contains(message, t.malformedError()) {
			suspects = append(suspects, p)
		}
	}
	if better := t.blame(ctx, suspects, err); errors.As(better, new(*fileError)) {
		return better
	}
	return nil
}

func (t *table) firstMisfit(ctx context.Context, index int) error {
	c, column := t.cells[index], t.shape.Columns[index]
	return t.first(ctx, fmt.Sprintf("(%s) is null and %s", c.value, c.misfit), c.text, func(text string) error {
		if t.checksOp(column) {
			return fmt.Errorf("%s is %.40q%s", zset.OpColumn, text, zset.OpAdvice)
		}
		advice := t.advice(text, column)
		if why := t.shape.widenedBy[column.Name]; why != "" {
			advice += " (" + why + ")"
		}
		return fmt.Errorf("column %s: %q does not fit %s; %s", column.Name, text, column.Type.Spark(), advice)
	})
}

// firstLost finds a value that an implicit cast would have made NULL. SQL may have changed it on
// the way, so failing the value itself it looks for one with the same digits.
func (t *table) firstLost(ctx context.Context, index int, lost inference.LostValue) error {
	advice := lost.Advice
	if _, isCSV := t.reader.(csvReader); isCSV && cells.Advice(lost.Value, lost.To) != "" {
		advice = cells.Advice(lost.Value, lost.To) + "; or " + advice
	}
	problem := func(string) error {
		return fmt.Errorf("column %s was inferred as text, and %q would become NULL as %s; %s", t.shape.Columns[index].Name, lost.Value, lost.To.Spark(), advice)
	}
	text, value := "("+t.cells[index].value+")::varchar", operator.Literal(lost.Value)
	for _, condition := range []string{
		"left(%s, 200) = %s", "contains(%s, %s)", `regexp_replace(%s, '\PN', '', 'g') = nullif(regexp_replace(%s, '\PN', '', 'g'), '')`,
	} {
		if err := t.first(ctx, fmt.Sprintf(condition, text, value), text, problem); err != nil {
			return err
		}
	}
	return nil
}

// first is the [fileError] of the first row for which a condition holds, or nil. problem is given the row's text.
func (t *table) first(ctx context.Context, condition, text string, problem func(text string) error) error {
	var first int
	var row int64
	query := fmt.Sprintf("select %s from %s where %s limit 1", partColumn, t.from, condition)
	err := t.DB.QueryRowContext(ctx, query).Scan(&first)
	if err == nil {
		query = fmt.Sprintf("select n, left(v, 200) from (select row_number() over () - 1 as n, %s as v, %s as bad from %s where %s = %d) where bad limit 1",
			text, condition, t.from, partColumn, first)
		err = t.DB.QueryRowContext(ctx, query).Scan(&row, &text)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil { // the search ran into a broken file first
		return t.blame(ctx, t.parts, err)
	}
	p := t.parts[first]
	bad := &fileError{path: p.path, line: t.line(p, row), reason: operator.WrongType, err: problem(text)}
	if bad.line == 0 {
		bad.err = fmt.Errorf("row %d: %w", row+1, bad.err)
	}
	return bad
}

func (t *table) advice(text string, column operator.Column) string {
	const otherwise = `mend the value, or declare another type with schema="…"`
	switch t.reader.(type) {
	case jsonReader, envelopeReader, *parquetReader:
		if strings.Contains(string(column.Type), "TIMESTAMP") && strings.Trim(text, "0123456789.") == "" {
			return `a number in JSON needs epochUnit="s", "ms", "us" or "ns"`
		}
		if cells.IsTime(column.Type) {
			return cells.Advice(text, column.Type)
		}
		return otherwise
	}
	if !t.node.Options.Bool("header") && strings.EqualFold(strings.TrimSpace(text), column.Name) {
		return `if this line names the columns, set header="true"`
	}
	if _, isWorkbook := t.reader.(excelReader); isWorkbook && !cells.IsTime(column.Type) && strings.ContainsAny(text, ",' ") {
		return `the cell holds text; make it a number in the workbook, or declare the column as string with schema="…"`
	}
	if advice := cells.Advice(text, column.Type); advice != "" {
		return advice
	}
	return `if it stands for no value, name it in nullValue; or ` + otherwise
}

// asTemporary marks the failure of a disk or a mount as one to wait out, and leaves other errors as they are.
// can completes "waits for the folder to be …".
func asTemporary(err error, folder, can string) error {
	errno, ofSystem := errors.AsType[syscall.Errno](err)
	failure, ofDuckDB := errors.AsType[*duckdb.Error](err)
	switch {
	case operator.IsFatal(err) || operator.IsTemporary(err):
		return err
	case errno == syscall.ENAMETOOLONG:
		return operator.Fatal(fmt.Errorf("%w; name a shorter path", err))
	case !ofSystem && (!ofDuckDB || failure.Type != duckdb.ErrorTypeIO):
		return err
	}
	// DuckDB tells the cause only in words.
	for _, full := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if strings.Contains(strings.ToLower(err.Error()), full.Error()) {
			return operator.Blocked("space on the disk of "+folder, err)
		}
	}
	return operator.Blocked(folder+" to be "+can, err)
}

// asFatal marks as final the error of a writer that found fault with what it was asked to do,
// such as adding rows to a file with another header.
func asFatal(ctx context.Context, err error) error {
	if ctx.Err() != nil || errors.As(err, new(syscall.Errno)) || errors.As(err, new(*duckdb.Error)) {
		return err
	}
	return operator.Fatal(err)
}
