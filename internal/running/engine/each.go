package engine

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (s *step) Each(ctx context.Context, query string, into []any, visit func() error) error {
	columns := make(operator.Schema, len(into))
	for i, target := range into {
		columns[i] = operator.Column{Name: "c" + strconv.Itoa(i), Type: operator.String}
		switch target.(type) {
		case *int64, *sql.NullInt64:
			columns[i].Type = operator.BigInt
		}
	}
	query = "from (" + query + "\n) as __tm_each(" + strings.Join(columns.Names(), ", ") + ")"
	return s.node.engine.query(ctx, fitted(query, columns, columns), func(chunk packed.Chunk) error {
		for row := range chunk.Count {
			for i, target := range into {
				if !scan(chunk, row, i, target) {
					return fmt.Errorf("column %d of a query does not fit a %T", i+1, target)
				}
			}
			if visit == nil {
				continue
			}
			if err := visit(); err != nil {
				return err
			}
		}
		return nil
	})
}

func scan(chunk packed.Chunk, row, column int, target any) (ok bool) {
	switch target := target.(type) {
	case *int64:
		*target, ok = chunk.BigInt(row, column)
	case *sql.NullInt64:
		target.Int64, target.Valid = chunk.BigInt(row, column)
		return true
	case *string:
		text := chunk.Text(row, column)
		*target, ok = string(text), text != nil
	case **string:
		*target, ok = nil, true
		if text := chunk.Text(row, column); text != nil {
			*target = new(string(text))
		}
	}
	return ok
}
