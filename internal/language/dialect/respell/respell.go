// Package respell writes Spark SQL again, token by token, so that DuckDB's parser accepts it and
// loses nothing of it. Syntax that DuckDB lacks, or would read in its own way, becomes a name that
// begins with [Mark]. The result is for parsing only.
package respell

import (
	"fmt"
	"sort"
	"strings"
)

const (
	// Mark begins each name that this package makes. A script cannot spell it.
	Mark = "\x01"
	// MaxBytes limits the length of a query.
	MaxBytes = 4 << 20
	// MaxDepth limits how deep brackets and CASE expressions nest.
	MaxDepth = 100
)

// Error is a fault at a byte offset of the Spark text.
type Error struct {
	Offset  int
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorAt(offset int, format string, args ...any) error {
	return &Error{offset, fmt.Sprintf(format, args...)}
}

// Text is a respelled query.
type Text struct {
	SQL    string
	source string
	places []place
}

// place ties a token of the output to the source.
type place struct{ output, start, end int }

// Query respells one query. It fails with an [Error].
func Query(source string) (*Text, error) {
	if len(source) > MaxBytes {
		return nil, errorAt(0, "the query is longer than %d MB; split it into several selects", MaxBytes>>20)
	}
	flat, err := lex(source)
	if err != nil {
		return nil, err
	}
	tree, err := nest(flat)
	if err != nil {
		return nil, err
	}
	text := &Text{source: source}
	var out strings.Builder
	text.write(&out, tree)
	text.SQL = out.String()
	return text, nil
}

func (t *Text) write(out *strings.Builder, sequence tokens) {
	for _, next := range rewrite(sequence) {
		t.places = append(t.places, place{out.Len(), next.start, next.end})
		out.WriteString(next.sql())
		out.WriteByte(' ')
		if next.kind == group {
			t.write(out, next.inner)
			t.places = append(t.places, place{out.Len(), next.closed, min(next.closed+1, len(t.source))})
			out.WriteString(closers[next.text] + " ")
		}
	}
}

// Origin is the offset and the text of the user's token behind an offset of the SQL.
// Past the last token it is the end of the source.
func (t *Text) Origin(offset int) (int, string) {
	i := sort.Search(len(t.places), func(i int) bool { return t.places[i].output > offset }) - 1
	if i < 0 || offset >= len(t.SQL)-1 {
		return len(t.source), ""
	}
	return t.places[i].start, t.source[t.places[i].start:t.places[i].end]
}
