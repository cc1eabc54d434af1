package replay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

type rejectedRows struct {
	table   operator.Table
	decoder *rowjson.Decoder
}

func newRejectedRows(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Source, error) {
	return rejectedRows{node.Output, rowjson.NewDecoder(node, false)}, nil
}

func (rejectedRows) Ready() <-chan struct{} { return nil }

// Read rejects a row again if it lacks a column, which an edit may have begun to read since. That must not pass for NULL.
func (r rejectedRows) Read(ctx context.Context, s *operator.Step) error {
	var messages []rowjson.Message
	for _, reject := range s.Retry {
		var row map[string]json.RawMessage
		err := json.Unmarshal(reject.Payload, &row)
		if reject.Truncated {
			err = errors.New("its reject does not have the row, so it cannot be tried again; a rebuild reads its source")
		}
		for _, name := range r.table.Used().Names() {
			if _, has := row[name]; !has && err == nil {
				err = fmt.Errorf("the rejected row has no column %s, so it cannot be tried again; a rebuild reads its source", name)
			}
		}
		if reject.Err = err; err == nil {
			messages = append(messages, rowjson.Message{Data: reject.Payload, Place: reject.Origin.Subject, Position: reject.Origin.Sequence})
		} else if err := s.Reject(reject); err != nil {
			return err
		}
	}
	return r.decoder.Emit(ctx, s, messages)
}
