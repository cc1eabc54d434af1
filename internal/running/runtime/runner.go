// Package runtime runs plans: a service for each part, each with a fenced log on NATS.
package runtime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// flowMemory is what DuckDB may use in a flow before it spills, unless the settings name a limit.
const flowMemory = "512MB"

// Runner runs one flow at a time.
type Runner struct {
	Env      *operator.Env
	DB       *duck.Database
	Registry operator.Registry
	Metrics  *Metrics
	// DrainTimeout is how long a flow that is told to stop may take to drain.
	DrainTimeout time.Duration
	// Budget is how many bytes of a service's output may wait for a reader. The default is 16 MiB.
	Budget int64
	Faults Faults

	current atomic.Pointer[flow]
	aborted atomic.Bool
	abort   atomic.Pointer[context.CancelCauseFunc]
}

// Faults lets tests break the commit protocol.
type Faults struct {
	// Crash is asked at each named point. An error ends the instance there.
	Crash func(service, point string) error
	// Unfenced lets an instance write to a log that another has claimed.
	Unfenced bool
	// Twins runs two instances of every service, which compete for its log.
	Twins bool
}

var (
	// ErrInterrupted says that a flow over bounded input was stopped before its end.
	ErrInterrupted = errors.New("interrupted")
	errLogsDeleted = errors.New("the flow is not stored on NATS, and its rows on their way were deleted")
	errNotDrained  = errors.New("the flow did not drain in time")
)

// Run runs a flow until its input ends, or until ctx does, which stops it in good order.
// conn may be nil for a flow that stores nothing.
func (r *Runner) Run(ctx context.Context, conn *bus.Conn, p *plan.Plan) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	f := r.newFlow(ctx, conn, p)
	work, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	if r.abort.Store(&abort); r.aborted.Load() {
		return ErrInterrupted
	}
	defer context.AfterFunc(ctx, func() { f.abortAfterDrain(work, abort) })()

	if !p.Stored {
		// Its logs go to a private server, so that nothing is left behind wherever it dies.
		folder := r.DB.Scratch.OnDisk()
		if f.logs, err = bus.Embed(work, bus.ServerOptions{Data: folder, Broken: abort, Log: r.Env.Log}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, f.logs.Close(), os.RemoveAll(folder)) }()
		go guardLogs(work, folder, abort)
	}
	restore, err := r.DB.FitToFlow(work, flowMemory)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, restore()) }()
	stored, err := f.takeOver(work)
	complete := false
	if err == nil {
		r.Metrics.wanted.want(p)
		complete, err = f.runAttended(work, stored, stop, abort)
	}
	if complete && p.Stored {
		err = deleteComplete(work, f.logs, storeName(p), stored)
	}
	if cause := context.Cause(work); errors.Is(cause, errLogsDeleted) {
		return cause
	}
	err = errors.Join(err, context.Cause(work))
	if err == nil || ctx.Err() != nil || errors.Is(err, errReset) {
		if r.Metrics.wanted.retire(p.Name); p.Part == 0 {
			r.Metrics.wanted.awaitScrape(r.aborted.Load)
		}
	}
	return f.outcome(complete, err)
}

// guardLogs ends a flow whose private server has lost its folder. Nothing else has its logs, so it cannot recover.
func guardLogs(ctx context.Context, folder string, abort context.CancelCauseFunc) {
	witness := filepath.Join(folder, "in-use")
	err := os.WriteFile(witness, nil, 0o600)
	for !errors.Is(err, fs.ErrNotExist) {
		if !pause(ctx, time.Second) {
			return
		}
		err = os.Chtimes(witness, time.Now(), time.Now()) // so a cleaner that goes by age leaves it
	}
	abort(operator.Fatal(fmt.Errorf("%w from the scratch folder %s. Run the script again, "+
		"with TMPDIR set to a folder that nothing cleans", errLogsDeleted, filepath.Dir(folder))))
}

func (r *Runner) newFlow(stopping context.Context, conn *bus.Conn, p *plan.Plan) *flow {
	return &flow{Runner: r, plan: p, logs: conn, outside: conn, stopping: stopping, logger: r.Env.Log.With().Str("flow", p.Name).Logger()}
}

// runAttended runs the flow, and heeds the commands that stop, reset or replace it.
func (f *flow) runAttended(ctx context.Context, own *storedFlow, stop func(), abort context.CancelCauseFunc) (complete bool, err error) {
	name := storeName(f.plan)
	f.incarnation, f.generation = own.Incarnation, own.Generation
	unlisten, err := listen(f.logs, changedSubject(name), func(*nats.Msg) {
		switch stored, err := readStored(ctx, f.logs, name); {
		case err != nil || f.current.Load() != f: // the sender repeats itself, or fences us
		case stored == nil:
			abort(operator.Fatal(errReset))
		case !stored.isRun(own):
			abort(operator.Fatal(ErrSuperseded))
		case stored.Stop:
			stop()
		}
	})
	if err != nil {
		return false, err
	}
	complete, err = f.run(ctx)
	if unlisten(); err == nil {
		notify(f.logs, name, drainedNotice)
	}
	return complete, err
}

func (f *flow) abortAfterDrain(work context.Context, abort context.CancelCauseFunc) {
	if !f.plan.Stored && f.plan.Bounded() {
		abort(ErrInterrupted)
		return
	}
	f.logger.Info().Msg("stopping: draining the flow")
	select {
	case <-time.After(f.DrainTimeout):
		abort(errNotDrained)
	case <-work.Done():
	}
}

func (f *flow) outcome(complete bool, err error) error {
	switch {
	case errors.Is(err, ErrInterrupted):
		return ErrInterrupted
	case errors.Is(err, errNotDrained) && f.plan.Stored && !f.plan.Bounded():
		f.logger.Warn().Msg("stopped before the flow had drained; the rest is stored, and goes on at the next run")
		return nil
	case errors.Is(err, bus.ErrFenced), errors.Is(err, ErrSuperseded):
		return operator.Fatal(ErrSuperseded)
	case errors.Is(err, errReset):
		return operator.Fatal(errReset)
	case err == nil && !complete && f.plan.Bounded():
		return ErrInterrupted
	}
	return err
}

// Abort ends the running flow wherever it is, as a crash would, and any later one before it starts.
func (r *Runner) Abort() {
	r.aborted.Store(true)
	if abort := r.abort.Load(); abort != nil {
		(*abort)(ErrInterrupted)
	}
}

// Ready says whether a flow is running, and all of its services have recovered.
func (r *Runner) Ready() bool {
	f := r.current.Load()
	return f != nil && f.slowest() > starting && f.logs.Core().IsConnected()
}

// Progress is the number of rows that the running flow has read, and whether it will end by itself.
func (r *Runner) Progress() (rows int64, bounded, running bool) {
	f := r.current.Load()
	if f == nil {
		return 0, false, false
	}
	return f.rowsRead.Load(), f.plan.Bounded(), true
}
