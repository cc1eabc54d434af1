package logical_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// e is a stream of events, totals a running aggregate by k, and names a lookup table.
var tables = map[string]logical.Properties{
	"e": {Stream: true, Endless: true, Columns: []logical.Column{{Name: "k"}, {Name: "n"}, {Name: "ts", Clock: logical.Clock{ID: 1, Form: logical.Instant}}}},
	"totals": {
		Stream: true, Endless: true, Change: logical.Upserts, Key: &logical.Key{Parts: []string{"k"}},
		Columns: []logical.Column{{Name: "k", KeyPart: "k", MadeOf: []string{"k"}}, {Name: "n", Varies: true}},
	},
	"names": {Columns: []logical.Column{{Name: "k"}, {Name: "label"}}},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T) *operator.DB {
	db := must(duck.Open(duck.Config{}))
	t.Cleanup(func() { _ = db.Close() })
	return db.DB
}

func lower(t *testing.T, db *operator.DB, query string) logical.Node {
	return logical.Lower(must(sqltree.Parse(t.Context(), db, query)), tables, must(sqltree.ReadFunctions(t.Context(), db)))
}

func TestRaisingUndoesLowering(t *testing.T) {
	db := open(t)
	for _, query := range []string{
		"select 1",
		"select * exclude (n) replace (k || 'x' as k) from e x(a) where n > 0",
		"select k, sum(n) from e where n > 0 group by k having count(*) > 1 order by 2 desc nulls first limit 3 offset 1",
		"select k, sum(n) from e group by all",
		"select k, n, grouping(k) from e group by grouping sets ((k, n), (k), ())",
		"select count(*) from e having true",
		"select k, rank() over (order by sum(n)) r from e group by k having k > 'a' qualify r < 3",
		"select distinct on (k) k from e order by k limit 10 percent",
		"select distinct k from e tablesample 10 percent (bernoulli, 1) using sample 5 rows",
		"select * from e left join names using (k) asof join e b on e.ts >= b.ts natural join totals, lateral (select e.n + 1) l positional join names p",
		"select * from e semi join names on e.k = names.k cross join range(3) r(i), (values (1, 2)) v(a, b)",
		"with a(x) as materialized (select k from e), b as (with a as (select 1) from a) from a, b where x in (select k from names)",
		"with recursive up as (select 1 i union all select i + 1 from up where i < 3) from up",
		"(select k from e order by n limit 1) union all by name (select k from names except all select k from totals) intersect select 'x' order by 1",
		"from (select k, n from e) pivot (sum(n) for k in ('x', 'y'))",
	} {
		want := must(sqltree.Print(t.Context(), db, must(sqltree.Parse(t.Context(), db, query))))
		if got := must(sqltree.Print(t.Context(), db, logical.Tree(lower(t, db, query)))); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestWhatIsKnownOfAResult(t *testing.T) {
	db := open(t)
	for query, want := range map[string]string{
		"select ts as a, ts + interval 1 hour as b from e":                               "project a, b  [time a]",
		"select * exclude (n) from (select * from e) x(a, n, b)":                         "project a, b  [time b]",
		"select * replace (now() as ts) from e":                                          "project k, n, ts",
		"with u(t) as (select ts from e) select t from u":                                "project t  [time t]",
		"select ts, ts u from e union all select ts, now() from e":                       "union all  [time ts]",
		"select e.ts from names right join e on true":                                    "project ts  [time ts]",
		"select a.ts from e a join e b on true":                                          "project ts",
		"select k, sum(n) n from e group by k":                                           "project k, n  [key k; upserts]",
		"select upper(k) u, sum(n) n from e group by upper(k)":                           "project u, n  [key u; upserts]",
		"select count(*) n from e":                                                       "project n  [one row; upserts]",
		"select k, sum(n) n from e group by k having k > 'a'":                            "project k, n  [key k; upserts]",
		"select k, sum(n) n from e group by k having sum(n) > 1":                         "project k, n  [key k; retracts]",
		"select k as j, n * 2 n from totals where k > 'a'":                               "project j, n  [key j; upserts]",
		"select upper(k) k, n from totals":                                               "project k, n  [upserts]",
		"select t.k from totals t left join names on names.k = t.k":                      "project k  [key k; upserts]",
		"select t.k from totals t join names on names.k = t.n":                           "project k  [key k; retracts]",
		"select t.k from totals t, lateral (select 1 where t.n > 0)":                     "project k  [key k; retracts]",
		"select k from totals t where exists (select 1 from names where k = t.n)":        "project k  [key k; retracts]",
		"select k, n + random() r from totals where r > 1":                               "project k, r  [key k; retracts]",
		"select k, m from totals t, (select t.n * 2 m)":                                  "project k, m  [key k; upserts]",
		"select k, m from totals t, (select unnest([t.n]) m)":                            "project k, m  [key k; retracts]",
		"select k from totals t, (select max(k) m from names where k < t.n) where m > 1": "project k  [key k; retracts]",
		"select t.k from totals t, (from names where k < t.n limit 1)":                   "project k  [key k; retracts]",
		"select t.k from totals t left join (from names where k < t.n limit 2) on true":  "project k  [key k; retracts]",
		"select t.k from totals t left join (from names where k < t.n limit 1) on true":  "project k  [key k; upserts]",
		"select k, unnest([n]) n from totals":                                            "project k, n  [retracts]",
		"select max(n) n from totals":                                                    "project n  [one row; retracts]",
		"select k from totals union all select k from e":                                 "union all  [retracts]",
		"select k from e order by n limit 3":                                             "rank by n, with a limit  [retracts]",
		"select k from e except select k from names":                                     "except  [retracts]",
		"select distinct k from e":                                                       "distinct",
		"select names.k from names left join e on true":                                  "project k  [retracts]",
		"select k from names where k not in (select k from e)":                           "project k  [retracts]",
		"select k, count(*) n from names group by k order by n":                          "rank by n",
	} {
		root := lower(t, db, query)
		logical.Analyse(root)
		if got, _, _ := strings.Cut(logical.Print(root), "\n"); got != want {
			t.Errorf("%s\n got %s\nwant %s", query, got, want)
		}
	}
}

func TestTheColumnsThatTheFirstOfAResultNeeds(t *testing.T) {
	db := open(t)
	for query, want := range map[string]string{
		"select k, n, ts from e":                                            "k",
		"select k, n + 1, ts from e":                                        "k n",
		"select a, b from (select n a, k b, ts from e) where b > 'a'":       "k n",
		"select k, n from e union all select ts, n from e":                  "k ts",
		"select k, n from e union select k, n from e":                       "k n",
		"select k as j, j || n from e":                                      "k n",
		"select k from e order by ts":                                       "k ts",
		"select distinct k, n from e":                                       "k n",
		"select count(*) from e group by ts":                                "ts",
		"select k from e where exists (select 1 from names where k = e.n)":  "k n",
		"select k, (select max(e.n)) from e group by k":                     "k n",
		"select k from e, unnest([n]) u(x)":                                 "k n",
		"select k from e where n in (select ts from e)":                     "k n ts",
		"select x from e x":                                                 "k n ts",
		"select label from e natural join names":                            "k n ts",
		"select #2 from e":                                                  "k n ts",
		"select columns('k|n') from e":                                      "k n ts",
		"select n from e qualify rank() over (partition by k order by 1)=1": "k n",
	} {
		root := lower(t, db, query)
		analysis := logical.Analyse(root)
		schema := make(operator.Schema, max(len(logical.PropertiesOf(root).Columns), 1))
		schema[0].Name = "first"
		var got []string
		for origin := range maps.Keys(analysis.Needs(schema, func(name string) bool { return name == "first" })) {
			if origin.Table == "e" {
				got = append(got, origin.Column)
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%s\n got %s\nwant %s", query, got, want)
		}
	}
}
