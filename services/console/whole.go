package console

import (
	"cmp"
	"context"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Screen is what standard output is where [operator.Env.PreviewRows] is set.
type Screen interface {
	// Redraw shows as many rows as fit under a header, in place of the last ones. The table has omitted more.
	Redraw(header, rows []string, omitted int64)
	// Erase takes them away.
	Erase()
}

// wholeSink prints a whole table each time, laid out as a bounded one is.
type wholeSink struct {
	sink
	table operator.Table
	// printed says that this instance has laid out a table, and screen is set while it shows a preview.
	printed bool
	screen  Screen
}

func (s *wholeSink) Prepare(ctx context.Context, step *operator.Step) (operator.Intent, error) {
	rows, dataset := step.In[0].Newest(s.table)
	if rows == "" {
		return operator.Intent{}, nil
	} else if dataset.Preview {
		return operator.Intent{}, s.preview(ctx, rows, dataset.Omitted)
	}
	s.erase()
	out := operator.IntentWriter{TempFile: step.TempFile}
	// An empty line parts two tables. JSON has no header, so there it stands for a table without rows.
	if isJSON := s.env.PrintFormat == "json"; s.printed && (!isJSON || step.In[0].Count == 0) {
		_, _ = out.Write([]byte{'\n'}) // Finish has the error
	}
	s.printed = true
	err := writeTable(ctx, s.env, s.table.Schema, rows, &out)
	intent, failure := out.Finish()
	return intent, cmp.Or(err, failure)
}

// preview needs no intent: what it shows is taken away again.
func (s *wholeSink) preview(ctx context.Context, rows string, omitted int64) error {
	screen, ok := s.env.Stdout.(Screen)
	if !ok {
		return nil
	}
	format := newFormat(s.env, s.table.Schema, false)
	var lines []string
	err := render(ctx, s.env.DB, eachLine{format, &lines}, rows, func([]byte) error { return nil })
	if err == nil {
		header := strings.FieldsFunc(string(format.header()), func(r rune) bool { return r == '\n' })
		for i, line := range header {
			header[i] = escape(line)
		}
		s.screen = screen
		screen.Redraw(header, lines, omitted)
	}
	return err
}

// eachLine is a format that collects one line for each row, with nothing in it that would move the cursor.
type eachLine struct {
	format
	lines *[]string
}

func (e eachLine) appendPage(out []byte, rows []row) []byte {
	e.format.appendPage(nil, rows) // sets the widths
	for i := range rows {
		*e.lines = append(*e.lines, escape(strings.TrimSuffix(string(e.format.appendPage(nil, rows[i:i+1])), "\n")))
	}
	return out
}

func (s *wholeSink) erase() {
	if s.screen != nil {
		s.screen.Erase()
		s.screen = nil
	}
}

func (s *wholeSink) Close() error {
	s.erase()
	return nil
}
