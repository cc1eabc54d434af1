package duck_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

type bench struct {
	testing.TB
	db      *duck.Database
	session *duck.Session
}

func newBench(t testing.TB) bench {
	b := bench{TB: t}
	var err error
	b.db, err = duck.Open(duck.Config{})
	b.must(err)
	_, err = b.db.FitToFlow(t.Context(), "200MB")
	b.must(err)
	b.session, err = b.db.NewSession(8)
	b.must(err)
	t.Cleanup(func() {
		b.session.Close()
		b.must(b.db.Close())
	})
	return b
}

func (b bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b bench) shape(query string) *duck.Shape {
	b.Helper()
	columns, err := b.db.Describe(b.Context(), query)
	b.must(err)
	shape, err := b.session.Shape(columns)
	b.must(err)
	return shape
}

func (b bench) try(shape *duck.Shape, query string) (data []byte, err error) {
	list := shape.Columns.Join(func(c operator.Column) string { return packed.Pack(operator.Ident(c.Name), c.Type) })
	err = b.session.Query(b.Context(), "select "+list+" from ("+query+")", shape.Layout, func(chunk packed.Chunk) error {
		for row := range chunk.Count {
			data = chunk.Append(data, row, 0, len(shape.Columns))
		}
		return nil
	})
	return data, err
}

func (b bench) pack(shape *duck.Shape, query string) []byte {
	b.Helper()
	data, err := b.try(shape, query)
	b.must(err)
	return data
}

func (b bench) lend(shape *duck.Shape, data []byte) string {
	b.Helper()
	relation, err := b.session.Lend(shape, data, 0)
	b.must(err)
	return relation
}

func (b bench) text(query string) (text string) {
	b.Helper()
	b.must(b.db.QueryRowContext(b.Context(), "select coalesce(string_agg(t::varchar, '\n'), '') from ("+query+") t").Scan(&text))
	return text
}

// sameAfterPacking compares the types and the text of a query's rows with those of its packed rows.
func (b bench) sameAfterPacking(query string) {
	b.Helper()
	shape := b.shape(query)
	back := "select * exclude (" + operator.RowColumn + ") from " + b.lend(shape, b.pack(shape, query))
	if got := b.shape(back).Columns; fmt.Sprint(got) != fmt.Sprint(shape.Columns) {
		b.Errorf("%s came back as %v, not %v", query, got, shape.Columns)
	}
	if got, want := b.text(back), b.text(query); got != want {
		b.Errorf("%s came back as\n%.500s\nnot\n%.500s", query, got, want)
	}
}

func TestEveryTypeComesBackAsItWasPacked(t *testing.T) {
	b := newBench(t)
	columns, err := b.db.Describe(t.Context(), "from test_all_types()")
	b.must(err)
	for _, column := range columns {
		b.sameAfterPacking("select " + operator.Ident(column.Name) + " from test_all_types()")
	}
	b.sameAfterPacking(`select null as nothing, [null] as nothings, '{"a": 1}'::json as j, ['[1]'::json] as js, {'a b': 1, 'c"': [{'d': 'x'}]} as odd, -0.0::double as zero`)
	b.sameAfterPacking(`select {'a': [1, 2]}::variant as v, ['x'::variant] as vs`)
}

func TestACorrelatedSubqueryReadsLentRows(t *testing.T) {
	b := newBench(t)
	const numbers = "select i as n, [i::varchar] as l from range(5) r(i)"
	shape := b.shape(numbers)
	rows := b.lend(shape, b.pack(shape, numbers))
	for _, query := range []string{
		"select n from %[1]s a where exists (from %[1]s b where b.n = a.n + 2) order by n",
		"select a.n, b.l from %[1]s a, lateral (select l from %[1]s c where c.n > a.n order by c.n limit 2) b order by all",
		"select sum((select count(*) from %[1]s where n < i %% 7)) as total from range(5000) r(i)",
	} {
		if got, want := b.text(fmt.Sprintf(query, rows)), b.text(fmt.Sprintf(query, "("+numbers+")")); got != want {
			t.Errorf("%s gave\n%s\nnot\n%s", query, got, want)
		}
	}
}

