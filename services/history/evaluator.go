package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

// OffsetColumns say how many rows from a row its frame starts and ends. So the calls in [Window.SQL] are over
// (ORDER BY [operator.RowColumn] ROWS BETWEEN … AND …), with those columns in the places of the numbers.
var OffsetColumns = [2]string{operator.HiddenPrefix + "start", operator.HiddenPrefix + "end"}

const resultColumn = operator.HiddenPrefix + "result"

// evaluator has DuckDB work out the functions that need all of a frame's rows, for a whole portion at once.
// A record that is only there to be in others' frames gets the smallest frame, and so costs next to nothing.
type evaluator struct {
	list   []string
	frame  *frame
	output operator.Schema

	// records has a stretch of each key's log, one after the other. A record's index there is shift less than its place here.
	records [][]byte
	key     int
	shift   int64
	wanted  []wanted
}

// wanted is a row whose values are. Its frame goes from low up to high. All three are places among the records.
type wanted struct {
	result         int
	own, low, high int64
}

// note is told of each row to which the frame has moved, and of the place of its values in the portion.
func (e *evaluator) note(key, result int) {
	f := e.frame
	if len(e.wanted) == 0 || key != e.key {
		e.key, e.shift = key, int64(len(e.records))-f.log.first
	}
	for next := int64(len(e.records)) - e.shift; next < max(f.high, f.passed); next++ {
		_, data := f.dataAt(next)
		e.records = append(e.records, data)
	}
	e.wanted = append(e.wanted, wanted{result, f.passed - 1 + e.shift, f.low + e.shift, f.high + e.shift})
}

// evaluate fills in the values that have been noted. A row on whose frame the SQL fails gets that error.
func (e *evaluator) evaluate(ctx context.Context, s *sorter, p *portion) error {
	defer func() { e.records, e.wanted = nil, nil }()
	if len(e.wanted) == 0 {
		return nil
	}
	return batch.Bisect(0, len(e.wanted), func(first, end int) error { return e.run(ctx, s, e.wanted[first:end], p) }, func(i int, why error) error {
		if batch.IsOutOfMemory(why) { // the row is not to blame, and more memory mends it
			return why
		}
		p.values[e.wanted[i].result] = p.add(failure(why))
		return nil
	})
}

func (e *evaluator) run(ctx context.Context, s *sorter, rows []wanted, p *portion) error {
	from, to := rows[0].own, rows[0].own
	for _, r := range rows {
		from, to = min(from, r.low), max(to, r.high, r.own+1)
	}
	places := operator.Schema{{Name: resultColumn, Type: operator.BigInt}, {Name: OffsetColumns[0], Type: operator.BigInt}, {Name: OffsetColumns[1], Type: operator.BigInt}}
	collector := s.Collect(ctx, slices.Concat(places, e.frame.schema))
	var lead []byte
	for i := from; i < to; i++ {
		r := wanted{result: -1, own: i, low: i, high: i + 1}
		if len(rows) > 0 && rows[0].own == i {
			r, rows = rows[0], rows[1:]
		}
		start, end := e.offsets(r)
		lead = packed.AppendWhole(packed.AppendWhole(packed.AppendWhole(lead[:0], int64(r.result)), start), end)
		collector.Add(lead, e.records[i])
	}
	relation, err := collector.Relation()
	if err != nil {
		return err
	}
	list := make([]string, len(e.list))
	for i, call := range e.list {
		list[i] = call + " as " + operator.Ident(e.output[i].Name)
	}
	query := fmt.Sprintf("from (select %[1]s, %[2]s from %[3]s) where %[1]s >= 0", resultColumn, strings.Join(list, ", "), relation)
	return s.Read(ctx, query, slices.Concat(places[:1], e.output), func(values [][]byte) error {
		result, _ := packed.ReadWhole(values[0])
		values[0] = []byte{worked}
		p.values[result] = p.add(slices.Concat(values...))
		return nil
	})
}

// offsets spells a frame as the SQL does. Its start is FOLLOWING only if it lies after the row, and its end PRECEDING only if before.
func (e *evaluator) offsets(r wanted) (start, end int64) {
	start, end = r.own-r.low, r.high-1-r.own
	if e.frame.Start.Offset > 0 {
		start = -start
	}
	if e.frame.End.Offset < 0 {
		end = -end
	}
	return max(start, 0), max(end, 0)
}
