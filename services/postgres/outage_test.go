package postgres_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// freezeAt holds the sink at a point until thaw is called. frozen is closed once it is there.
func freezeAt(t *testing.T, point string) (option flowtest.Option, frozen <-chan struct{}, thaw func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	var once sync.Once
	return func(r *scheduler.Runner) {
		r.Faults.Crash = func(service, name string) error {
			if service == "store" && name == point {
				once.Do(func() {
					close(reached)
					select {
					case <-released:
					case <-t.Context().Done():
					}
				})
			}
			return nil
		}
	}, reached, func() { close(released) }
}

func (w *world) reaches(frozen <-chan struct{}) {
	w.t.Helper()
	w.Eventually("the sink to freeze", func() bool {
		select {
		case <-frozen:
			return true
		default:
			return false
		}
	})
}

const (
	markRows   = 200
	storeMarks = `load jetstream.´in´ where schema="mark int, n int" as rows; run rows as AddWaterMark.´´ where by="mark" as t;
		save append t as jdbc.´db.t´ where name="store";
		load trigger.´store´ as fired; select mark as n from fired where status = 'ok' as told; save append told as jetstream.´told´;`
)

// publishMarks publishes marks from one up to another, each finished by the first row of the next.
func (w *world) publishMarks(from, to int) {
	var lines []string
	for n := (from-1)*markRows + min(from-1, 1); n <= to*markRows; n++ {
		lines = append(lines, fmt.Sprintf(`{"mark":%d,"n":%d}`, n/markRows+1, n))
	}
	w.Publish("in", lines...)
}

func (w *world) hasMarks(count int) {
	w.t.Helper()
	w.Want(w.Await("told", count), flowtest.Numbered(1, count))
	w.has("select count(*), count(distinct n) from t", fmt.Sprintf("%d|%[1]d", count*markRows))
}

func TestKillsAndRestartsWhileMarksAreWritten(t *testing.T) {
	w := newWorldAlone(t)
	w.sql("create table t (mark int, n int)")
	var looks atomic.Int64
	var done atomic.Bool
	var reader sync.WaitGroup
	defer reader.Wait()
	defer done.Store(true)
	reader.Go(func() {
		for !done.Load() {
			// One connection takes many looks, each with a snapshot of its own.
			_, err := w.server.Query(w.database, fmt.Sprintf(`do $$ begin for i in 1..50 loop
				if exists (select from t group by mark having count(*) <> %d) then raise 'part of a mark'; end if; perform pg_sleep(0.002); end loop; end $$`, markRows))
			if err == nil {
				looks.Add(1)
			} else if strings.Contains(err.Error(), "part of a mark") {
				t.Error(err)
				return
			}
		}
	})

	marks := 0
	for _, point := range []string{"rows copied", "intent stored", "published", "committed"} {
		for _, kill := range []bool{false, true} {
			if point == "committed" && !kill {
				continue
			}
			freeze, frozen, thaw := freezeAt(t, point)
			w.publishMarks(marks+1, marks+3)
			marks += 3
			run := w.Start(w.script(storeMarks), freeze)
			w.reaches(frozen)
			w.Check(w.server.Crash())
			if kill {
				run.Runner.Abort()
			}
			if thaw(); kill {
				_ = run.Kill()
				run = w.Start(w.script(storeMarks))
			}
			w.Check(w.server.Start())
			w.hasMarks(marks)
			run.Stop()
		}
	}

	run := w.Start(w.script(storeMarks), flowtest.CrashAtRandom(1, 0.05, 20))
	for range 3 {
		w.publishMarks(marks+1, marks+10)
		marks += 10
		w.Await("told", marks-9)
		w.Check(w.server.Crash())
		w.Check(w.server.Start())
	}
	w.hasMarks(marks)
	run.Stop()
	if looks.Load() == 0 || len(w.Rejects()) > 0 {
		t.Errorf("the reader finished %d rounds, and these were rejected: %.300q", looks.Load(), w.Rejects())
	}
}

func TestFrozenInstanceWritesNothing(t *testing.T) {
	for _, point := range []string{"taken over", "rows copied", "intent stored", "rows copied again"} {
		t.Run(point, func(t *testing.T) {
			w := newWorld(t)
			w.sql("create table t (mark int, n int)")
			w.publishMarks(1, 2)
			freeze, frozen, thaw := freezeAt(t, point)
			options := []flowtest.Option{freeze}
			if point == "rows copied again" {
				options = append(options, flowtest.CrashAt(flowtest.Point{Service: "store", Name: "intent stored"}, 1))
			}
			old := w.Start(w.script(storeMarks), options...)
			w.reaches(frozen)
			successor := w.Start(w.script(storeMarks))
			w.publishMarks(3, 4)
			w.hasMarks(4)
			successor.Stop()
			before := w.sql("select xmin, * from t order by n")
			thaw()
			w.WantError(old.Wait(), "taken over")
			if !slices.Equal(w.sql("select xmin, * from t order by n"), before) {
				t.Error("the old instance has changed the table")
			}
		})
	}
}

func TestBoundedFlowWaitsForItsDatabase(t *testing.T) {
	w := newWorldAlone(t)
	w.Check(w.server.Crash())
	w.fails("select 1 as n as t; save t as jdbc.´db.t´", "PostgreSQL cannot be reached")
	var recorder flowtest.Recorder
	run := w.Start(w.script("select 1 as n as t; run t as AddWaterMark.´´ as t; save t as jdbc.´db.t´ where name='store'"), recorder.Record())
	w.Eventually("more attempts than other errors get", func() bool { return recorder.Count(flowtest.Point{Service: "store", Name: "claimed"}) > 5 })
	w.Check(w.server.Start())
	w.Check(run.Wait())
	w.has("select n from t", "1")
	if log := w.Log(); !strings.Contains(log, "cannot be reached") || strings.Contains(log, "s3cr") {
		t.Errorf("the log must tell of the outage, and not of the password:\n%s", log)
	}
}
