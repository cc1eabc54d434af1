package crash

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const copyScript = "load jetstream.`in` where schema=\"n bigint\" as events;\n" +
	"run events as AddWaterMark.`` as marked;\n" +
	"save append marked as parquet.`marked`;\n" +
	"save append events as parquet.`plain` where duration=\"200 milliseconds\";\n" +
	"save append events as jetstream.`out` where create=\"true\";\n"

// produce publishes rows, through any outage, until stop is called. That returns their number.
func (l *lab) produce() (stop func() int) {
	const rowsPerMessage = 5
	l.Publish("in")
	stopped, stopping := context.WithCancel(l.t.Context())
	total := make(chan int, 1)
	go func() {
		sent := 0
		for tick := time.Tick(5 * time.Millisecond); l.t.Context().Err() == nil; <-tick {
			ctx, cancel := context.WithTimeout(l.t.Context(), time.Second)
			rows := strings.Join(flowtest.Numbered(sent+1, sent+rowsPerMessage), "\n")
			_, err := l.Conn.JetStream().Publish(ctx, "in", []byte(rows), jetstream.WithMsgID(fmt.Sprint(sent)))
			if cancel(); err != nil {
				continue
			}
			if sent += rowsPerMessage; stopped.Err() != nil {
				break
			}
		}
		total <- sent
	}()
	return func() int { stopping(); return <-total }
}

func (l *lab) wantEveryRow(count int) {
	l.t.Helper()
	want := flowtest.Numbered(1, count)
	l.Want(l.Read("out"), want)
	l.Want(l.Query("from '${dir}/marked/*.parquet'"), want)
	l.Want(l.Query("from '${dir}/plain/*.parquet'"), want)
}

func TestKillsUnderLoad(t *testing.T) {
	l := newLab(t)
	l.Write("flow.byzer", copyScript)
	stop := l.produce()
	for round := range 22 {
		run := l.tidemark("run", "flow.byzer")
		if l.letWork(run, never); round%8 == 4 {
			l.restartServer()
			l.Await("out", len(l.Read("out"))+50)
		}
		run.kill()
	}
	run := l.tidemark("run", "flow.byzer")
	count := stop()
	l.Await("out", count)
	l.Eventually("the run to start", func() bool { return l.Status().State == "running" })
	run.terminate()
	l.wantEveryRow(count)
}

func TestWorkersAreKilledFrozenAndReplaced(t *testing.T) {
	l := newLab(t)
	l.Write("flow.byzer", copyScript)
	l.tidemark("status", "flow").exits(1)
	stop := l.produce()
	l.tidemark("submit", "flow.byzer").exits(0)
	if out := l.tidemark("status", "--check").exits(1); !strings.Contains(out, "waits for a worker") {
		t.Error(out)
	}
	runOn := func(workers ...*process) {
		l.Eventually(fmt.Sprint(len(workers), " workers to run the flow"), func() bool {
			status := l.Status()
			for _, worker := range workers {
				if !strings.Contains(fmt.Sprint(status), fmt.Sprintf(":%d/", worker.Process.Pid)) {
					return false
				}
			}
			return status.State == "running"
		})
		l.letWork(workers[0], never)
	}
	first, second, third := l.tidemark("worker"), l.tidemark("worker"), l.tidemark("worker", "--flow", "flow")
	runOn(first, second, third)
	first.kill()
	l.Check(second.Process.Signal(syscall.SIGSTOP))
	runOn(third)
	l.Check(second.Process.Signal(syscall.SIGCONT))
	runOn(second, third)

	l.Write("flow.byzer", copyScript+"save append events as jetstream.`more` where create=\"true\" and name=\"more\";")
	if out := l.tidemark("submit", "flow.byzer", "--dry-run").exits(0); !strings.Contains(out, "starts afresh: more") || len(l.Status().Services) != 5 {
		t.Error(out)
	}
	l.tidemark("submit", "flow.byzer").exits(0)
	runOn(second, third)
	l.restartServer()
	runOn(second, third)
	third.terminate()
	count := stop()
	l.Await("out", count)
	l.tidemark("stop", "flow").exits(0)
	if out := l.tidemark("status", "flow", "--check", "--format", "json").exits(0); strings.Count(out, `"state": "stopped"`) != 7 {
		t.Error(out)
	}
	l.wantEveryRow(count)
	l.tidemark("reset", "flow").exits(0)
	second.terminate()
}
