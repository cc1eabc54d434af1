package postgres

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Of units that are tried one by one, this many share a round trip.
const minBurst, maxBurst = 32, 4096

// unit is what is written or rejected whole: a mark, or a row that has none.
type unit struct {
	span
	// row is the number of its first row.
	mark, row int64
	refused   error
}

// write puts the input's rows in the open transaction, and rejects those that the table refuses.
// It returns the file of the others, or "" if there are none.
func (s *sink) write(ctx context.Context, step *operator.Step) (_ string, err error) {
	rows := step.In[0].Rows
	if why := encodingError(s.schema, s.columns); why != "" {
		if rows, err = step.Screen(ctx, rows, operator.WrongType, why); err != nil {
			return "", err
		}
	}
	path, refusals, err := s.offer(ctx, step, rows)
	if err == nil {
		_, err = step.Refuse(ctx, rows, refusals)
	}
	return path, err
}

// offer is write for some of the input's rows, and leaves it to the caller to reject any.
func (t *target) offer(ctx context.Context, step *operator.Step, rows string) (_ string, refusals []operator.Refusal, err error) {
	size := step.In[0].Count * rowSize
	path := step.TempFile(size)
	if count, err := t.renderStep(ctx, step, rows, path); err != nil || count == 0 {
		return "", nil, err
	}
	if refused, err := t.putFile(ctx, path); err != nil || refused == nil {
		return path, nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = file.Close() }()
	units, err := unitsOf(ctx, step.DB, rows, file)
	if err != nil {
		return "", nil, err
	}
	if err := t.sift(ctx, file, units); err != nil {
		return "", nil, err
	}
	for _, u := range units {
		if reason, refused := refusal(u.refused); refused {
			refusals = append(refusals, operator.Refusal{Number: u.row, Reason: reason, Err: u.cause()})
		}
	}
	path, err = copyAccepted(file, units, step.TempFile(size))
	return path, refusals, err
}

// putAgain writes lines that offer returned. Upserts that were taken one after the other may be refused
// all at once, as when one frees a unique value for the next, so those are sifted again.
func (t *target) putAgain(ctx context.Context, file io.ReaderAt, lines span) (refused, err error) {
	if refused, err = t.putWhole(ctx, file, lines); refused == nil || t.keys == nil {
		return refused, err
	}
	content, err := io.ReadAll(lines.in(file))
	if err != nil {
		return nil, err
	}
	var units []unit
	var next unit
	for line := range bytes.Lines(content) {
		next.start, next.end = next.end, next.end+int64(len(line))
		units = append(units, next)
	}
	if err := t.sift(ctx, bytes.NewReader(content), units); err != nil {
		return nil, err
	}
	for _, u := range units {
		if u.refused != nil {
			return u.cause(), nil
		}
	}
	return nil, nil
}

// sift writes the units in order, and notes which are refused. It takes a quarter as many after a refusal and twice
// as many after a success. Once they are few it tries each alone, in bursts that grow while bad ones keep coming.
// So a lone bad row costs a few round trips, and thousands of them hardly more.
func (t *target) sift(ctx context.Context, file io.ReaderAt, units []unit) error {
	if t.keys != nil { // each attempt reads its own part of the stage
		if err := t.exec(ctx, "create index on "+t.stage+" ("+offsetColumn+")"); err != nil {
			return err
		}
	}
	for size, burst := len(units)/4, minBurst; len(units) > 0; {
		size = min(size, len(units))
		if size > minBurst {
			switch refused, err := t.put(ctx, file, span{units[0].start, units[size-1].end}); {
			case err != nil:
				return err
			case refused[0] == nil:
				units, size, burst = units[size:], 2*size, minBurst
			default:
				size /= 4
			}
			continue
		}
		spans := make([]span, min(burst, len(units)))
		for i := range spans {
			spans[i] = units[i].span
		}
		refused, err := t.put(ctx, file, spans...)
		if err != nil {
			return err
		}
		size = 4 * len(spans)
		for i, why := range refused {
			units[i].refused = why
			if why != nil {
				size = 0
			}
		}
		units, burst = units[len(spans):], min(2*burst, maxBurst)
	}
	return nil
}

// unitsOf pairs a relation's rows with the lines of the file, which are in the same order.
func unitsOf(ctx context.Context, db *operator.DB, rows string, file *os.File) (units []unit, err error) {
	lines := bufio.NewReader(file)
	var next unit
	err = db.Each(ctx, "select "+operator.MarkColumn+", "+operator.RowColumn+" from "+rows, []any{&next.mark, &next.row}, func() error {
		line, err := lines.ReadBytes('\n')
		next.start, next.end = next.end, next.end+int64(len(line))
		if last := len(units) - 1; last >= 0 && next.mark != 0 && next.mark == units[last].mark {
			units[last].end = next.end
		} else {
			units = append(units, next)
		}
		return err
	})
	return units, err
}

// cause leaves out where in its COPY a lone row broke a constraint, which would only quote the row that the reject carries.
func (u unit) cause() error {
	if said, _ := errors.AsType[serverError](u.refused); u.mark == 0 && said.class() == "23" {
		return said
	}
	return located(u.refused)
}

// copyAccepted copies the lines that were not refused to a new file.
func copyAccepted(file *os.File, units []unit, path string) (string, error) {
	kept, err := os.Create(path)
	if err != nil {
		return "", err
	}
	var start, total int64
	end := units[len(units)-1].end
	for _, u := range append(units, unit{span: span{start: end}, refused: io.EOF}) {
		if u.refused == nil {
			continue
		}
		if _, err := io.Copy(kept, span{start, u.start}.in(file)); err != nil {
			return "", errors.Join(err, kept.Close())
		}
		start, total = u.end, total+u.start-start
	}
	if total == 0 {
		path = ""
	}
	return path, kept.Close()
}
