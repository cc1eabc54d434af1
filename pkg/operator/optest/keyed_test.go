package optest_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

// totals gives the total so far of each shop that a step has orders of.
type totals struct{}

var byShop = operator.Keyed{Name: "totals", Key: []string{"shop"}}

func (totals) Step(ctx context.Context, s *operator.Step) error {
	orders := "(select shop, amount from " + s.In[0].Rows + ")"
	before, err := s.Get(ctx, byShop, "from "+orders)
	if err != nil {
		return err
	}
	after, _, err := s.Materialize(ctx, "select shop, sum(amount)::bigint as amount from "+operator.Concat(before, orders)+" group by shop order by shop")
	if err != nil {
		return err
	}
	if err := s.Put(ctx, byShop, "from "+after); err != nil {
		return err
	}
	_, err = s.Emit(ctx, "from "+after)
	return err
}

func TestTotalsByKeyOutliveACrash(t *testing.T) {
	h := optest.New(t, specOf(func() operator.Operator { return totals{} }), optest.Config{Inputs: []operator.Table{optest.Table("shop string, amount bigint")}})
	h.Feed("from (values ('north', 1), ('south', 2), ('north', 3)) orders(shop, amount)")
	h.Crash()
	got := h.Feed("from (values ('north', 10), ('east', 5)) orders(shop, amount)").Rows
	if want := []string{`{"shop":"east","amount":5}`, `{"shop":"north","amount":14}`}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// keyedRow is a row as the model has it. Rows of one group have one key, however SQL spells it.
type keyedRow struct{ id, group, time, padding int64 }

// keyedModel is what [operator.KeyedState] promises. Its rows are in the order they were stored.
type keyedModel struct {
	tables [2][]keyedRow
	timers []keyedRow
}

func (m keyedModel) clone() keyedModel {
	return keyedModel{[2][]keyedRow{slices.Clone(m.tables[0]), slices.Clone(m.tables[1])}, slices.Clone(m.timers)}
}

func rowsWhere(rows []keyedRow, holds func(keyedRow) bool) []keyedRow {
	return slices.DeleteFunc(slices.Clone(rows), func(r keyedRow) bool { return !holds(r) })
}

// keyKinds spell the key of a group g. Where a type has several spellings of one value, id picks among them.
var keyKinds = []struct {
	name string
	key  []string
}{
	{"no key", nil},
	{"bigint", []string{"nullif(g, 1) * -4000000000"}},
	{"text", []string{"repeat('é', nullif(g, 1) * 3)"}},
	{"two parts", []string{"nullif(g % 3, 0)::varchar", "nullif(g // 3, 0)::varchar"}},
	{"double", []string{"case g when 0 then 0.0::double * (id % 2 * 2 - 1) when 1 then if(id % 2 = 0, 'nan', '-nan')::double when 2 then null else g / 7 end"}},
	{"decimal and time", []string{"(g // 2)::decimal(30,2)", "make_timestamptz(nullif(g % 2, 0))"}},
	{"interval", []string{"if(id % 2 = 0, to_days(nullif(g, 1)::int), to_hours(nullif(g, 1) * 24))"}},
	{"nested", []string{"case g when 0 then null when 1 then {a: null, b: null} when 2 then {a: null, b: []} when 3 then {a: null, b: [null]} else {a: g % 2, b: [g // 2]} end"}},
}

// history is random calls, made on an operator's state and on the model.
type history struct {
	*rand.Rand
	t      *testing.T
	tables [2]operator.Keyed
	groups int64
	// stored is the model after the last step that counts, and model that within a step.
	stored, model keyedModel
	input         []keyedRow
	now           int64
	// promises check the relations that a step was given. They are called at its end, as those must not change.
	promises []func()
	gives    int
}

var errCrash = errors.New("crash")

func TestStateByKeyAgreesWithAModel(t *testing.T) {
	for seed, kind := range keyKinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			// A few thousand rows go to a file.
			runHistory(t, uint64(seed), kind.key, 13, func(step int) (rows, padding int64) {
				return []int64{12, 3, 0, 40, 1, 7, 4500, 20, 9, 2, 30, 5, 16}[step%13], 60
			})
		})
	}
	t.Run("more than stays in memory", func(t *testing.T) {
		t.Parallel()
		runHistory(t, 100, keyKinds[1].key, 3, func(step int) (rows, padding int64) { return []int64{10, 2200, 10}[step], 8000 })
	})
}

