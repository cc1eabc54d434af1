// Package engine runs one step over one or many operators. It knows nothing of NATS: segments and a
// checkpoint go in, and segments, intents and the next checkpoint come out.
package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/keyed"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/varying"
	"github.com/tidemark/tidemark/pkg/operator"
)

// ErrOutOfMemory is wrapped by the error of a step that needs more memory than the database may use.
var ErrOutOfMemory = errors.New("allow more with --memory-limit")

// Config says what an engine runs.
type Config struct {
	// Env is copied for each node. Its Instance.ID seeds the identities of new nodes.
	Env      *operator.Env
	DB       *duck.Database
	Registry operator.Registry
	// Nodes are in an order in which inputs come first. An input that is not among them is external.
	Nodes []*plan.Node
	// Exported has the nodes whose rows are read outside.
	Exported map[string]bool
	// Draining says that no step will read. The sources are then not made, so that one which is
	// down cannot keep the engine from starting, and their state stays as it is.
	Draining bool
	Now      func() time.Time
	// Rebuild is set while the nodes read history beside a stored flow.
	Rebuild *Rebuild
	// Leave, if set, is told of each file that the engine would have removed.
	Leave func(path string)
}

// Engine is not safe for concurrent use. After any error it must be closed.
type Engine struct {
	Config
	// Checkpoint is the state after the last step.
	Checkpoint *Checkpoint

	nodes []*instance
	// For each port, the number of nodes that read it, and the place of the last.
	readers, lastReader map[string]int
	// catchingUp has the ports for which [operator.Batch] says so.
	catchingUp map[string]bool
	// What the last step left behind, for Committed to remove.
	files, tables []string

	session    *duck.Session
	shapes     map[string]*duck.Shape
	statements int64
	keys       keyed.Keys
	spares     spares
	described  varying.Cache[operator.Schema]
	// inlineLimit is the bytes of a port's rows that may travel in a commit. Every reader gets the whole commit.
	inlineLimit int
}

// Input is what a step is given. The engine takes over the files.
type Input struct {
	Ports map[string]Delivery
	// Read lets the sources read.
	Read     bool
	Stopping bool
	// Gap is for [operator.Step].
	Gap time.Duration
	// Given is nil in a usual step.
	Given *Given
	// Instead, if set, is called for each operator in place of its step.
	Instead func(worker any, step *operator.Step) error
}

// Result is what a step did. Its files last until Committed.
type Result struct {
	// Ports has each node that ran. Only exported ones have files.
	Ports   map[string]Delivery
	Intents map[string]operator.Intent
	Rejects []Reject
	Stats   map[string]Stats
	// Changed says whether there is anything to store.
	Changed bool
	// Statements counts those that ran over rows in memory.
	Statements int64
	// Restart says that the engine must be started again once the step is stored.
	Restart bool
}

// Backlog says whether a source has left something for the next step.
func (r *Result) Backlog() bool {
	for _, stats := range r.Stats {
		if stats.Backlog {
			return true
		}
	}
	return false
}

// Stats is what one node did in a step.
type Stats struct {
	RowsIn, RowsOut int64
	operator.Report
}

// Start makes an instance of each node, and gives it its state. The engine takes over the
// checkpoint, and the files of its segments.
func Start(ctx context.Context, config Config, checkpoint *Checkpoint) (*Engine, error) {
	e := &Engine{Config: config, Checkpoint: checkpoint, readers: map[string]int{}, lastReader: map[string]int{}, catchingUp: map[string]bool{}, shapes: map[string]*duck.Shape{}}
	ports := 0
	for _, rows := range config.Exported {
		if rows {
			ports++
		}
	}
	e.inlineLimit = segment.LargestInline / max(ports, 1)
	var err error
	if e.session, err = config.DB.NewSession(e.mostKept()); err != nil {
		return nil, err
	}
	if checkpoint.Nodes == nil {
		checkpoint.Nodes = map[string]*NodeState{}
	}
	if checkpoint.Ports == nil {
		checkpoint.Ports = map[string]operator.Progress{}
	}
	for i, node := range config.Nodes {
		for _, from := range node.From {
			e.readers[from], e.lastReader[from] = e.readers[from]+1, i
		}
		n := &instance{Node: asOwed(node, checkpoint.Nodes[node.ID]), engine: e, due: true, indexes: map[string]*index{}, wasLarge: map[occasion]bool{}}
		e.nodes = append(e.nodes, n)
		if err := n.guard(func() error { return n.start(ctx) }); err != nil {
			return nil, errors.Join(err, e.Close())
		}
		_, isSource := n.worker.(operator.Source)
		e.catchingUp[n.ID] = isSource || e.readsBehind(n)
	}
	return e, nil
}

