package replay

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Collection says what is kept of the rows that a save would get. With neither field it is nothing.
type Collection struct {
	All bool `json:"all,omitempty"`
	// Key keeps the last row of each key.
	Key []string `json:"key,omitempty"`
	// Ops leaves that out if its [zset.OpColumn] says that it is a delete.
	Ops bool `json:"ops,omitempty"`
}

// collector publishes nothing. It finishes each mark, so that what waits for the save goes on.
type collector struct {
	Collection
	table operator.Table
}

const allRows = "rows"

func newCollector(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Sink, error) {
	c := &collector{table: node.Inputs[0]}
	return c, node.GetSettings(&c.Collection)
}

func (c *collector) latest() operator.Keyed {
	table := operator.Keyed{Name: "latest"}
	for _, name := range c.Key {
		table.Key = append(table.Key, operator.Ident(name))
	}
	return table
}

func (c *collector) Prepare(ctx context.Context, s *operator.Step) (none operator.Intent, _ error) {
	in, columns := s.In[0], batch.Columns(c.table).List()
	switch {
	case in.Count == 0:
		return none, nil
	case c.All:
		return none, s.Hold(ctx, allRows, "0", "select "+columns+", "+operator.OriginColumn+" from "+in.Rows)
	case c.Key == nil:
		return none, nil
	}
	latest := c.latest()
	return none, s.Put(ctx, latest, fmt.Sprintf("select %s from %s qualify row_number() over (partition by %s order by %s desc) = 1",
		columns, in.Rows, strings.Join(latest.Key, ", "), operator.RowColumn))
}

func (*collector) Publish(context.Context, operator.Intent) error { return nil }

// Dump implements [zset.Dumper].
func (c *collector) Dump(ctx context.Context, s *operator.Step) error {
	latest, err := s.Scan(ctx, c.latest())
	rows := cmp.Or(latest, s.Held(allRows, operator.All))
	if err != nil || rows == "" {
		return err
	}
	if c.Ops && c.Key != nil {
		rows += " where not " + zset.IsAnyOf(zset.OpColumn, zset.Delete)
	}
	_, err = s.Emit(ctx, "from "+rows)
	return err
}
