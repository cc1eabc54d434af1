package optest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

type stepFunc func(context.Context, *operator.Step) error

func (f stepFunc) Step(ctx context.Context, s *operator.Step) error { return f(ctx, s) }

func specOf(make func() operator.Operator) *operator.Spec {
	return &operator.Spec{Verb: operator.Run, Name: "Test", Operator: func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) {
		return make(), nil
	}}
}

type counter struct{ seen int64 }

func (c *counter) State() any { return &c.seen }

func (c *counter) Step(ctx context.Context, s *operator.Step) error {
	c.seen += s.In[0].Count
	_, err := s.Emit(ctx, fmt.Sprintf("select %d as n", c.seen))
	return err
}

func TestStateIsStoredWithItsStepOrNotAtAll(t *testing.T) {
	h := optest.New(t, specOf(func() operator.Operator { return &counter{} }), optest.Config{Inputs: []operator.Table{optest.Table("n int")}})
	h.Feed("select range as n from range(3)")
	h.Env.Crash = func(string) error { return errors.New("crash") }
	if _, err := h.Try(optest.Input{Batches: []operator.Batch{{Rows: "select 1 as n"}}}); err == nil {
		t.Fatal("the step did not crash")
	}
	h.Env.Crash = nil
	if got := h.Feed("select 1 as n").Rows; !slices.Equal(got, []string{`{"n":4}`}) {
		t.Fatalf("got %v", got)
	}
}

