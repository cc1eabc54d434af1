package bounded_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/bounded"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// world has one source, which gives the SQL in rows and counts how often it is asked.
type world struct {
	*testing.T
	env      *operator.Env
	registry operator.Registry
	rows     string
	asked    int
}

var errBadRow = errors.New("source.csv:2: bad row")

func newWorld(t *testing.T, rows string) *world {
	t.Helper()
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	w := &world{T: t, env: db.Env(), rows: rows}
	w.registry = operator.Registry{{Verb: operator.Load, Name: "source",
		Query: func(context.Context, *operator.Env, *operator.Node, []string) (operator.Query, error) {
			w.asked++
			return operator.Query{SQL: w.rows, Explain: func(context.Context, error) error { return errBadRow }}, nil
		}}}
	return w
}

// chain is the source, and then so many parts that each read the one before as T.
func chain(link string, length int) *bounded.Query {
	q := &bounded.Query{Parts: []bounded.Part{{Name: "t@0", Node: &operator.Node{Verb: operator.Load, Operator: "source", Name: "t"}}}}
	for i := range length {
		before := q.Parts[i].Name
		q.Parts = append(q.Parts, bounded.Part{Name: fmt.Sprint("t@", i+1), Inputs: []string{before}, SQL: strings.ReplaceAll(link, "T", operator.Ident(before))})
	}
	return q
}

func (w *world) value(q *bounded.Query) (n int, err error) {
	opened, err := q.Open(w.Context(), w.env, w.registry)
	if err != nil {
		return 0, err
	}
	err = w.env.DB.QueryRow(opened.SQL).Scan(&n)
	return n, errors.Join(opened.Explain(w.Context(), err), opened.Close(w.Context()))
}

func (w *world) gives(q *bounded.Query, want int) {
	w.Helper()
	if got, err := w.value(q); got != want || err != nil {
		w.Errorf("got %d and %v, want %d", got, err, want)
	}
}

func TestAStoredQueryAsksItsSourcesAgain(t *testing.T) {
	w := newWorld(t, "select 1 as n")
	q := chain("select * from T", 1)
	w.gives(q, 1)
	w.rows = "select 'extra' as first, 2 as n"
	w.gives(q, 1)

	var stored bounded.Query
	encoded, _ := json.Marshal(q)
	if err := json.Unmarshal(encoded, &stored); err != nil {
		t.Fatal(err)
	}
	w.gives(&stored, 2)
	w.gives(&stored, 2)
	if w.asked != 2 {
		t.Errorf("asked %d times, want once for each copy", w.asked)
	}

	w.rows = "select 2.5 as n"
	stored.Refresh()
	if _, err := w.value(&stored); err == nil || !strings.Contains(err.Error(), "no longer has the column n int") {
		t.Errorf("got %v", err)
	}
}

func TestDeepLineages(t *testing.T) {
	for name, link := range map[string]string{
		"once":      "select n + 1 as n from T",
		"join":      "select a.n + 1 as n from T a join T b on a.n = b.n",
		"union":     "select n + 1 as n from T union select n + 1 from T",
		"union all": "select n + 1 as n from T where n % 2 = 0 union all select n + 1 from T where n % 2 = 1",
		"subquery":  "select (select max(n) from T) + 1 as n from T",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "select 0 as n")
			w.gives(chain(link, 1000), 1000)
			w.gives(&bounded.Query{Parts: []bounded.Part{{SQL: "select count(*) from duckdb_tables()"}}}, 0)
		})
	}
}

func TestASourceExplainsAnErrorAtAnyDepth(t *testing.T) {
	w := newWorld(t, "select error('x')::int as n from range(1)")
	for _, length := range []int{1, 300} {
		if _, err := w.value(chain("select n from T", length)); !errors.Is(err, errBadRow) {
			t.Errorf("at depth %d got %v", length, err)
		}
	}
}
