package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// limit is a condition, in SQL, for a row that cannot be stored.
type limit struct {
	broken string
	reason operator.Reason
	why    string
}

// limits are those of the partitions and of the format.
func (o *output) limits() []limit {
	limits := o.partitionLimits()
	for _, column := range o.columns {
		switch name := operator.Ident(column.Name); o.writer.(type) {
		case excelWriter:
			if column.Type != operator.String && column.Type != operator.Binary && column.Type != "JSON" && !column.Type.IsNested() {
				continue
			}
			// A workbook counts a character beyond the first 65,536 as two.
			limits = append(limits, limit{
				fmt.Sprintf(`case when strlen(%[1]s) > %[2]d then length(regexp_replace(%[1]s, '[^\x00-\x{FFFF}]', '..', 'g')) > %[2]d end`,
					rowjson.Text(name, column.Type, o.Zone), excelize.TotalCellChars),
				operator.TooLarge,
				fmt.Sprintf("column %s has more than the %d characters that a workbook allows in a cell; cut it with left, or save it as csv", column.Name, excelize.TotalCellChars),
			})
		case parquetWriter:
			if broken := oddInterval(name, column.Type, 0); broken != "" {
				limits = append(limits, limit{broken, operator.WrongType,
					fmt.Sprintf("column %s has an interval that is negative or finer than a millisecond, which Parquet cannot hold; cast it to a string", column.Name)})
			}
		}
	}
	return limits
}

// oddInterval is the condition that a value is or holds an interval that Parquet would cut or refuse, or "" if its type rules that out.
func oddInterval(value string, t operator.Type, depth int) string {
	if t == operator.Interval {
		return fmt.Sprintf("(contains(%[1]s::varchar, '-') or microsecond(%[1]s) %% 1000 != 0)", value)
	}
	if _, _, isMap := t.Entry(); isMap {
		value, t = "map_entries("+value+")", members(t).Struct()+"[]"
	}
	if element, isArray := t.Element(); isArray {
		item := fmt.Sprintf("%sodd%d", operator.HiddenPrefix, depth)
		return eachItem(value, item, conversion{lossy: oddInterval(item, element, depth+1)}).lossy
	}
	var odd []string
	for _, field := range members(t) {
		if broken := oddInterval(scalar.Field(value, field.Name), field.Type, depth); broken != "" {
			odd = append(odd, broken)
		}
	}
	return strings.Join(odd, " or ")
}

// withinLimits is a query that fails at the first row that breaks a limit.
func (o *output) withinLimits(query string) string {
	cases := ""
	for _, l := range o.limits() {
		cases += fmt.Sprintf("when %s then error(%s) ", l.broken, operator.Literal(o.node.Path+": "+l.why))
	}
	if _, namesTheCell := o.writer.(excelWriter); cases == "" || namesTheCell {
		return query
	}
	// As a filter, the check could run before the query's own, on rows that are not saved.
	return fmt.Sprintf("select * replace (case %s else %s end as %[2]s) from (%s\n)", cases, operator.Ident(o.columns[0].Name), query)
}

// refusals gives the verdict on each row of a relation that cannot be stored. It needs a RowColumn.
func (o *output) refusals(ctx context.Context, step *operator.Step, rows string) (refusals []operator.Refusal, err error) {
	limits, refused := o.limits(), map[int64]bool{}
	refuse := func(row int64, reason operator.Reason, why error) error {
		if !refused[row] {
			refusals, refused[row] = append(refusals, operator.Refusal{Number: row, Reason: reason, Err: why}), true
		}
		return nil
	}
	if len(limits) > 0 {
		cases := ""
		for i, l := range limits {
			cases += fmt.Sprintf("when %s then %d ", l.broken, i)
		}
		var row, i int64
		query := fmt.Sprintf("select * from (select %s, case %s end as i from %s) where i is not null", operator.RowColumn, cases, rows)
		err = batch.EffectsOf(step).Each(ctx, query, []any{&row, &i}, func() error { return refuse(row, limits[i].reason, errors.New(limits[i].why)) })
	}
	if err == nil {
		err = o.eachUnencodable(ctx, rows, func(row int64, why error) error { return refuse(row, operator.WrongType, why) })
	}
	return refusals, err
}

// eachUnencodable visits the cells that have a character which the encoding lacks. All encodings have ASCII.
func (o *output) eachUnencodable(ctx context.Context, rows string, visit func(row int64, why error) error) error {
	if o.charset == nil {
		return nil
	}
	texts := o.columns.Join(func(c operator.Column) string { return rowjson.Text(operator.Ident(c.Name), c.Type, o.Zone) })
	query := fmt.Sprintf("select * from (select %s, unnest(range(%d)), unnest([%s]) as v from %s) where strlen(v) != length(v)",
		operator.RowColumn, len(o.columns), texts, rows)
	encoder := o.charset.NewEncoder()
	var row, column int64
	var text string
	return o.DB.Each(ctx, query, []any{&row, &column, &text}, func() error {
		if err := o.checkEncodable(encoder, "column "+o.columns[column].Name, text); err != nil {
			return visit(row, err)
		}
		return nil
	})
}

