package postgres

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// upsertStage is where an upsert's rows wait, since COPY itself can only insert. It lasts for one transaction.
	upsertStage = "pg_temp.tidemark_upsert"
	// offsetColumn has the place in the file where each staged row begins.
	offsetColumn = operator.HiddenPrefix + "offset"
)

// exactTypes are those of which two equal values are the same value. Text is too, unless a collation says otherwise.
var exactTypes = []string{"smallint", "integer", "bigint", "boolean", "uuid", "bytea", "date", "timestamp with time zone", "timestamp without time zone"}

// clearStage readies the stage for the lines of another file.
func (t *target) clearStage(ctx context.Context) error {
	if t.keys == nil {
		return nil
	} else if t.hasStage {
		return t.exec(ctx, "truncate "+t.stage)
	}
	t.hasStage = true
	definition := offsetColumn + " bigint"
	for i, column := range t.columns {
		definition += ", " + operator.Ident(column.name) + " " + column.full
		// No NULL equals another, so a row with one in its key could never be replaced.
		if slices.Contains(t.keys, i) {
			definition += " not null"
		}
	}
	return t.exec(ctx, "create table "+t.stage+" ("+definition+") on commit drop")
}

// staged is what to write after FROM for the rows of a span.
func (t *target) staged(lines span) string {
	return fmt.Sprintf("%s where %s between %d and %d", t.stage, offsetColumn, lines.start, lines.end-1)
}

// hasLooseEquality says whether the server may take two different values of a key's column for equal.
func (t *target) hasLooseEquality(key field) bool {
	if key.base == "text" || key.base == "character varying" {
		return t.nondeterministicCollation
	}
	return !slices.Contains(exactTypes, key.base)
}

// upsert is the statement that moves the staged rows of a span into the table. Of several with one key the last wins.
func (t *target) upsert(lines span) string {
	var all, fields, updates []string
	mayClash := t.rewritesRows
	for i, column := range t.columns {
		name, isKey := operator.Ident(column.name), slices.Contains(t.keys, i)
		all, fields = append(all, name), append(fields, operator.RowColumn+"."+name)
		// A key takes the last row's spelling too. Others are left alone, as setting a key takes a stronger lock.
		if !isKey || t.hasLooseEquality(column) {
			updates, mayClash = append(updates, name+" = excluded."+name), mayClash || isKey
		}
	}
	action := "nothing"
	if updates != nil {
		action = "update set " + strings.Join(updates, ", ")
	}
	list, keys := strings.Join(all, ", "), t.keyList(namesOf(t.columns))
	insert := func(rows string) string {
		return fmt.Sprintf("insert into %s (%s) overriding system value %s on conflict (%s) do %s", t.name, list, rows, keys, action)
	}
	staged := t.staged(lines)
	atOnce := insert(fmt.Sprintf("select distinct on (%[1]s) %[2]s from %[3]s order by %[1]s, %[4]s desc", keys, list, staged, offsetColumn))
	if !mayClash {
		return atOnce
	}
	// Only the table's index knows which keys are equal. If it finds two in one statement, the rows go in one by one.
	return "do " + literal(fmt.Sprintf("#variable_conflict use_column\ndeclare %[1]s record; begin %[2]s; exception when cardinality_violation then "+
		"for %[1]s in select * from %[3]s order by %[4]s loop %[5]s; end loop; end",
		operator.RowColumn, atOnce, staged, offsetColumn, insert("values ("+strings.Join(fields, ", ")+")")))
}

// offsetReader puts each line's offset before it, as one more column.
type offsetReader struct {
	lines   *bufio.Reader
	offset  int64
	pending []byte
}

func withOffsets(file io.ReaderAt, lines span) io.Reader {
	return &offsetReader{lines: bufio.NewReaderSize(lines.in(file), int(min(lines.end-lines.start, 64<<10))), offset: lines.start}
}

func (r *offsetReader) Read(p []byte) (n int, err error) {
	for n < len(p) {
		if len(r.pending) == 0 {
			line, err := r.lines.ReadBytes('\n')
			if err != nil {
				return n, err
			}
			r.pending = append(append(strconv.AppendInt(nil, r.offset, 10), '\t'), line...)
			r.offset += int64(len(line))
		}
		copied := copy(p[n:], r.pending)
		n, r.pending = n+copied, r.pending[copied:]
	}
	return n, nil
}
