package history_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

var seeds = flag.Uint64("seeds", 2, "how many seeds to try")

// scene is random events and random window functions over them.
type scene struct {
	*rand.Rand
	// unit is the time between events, more or less. With hours, they cross the ends of months and a change of daylight saving.
	unit    time.Duration
	hasTies bool
}

func (s scene) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

// events gives some in the order of their arrival, which is less than five units off that of their times.
func (s scene) events(count int) (lines []string) {
	type event struct {
		at      time.Time
		arrival int
	}
	var all []event
	at := time.Date(2026, 2, 20, 0, 0, 0, 0, time.UTC)
	for range count {
		steps := []int{0, 1, 1, 2}[s.IntN(4)]
		if s.IntN(150) == 0 {
			steps = 100 + s.IntN(300) // so that frames are forgotten
		}
		if at = at.Add(time.Duration(steps) * s.unit); !s.hasTies {
			at = at.Add(time.Millisecond)
		}
		all = append(all, event{at, int(at.Sub(time.Unix(0, 0))/s.unit) + s.IntN(4)})
	}
	slices.SortStableFunc(all, func(a, b event) int { return cmp.Compare(a.arrival, b.arrival) })
	for id, e := range all {
		value := s.pick("null", fmt.Sprint(s.IntN(50)), fmt.Sprint(s.IntN(50)), fmt.Sprint(id), fmt.Sprint(id))
		lines = append(lines, fmt.Sprintf(`{"id":%d,"k":%s,"j":%d,"v":%s,"ts":%q}`, id, s.pick(`"a"`, `"a"`, `"a"`, `"b"`, "null"), s.IntN(2), value, e.at.Format(time.RFC3339Nano)))
	}
	return lines
}

func (s scene) bounds(length func(int) string) string {
	offsets := []int{s.IntN(130) - 100, s.IntN(12) - 8}
	if s.IntN(3) == 0 {
		offsets[1] = 0
	}
	slices.Sort(offsets)
	spell := func(offset int) string {
		if offset == 0 {
			return "current row"
		}
		return length(max(offset, -offset)) + map[bool]string{true: " preceding", false: " following"}[offset < 0]
	}
	return " between " + s.pick("unbounded preceding", spell(offsets[0]), spell(offsets[0]), spell(offsets[0])) + " and " + spell(offsets[1])
}

// call gives a window function, in which $ties stands where a file needs to be told the order of arrival.
func (s scene) call() string {
	over := " over (" + s.pick("partition by k", "partition by k", "partition by k, j", "") + " order by ts"
	anyOrder := []string{
		"sum(v)", "count(v)", "count(*) filter (where v > 20)", "min(v)", "max(v)", "min(id)", "max(cast(v as string))", "sum(v / 4)", "sum(cast(v as decimal(9, 2)))",
		"round(avg(v)%s, 6)", "round(stddev(v)%s, 6)", "bool_or(v = 7)", "median(v)", "count(distinct v)", "collect_set(j)", "bit_xor(v)",
	}
	byOrder := []string{"first(v)", "last(v)", "first(v, true)", "last(v, true)", "nth_value(v, 3)", "nth_value(v, 2) ignore nulls", "collect_list(id)", "max_by(id, id % 7 * 1000 - id)"}
	function := s.pick(slices.Concat(anyOrder, byOrder)...)
	switch s.IntN(7) {
	case 0:
		return s.pick("rank()"+over, "dense_rank()"+over, "row_number()"+over+"$ties") + ")"
	case 1:
		return fmt.Sprintf("%s(v, %d%s)%s%s$ties)", s.pick("lag", "lead"), s.IntN(40)/(1+s.IntN(20)), s.pick("", ", -id"), s.pick("", " ignore nulls"), over)
	case 2, 3:
		over += "$ties rows" + s.bounds(func(n int) string { return fmt.Sprint(n) }) + s.pick("", "", "", "", " exclude current row") + ")"
	default:
		if s.hasTies {
			function = s.pick(anyOrder...)
		}
		over += " range" + s.bounds(func(n int) string {
			switch {
			case s.unit < time.Hour:
				return fmt.Sprintf("interval %d seconds", n)
			case n > 70:
				return "interval 1 month"
			case n > 20:
				return fmt.Sprintf("interval %d days", n/20)
			}
			return fmt.Sprintf("interval %d hours", n)
		}) + ")"
	}
	if strings.Contains(function, "%s") {
		return fmt.Sprintf(function, over)
	}
	return function + over
}

func TestRandomFramesGiveTheValuesOfAFile(t *testing.T) {
	const count, columns = 700, `schema="id int, k string, j int, v int, ts timestamp"`
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			s, w := scene{rand.New(rand.NewPCG(seed, 1)), []time.Duration{time.Second, time.Hour}[seed%2], seed%4%3 == 0}, flowtest.New(t)
			query := "select id"
			for i := range 14 {
				query += fmt.Sprintf(",\n%s as c%d", s.call(), i)
			}
			query += " from t as out;"
			zone := fmt.Sprintf("set timeZone = %q;", s.pick("Europe/Berlin", "Europe/Berlin", "UTC"))
			script := fmt.Sprintf("%s load jetstream.`in` where %s and eventTime='ts' and delay='%d seconds' as t; %s save append out as jetstream.`out`;",
				zone, columns, int(5*s.unit.Seconds()), strings.ReplaceAll(query, "$ties", ""))
			t.Log(script)
			events := s.events(count)
			for i := range 6 * 41 { // enough for every key to have the rows that any frame looks ahead to
				events = append(events, fmt.Sprintf(`{"id":%d,"k":%s,"j":%d,"v":1,"ts":"2026-11-01T00:00:00Z"}`, count+i, []string{`"a"`, `"b"`, "null"}[i%3], i%2))
			}
			events = append(events, `{"id":9999,"k":"z","ts":"2026-12-15T00:00:00Z"}`)
			w.Write("t.json", strings.Join(events, "\n"))
			for rest := events; len(rest) > 0; {
				size := min(1+s.IntN(250), len(rest))
				w.Publish("in", "["+strings.Join(rest[:size], ",")+"]")
				w.Once(script)
				rest = rest[size:]
			}
			early := func(rows []string) []string {
				return slices.Sorted(slices.Values(slices.DeleteFunc(rows, func(row string) bool {
					var id int
					_, _ = fmt.Sscanf(row, `{"id":%d`, &id)
					return id >= count
				})))
			}
			want := early(w.Once(zone + "load json.`${dir}/t.json` where " + columns + " as t;" + strings.ReplaceAll(query, "$ties", ", id")))
			if w.Want(early(w.Read("out")), want); len(want) != count || len(w.Rejects()) > 0 {
				t.Fatal(len(want), w.Rejects())
			}
		})
	}
}