func runHistory(t *testing.T, seed uint64, key []string, steps int, size func(step int) (rows, padding int64)) {
	y := &history{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, groups: 30}
	y.tables = [2]operator.Keyed{{Name: "expiring", Key: key, Expires: "time"}, {Name: "lasting", Key: key}}
	if key == nil {
		y.groups = 1
	}
	h := optest.New(t, specOf(func() operator.Operator { return y }), optest.Config{Inputs: []operator.Table{optest.Table("id bigint, g bigint, time bigint, padding string")}})
	var next int64
	for step := range steps {
		rows, padding := size(step)
		y.model, y.input, y.now = y.stored.clone(), nil, int64(step)*3-20
		for id := next; id < next+rows; id++ {
			y.input = append(y.input, keyedRow{id, id * id / 3 % y.groups, y.now + id%17, padding})
		}
		query := fmt.Sprintf("select range as id, id * id // 3 %% %d as g, %d + id %% 17 as time, repeat('x', %d) as padding from range(%d, %d)",
			y.groups, y.now, padding, next, next+rows)
		next += rows
		crashAt := []string{"stepped", "committed", "idle", "", "", "", ""}[y.IntN(7)]
		h.Env.Crash = func(point string) error {
			if point == "committed" {
				y.stored = y.model
			}
			if point == crashAt {
				return errCrash
			}
			return nil
		}
		if _, err := h.Try(optest.Input{Batches: []operator.Batch{{Rows: query}}}); err != nil && !errors.Is(err, errCrash) {
			t.Fatalf("step %d: %v", step, err)
		}
		if crashAt == "idle" {
			h.Crash()
		}
	}
	if y.gives < steps {
		t.Fatalf("only %d relations had rows", y.gives)
	}
}

func (y *history) Step(ctx context.Context, s *operator.Step) error {
	y.promises = nil
	for range 10 {
		if y.IntN(100) == 0 {
			return errCrash
		}
		if err := y.call(ctx, s); err != nil {
			return err
		}
	}
	for i, table := range y.tables {
		rows, err := s.Scan(ctx, table)
		if err != nil {
			return err
		}
		y.expect(ctx, s, "Scan", rows, y.model.tables[i])
	}
	for _, check := range y.promises {
		check()
	}
	return nil
}

// call makes one random call, over some of the input. Now and then its query fails, at its last row.
func (y *history) call(ctx context.Context, s *operator.Step) (err error) {
	every, which, upTo := 1+y.Int64N(3), y.IntN(2), y.now+y.Int64N(12)-4
	table, stored := y.tables[which], &y.model.tables[which]
	rows, named := rowsWhere(y.input, func(r keyedRow) bool { return r.id%every == 0 }), map[int64]bool{}
	for _, r := range rows {
		named[r.group] = true
	}
	condition, fails := "id % "+operator.Varying(every)+" = 0", len(rows) > 0 && y.IntN(6) == 0
	if fails {
		condition = "if(id = " + operator.Varying(rows[len(rows)-1].id) + ", error('a bad row'), " + condition + ")"
	}
	query, before := "select id, g, time, padding from "+s.In[0].Rows+" where "+condition, y.model.clone()
	name := []string{"Put", "Add", "Add", "Get", "Get", "Delete", "Expire", "Schedule", "Due", "Materialize"}[y.IntN(10)]
	relation, want, mustFail := "", []keyedRow(nil), fails
	switch others := rowsWhere(*stored, func(r keyedRow) bool { return !named[r.group] }); name {
	case "Put":
		err, *stored = s.Put(ctx, table, query), append(others, rows...)
	case "Add":
		err, *stored = s.Add(ctx, table, query), append(*stored, rows...)
	case "Get": // a table without rows need not run the query
		relation, err = s.Get(ctx, table, query)
		want, mustFail = rowsWhere(*stored, func(r keyedRow) bool { return named[r.group] }), fails && len(*stored) > 0
	case "Delete":
		mustFail = fails && len(*stored) > 0
		err, *stored = s.Delete(ctx, table, query), others
	case "Expire":
		s.Expire(table, upTo)
		*stored, mustFail = rowsWhere(*stored, func(r keyedRow) bool { return table.Expires == "" || r.time > upTo }), false
	case "Schedule":
		err, y.model.timers = s.Schedule(ctx, "timers", "time", query), append(y.model.timers, rows...)
	case "Due":
		relation, err = s.Due(ctx, "timers", upTo)
		want, mustFail = rowsWhere(y.model.timers, func(r keyedRow) bool { return r.time <= upTo }), false
		slices.SortStableFunc(want, func(a, b keyedRow) int { return cmp.Compare(a.time, b.time) })
		y.model.timers = rowsWhere(y.model.timers, func(r keyedRow) bool { return r.time > upTo })
	case "Materialize":
		var count int64
		if relation, count, err = s.Materialize(ctx, query); err == nil && count != int64(len(rows)) {
			y.t.Errorf("Materialize counts %d rows, want %d", count, len(rows))
		}
		want = rows
	}
	switch {
	case err != nil && !fails:
		return fmt.Errorf("%s: %w", name, err)
	case err != nil:
		y.model = before
	case mustFail:
		y.t.Errorf("%s has not failed with its query", name)
	default:
		y.expect(ctx, s, name, relation, want)
	}
	if s.IsEmpty(table) && len(*stored) > 0 {
		y.t.Errorf("after %s a table of %d rows is said to be empty", name, len(*stored))
	}
	return nil
}