func (o *output) checkEncodable(encoder *encoding.Encoder, subject, text string) error {
	if _, err := encoder.String(text); err == nil {
		return nil
	}
	for _, character := range text {
		if _, err := encoder.String(string(character)); err != nil {
			return fmt.Errorf(`%s has the character %q (%[2]U), which the encoding %s lacks; remove it with regexp_replace, or write UTF-8`,
				subject, character, o.node.Options.Text("encoding"))
		}
	}
	return nil
}

// checkOwnText finds the characters that the encoding lacks in what the script itself puts in the files.
func (o *output) checkOwnText() error {
	if o.charset == nil {
		return nil
	}
	encoder := o.charset.NewEncoder()
	for _, name := range []string{"sep", "nullValue", "dateFormat", "timestampFormat"} {
		if err := o.checkEncodable(encoder, name, o.node.Options.Text(name)); err != nil {
			return err
		}
	}
	if o.node.Options.Bool("header") {
		return o.checkEncodable(encoder, "the header", strings.Join(o.columns.Names(), ""))
	}
	return nil
}

// screen rejects the rows of a relation that cannot be stored, each with its mark. It gives the others, and whether that is all.
func (s *sink) screen(ctx context.Context, step *operator.Step, rows string) (rest string, all bool, err error) {
	refusals, err := s.refusals(ctx, step, rows)
	if err != nil {
		return "", false, err
	}
	rest, err = s.refuse(ctx, step, rows, refusals)
	return rest, len(refusals) == 0, err
}

func (s *sink) refuse(ctx context.Context, step *operator.Step, rows string, refusals []operator.Refusal) (string, error) {
	if s.table.Whole {
		return s.refuseOnce(ctx, step, rows, refusals)
	}
	if s.writesOnce() && len(refusals) > 0 {
		// These marks leave in a later step, which will not know that they failed in this one.
		var number int64
		failed := map[int64]bool{}
		query := fmt.Sprintf("select distinct %s from %s where %s", operator.MarkColumn, rows, batch.RowIn(batch.Numbers(refusals)))
		if err := s.DB.Each(ctx, query, []any{&number}, func() error { failed[number] = true; return nil }); err != nil {
			return "", err
		}
		for i, mark := range step.Out.Marks {
			if failed[mark.Number] {
				step.Out.Marks[i].Status, step.Out.Marks[i].Rows = watermark.Failed, 0
			}
		}
	}
	return step.Refuse(ctx, rows, refusals)
}

// screenInput is the step's input without the rows that cannot be stored.
func (s *sink) screenInput(ctx context.Context, step *operator.Step) (in operator.Batch, err error) {
	if in = step.In[0]; in.Count == 0 {
		return in, nil
	}
	var all bool
	if in.Rows, all, err = s.screen(ctx, step, in.Rows); err != nil || all {
		return in, err
	}
	return in, s.DB.QueryRowContext(ctx, "select count(*) from "+in.Rows).Scan(&in.Count)
}

// pending is a relation of the held rows and then the input, with a MarkColumn and a RowColumn.
func (s *sink) pending(ctx context.Context, step *operator.Step, input string) (rows string, err error) {
	held := step.Held(rowsBuffer, operator.All)
	if held == "" {
		return input, nil
	}
	const hidden = ", " + operator.RowColumn + ", "
	held = "(select " + s.table.Schema.List() + hidden + "0::bigint as " + operator.MarkColumn + " from " + held + ")"
	if s.inherited {
		// An earlier instance held these, perhaps before an edit of the encoding or the partitions.
		if held, _, err = s.screen(ctx, step, held); err != nil {
			return "", err
		}
	}
	return "(from " + held + " union all select " + s.table.Schema.List() + hidden + operator.MarkColumn + " from " + input + ")", nil
}

// sift is for rows that broke no limit, and on which the writer failed all the same. It finds them by trial, and gives the others.
func (s *sink) sift(ctx context.Context, step *operator.Step, rows string) (string, error) {
	table, count, err := batch.Numbered(ctx, step, rows)
	if err != nil || count == 0 {
		return table, err
	}
	trial := s.TempFile()
	defer func() { _ = os.Remove(trial) }()
	var refusals []operator.Refusal
	err = batch.Bisect(0, count, func(first, end int) error {
		part := fmt.Sprintf("%s where %s between %d and %d", s.rowsOf(table), operator.RowColumn, first, end-1)
		_, err := s.write(ctx, batch.OptimizerBarrier(part), destination{path: trial})
		return err
	}, func(row int, why error) error {
		refusals = append(refusals, operator.Refusal{Number: int64(row), Reason: operator.WrongType, Err: why})
		return nil
	})
	if err != nil {
		return "", err
	}
	return s.refuse(ctx, step, table, refusals)
}
