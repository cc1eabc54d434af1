package postgres

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// span is whole lines of a file that was rendered, in bytes.
type span struct{ start, end int64 }

func (s span) in(file io.ReaderAt) io.Reader {
	return io.NewSectionReader(file, s.start, s.end-s.start)
}

// render writes a relation's rows to a file for put, a line for each, and counts them.
func (t *target) render(ctx context.Context, relation, path string) (int64, error) {
	return t.env.DB.Exec(ctx, fmt.Sprintf(`copy (select %s from %s) to %s (format csv, header false, quote '', escape '', new_line '\n', compression none, use_tmp_file false)`,
		line(t.schema, t.columns, t.env.Zone), relation, operator.Literal(path)))
}

// put writes each span whole or not at all, in order and in one round trip. For each it says why
// the table refused its rows, or nil.
func (t *target) put(ctx context.Context, file io.ReaderAt, spans ...span) (refused []error, err error) {
	names := namesOf(t.columns)
	for i, name := range names {
		names[i] = operator.Ident(name)
	}
	attempts := make([]attempt, len(spans))
	for i, lines := range spans {
		if t.keys == nil {
			attempts[i] = attempt{"copy " + t.name.String() + " (" + strings.Join(names, ", ") + ") from stdin", lines.in(file)}
		} else {
			attempts[i] = attempt{"copy " + stage + " from stdin;" + t.upsert(lines), withOffsets(file, lines)}
		}
	}
	if refused, err = t.try(ctx, attempts...); t.keys != nil && codeOf(err) == noConflictIndex {
		err = operator.Fatal(operator.BadOption("idCol", "idCol needs a primary key or a unique index on just its columns; in PostgreSQL, run: create unique index on %s (%s)",
			t.name, t.keyList(namesOf(t.columns))))
	}
	for _, why := range refused {
		if why != nil && err == nil {
			err = t.checkRowsFault(ctx, why)
		}
	}
	return refused, err
}

// putFile is put for all of a file.
func (t *target) putFile(ctx context.Context, path string) (refused, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	each, err := t.put(ctx, file, span{0, info.Size()})
	if err != nil {
		return nil, err
	}
	return located(each[0]), nil
}
