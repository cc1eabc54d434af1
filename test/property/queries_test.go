package property

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// querying makes random SQL. Every table has the columns k, v, s and f, so that any query can read any other.
// Where SQL may choose among rows that tie, only what they tie in is shown. Floats stay multiples of a quarter, which add exactly in any order.
type querying struct {
	dice       *rand.Rand
	statements []string
	tables     []string
}

func (q *querying) one(choices ...string) string { return choices[q.dice.IntN(len(choices))] }

// table is something to write after FROM.
func (q *querying) table(depth int) string {
	if depth == 0 || q.dice.IntN(5) == 0 {
		return q.one(q.tables...)
	}
	if q.dice.IntN(2) == 0 {
		return "(" + q.query(depth-1) + ")"
	}
	return q.define(q.query(depth - 1))
}

func (q *querying) define(query string) string {
	name := fmt.Sprint("t", len(q.statements))
	q.statements, q.tables = append(q.statements, query+" as "+name+";"), append(q.tables, name)
	return name
}

func (q *querying) condition(x string) string {
	return strings.ReplaceAll(q.one("@.v > 1", "@.k is not null", "@.s <> 'b'", "@.f < 1 or @.k = 2", "@.v % 2 = 0", "true", "true"), "@", x)
}

func (q *querying) match() string {
	return q.one("x.k = y.k", "x.k = y.k", "x.k <=> y.k", "x.k = y.k and x.v < y.v", "x.k = y.v and x.s = y.s", "x.v + 1 = y.k and y.s = 'a'",
		"x.v < y.v - 2", "x.f = y.k", "(x.k = y.k and x.v = 1) or (x.k = y.k and y.v = 2)", "x.k = y.k and x.v > 1")
}

func (q *querying) aggregates() string {
	return q.one("count(*)", "count(v)", "sum(v)", "min(v)", "max(v)", "count(distinct v)", "sum(distinct v)", "count(*) filter (where v > 1)",
		"max(v) filter (where s = 'a')", "size(collect_set(v))", "if(bool_or(v > 2), 1, 0)", "max_by(v, v)") + " as v, " +
		q.one("min(s)", "max(s)", "'g'", "cast(count(distinct s) as string)") + " as s, " +
		q.one("sum(f)", "max(f)", "min(f)", "floor(avg(f) * 4 + 0.013) / 4d", "floor(var_pop(f) * 4 + 0.013) / 4d", "floor(median(f) * 4) / 4d", "sum(distinct f)") + " as f"
}

func (q *querying) order() string {
	return q.one("v, k, s, f", "v desc, k, s desc, f", "f desc nulls first, s, v, k", "s nulls last, f, k desc, v")
}