func (e *Engine) readsBehind(n *instance) bool {
	return slices.ContainsFunc(n.From, func(id string) bool { return e.catchingUp[id] })
}

// noteCaughtUp is told of a node that has nothing left to read. If that is a source's first time, its readers get a step to learn of it.
func (e *Engine) noteCaughtUp(source *instance) {
	if !e.catchingUp[source.ID] || len(source.From) > 0 {
		return
	}
	e.catchingUp[source.ID] = false
	for _, n := range e.nodes {
		if len(n.From) > 0 && e.catchingUp[n.ID] {
			n.due, e.catchingUp[n.ID] = true, e.readsBehind(n)
		}
	}
}

// Step runs each node that has something to do.
func (e *Engine) Step(ctx context.Context, in Input) (*Result, error) {
	result := &Result{Ports: map[string]Delivery{}, Intents: map[string]operator.Intent{}, Stats: map[string]Stats{}}
	ports := map[string]*port{}
	for id, delivery := range in.Ports {
		ports[id] = &port{files: delivery.Files, Progress: delivery.Progress}
		for _, file := range delivery.Files {
			e.discard(file)
			ports[id].count += file.Rows
		}
		result.Changed = e.advance(id, ports[id]) || result.Changed
	}
	if n := e.lastOwed(); n != nil {
		result.Changed = true
		if in.Given = n.takeOwed(); in.Given == nil {
			result.Restart = true
			return result, nil
		}
	}
	readUpTo := 0 // the last node that reads rows made so far
	waits := in.Given != nil
	for i, n := range e.nodes {
		if waits && n.ID != in.Given.Node || !waits && !n.hasWork(in, ports) {
			continue
		}
		waits = false
		if err := n.guard(func() error { return n.step(ctx, in, ports, result) }); err != nil {
			return nil, err
		}
		// A chain of operators would otherwise hold a copy of a large batch for each of them.
		if out := ports[n.ID]; readUpTo <= i && out.count > smallBatch && out.table != "" && !out.borrowed {
			if err := e.dropTables(ctx, out.table); err != nil {
				return nil, err
			}
		}
		readUpTo = max(readUpTo, e.lastReader[n.ID])
	}
	result.Statements, e.statements = e.statements, 0
	return result, nil
}

// advance records a port's progress, and notes on it whether there is any.
func (e *Engine) advance(id string, p *port) bool {
	before := e.Checkpoint.Ports[id]
	if p.EventTime.Before(before.EventTime) {
		p.EventTime = before.EventTime
	}
	p.news = p.count > 0 || len(p.Datasets) > 0 || len(p.Marks) > 0 || len(p.Streams) > 0 || p.End != before.End ||
		p.EventTime.After(before.EventTime) || p.Slowest != before.Slowest
	e.Checkpoint.Ports[id] = lasting(p.Progress)
	return p.news
}

// Operator is the source, operator or sink that was made for a node, or nil.
func (e *Engine) Operator(id string) any {
	for _, n := range e.nodes {
		if n.ID == id {
			return n.worker
		}
	}
	return nil
}

// Publish has a sink carry out its intent.
func (e *Engine) Publish(ctx context.Context, id string, intent operator.Intent) error {
	for _, n := range e.nodes {
		if sink, ok := n.worker.(operator.Sink); ok && n.ID == id {
			return n.guard(func() error {
				if err := sink.Publish(ctx, intent); err != nil {
					return err
				}
				_, err := n.saveValue()
				return err
			})
		}
	}
	return operator.Fatal(fmt.Errorf("there is no sink %s to finish a stored step", id))
}

