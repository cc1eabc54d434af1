package rowjson

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/rowjson/internal/columnfile"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// mostUnknownFields bounds a step's report where keys are data, such as ids.
const mostUnknownFields = 100

// emitRows emits what the scanner took, and the spooled relation of what it declined, if there is one.
// Usual messages take no query at all; others take three, however many of them are bad.
func (d *Decoder) emitRows(ctx context.Context, step *operator.Step, messages []Message, spooled string, problems map[int]operator.Reject) error {
	var parts []string
	if count := len(d.scanner.messages); count > 0 {
		s, err := d.store(step, messages, spooled != "")
		if err != nil {
			return err
		}
		if spooled == "" && s.problems == "" {
			return step.EmitView(ctx, fmt.Sprintf("(select %s%s, %s, %s::bigint as %s, 0::bigint as %s, file_row_number as %s from %s)",
				s.values, d.metadata(s.envelope), d.hiddenColumns(s.envelope),
				operator.Varying(step.NewDataset(0)), operator.DatasetColumn, operator.MarkColumn, operator.RowColumn, s.relation), int64(count))
		}
		parts = append(parts, fmt.Sprintf("select %s, %s, case when false then ''%s end as %s, []::varchar[] as %s from (select %s, * from %s)",
			d.columns(s.envelope), indexColumn, s.problems, ProblemColumn, unknownColumn, s.values, s.relation))
	}
	if spooled != "" {
		parts = append(parts, fmt.Sprintf("select %s, %s, %s, %s from (%s)",
			d.columns(spoolEnvelope), indexColumn, ProblemColumn, unknownColumn, d.rows(spooled)))
	}
	if len(parts) == 0 {
		return nil
	}
	return emitFitting(ctx, step, parts, problems)
}

// emitFitting emits the rows of some queries in the order of their messages, but for the messages with a problem.
func emitFitting(ctx context.Context, step *operator.Step, parts []string, problems map[int]operator.Reject) error {
	table, _, err := step.Materialize(ctx, strings.Join(parts, " union all "))
	if err != nil {
		return err
	}
	known := len(problems)
	if err := inspect(ctx, step.DB, table, problems, step.Report.UnknownFields); err != nil {
		return err
	}
	query := fmt.Sprintf("select * exclude (%s, %s, %s) from %s", indexColumn, ProblemColumn, unknownColumn, table)
	if len(problems) > known {
		query += fmt.Sprintf(" where %[1]s not in (select %[1]s from %s where %s is not null)", indexColumn, table, ProblemColumn)
	}
	if len(problems) > known || len(parts) > 1 {
		query += " order by " + indexColumn + ", " + operator.RowColumn
	}
	_, err = step.Emit(ctx, query)
	return err
}

// inspect finds each message's first problem, and counts unknown fields.
func inspect(ctx context.Context, db *operator.DB, table string, problems map[int]operator.Reject, unknown map[string]int64) error {
	var isProblem bool
	var text string
	var n int64
	query := fmt.Sprintf(`select true, arg_min(%[2]s, %[6]s), %[3]s from %[1]s where %[2]s is not null group by %[3]s
		union all (select false, name, count(*) as n from (select unnest(%[4]s) as name from %[1]s) group by name order by n desc, name limit %[5]d)`,
		table, ProblemColumn, indexColumn, unknownColumn, mostUnknownFields, operator.RowColumn)
	return db.Each(ctx, query, []any{&isProblem, &text, &n}, func() error {
		switch {
		case !isProblem:
			unknown[text] += n
		case text == malformed:
			problems[int(n)] = operator.Reject{Reason: operator.Undecodable, Err: errMalformed}
		default:
			problems[int(n)] = operator.Reject{Reason: operator.WrongType, Err: errors.New(text)}
		}
		return nil
	})
}

// scanned is the rows that a scanner took, where DuckDB reads them.
type scanned struct {
	relation string
	// values is the select list of the table's columns.
	values string
	// problems has the branches of a CASE over those and the relation, unless every value is known to fit.
	problems string
	envelope envelope
}

// envelope has SQL for what a row's message says of it.
type envelope struct{ place, position, stored, headers string }

// envelopeColumns holds that for each row of a scanner.
type envelopeColumns struct{ index, place, position, stored, headers columnfile.Column }

// store lends the scanner's rows to the step if they are few, and otherwise writes them to a file of it. mixed says that others will be put between them.
func (d *Decoder) store(step *operator.Step, messages []Message, mixed bool) (s scanned, err error) {
	var stored []*columnfile.Column
	convert, values := converter{epochUnit: d.epochUnit}, map[string]string{}
	for _, c := range d.scanner.columns {
		content, value := c.settle()
		if value == "" {
			value = convert.value(content.Name, c.Type)
			s.problems += whenMisfit(content.Name, c.Column, d.epochUnit)
		}
		if d.checksOps && zset.IsOpColumn(c.Column) && hasUnknownOp(content) {
			s.problems += whenUnknownOp
		}
		stored, values[c.Name] = append(stored, content), value
	}
	s.values = selectList(d.table.Schema, values)

	add := func(c *columnfile.Column, name string, kind columnfile.Kind, addValue func(message int)) string {
		c.Name, c.Kind, stored = name, kind, append(stored, c)
		c.Cut(columnfile.Extent{})
		for _, message := range d.scanner.messages {
			addValue(message)
		}
		return name
	}
	c := &d.envelopes
	s.envelope.position = add(&c.position, positionColumn, columnfile.Integer, func(i int) {
		if messages[i].Position == 0 {
			c.position.AddNull()
		} else {
			c.position.AddNumber(messages[i].Position)
		}
	})
	if mixed || s.problems != "" {
		add(&c.index, indexColumn, columnfile.Integer, func(i int) { c.index.AddNumber(int64(i)) })
	}
	s.envelope.place = operator.Literal(string(d.spool.safePlace(messages[0].Place)))
	if d.notePlaces(messages) {
		s.envelope.place = add(&c.place, placeColumn, columnfile.Text, func(i int) { c.place.AddText(d.spool.safePlace(messages[i].Place)) })
	}
	if d.spool.times {
		s.envelope.stored = add(&c.stored, storedColumn, columnfile.Integer, func(i int) { c.stored.AddNumber(messages[i].Time.UnixMicro()) })
	}
	if d.spool.headers {
		s.envelope.headers = add(&c.headers, headersColumn, columnfile.Text, func(i int) { c.headers.AddText(headersAsJSON(messages[i].Headers)) })
	}

	size := 0
	for _, column := range stored {
		size += column.Size()
	}
	if len(d.scanner.messages) <= mostLentRows && size <= mostLentBytes {
		s.relation, err = lend(step, stored)
		return s, err
	}
	path := step.TempFile(int64(size))
	s.relation = fmt.Sprintf("read_parquet(%s, hive_partitioning = false)", operator.Varying(path))
	return s, columnfile.Write(path, stored)
}

func hasUnknownOp(ops *columnfile.Column) bool {
	for _, op := range ops.All() {
		if !op.Null && !zset.Op(op.Text).IsPlain() {
			return true
		}
	}
	return false
}

// selectList names the values of a schema's columns. Those without one are NULL.
func selectList(schema operator.Schema, values map[string]string) string {
	return schema.Join(func(c operator.Column) string {
		return cmp.Or(values[c.Name], "null::"+string(c.Type)) + " as " + operator.Ident(c.Name)
	})
}
