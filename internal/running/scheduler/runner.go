package scheduler

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/wake"
	"github.com/tidemark/tidemark/pkg/operator"
)

// flowMemory is what DuckDB may use in a flow before it spills, unless the settings name a limit.
const flowMemory = "512MB"

// Runner runs one flow at a time, as a worker would that has no other flow and no rival. It holds no lease, keeps
// the flow's passwords in memory, ends at an error that a restart cannot help, and drains the flow when it is told to stop.
type Runner struct {
	commitloop.Settings
	// DrainTimeout is how long a flow that is told to stop may take to drain.
	DrainTimeout time.Duration
	// Rebuild, unless it is nil, has a script's last flow take over from a stored one in that way. It needs Open, which is as a [Worker]'s.
	Rebuild *flowstore.RebuildOptions
	Open    func() (*duck.Database, *operator.Env, error)

	current atomic.Pointer[soleFlow]
	aborted atomic.Bool
	abort   atomic.Pointer[context.CancelCauseFunc]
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
	work, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	r.abort.Store(&abort)
	if r.aborted.Load() {
		return ErrInterrupted
	}
	f := &soleFlow{runner: r, plan: p, stop: stop, flowReconciler: flowReconciler{
		stopping: ctx,
		name:     flowstore.Name(p), owner: processName(), conn: conn, outside: conn, logger: r.Env.Log.With().Str("flow", p.Name).Logger(), wake: wake.NewSignal(),
	}}
	f.host = f
	defer context.AfterFunc(ctx, func() { f.abortAfterDrain(work, abort) })()

	if !p.Stored {
		// Its logs go to a private server, so that nothing is left behind wherever it dies.
		folder := r.DB.Scratch.OnDisk()
		if f.conn, err = bus.Embed(work, bus.ServerOptions{Data: folder, Broken: abort, Log: r.Env.Log}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, f.conn.Close(), os.RemoveAll(folder)) }()
		go guardLogs(work, folder, abort)
	}
	restore, err := r.DB.FitToFlow(work, flowMemory)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, restore()) }()
	err = f.takeOverAndRun(work)
	if cause := context.Cause(work); errors.Is(cause, errLogsDeleted) {
		return cause
	} else if !errors.Is(err, cause) {
		err = errors.Join(err, cause)
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, flowstore.ErrReset) {
		r.Metrics.Wanted.Retire(p.Name)
		if p.Part == 0 {
			r.Metrics.Wanted.AwaitScrape(r.aborted.Load)
		}
	}
	return f.outcome(err)
}

func (r *Runner) rebuildOf(p *plan.Plan) *flowstore.RebuildOptions {
	if p.Part > 0 {
		return nil
	}
	return r.Rebuild
}

// guardLogs ends a flow whose private server has lost its folder. Nothing else has its logs, so it cannot recover.
func guardLogs(ctx context.Context, folder string, abort context.CancelCauseFunc) {
	witness := filepath.Join(folder, "in-use")
	err := os.WriteFile(witness, nil, 0o600)
	for !errors.Is(err, fs.ErrNotExist) {
		if !retry.WaitUpTo(ctx, time.Second) {
			return
		}
		err = os.Chtimes(witness, time.Now(), time.Now()) // so a cleaner that goes by age leaves it
	}
	abort(operator.Fatal(fmt.Errorf("%w from the scratch folder %s. Run the script again, "+
		"with TMPDIR set to a folder that nothing cleans", errLogsDeleted, filepath.Dir(folder))))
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
	return f != nil && f.ready() && f.conn.Core().IsConnected()
}

// Progress is the number of rows that the running flow has read, and whether it will end by itself.
func (r *Runner) Progress() (rows int64, bounded, running bool) {
	if f := r.current.Load(); f != nil {
		if flow := f.flow.Load(); flow != nil {
			return flow.RowsRead.Load(), flow.Plan.Bounded(), true
		}
	}
	return 0, false, false
}
