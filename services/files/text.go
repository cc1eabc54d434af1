package files

import (
	"context"

	"github.com/tidemark/tidemark/services/files/delimited"
)

// textReader gives each line as a row, the empty ones too.
type textReader struct{ grid }

func newTextReader(l *load) (reader, error) { return textReader{grid{load: l}}, nil }

func (r textReader) open(_ context.Context, f file) (part, error) {
	text, err := r.load.openText(f)
	if err != nil {
		return part{}, err
	}
	defer func() { _ = text.Close() }()
	p := part{file: f, columns: []string{"value"}}
	longest, err := r.rewrite(&p, func(w *delimited.Writer) error {
		s := delimited.NewScanner(text, delimited.Dialect{})
		for s.Scan() {
			w.Record(s.Cells, 1)
			p.lines.add(s.Line)
		}
		if s.Err() != nil {
			return f.undecodable(s.Line, s.Err())
		}
		return nil
	})
	p.options = copyOptions(1, longest) + ", allow_quoted_nulls = false"
	return p, err
}
