package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// instance is a node at work.
type instance struct {
	*plan.Node
	engine *Engine
	env    *operator.Env
	spec   *operator.Spec
	// worker is an operator.Source, Operator or Sink.
	worker  any
	state   *NodeState
	lookups []*lookup
	indexes map[string]*index
	// wasLarge says whether the last query of each kind gave too much to stay in memory.
	wasLarge map[occasion]bool

	// due asks for a step whatever the inputs say.
	due            bool
	wakeAt         time.Time
	caughtUp       bool
	unacknowledged bool
}

// Error is an error of one node.
type Error struct {
	Node *plan.Node
	Err  error
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Error() string {
	if e.Node.At == "" {
		return e.Err.Error()
	}
	return fmt.Sprintf("%s: %s: %s", e.Node.At, e.Node.Name, secret.MaskOptions(e.Err.Error(), e.Node.Options))
}

// guard says which node an error came from, and turns a panic into one.
func (n *instance) guard(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			n.engine.Env.Log.Debug().Str("table", n.Name).Msg(string(debug.Stack()))
			err = fmt.Errorf("%s panicked: %v", n.Operator, cause)
		}
		if err != nil {
			err = &Error{Node: n.Node, Err: err}
		}
	}()
	return call()
}

func (n *instance) start(ctx context.Context) (err error) {
	e := n.engine
	n.state = e.Checkpoint.Nodes[n.ID]
	if n.state == nil {
		sum := sha256.Sum256([]byte(e.Env.Instance.ID + "\x00" + n.ID))
		n.state = &NodeState{Identity: hex.EncodeToString(sum[:8])}
		e.Checkpoint.Nodes[n.ID] = n.state
	}
	if n.ended() && n.Verb != operator.Save {
		return nil
	}
	env := *e.Env
	env.Instance.ID, env.Log = n.state.Identity, env.Log.With().Str("table", n.Name).Logger()
	n.env = &env
	if n.spec, err = e.Registry.Find(n.Verb, n.Operator); err == nil {
		err = secret.CheckOptions(n.spec, n.Options)
	}
	if err != nil {
		return operator.Fatal(err)
	}
	if err := n.openLookups(ctx); err != nil {
		return err
	}
	if n.worker, err = n.build(ctx); err != nil {
		n.worker = nil
		return err
	}
	return n.restoreValue()
}

func (n *instance) build(ctx context.Context) (any, error) {
	node := n.Node.Node
	switch {
	case n.spec.Source != nil && n.engine.Draining:
		return idleSource{}, nil
	case n.replays() && !n.spec.Replays:
		return forgetfulSource{node: n.Node}, nil
	case n.spec.Source != nil:
		return n.spec.Source(ctx, n.env, &node)
	case n.spec.Operator != nil:
		return n.spec.Operator(ctx, n.env, &node)
	case n.spec.Sink != nil:
		return n.spec.Sink(ctx, n.env, &node)
	}
	return nil, operator.Fatal(fmt.Errorf("%s cannot be part of a flow", n.Operator))
}

func (n *instance) replays() bool {
	return n.engine.Rebuild != nil && n.spec.Source != nil && n.IsSource() && n.Output.Unbounded
}

// idleSource stands in for a source that will not be read.
type idleSource struct{}

func (idleSource) Ready() <-chan struct{}                     { return nil }
func (idleSource) Read(context.Context, *operator.Step) error { return nil }

func (n *instance) close(ctx context.Context) error {
	var errs []error
	if closer, ok := n.worker.(io.Closer); ok {
		errs = append(errs, closer.Close())
	}
	for _, x := range n.indexes {
		errs = append(errs, x.close(n.engine))
	}
	for _, l := range n.lookups {
		if l.opened != nil {
			errs = append(errs, l.opened.Close(ctx))
		}
	}
	return errors.Join(errs...)
}

func (n *instance) ended() bool { return n.engine.Checkpoint.Ports[n.ID].End }

// active says whether the node may be stepped at all.
func (n *instance) active(read bool) bool {
	_, isSource := n.worker.(operator.Source)
	return !n.ended() && (!isSource || read && !n.caughtUp)
}

func (n *instance) hasWork(in Input, ports map[string]*port) bool {
	if !n.active(in.Read) {
		return false
	}
	if n.due || in.Stopping || !n.wakeAt.IsZero() && !n.wakeAt.After(n.engine.Now()) {
		return true
	}
	if source, ok := n.worker.(operator.Source); ok {
		select {
		case <-source.Ready():
			return true
		default:
			return false
		}
	}
	hasNews := func(id string) bool { return ports[id] != nil && (ports[id].news || ports[id].Quiet) }
	return hasNews(n.TriggerFrom) || slices.ContainsFunc(n.From, hasNews)
}

func (n *instance) step(ctx context.Context, in Input, ports map[string]*port, result *Result) error {
	defer takeTurn()()
	n.refreshLookups(ctx)
	given := in.Given
	if given != nil && given.Node != n.ID {
		given = nil
	}
	s, err := n.newStep(ctx, ports, given)
	if err != nil {
		return err
	}
	defer s.abortState()
	s.Stopping, s.Gap = in.Stopping, in.Gap
	if given != nil {
		s.isRetry = given.IsRetry
		s.Stopping, s.Retry, s.RetryLater, s.rejects = given.flush, given.Retry, given.RetryLater, given.Rejects
	}
	if rebuild := n.engine.Rebuild; rebuild != nil {
		rebuild.restrainWindows(s)
	}
	if in.Instead != nil {
		err = in.Instead(n.worker, s.Step)
	} else {
		err = n.work(ctx, s, result)
	}
	if err != nil {
		return n.explain(ctx, err)
	}
	// A node that was given rows has yet to see its inputs as they are.
	n.due, n.wakeAt, n.caughtUp = given != nil, s.WakeAt, s.CaughtUp && n.env.Once
	if rebuild := n.engine.Rebuild; rebuild != nil {
		rebuild.restrain(s)
	}
	out, err := s.finish(ctx)
	if err != nil {
		return n.explain(ctx, err)
	}
	stateChanged, err := n.saveValue()
	if err != nil {
		return err
	}
	ports[n.ID] = out
	if out.Quiet || out.End || s.CaughtUp {
		n.engine.noteCaughtUp(n)
	}
	news := n.engine.advance(n.ID, out)
	result.Changed = result.Changed || news || stateChanged || s.changed || len(s.rejects) > 0
	result.Rejects = append(result.Rejects, s.rejects...)
	result.Ports[n.ID] = Delivery{Files: s.exported, Progress: out.Progress}
	result.Stats[n.ID] = s.stats(out)
	if result.Stats[n.ID].RowsIn > 0 {
		AfterRows()
	}
	return nil
}