func (y *history) expect(ctx context.Context, s *operator.Step, call, relation string, want []keyedRow) {
	if call != "Materialize" && (relation == "") != (len(want) == 0) {
		y.t.Errorf("%s gives the relation %q for %d rows", call, relation, len(want))
	}
	if relation == "" {
		return
	}
	y.gives, want = y.gives+1, slices.Clone(want)
	y.promises = append(y.promises, func() {
		var got []keyedRow
		var places []int64
		var r keyedRow
		var place int64
		err := s.DB.Each(ctx, "select id, g, time, strlen(padding), "+operator.RowColumn+" from "+relation, []any{&r.id, &r.group, &r.time, &r.padding, &place}, func() error {
			got, places = append(got, r), append(places, place)
			return nil
		})
		if call == "Get" || call == "Scan" { // keys come in any order
			byGroup := func(a, b keyedRow) int { return cmp.Compare(a.group, b.group) }
			slices.SortStableFunc(got, byGroup)
			slices.SortStableFunc(want, byGroup)
		}
		if err != nil || !slices.Equal(got, want) {
			y.t.Fatalf("%s gives %d rows, want %d (%v)\n got: %v\nwant: %v", call, len(got), len(want), err, got[:min(len(got), 20)], want[:min(len(want), 20)])
		}
		if !slices.IsSorted(places) || len(slices.Compact(places)) < len(got) || call != "Materialize" && place >= 0 {
			y.t.Fatalf("the RowColumn of %s does not rise, or is not below the input's", call)
		}
	})
}

