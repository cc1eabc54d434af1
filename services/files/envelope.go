package files

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

// envelopeReader reads JSON files of change events, through copies that have the rows which those stand for.
type envelopeReader struct {
	jsonReader
	events *rowjson.Debezium
}

func (r envelopeReader) open(ctx context.Context, f file) (part, error) {
	p := part{file: f}
	text, err := r.load.openText(f)
	if err != nil {
		return p, err
	}
	_ = text.Close()
	path, longest := r.load.scratch(f.Size), 0
	err = writeFile(path, func(to io.Writer) error {
		out := bufio.NewWriter(to)
		var rows []byte
		var problem error
		line, err := r.walk(p, func(event json.RawMessage) bool {
			if rows, problem = r.events.AppendRows(rows[:0], event); problem == nil {
				_, _ = out.Write(rows) // Flush has the error
				longest = max(longest, len(rows))
			}
			return problem == nil && ctx.Err() == nil
		})
		if err != nil {
			problem = fmt.Errorf("this is not valid JSON: %w", err)
		}
		if problem != nil {
			return f.undecodable(line, problem)
		}
		return errors.Join(ctx.Err(), out.Flush())
	})
	if longest > 0 {
		p.source = path
		p.options = fmt.Sprintf("format = 'newline_delimited', compression = 'none', maximum_object_size = %d", max(usualObject, longest))
	}
	return p, err
}

func (r envelopeReader) infer(ctx context.Context, parts []part) (shape, error) {
	found, err := r.jsonReader.infer(ctx, parts)
	r.events.Retype(found.Columns)
	return found, err
}

func (r envelopeReader) line(p part, row int64) int64 {
	line, _ := r.walk(p, func(event json.RawMessage) bool {
		rows, _ := r.events.AppendRows(nil, event)
		row -= int64(bytes.Count(rows, []byte("\n")))
		return row >= 0
	})
	return line
}

// diagnose has nothing to add, as open has read all of the file.
func (envelopeReader) diagnose(context.Context, part) error { return nil }
