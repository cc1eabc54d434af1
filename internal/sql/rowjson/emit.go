package rowjson

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
			d.columns(spoolEnvelope), indexColumn, ProblemColumn, unknownColumn, Rows(spooled, d.table, d.epochUnit)))
	}
	if len(parts) == 0 {
		return nil
	}
	return emitFitting(ctx, step, parts, problems)
}

// emitFitting emits the rows of some queries in the order of their messages, but for the messages with a problem.
func emitFitting(ctx context.Context, step *operator.Step, parts []string, problems map[int]operator.Reject) error {
	table := step.TempTable()
	_, err := step.DB.Exec(ctx, fmt.Sprintf("create table %s as select row_number() over () as %s, * from (%s)", table, operator.RowColumn, strings.Join(parts, " union all ")))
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