// Each case is a step on what the one before has left, after a crash.
func TestTheEdgesOfStateByKey(t *testing.T) {
	table := operator.Keyed{Name: "t", Key: []string{"k"}, Expires: "e"}
	var step func(context.Context, *operator.Step) error
	h := optest.New(t, specOf(func() operator.Operator { return stepFunc(step) }), optest.Config{Inputs: []operator.Table{optest.Table("v string")}})
	run := func(what string, work func(context.Context, *operator.Step) (string, error), want ...string) {
		t.Helper()
		step = func(ctx context.Context, s *operator.Step) error {
			rows, err := work(ctx, s)
			if err == nil && rows != "" {
				_, err = s.Emit(ctx, "select v from "+rows+" order by v")
			}
			return err
		}
		if got := h.Feed("").Rows; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", what, got[:min(len(got), 10)], want)
		}
		h.Crash()
	}
	run("a row whose Expires is NULL stays", func(ctx context.Context, s *operator.Step) (string, error) {
		if !s.IsEmpty(table) {
			t.Error("a new table is not empty")
		}
		err := s.Put(ctx, table, "from (values (1, 5, 'a'), (2, null, 'b')) t(k, e, v)")
		s.Expire(table, operator.All-1)
		rows, failure := s.Scan(ctx, table)
		return rows, errors.Join(err, failure)
	}, `{"v":"b"}`)
	run("Expire does not reach later rows, whose columns go by name", func(ctx context.Context, s *operator.Step) (string, error) {
		err := s.Add(ctx, table, "select 7 as v, 'new' as other, 0 as e, 3::bigint as k union all select null, '', 0, 4")
		rows, failure := s.Get(ctx, table, "select unnest([3, 3, 4, 9]) as k")
		return rows, errors.Join(err, failure)
	}, `{"v":"7"}`, `{"v":null}`)
	run("a key that does not fit its type fails the call", func(ctx context.Context, s *operator.Step) (string, error) {
		if s.Put(ctx, table, "from (values ('2', 1, 'c'), ('two', 1, 'd')) t(k, e, v)") == nil {
			t.Error("text was stored as a number")
		}
		return s.Get(ctx, table, "select 2 as k")
	}, `{"v":"b"}`)
	run("a query that fails after many rows have come has no effect", func(ctx context.Context, s *operator.Step) (string, error) {
		const query = "select if(range < 400000, range, error('a bad row')) as k, 1 as e, 'lost' as v from range(400001)"
		if s.Put(ctx, table, query) == nil || s.Add(ctx, table, query) == nil || s.Delete(ctx, table, query) == nil || s.Schedule(ctx, "timers", "e", query) == nil {
			t.Error("a call has not failed with its query")
		}
		rows, err := s.Get(ctx, table, "select 2 as k")
		due, failure := s.Due(ctx, "timers", operator.All)
		return operator.Concat(rows, due), errors.Join(err, failure)
	}, `{"v":"b"}`)
	run("All expires every row", func(ctx context.Context, s *operator.Step) (string, error) {
		if s.Expire(table, operator.All); !s.IsEmpty(table) {
			t.Error("the table is not empty")
		}
		return s.Scan(ctx, table)
	})
	run("a timer without a time is not due", func(ctx context.Context, s *operator.Step) (string, error) {
		err := s.Schedule(ctx, "timers", "e", "from (values (1, 'a'), (null, 'b')) t(e, v)")
		rows, failure := s.Due(ctx, "timers", operator.All-1)
		return rows, errors.Join(err, failure)
	}, `{"v":"a"}`)
	run("but at All", func(ctx context.Context, s *operator.Step) (string, error) {
		return s.Due(ctx, "timers", operator.All)
	}, `{"v":"b"}`)
}

func TestAKeyOfAnotherTypeIsNotRounded(t *testing.T) {
	table := operator.Keyed{Name: "t", Key: []string{"k"}}
	h := optest.New(t, specOf(func() operator.Operator {
		return stepFunc(func(ctx context.Context, s *operator.Step) error {
			if s.In[0].Count == 0 {
				return nil
			}
			if err := s.Put(ctx, table, "select unnest([2, 3, null])::integer as k"); err != nil {
				return err
			}
			if err := s.Put(ctx, table, "select 3.5 as k"); err == nil || !strings.Contains(err.Error(), "does not fit") {
				t.Errorf("a key of 3.5 is stored among whole numbers: %v", err)
			}
			found, err := s.Get(ctx, table, "select unnest([1.5, 3, 1e12])::double as k")
			if err == nil {
				_, err = s.Emit(ctx, "from "+found)
			}
			return err
		})
	}), optest.Config{Inputs: []operator.Table{optest.Table("k int")}})
	if got := h.Feed("select 0 as k").Rows; !slices.Equal(got, []string{`{"k":3}`}) {
		t.Fatalf("got %v", got)
	}
}

func TestAVaryingColumnMayOutgrowItsFirstValue(t *testing.T) {
	value := int64(1)
	h := optest.New(t, specOf(func() operator.Operator {
		return stepFunc(func(ctx context.Context, s *operator.Step) error {
			rows, _, err := s.Materialize(ctx, "select "+operator.Varying(value)+" as n from "+s.In[0].Rows)
			if err == nil {
				_, err = s.Emit(ctx, "from "+rows)
			}
			return err
		})
	}), optest.Config{Inputs: []operator.Table{optest.Table("n bigint")}})
	h.Feed("select 0 as n")
	value = 5_000_000_000
	if got := h.Feed("select 0 as n").Rows; !slices.Equal(got, []string{`{"n":5000000000}`}) {
		t.Fatalf("got %v", got)
	}
}