func TestRowsBeyondOneVectorKeepTheirNullsAndOrder(t *testing.T) {
	newBench(t).sameAfterPacking(`select if(i % 3 = 0, null, i) as n, if(i % 5 = 0, null, repeat('é', i % 20)) as s,
		if(i % 7 = 0, null, {'list': [if(x % 2 = 0, null, {'x': x, 'm': map {x: repeat('y', x * 5)}}) for x in range(i % 6)]}) as nested from range(7000) t(i)`)
}

func TestEqualKeysHaveEqualBytes(t *testing.T) {
	b := newBench(t)
	for _, values := range []string{
		"(0.0::double), ('-0.0'::double), ('nan'::double), (-('nan'::double)), (1.5), (null)",
		"([0.0::float]), (['-0.0'::float]), (['nan'::float]), ([-('nan'::float)])",
		"(interval 1 month), (interval 30 days), (interval 720 hours), (interval '1 day -1 hour'), (interval 23 hours), (interval '-1 month'), (interval '-720 hours')",
		"({'a': '', 'b': 'x'}), ({'a': 'x', 'b': ''}), ({'a': null, 'b': null}), (null)",
	} {
		query := "from (values " + values + ") t(k)"
		keys := map[string]bool{}
		b.must(b.session.Query(t.Context(), query, b.shape(query).Layout, func(chunk packed.Chunk) error {
			for row := range chunk.Count {
				keys[string(chunk.AppendKey(nil, row, 0, 1))] = true
			}
			return nil
		}))
		if got, want := fmt.Sprintf("{'n': %d}", len(keys)), b.text("select count(*) as n from (select distinct k "+query+")"); got != want {
			t.Errorf("%s: %s keys, but DuckDB has %s", values, got, want)
		}
	}
}

func TestAStatementOverLentRowsIsPlannedOnce(t *testing.T) {
	b := newBench(t)
	shape := b.shape("select 1::bigint as n")
	var plans int64
	for step := range int64(5) {
		rows := b.lend(shape, packed.AppendWhole(packed.AppendWhole(nil, step), 10))
		got := b.pack(shape, "select (sum(n) + "+operator.Varying(step)+")::bigint as n from "+rows)
		var most int64
		b.must(b.db.Each(t.Context(), "select max(n) - "+operator.Varying(step)+" from "+rows, []any{&most}, func() error { return nil }))
		if sum, _ := packed.ReadWhole(got); sum != 10+2*step || most != 10-step {
			t.Fatalf("step %d gave %d and %d", step, sum, most)
		}
		b.session.Reclaim()
		// Other services make tables and functions meanwhile.
		_, err := b.db.Exec(t.Context(), fmt.Sprintf("create table t%d as select 1", step))
		b.must(err)
		if step == 0 {
			plans = b.db.Plans()
		}
	}
	if plans == 0 || b.db.Plans() != plans {
		t.Fatalf("planned %d times in the first step, and %d times in all", plans, b.db.Plans())
	}
}

// Without the optimizer such a statement takes its rows times their frames.
func TestAKeptStatementWithFramesRunsWithTheOptimizer(t *testing.T) {
	b := newBench(t)
	shape := b.shape("select 1::bigint as n")
	for call, want := range map[string]bool{"max(n) OVER (ORDER BY n)": true, "max(n) over ()": true, "max(n) over (rows unbounded preceding)": false, "n": false} {
		for step := range int64(3) {
			b.pack(shape, "select "+call+" as n from "+b.lend(shape, packed.AppendWhole(nil, step)))
			b.session.Reclaim()
		}
		if b.session.IsOptimized() != want {
			t.Errorf("for %s the optimizer is on: %v", call, !want)
		}
	}
}

func TestAKeptStatementReadsTheClock(t *testing.T) {
	b := newBench(t)
	shape := b.shape("select 1::bigint as n")
	for _, clock := range []string{"now()", "current_timestamp", "localtimestamp", "get_current_time()", "current_localtime()"} {
		read := func() string {
			return string(b.pack(shape, "select epoch_us("+clock+") as n from "+b.lend(shape, packed.AppendWhole(nil, 1))))
		}
		for first, tries := read(), 0; read() == first; tries++ {
			if tries == 1000 {
				t.Fatalf("%s stands still", clock)
			}
		}
	}
}