func TestHeldRowsKeepTheirOrderThroughReleasesMergesAndCrashes(t *testing.T) {
	var upTo int64 = -1
	h := optest.New(t, specOf(func() operator.Operator {
		return stepFunc(func(ctx context.Context, s *operator.Step) error {
			if err := s.Hold(ctx, "rows", "n % 10", "from "+s.In[0].Rows); err != nil {
				return err
			}
			if held := s.Held("rows", upTo); held != "" {
				if _, err := s.Emit(ctx, "from "+held); err != nil {
					return err
				}
			}
			s.Release("rows", upTo)
			return nil
		})
	}), optest.Config{Inputs: []operator.Table{optest.Table("n int")}})

	var held []int
	for step := range 40 {
		upTo = []int64{-1, -1, 2, -1, 0, -1, -1, 5, -1, -1, -1, -1, -1}[step%13]
		if step == 39 {
			upTo = operator.All
		}
		for n := range 7 {
			held = append(held, step*7+n)
		}
		var want []string
		held = slices.DeleteFunc(held, func(n int) bool {
			if int64(n%10) <= upTo {
				want = append(want, fmt.Sprintf(`{"n":%d}`, n))
			}
			return int64(n%10) <= upTo
		})
		if got := h.Feed(fmt.Sprintf("select %d + range as n from range(7)", step*7)).Rows; !slices.Equal(got, want) {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
		if step%5 == 0 {
			h.Crash()
		}
	}
}

func TestEveryTypeCrossesAPortUnchanged(t *testing.T) {
	const row = `select 170141183460469231731687303715884105727::hugeint as h, interval '1 month 1 microsecond' as i,
		[{'a': -9007199254740993::hugeint, 'b': ' NULL,"'}] as nested, 'NaN'::float as f, '\x00\xFF'::blob as b,
		map {'k': 0.10::decimal(38,10)} as m, [1, 2]::int[2] as fixed, null as nothing, 1 as file_row_number,
		'2026-06-01 08:15:00.000001+02'::timestamptz as ts, '101'::bit as bits, '2026-01-01 00:00:00.000000001'::timestamp_ns as ns`
	var differing int
	h := optest.New(t, specOf(func() operator.Operator {
		return stepFunc(func(ctx context.Context, s *operator.Step) error {
			arrived := "select columns(lambda c: c not like '\\_\\_tm%' escape '\\') from " + s.In[0].Rows
			want, _ := s.DB.Describe(ctx, row)
			if got, err := s.DB.Describe(ctx, arrived); err != nil || !slices.Equal(got, want) {
				return fmt.Errorf("got %v, want %v: %w", got, want, err)
			}
			return s.DB.QueryRowContext(ctx, "select count(*) from (("+row+") except ("+arrived+"))").Scan(&differing)
		})
	}), optest.Config{Inputs: []operator.Table{{}}, Prepare: func(env *operator.Env, node *operator.Node) {
		node.Inputs[0].Schema, _ = env.DB.Describe(t.Context(), row)
	}})
	if h.Feed(row); differing != 0 {
		t.Fatal("the row changed on its way")
	}
}

// Parquet's delta encodings, which large batches get, overflow on the way from one end of a range to the other.
func TestExtremesCrossAPortInALargeBatch(t *testing.T) {
	const rows = `select range as place, if(range % 2 = 0, 9223372036854775807 - range, -9223372036854775808 + range)::bigint as b,
		if(range % 3 = 0, 2147483647 - range, -2147483648 + range)::int as i, if(range % 2 = 0, 18446744073709551615 - range, range)::ubigint as u,
		['infinity', '-infinity', make_timestamptz(range), null]::timestamptz[] as times, times[range % 4 + 1] as ts,
		(['NaN', '-inf', 5e-324, range / 7]::double[])[range % 5 + 1] as d, repeat('é', range % 3) || nullif(range, 9) as s from range(30000)`
	differing := -1
	h := optest.New(t, specOf(func() operator.Operator {
		return stepFunc(func(ctx context.Context, s *operator.Step) error {
			return s.DB.QueryRowContext(ctx, "select count(*) from (("+rows+") except (select place, b, i, u, times, ts, d, s from "+s.In[0].Rows+"))").Scan(&differing)
		})
	}), optest.Config{Inputs: []operator.Table{{}}, Prepare: func(env *operator.Env, node *operator.Node) {
		node.Inputs[0].Schema, _ = env.DB.Describe(t.Context(), rows)
	}})
	if h.Feed(rows); differing != 0 {
		t.Fatalf("%d rows changed on their way", differing)
	}
}

func TestViewsAndQueriesAreEmittedInTurn(t *testing.T) {
	for turns, want := range map[string][]int{"v": {1, 2}, "vq": {1, 2, 9}, "qv": {9, 1, 2}, "vv": {1, 2, 1, 2}} {
		h := optest.New(t, specOf(func() operator.Operator {
			return stepFunc(func(ctx context.Context, s *operator.Step) (err error) {
				for _, turn := range turns {
					if turn == 'v' {
						err = errors.Join(err, s.EmitView(ctx, s.In[0].Rows, s.In[0].Count))
					} else if _, failure := s.Emit(ctx, "select 9 as n"); failure != nil {
						return failure
					}
				}
				return err
			})
		}), optest.Config{Inputs: []operator.Table{optest.Table("n int")}})
		if got := h.Feed("select range + 1 as n from range(2)").Rows; !slices.EqualFunc(got, want, func(row string, n int) bool { return row == fmt.Sprintf(`{"n":%d}`, n) }) {
			t.Errorf("%s: got %v, want %v", turns, got, want)
		}
	}
}

func TestAPanicIsAnError(t *testing.T) {
	h := optest.New(t, specOf(func() operator.Operator {
		return stepFunc(func(context.Context, *operator.Step) error { panic("oh") })
	}), optest.Config{Inputs: []operator.Table{optest.Table("n int")}})
	if _, err := h.Try(optest.Input{}); err == nil || operator.IsFatal(err) {
		t.Fatalf("got %v, want an error that a restart may mend", err)
	}
}

func TestACrashThatIsSetLateReachesTheOperatorsOwnPoints(t *testing.T) {
	spec := specOf(nil)
	spec.Operator = func(_ context.Context, env *operator.Env, _ *operator.Node) (operator.Operator, error) {
		return stepFunc(func(context.Context, *operator.Step) error { return env.CrashPoint("own") }), nil
	}
	h := optest.New(t, spec, optest.Config{Inputs: []operator.Table{optest.Table("n int")}})
	h.Feed("select 1 as n")
	h.Env.Crash = func(point string) error { return errors.New(point) }
	if _, err := h.Try(optest.Input{Batches: []operator.Batch{{Rows: "select 1 as n"}}}); err == nil || err.Error() != "own" {
		t.Fatalf("crashed at %v", err)
	}
}

func TestACorrelatedSubqueryReadsTheInput(t *testing.T) {
	followed := stepFunc(func(ctx context.Context, s *operator.Step) error {
		_, err := s.Emit(ctx, fmt.Sprintf("from %[1]s a where exists (from %[1]s b where b.n = a.n + 1)", s.In[0].Rows))
		return err
	})
	h := optest.New(t, specOf(func() operator.Operator { return followed }), optest.Config{Inputs: []operator.Table{optest.Table("n bigint")}})
	for _, count := range []int{3, 5000} {
		rows := h.Feed(fmt.Sprintf("from range(%d) r(n)", count)).Rows
		if len(rows) != count-1 {
			t.Errorf("%d rows gave %d", count, len(rows))
		}
	}
}
