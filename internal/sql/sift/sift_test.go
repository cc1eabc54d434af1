package sift_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/sift"
	"github.com/tidemark/tidemark/internal/sql/udf"
	"github.com/tidemark/tidemark/pkg/operator"
)

const rowCount = 30

func open(t *testing.T) *operator.DB {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	_, err = db.Exec(t.Context(), fmt.Sprintf(`create table input as
		select i::int as n, case when i %% 7 = 0 then null when i %% 3 = 0 then 'it''s ' || i else i::varchar end as s,
			[i::int, null, 1] as a, {'x': i::int, 'y': 'a, b'} as r, i as __tm_row, i // 10 + 1 as __tm_mark from range(%d) t(i);
		create table shops as select i::int as k, (i * 100000000)::int as big from range(20) t(i)`, rowCount))
	if err != nil {
		t.Fatal(err)
	}
	return db.DB
}

// The oracle is the real query, run on each row alone.
func TestFailuresAreThoseOfEachRowAlone(t *testing.T) {
	db := open(t)
	for name, query := range map[string]string{
		"overflow":           "select t.n * 200000000 as x, __tm_row from ROWS t",
		"conversion":         "select t.s::int as x, __tm_row from ROWS t",
		"raised":             "select case when t.n % 2 = 0 then error('even: ' || t.n) else t.n end as x, __tm_row from ROWS t",
		"raised NULL":        "select case when t.n % 7 = 0 or t.n = 5 then error(t.s) end as x, __tm_row from ROWS t",
		"raised and native":  "select case when t.n < 3 then error('small') else t.n * 100000000 end as x, __tm_row from ROWS t",
		"lambda":             "select list_transform(t.a, lambda v: v * t.r.x * 5000000) as x, __tm_row from ROWS t",
		"raised in a lambda": "select list_transform(t.a, lambda v: case when v > 20 then error('no ' || v) end) as x, __tm_row from ROWS t",
		"beside a volatile":  "select uuid()::varchar || t.s::int as x, __tm_row from ROWS t",
		"guarded filter":     "select t.n, __tm_row from ROWS t where case when t.n < 20 then t.s::int > 4 end",
		"generator":          "select q.v * 100000000 as x, __tm_row from (select unnest(t.a) as v, __tm_row from ROWS t) q",
		"chain":              "with one as (select t.s::int as v, __tm_row from ROWS t), two as (select o.v * 100000000 as w, __tm_row from one o) from two",
		"unread column":      "select q.v, __tm_row from (select t.s::int as unread, t.n * 100000000 as v, __tm_row from ROWS t) q",
		"lookup":             "select l.big + t.n * 50000000 as x, __tm_row from ROWS t left join shops l on l.k = t.n",
		"join key":           "select l.big, __tm_row from shops l join ROWS t on l.k = t.s::int",
		"beside a subquery":  "select (select max(l.big) from shops l) + t.s::int as x, __tm_row from ROWS t",
		"with a subquery":    "select t.n * (select max(l.big) // 10 from shops l) as x, __tm_row from ROWS t",
		"with a lookup":      "select t.n from ROWS t where t.n * (select max(l.big) from shops l where l.k = t.n) % 3 = 0",
		"with a volatile":    "select (t.n + (random() / 4)::int) * 200000000 as x, __tm_row from ROWS t",
		"assertion":          "select case when t.n < 20 then null else error('large') end as x, __tm_row from ROWS t",
		"assertion filter":   "select t.n, __tm_row from ROWS t where (case when t.n < 20 then null else error('large') end) is null",
		"map":                "select map_from_entries(list_transform([1, t.n % 2], lambda k: {'key': k, 'value': t.s})) as x, __tm_row from ROWS t",
		"Go function":        "select " + udf.RegexPrefix + "count(t.s, case when t.n % 4 = 0 then '(' else '(?=1)' end) as x, __tm_row from ROWS t",
		"union":              "select t.s::int as x, __tm_row from ROWS t union all select 1, __tm_row from ROWS t",
		"pushed filter": "select q.v, __tm_row from (select t.n * 200000000 as v, t.s, __tm_row from (" + batch.OptimizerBarrier("from ROWS") + ") t) q " +
			"where lower(q.s) != '20'",
	} {
		t.Run(name, func(t *testing.T) {
			over := func(rows string) string { return strings.ReplaceAll(query, "ROWS", rows) }
			var want, got []string
			for row := range rowCount {
				alone := "(" + batch.OptimizerBarrier(fmt.Sprint("from input where __tm_row = ", row)) + ")"
				if _, err := db.Exec(t.Context(), "create or replace table output as "+over(alone)); batch.IsDataError(err) {
					want = append(want, line(int64(row), err))
				} else if err != nil {
					t.Fatal(err)
				}
			}
			refusals, err := sift.Failures(t.Context(), db, "input", operator.RowColumn, over)
			for _, refusal := range refusals {
				got = append(got, line(refusal.Number, refusal.Err))
			}
			if err != nil || len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("got %q, %v\nwant %q", got, err, want)
			}
		})
	}
}

// line leaves out what a message says of the query's text.
func line(row int64, err error) string {
	message, _, _ := strings.Cut(err.Error(), "\n")
	message, _, _ = strings.Cut(message, " when casting from source column")
	return fmt.Sprint(row, ": ", message)
}

func TestAMarkHasTheErrorOfItsFirstFailingRow(t *testing.T) {
	refusals, err := sift.Failures(t.Context(), open(t), "input", operator.MarkColumn, func(rows string) string {
		return "select case when t.n > 14 then error('row ' || t.n) end, __tm_mark from " + rows + " t"
	})
	if got := fmt.Sprint(refusals, err); got != "[{2 error Invalid Input Error: row 15} {3 error Invalid Input Error: row 20}] <nil>" {
		t.Error(got)
	}
}

func TestWhatCannotBeTracedIsLeftToTheCaller(t *testing.T) {
	refusals, err := sift.Failures(t.Context(), open(t), "input", operator.RowColumn, func(rows string) string {
		return "select t.n, sum(t.s::int) from " + rows + " t where t.n + 1 > 0 group by t.n"
	})
	if len(refusals) > 0 || err != nil {
		t.Error(refusals, err)
	}
}
