package main

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

func init() {
	register(group{name: "worker", about: "workers that die, leave, idle, and run many flows", prepare: func(l *lab) []job {
		events := allEvents(l.events(fewerEvents), 1)
		return []job{takeoverJob("death", syscall.SIGKILL), takeoverJob("sigterm", syscall.SIGTERM), idleJob(events), manyFlowsJob(l.size(100, 5))}
	}})
}

// submitCopy submits a flow from the subject NAME_in to NAME_out.
func (t *trial) submitCopy(name string) {
	script := fmt.Sprintf("set flowName = %q; load jetstream.`%[1]s_in` where schema=\"n bigint\" as t;"+
		"select n from t where n >= 0 as kept; save append kept as jetstream.`%[1]s_out`;", name)
	t.createStream(name + "_in")
	t.createStream(name + "_out")
	quietly(t.tidemark("submit", script))
}

// roundTrip sends each flow its nth row, and waits until all have come out.
func (t *trial) roundTrip(n int, flows ...string) {
	for _, name := range flows {
		must(t.js.Publish(t.ctx, name+"_in", fmt.Appendf(nil, `{"n":%d}`, n)))
	}
	for _, name := range flows {
		t.awaitMessages(name+"_out", n)
	}
}

// takeoverJob ends a worker that has all of a flow's services, while another stands by.
func takeoverJob(name string, signal syscall.Signal) job {
	return job{name: name, count: 1, unit: "takeovers", once: true, run: func(t *trial) {
		owner := t.worker("--only", "t", "--only", "save_kept")
		t.submitCopy("copy")
		t.background(owner)
		t.while(t.worker(), func() {
			t.await("both leases", time.Minute, func() bool {
				leases, err := t.js.Stream(t.ctx, "KV_tidemark_workers")
				return err == nil && leases.CachedInfo().State.NumSubjects == 2 && leases.CachedInfo().State.LastSeq > 4
			})
			t.roundTrip(1, "copy")
			began := time.Now()
			check(owner.Process.Signal(signal))
			_ = owner.Wait() // so that the next row cannot be its work
			t.roundTrip(2, "copy")
			t.note("output resumes after %s", time.Since(began).Round(time.Millisecond))
		})
	}}
}

// idleJob looks at a worker that runs one service, as in a container of its own, after it has read all the events.
func idleJob(in input) job {
	filtering := onePercent.flow(in)
	return job{name: "idle", count: in.count, unit: "events", once: true, needs: []need{in}, run: func(t *trial) {
		source, sink := t.worker("--only", "events"), t.worker("--only", "save_passed")
		quietly(t.tidemark("submit", filtering.script))
		t.background(sink)
		t.while(source, func() {
			t.awaitMessages(output, in.countPassing(onePercent.percent))
			time.Sleep(time.Duration(t.size(20, 1)) * time.Second)
			t.noteIdle("the source", source)
			t.noteIdle("the sink", sink)
			check(filtering.check(t))
		})
	}}
}

func manyFlowsJob(count int) job {
	const rounds = 10
	return job{name: "many-flows", count: count, unit: "flows", once: true, run: func(t *trial) {
		var flows []string
		for i := range count {
			flows = append(flows, fmt.Sprint("flow", i))
			t.submitCopy(flows[i])
		}
		worker := t.worker()
		t.while(worker, func() {
			for n := 1; n <= rounds; n++ {
				t.roundTrip(n, flows...)
			}
			t.noteIdle("the worker", worker)
		})
	}}
}

// noteIdle watches a process that has nothing to do. It needs Linux.
func (t *trial) noteIdle(name string, command *exec.Cmd) {
	process, _ := procfs.NewProc(command.Process.Pid) // without it, Stat fails
	seconds := t.size(10, 1)
	before, beforeErr := process.Stat()
	time.Sleep(time.Duration(seconds) * time.Second)
	after, afterErr := process.Stat()
	if status, err := process.NewStatus(); errors.Join(beforeErr, afterErr, err) == nil {
		t.note("%s idles on %.1f%% of a core and %s", name, 100*(after.CPUTime()-before.CPUTime())/float64(seconds), megabytes(int64(status.RssAnon)))
	}
}
