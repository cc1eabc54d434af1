package postgres

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tidemark/tidemark/pkg/operator"
)

// mostWordings bounds the queries that reject a step's rows. Past it, rows with one SQLSTATE share an error.
const mostWordings = 100

// unit is what is written or rejected whole: a mark, or a row that has none.
type unit struct {
	mark, row int64
	// start and end bound its lines in the file.
	start, end int64
	refused    error
}

// write puts the input's rows in the open transaction, and rejects those that the table refuses.
// It returns the file of the others, or "" if there are none.
func (s *sink) write(ctx context.Context, step *operator.Step) (string, error) {
	in := step.In[0]
	path := step.TempFile(in.Count * rowSize)
	if _, err := s.render(ctx, in.Rows, path); err != nil {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	err = s.attempt(ctx, file)
	if _, refused := refusal(err); !refused {
		return path, err
	}
	units, err := unitsOf(ctx, step, file)
	if err != nil {
		return "", err
	}
	if err := s.sift(ctx, file, units); err != nil {
		return "", err
	}
	if err := reject(ctx, step, units); err != nil {
		return "", err
	}
	return keep(file, units, step.TempFile(in.Count*rowSize))
}

// attempt puts lines, and leaves the transaction as it was if they are refused.
func (s *sink) attempt(ctx context.Context, lines io.Reader) error {
	if err := s.exec(ctx, "savepoint attempt"); err != nil {
		return err
	}
	err := s.put(ctx, lines)
	if _, refused := refusal(err); refused {
		return cmp.Or(s.exec(ctx, "rollback to attempt; release attempt"), err)
	} else if err != nil {
		return err
	}
	return s.exec(ctx, "release attempt")
}

// sift writes the units in order, and notes which are refused. It takes half as many after a refusal and
// twice as many after a success: a lone bad row costs a few attempts, and nothing but bad rows one each.
func (s *sink) sift(ctx context.Context, file *os.File, units []unit) error {
	for size := (len(units) + 1) / 2; len(units) > 0; {
		if s.keys != nil {
			if err := s.exec(ctx, "truncate "+stage); err != nil {
				return err
			}
		}
		size = min(size, len(units))
		err := s.attempt(ctx, io.NewSectionReader(file, units[0].start, units[size-1].end-units[0].start))
		switch _, refused := refusal(err); {
		case err == nil:
			units, size = units[size:], 2*size
		case !refused:
			return err
		case size > 1:
			size /= 2
		default:
			units[0].refused, units = err, units[1:]
		}
	}
	return nil
}

// unitsOf pairs the input's rows with the lines of the file, which are in the same order.
func unitsOf(ctx context.Context, step *operator.Step, file *os.File) (units []unit, err error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	lines := bufio.NewReader(file)
	var next unit
	err = step.DB.Each(ctx, "select "+operator.MarkColumn+", "+operator.RowColumn+" from "+step.In[0].Rows, []any{&next.mark, &next.row}, func() error {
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

// reject rejects the refused units. Rows that were refused in the same words share a query.
func reject(ctx context.Context, step *operator.Step, units []unit) error {
	type group struct {
		reason operator.Reason
		why    error
		rows   []int64
	}
	var groups []*group
	byWords := map[string]*group{}
	for _, u := range units {
		reason, refused := refusal(u.refused)
		if !refused {
			continue
		}
		if u.mark != 0 {
			query := fmt.Sprintf("from %s where %s = %d", step.In[0].Rows, operator.MarkColumn, u.mark)
			if err := step.RejectMark(ctx, u.mark, query, reason, located(u.refused)); err != nil {
				return err
			}
			continue
		}
		why := cause(u.refused)
		words := why.Error()
		if byWords[words] == nil && len(groups) >= mostWordings {
			words, why = codeOf(u.refused), fmt.Errorf("refused like another row, of which %w", why)
		}
		if byWords[words] == nil {
			byWords[words] = &group{reason: reason, why: why}
			groups = append(groups, byWords[words])
		}
		byWords[words].rows = append(byWords[words].rows, u.row)
	}
	for _, g := range groups {
		if err := step.RejectRows(ctx, "from "+step.In[0].Rows+" where "+operator.RowIn(g.rows), g.reason, g.why); err != nil {
			return err
		}
	}
	return nil
}

// cause leaves out a broken constraint's details, which only quote the row that the reject carries.
func cause(err error) error {
	if said, ok := errors.AsType[serverError](err); ok && class(said.Code) == "23" {
		return errors.New("PostgreSQL says: " + said.Message)
	}
	return located(err)
}

// keep copies the lines that were not refused to a new file.
func keep(file *os.File, units []unit, path string) (string, error) {
	kept, err := os.Create(path)
	if err != nil {
		return "", err
	}
	var start, total int64
	end := units[len(units)-1].end
	for _, u := range append(units, unit{start: end, refused: io.EOF}) {
		if u.refused == nil {
			continue
		}
		if _, err := io.Copy(kept, io.NewSectionReader(file, start, u.start-start)); err != nil {
			return "", errors.Join(err, kept.Close())
		}
		start, total = u.end, total+u.start-start
	}
	if total == 0 {
		path = ""
	}
	return path, kept.Close()
}