// Committed says that the last step has been stored, and removes what it left behind.
func (e *Engine) Committed(ctx context.Context) error {
	for _, n := range e.nodes {
		if source, ok := n.worker.(operator.Acknowledger); ok && n.unacknowledged {
			if err := n.guard(func() error { return source.Acknowledge(ctx) }); err != nil {
				return err
			}
			n.unacknowledged = false
		}
	}
	return e.tidy(ctx)
}

// Wait returns when a node has something to do, or wake receives. Sources count if read is set.
func (e *Engine) Wait(ctx context.Context, read bool, wake <-chan struct{}) error {
	receive := func(channel any) reflect.SelectCase {
		return reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(channel)}
	}
	cases := []reflect.SelectCase{receive(ctx.Done()), receive(wake)}
	var sources []*instance
	var alarm time.Time
	for _, n := range e.nodes {
		if len(n.state.Owed) > 0 {
			return ctx.Err()
		}
		if !n.active(read) {
			continue
		}
		if n.due {
			return ctx.Err()
		}
		if !n.wakeAt.IsZero() && (alarm.IsZero() || n.wakeAt.Before(alarm)) {
			alarm = n.wakeAt
		}
		if source, ok := n.worker.(operator.Source); ok {
			cases, sources = append(cases, receive(source.Ready())), append(sources, n)
		}
	}
	if !alarm.IsZero() {
		timer := time.NewTimer(alarm.Sub(e.Now()))
		defer timer.Stop()
		cases = append(cases, receive(timer.C))
	}
	if chosen, _, _ := reflect.Select(cases); chosen >= 2 && chosen-2 < len(sources) {
		sources[chosen-2].due = true
	}
	return ctx.Err()
}

// Ended says whether every node has seen the end of its input.
func (e *Engine) Ended() bool {
	return !e.Owes() && !slices.ContainsFunc(e.nodes, func(n *instance) bool { return !n.ended() })
}

// CaughtUp says whether no source has anything left that it should read.
func (e *Engine) CaughtUp() bool {
	for _, n := range e.nodes {
		if _, ok := n.worker.(operator.Source); ok && n.active(true) {
			return false
		}
	}
	return true
}

// Close ends the instances, and removes their files and tables.
func (e *Engine) Close() error {
	ctx := context.Background()
	var errs []error
	for _, n := range e.nodes {
		errs = append(errs, n.guard(func() error { return n.close(ctx) }))
	}
	defer e.session.Close()
	return errors.Join(append(errs, e.leave(slices.Collect(maps.Values(e.Checkpoint.Nodes))...), e.tidy(ctx))...)
}

// discard has a segment's file removed once the step is committed.
func (e *Engine) discard(file *segment.File) {
	if !file.InMemory() {
		e.files = append(e.files, file.Path)
	}
}

// smallBatch is the rows whose tables can wait until the step is committed, where dropping them delays no row.
const smallBatch = 1000

// TempFile is a path that is removed once the step is committed.
func (e *Engine) TempFile(size int64) string {
	path := e.DB.Scratch.File(size)
	e.files = append(e.files, path)
	return path
}

var tableSerial atomic.Uint64

func (e *Engine) tempTable() string {
	name := operator.Ident(operator.HiddenPrefix + "step_" + strconv.FormatUint(tableSerial.Add(1), 10))
	e.tables = append(e.tables, name)
	return name
}

func (e *Engine) tidy(ctx context.Context) error {
	for _, path := range e.files {
		if e.Leave != nil {
			e.Leave(path)
		} else {
			_ = os.Remove(path) // many were never made
		}
	}
	e.files = nil
	e.session.Reclaim()
	e.spares.committed(e.Now())
	return e.dropTables(ctx, "")
}

// dropTables drops the step's tables so far, but for one.
func (e *Engine) dropTables(ctx context.Context, except string) error {
	var statements string
	e.tables = slices.DeleteFunc(e.tables, func(table string) bool {
		if table != except {
			statements += "drop table if exists " + table + ";"
		}
		return table != except
	})
	if statements == "" {
		return nil
	}
	_, err := e.Env.DB.Exec(ctx, statements)
	return err
}