func (n *instance) work(ctx context.Context, s *step, result *Result) error {
	switch worker := n.worker.(type) {
	case operator.Source:
		if n.unacknowledged = true; n.replays() {
			s.Replay = n.engine.Rebuild.replay(s)
		}
		return worker.Read(ctx, s.Step)
	case operator.Operator:
		return worker.Step(ctx, s.Step)
	case operator.Sink:
		intent, err := worker.Prepare(ctx, s.Step)
		if len(intent.Data) > 0 || intent.File != "" {
			result.Intents[n.ID], s.changed = intent, true
		}
		return err
	}
	return nil
}

// newStep gathers the inputs, and presets the output as [operator.Step] promises.
func (n *instance) newStep(ctx context.Context, ports map[string]*port, given *Given) (*step, error) {
	e := n.engine
	find := func(id string) *port {
		if p := ports[id]; p != nil {
			return p
		}
		return &port{Progress: e.Checkpoint.Ports[id]}
	}
	s := &step{Step: &operator.Step{DB: n.env.DB, Now: e.Now()}, node: n}
	s.Effects = s
	own := e.Checkpoint.Ports[n.ID]
	s.Out = operator.Progress{LastDataset: own.LastDataset, EventTime: own.EventTime, End: len(n.From) > 0 || n.TriggerFrom != ""}
	if n.TriggerFrom != "" {
		s.Trigger = find(n.TriggerFrom).Progress
		s.Out.End = s.Trigger.End
	}
	var open []operator.Progress
	for i, id := range n.From {
		p, err := find(id), error(nil)
		if given != nil && given.Input == i {
			p, err = given.port(e, n.Inputs[i], p.Progress)
		}
		if err == nil {
			p, err = s.input(ctx, p, i)
		}
		if err != nil {
			return nil, err
		}
		var rows string
		if reader, ok := n.worker.(zset.Reader); !ok || !reader.ReadsPacked() || p.count > 0 && !p.isOwn {
			if rows, err = p.relation(e, batch.Columns(n.Inputs[i])); err != nil {
				return nil, err
			}
		}
		s.inputs = append(s.inputs, p)
		s.In = append(s.In, operator.Batch{Rows: rows, Count: p.count, CatchingUp: e.catchingUp[id], Progress: p.Progress})
		s.Out.End = s.Out.End && p.End
		if !p.End || len(n.From) == 1 { // an input that has ended holds no other back
			open = append(open, p.Progress)
		}
	}
	if len(open) > 0 {
		slowest := slices.MinFunc(open, func(a, b operator.Progress) int { return a.EventTime.Compare(b.EventTime) })
		s.Out.EventTime, s.Out.Slowest = slowest.EventTime, slowest.Slowest
	}
	if len(s.In) > 0 {
		if len(s.In) == 1 {
			s.Out.Quiet, s.Out.Streams = s.In[0].Quiet, s.In[0].Streams
		}
		s.Out.Datasets, s.Out.Marks = slices.Clone(s.In[0].Datasets), slices.Clone(s.In[0].Marks)
	}
	return s, nil
}

func (s *step) stats(out *port) Stats {
	stats := Stats{RowsOut: out.count, Report: s.Report}
	for _, in := range s.In {
		stats.RowsIn += in.Count
	}
	switch {
	case len(s.In) == 0:
		stats.RowsIn = out.count
	case s.node.Verb == operator.Save:
		stats.RowsOut = max(stats.RowsIn-s.rejectedRows, 0)
	}
	return stats
}

// failMarks empties the marks and datasets that were rejected in this step.
func (s *step) failMarks() {
	for i, mark := range s.Out.Marks {
		switch {
		case s.failed[mark.Number] || mark.Status == watermark.Failed:
			s.Out.Marks[i].Status, s.Out.Marks[i].Rows = watermark.Failed, 0
		case mark.Status == "":
			s.Out.Marks[i].Status = watermark.OK
		}
	}
	for i, dataset := range s.Out.Datasets {
		s.Out.Datasets[i].Failed = dataset.Failed || s.failed[dataset.Mark]
	}
}

// longestTurn keeps a long step, or one that waits for the network, from holding the others up.
const longestTurn = 200 * time.Millisecond

// turns bounds the steps that run at once in a process. Hundreds of services would otherwise each
// hold a thread, a connection and a query's buffers, and be no faster for it.
var turns = make(chan struct{}, 2*runtime.GOMAXPROCS(0))

func takeTurn() (done func()) {
	turns <- struct{}{}
	release := sync.OnceFunc(func() { <-turns })
	timer := time.AfterFunc(longestTurn, release)
	return func() {
		timer.Stop()
		release()
	}
}

// AfterRows is called by every step of every engine that has had rows. A program's main may set it, before
// any engine runs, to tell when the process is busy.
var AfterRows = func() {}