func (q *querying) query(depth int) string {
	x, y, all := q.table(depth), func() string { return q.table(depth) }, "x.k, x.v, x.s, x.f"
	switch q.dice.IntN(13) {
	case 0:
		return fmt.Sprintf("select %s as k, v, s, f from %s x where %s", q.one("k", "k % 2", "v"), x, q.condition("x"))
	case 1, 2:
		kind := q.one("join", "join", "left join", "right join", "full join")
		return fmt.Sprintf("select %s as k, y.v, x.s, %s as f from %s x %s %s y on %s where %s", q.one("x.k", "coalesce(x.k, y.k)"), q.one("x.f", "y.f"), x, kind, y(), q.match(), q.condition(q.one("x", "y")))
	case 3:
		return fmt.Sprintf("select %s from %s x left %s join %s y on %s", all, x, q.one("semi", "anti"), y(), q.match())
	case 4, 5:
		return q.one(
			fmt.Sprintf("select k, %s from %s x group by k", q.aggregates(), x),
			fmt.Sprintf("select k, %s from %s x group by k having count(*) > 1", q.aggregates(), x),
			fmt.Sprintf("select 1 as k, %s from %s x where %s", q.aggregates(), x, q.condition("x")),
			fmt.Sprintf("select k + grouping(k) as k, %s from (select *, s as t from %s) x group by %s", q.aggregates(), x, q.one("rollup(k)", "cube(k, t)", "grouping sets ((k), (t))")),
		)
	case 6:
		return q.one(
			fmt.Sprintf("select distinct k, v, %s as s, 1d as f from %s x", q.one("s", "'d'"), x),
			fmt.Sprintf("(select k, v, 'u' as s, 0d as f from %s) %s (select k, v, 'u', 0d from %s)", x, q.one("union", "union all", "intersect", "intersect all", "except", "except all"), y()),
		)
	case 7:
		return q.one(
			fmt.Sprintf("select %s from %s x order by %s limit %d offset %d", all, x, q.order(), 1+q.dice.IntN(4), q.dice.IntN(2)),
			fmt.Sprintf("select 0 as k, v, 't' as s, 0d as f from %s x order by v desc limit 3", x),
			fmt.Sprintf("select * from (select %s from %s x order by %s) limit 2", all, x, q.order()),
		)
	case 8:
		rank := q.one("row_number() over (partition by k order by "+q.order()+")", "rank() over (partition by k order by v desc)", "dense_rank() over (order by v)", "rank() over (order by s, v)")
		ranked := fmt.Sprintf("select %s, %s as n from %s x", all, rank, x)
		if q.dice.IntN(3) == 0 {
			name := fmt.Sprint("r", len(q.statements))
			q.statements, ranked = append(q.statements, ranked+" as "+name+";"), "select * from "+name
		}
		return q.one(
			fmt.Sprintf("select %s from %s x qualify %s <= 2", all, x, rank),
			fmt.Sprintf("select k, %s as v, s, f from (%s) where n %s", q.one("v", "n"), ranked, q.one("= 1", "<= 3", "< 3", "= 2", "> 1")),
		)
	case 9:
		return fmt.Sprintf("select k, %s as v, s, %s as f from %s x", q.one("count(*) over (partition by k)", "lag(v) over (partition by k order by "+q.order()+")",
			"sum(v) over (partition by s order by v)", "rank() over (order by v)"), q.one("f", "max(f) over (partition by k)", "sum(f) over (partition by v)"), x)
	case 10, 11:
		return fmt.Sprintf("select %s from %s x where %s", all, x, q.subqueryCondition(y()))
	}
	return q.one(
		fmt.Sprintf("select k, %s as v, s, f from %s x", q.subqueryValue(y()), x),
		fmt.Sprintf("select k, case %s when true then 1 when false then 0 end as v, s, f from %s x", q.subqueryCondition(y()), x),
		fmt.Sprintf("select x.k, l.v, l.s, x.f from %s x %s lateral (%s) l on true", x, q.one("join", "left join"), q.one(
			fmt.Sprintf("select v, s from %s y where y.k = x.k order by %s limit 2", y(), q.order()),
			fmt.Sprintf("select count(*) as v, max(s) as s from %s y where %s", y(), q.match()),
			fmt.Sprintf("select y.v + x.v as v, y.s from %s y where %s", y(), q.match()))),
		fmt.Sprintf("with w as (select * from %s x where %s) select x.k, y.v, x.s, y.f from w x, w y, %s z where x.k = z.k and z.v = y.k", x, q.condition("x"), y()),
	)
}

func (q *querying) subqueryValue(y string) string {
	if q.dice.IntN(5) == 0 {
		return fmt.Sprintf("(select v from %s y where y.k = x.k order by v desc limit 1)", y)
	}
	return fmt.Sprintf("(select %s from %s y where %s)", q.one("max(y.v)", "count(*)", "sum(y.v) - 2", "coalesce(min(y.v), 0)", "floor(avg(y.v) + 0.013)"), y, q.one("true", "y.k = x.k", "y.k = x.k", q.match()))
}

func (q *querying) subqueryCondition(y string) string {
	return "(" + q.one(
		fmt.Sprintf("%s exists (select 1 from %s y where %s)", q.one("", "not"), y, q.match()),
		fmt.Sprintf("x.v %s (select y.v from %s y where %s)", q.one("in", "not in", "> any", "<= all"), y, q.one("true", "y.k = x.k", q.condition("y"))),
		fmt.Sprintf("x.v %s %s", q.one(">", ">=", "<", "<=", "=", "<>"), q.subqueryValue(y)),
		fmt.Sprintf("x.k = 1 or exists (select k from %s y where y.k = x.v group by k having count(*) > 1)", y),
	) + ")"
}