func TestAKeptStatementSeesANewZoneAndView(t *testing.T) {
	b := newBench(t)
	shape := b.shape("select 1::bigint as n")
	for _, c := range []struct {
		change string
		want   int64
	}{{"create view v as select 100 as more", 100}, {"set global TimeZone = 'Asia/Tokyo'", 109}, {"create or replace view v as select 200 as more", 209}} {
		_, err := b.db.ExecContext(t.Context(), c.change)
		b.must(err)
		query := "select hour(make_timestamptz(n)) + more as n from v, " + b.lend(shape, packed.AppendWhole(nil, 0))
		var driven int64
		b.must(b.db.Row(t.Context(), query, &driven))
		if got, _ := packed.ReadWhole(b.pack(shape, query)); got != c.want || driven != c.want {
			t.Errorf("after %s: %d and %d, want %d", c.change, got, driven, c.want)
		}
	}
}

func TestASessionsErrorsAreTheDrivers(t *testing.T) {
	b := newBench(t)
	shape := b.shape("select 1::bigint as n")
	rows := b.lend(shape, packed.AppendWhole(nil, 1))
	for _, query := range []string{
		"select ('x' || n)::bigint as n from " + rows,
		"select if(i = 3000000, error('late'), i)::bigint as n from range(3000001) t(i)",
	} {
		if _, err := b.try(shape, query); !batch.IsDataError(err) {
			t.Errorf("%s: %v", query, err)
		}
	}
	if _, err := b.try(shape, "select missing as n from "+rows); err == nil || batch.IsDataError(err) || !strings.Contains(err.Error(), "missing") {
		t.Errorf("an unknown column: %v", err)
	}
	b.session.Reclaim()
	if _, err := b.try(shape, "from "+rows); err == nil || !strings.Contains(err.Error(), "after that step") {
		t.Errorf("reclaimed rows: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	err := b.session.Query(ctx, "from range(1::bigint << 60)", shape.Layout, func(packed.Chunk) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("an endless query that is cancelled: %v", err)
	}
}

// FuzzLend holds that whatever passes the check can be read by DuckDB, and is packed to the same rows again.
func FuzzLend(f *testing.F) {
	b := newBench(f)
	const query = `select true as b, 1.5::decimal(4,1) as d, 7::hugeint as h, interval 1 day as i, 0.5::float as f,
		'a string that is not inlined' as s, 'x'::blob as bytes, [{'a': [1, null]}] as l, map {'k': 1.0::double} as m`
	shape := b.shape(query)
	f.Add(b.pack(shape, query))
	f.Add(make([]byte, 18))
	f.Fuzz(func(t *testing.T, data []byte) {
		b := bench{t, b.db, b.session}
		defer b.session.Reclaim()
		rows, err := b.session.Lend(shape, data, 0)
		if err != nil {
			return
		}
		if again := b.lend(shape, b.pack(shape, "from "+rows)); b.text("from "+again) != b.text("from "+rows) {
			t.Fatalf("%x changes when it is packed again", data)
		}
	})
}

func BenchmarkKeptStatement(b *testing.B) {
	t := newBench(b)
	const query = "select i as id, 'shop' || i % 7 as shop from range(10) t(i)"
	shape := t.shape(query)
	data := t.pack(shape, query)
	for name, format := range map[string]string{
		"filter": "from %s where id > 2",
		"group":  "select max(id) as id, shop from %s group by shop",
		"sort":   "from %s order by shop",
		"join":   "select a.* from %s a join %[1]s b on a.id = b.id",
		"over":   "select max(id) over (partition by shop order by id) as id, shop from %s",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				t.pack(shape, fmt.Sprintf(format, t.lend(shape, data)))
				t.session.Reclaim()
			}
		})
	}
	b.Run("driver", func(b *testing.B) {
		var id int64
		for b.Loop() {
			t.must(t.db.Each(b.Context(), "select id from "+t.lend(shape, data)+" where id > 2", []any{&id}, func() error { return nil }))
			t.session.Reclaim()
		}
	})
}
