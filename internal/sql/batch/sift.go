package batch

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// fewestProbed is the number of rows or marks below which halving costs no more than [Effects.Failures].
const fewestProbed = 8

// Bisect runs try over the items from first up to end. Where its error is [Divisible] it tries each
// half, and hands the single items that fail to reject.
func Bisect(first, end int, try func(first, end int) error, reject func(item int, why error) error) error {
	return BisectOn(Divisible, first, end, try, reject)
}

// BisectOn is [Bisect] for work with its own idea of which errors the halves may not have.
func BisectOn(divisible func(error) bool, first, end int, try func(first, end int) error, reject func(item int, why error) error) error {
	err := try(first, end)
	switch {
	case err == nil || !divisible(err):
		return err
	case end-first == 1:
		return reject(first, err)
	}
	middle := (first + end) / 2
	if err := BisectOn(divisible, first, middle, try, reject); err != nil {
		return err
	}
	return BisectOn(divisible, middle, end, try, reject)
}

// Numbered copies rows to a table of the step, in which their RowColumn counts from 0, and gives their number.
func Numbered(ctx context.Context, s *operator.Step, rows string) (table string, count int, err error) {
	table = s.TempTable()
	n, err := s.DB.Exec(ctx, fmt.Sprintf("create table %s as select * replace (row_number() over () - 1 as %s) from %s", table, operator.RowColumn, rows))
	return table, int(n), err
}

// Sift does work over input rows, whole if it can and otherwise in parts, in order. It rejects each
// row that fails alone, and returns a relation of the others.
func Sift(ctx context.Context, s *operator.Step, rows string, work operator.Work) (string, error) {
	err := work.Run(work.Query(rows))
	if !Divisible(err) {
		return rows, err
	}
	table, count, copyErr := Numbered(ctx, s, rows)
	if copyErr != nil {
		return "", copyErr
	}
	sifter := sifter{step: s, work: work, rows: table, by: operator.RowColumn, number: func(item int) int64 { return int64(item) }}
	refusals, err := sifter.sift(ctx, count, err)
	if err != nil || len(refusals) == 0 {
		return table, err
	}
	if err := EffectsOf(s).RejectEach(ctx, table, refusals); err != nil {
		return "", err
	}
	_, err = s.DB.Exec(ctx, "delete from "+table+" where "+RowIn(Numbers(refusals)))
	return table, err
}

// SiftMarks is Sift for rows that belong to the marks in Out, which are rejected whole.
func SiftMarks(ctx context.Context, s *operator.Step, rows string, work operator.Work) error {
	err := work.Run(work.Query(rows))
	if !Divisible(err) {
		return err
	}
	sifter := sifter{step: s, work: work, rows: rows, by: operator.MarkColumn, number: func(item int) int64 { return s.Out.Marks[item].Number }}
	refusals, err := sifter.sift(ctx, len(s.Out.Marks), err)
	if err != nil {
		return err
	}
	return EffectsOf(s).RejectMarks(ctx, rows, refusals)
}

// sifter does work that has failed over items, which are rows or marks, again in parts.
type sifter struct {
	step *operator.Step
	work operator.Work
	rows string
	// by is the column that has an item's number. The numbers rise.
	by     string
	number func(item int) int64
}

// sift lists the items that fail. failure is the error of the work over all of them.
func (f sifter) sift(ctx context.Context, count int, failure error) (refusals []operator.Refusal, err error) {
	if err := f.checkEmpty(); err != nil || count == 0 {
		return nil, cmp.Or(err, failure)
	}
	err = Bisect(0, count, func(first, end int) (err error) {
		var found []operator.Refusal
		if rows := f.between(first, end, nil); end-first >= fewestProbed && IsDataError(failure) {
			if found, err = EffectsOf(f.step).Failures(ctx, rows, f.by, f.work.Query); err != nil {
				return err
			}
		}
		if err = f.work.Run(f.work.Query(f.between(first, end, found))); err != nil {
			failure = err
			return err
		}
		refusals = append(refusals, found...)
		return nil
	}, func(item int, why error) error {
		refusal := operator.Refusal{Number: f.number(item), Reason: operator.FailedSQL, Err: why}
		if IsOutOfMemory(why) {
			// Other services may have had the memory for a moment, and then the item is not to blame.
			if err := f.checkEmpty(); err != nil {
				return err
			}
			if err := f.work.Run(f.work.Query(f.between(item, item+1, nil))); !Divisible(err) {
				return err
			}
			refusal = tooLargeForMemory(refusal.Number, why)
		}
		refusals = append(refusals, refusal)
		return nil
	})
	return refusals, err
}

// checkEmpty fails if the work does without any row, so that no row is to blame.
func (f sifter) checkEmpty() error {
	err := f.work.Run(f.work.Query("(from " + f.rows + " where false)"))
	if IsDataError(err) {
		return operator.Fatal(err)
	}
	return err
}

func (f sifter) between(first, end int, except []operator.Refusal) string {
	query := fmt.Sprintf("from %s where %s between %d and %d", f.rows, f.by, f.number(first), f.number(end-1))
	if len(except) > 0 {
		query += " and not " + among(f.by, Numbers(except)) + " order by " + operator.RowColumn
	}
	return "(" + OptimizerBarrier(query) + ")"
}

// tooLargeForMemory is the refusal of a row or a mark that runs out of memory on its own.
func tooLargeForMemory(number int64, why error) operator.Refusal {
	cause, _, _ := strings.Cut(why.Error(), "\n")
	return operator.Refusal{Number: number, Reason: operator.TooLarge, Err: fmt.Errorf("it alone needs more memory than --memory-limit allows: %s", cause)}
}
