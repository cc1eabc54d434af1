package commitloop

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/wake"
)

// A step takes the commits that are waiting, up to these limits. A single commit may be larger.
const (
	stepBytes = 1 << 20
	// Large state is cheaper to change in large steps, so their bytes grow with it, up to here.
	mostStepBytes = defaultBudget / 2
	stepRows      = 250_000
	stepCommits   = 128
	// longestGathering is how long commits may gather while their writer works off a backlog.
	longestGathering = 400 * time.Millisecond
)

// follower reads another service's log ahead of the commit loop.
type follower struct {
	in   *instance
	link *plan.Link
	done chan struct{}
	room wake.Signal
	// files has the Data records since the last commit.
	files map[bus.Span]string

	mu sync.Mutex
	// ports is what has come and has not been taken: that many commits, from taken up to reached.
	ports          map[string]engine.Delivery
	commits        int
	rows           int64
	taken, reached input
	// gatherUntil is set while more is about to come. A step costs much the same whatever its size, so it waits till then.
	gatherUntil time.Time
	behind      uint64
	err         error
}

func (in *instance) follow(ctx context.Context, link *plan.Link) *follower {
	reached := in.last.Inputs[link.From.Name]
	f := &follower{
		in: in, link: link, done: make(chan struct{}), room: wake.NewSignal(),
		files: map[bus.Span]string{}, ports: map[string]engine.Delivery{}, taken: reached, reached: reached,
	}
	kinds := []bus.Kind{bus.Trigger}
	if len(link.Rows) > 0 {
		kinds = append(kinds, bus.Commit, bus.Data)
	}
	for _, port := range link.Rows {
		kinds = append(kinds, bus.DataOf(port))
	}
	go func() {
		defer close(f.done)
		if reached.Ended {
			return
		}
		err := in.flow.Logs.of(link.From).Follow(ctx, bus.Follower{
			After: reached.Position.Sequence, Kinds: kinds, Spool: in.flow.DB.Scratch.File,
			Visit: func(record bus.Record) (bool, error) { return f.visit(ctx, record) },
		})
		f.mu.Lock()
		defer f.mu.Unlock()
		f.err = err
		in.wake.Notify()
	}()
	return f
}

func (f *follower) visit(ctx context.Context, record bus.Record) (done bool, err error) {
	if record.Kind.IsData() {
		f.files[record.Span] = record.Path
		return false, nil
	}
	var c commit
	if err := record.Decode(&c); err != nil {
		return false, err
	}
	if err := f.add(&c, record); err != nil {
		return false, err
	}
	f.dropFiles() // other readers' ports, and what a dead instance never committed
	f.offer(c.Backlog && !f.full())
	for f.full() {
		select {
		case <-f.room:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return c.Ended, nil
}

func (f *follower) add(c *commit, record bus.Record) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	previous := c.Previous
	reached, reachedTriggers := c.positions(record.Last)
	if len(f.link.Rows) == 0 {
		previous, reached = c.PreviousTrigger, reachedTriggers
	}
	gap := func() error { return f.in.lost("commits of " + f.link.From.Name + " that it had yet to read are gone") }
	if previous.Sequence != f.reached.Position.Sequence {
		return gap()
	}
	for id, port := range c.Ports {
		if !slices.Contains(f.link.Rows, id) {
			if !slices.Contains(f.link.Triggers, id) {
				continue
			}
			port.Files, port.Datasets = nil, nil
		}
		for _, file := range port.Files {
			if file.Path = f.files[spanOf(file)]; file.Path == "" && !unload(c.Rows, file) {
				return gap()
			}
			delete(f.files, spanOf(file))
			f.rows += file.Rows
		}
		delivery := f.ports[id]
		delivery.Add(port)
		f.ports[id] = delivery
	}
	f.commits, f.behind = f.commits+1, record.Behind
	f.reached.Position, f.reached.Ended = reached, c.Ended
	if c.Stopped {
		f.reached.Stopped = c.Generation
	}
	return nil
}

// offer tells the commit loop of what has come, to be taken at once or when there is more.
func (f *follower) offer(later bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !later:
		f.gatherUntil = time.Time{}
	case f.gatherUntil.IsZero():
		f.gatherUntil = f.in.flow.now().Add(longestGathering)
	default:
		return // the loop has set its alarm already
	}
	f.in.wake.Notify()
}

func (f *follower) gatheringUntil() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.gatherUntil
}

func (f *follower) full() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	bytes := min(stepBytes+f.in.heldBytes.Load()/2, mostStepBytes)
	return f.commits >= f.in.commitsPerStep() || f.rows >= stepRows || f.reached.Position.Bytes-f.taken.Position.Bytes >= bytes
}

// take moves what has come into ports, and says how far that goes.
func (f *follower) take(ports map[string]engine.Delivery) (input, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		if errors.Is(f.err, bus.ErrNoLog) {
			return input{}, errors.New("the log of " + f.link.From.Name + " is gone") // its own service says what that means
		}
		return input{}, f.err
	}
	if f.in.flow.now().Before(f.gatherUntil) {
		return f.taken, nil
	}
	for id, delivery := range f.ports {
		ports[id] = delivery
	}
	clear(f.ports)
	if f.commits > 0 && f.in.smallSteps.Load() > 0 {
		f.in.smallSteps.Add(-1)
	}
	f.commits, f.rows, f.taken, f.gatherUntil = 0, 0, f.reached, time.Time{}
	f.room.Notify()
	return f.reached, nil
}

// lag is the number of messages that are known to wait in the log.
func (f *follower) lag() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return int64(f.behind) + int64(f.commits)
}

func (f *follower) dropFiles() {
	for _, path := range f.files {
		_ = os.Remove(path)
	}
	clear(f.files)
}

// close waits for the follower, whose context has ended, and removes what was not taken.
func (f *follower) close() {
	<-f.done
	f.dropFiles()
	removeFiles(f.ports)
}

func removeFiles(ports map[string]engine.Delivery) {
	for _, port := range ports {
		for _, file := range port.Files {
			if !file.InMemory() {
				_ = os.Remove(file.Path)
			}
		}
	}
}
