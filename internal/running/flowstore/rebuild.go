package flowstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// RebuildOptions is what a user asks of a rebuild.
type RebuildOptions struct {
	// EmitFrom, unless it is zero, has the sinks get the rows of the messages that were stored since then once more.
	EmitFrom time.Time `msgpack:"emitFrom,omitempty"`
	// Partial accepts a history that is not all there.
	Partial bool `msgpack:"partial,omitempty"`
}

// ParseRebuild reads the options. emitFrom is "", a time with its zone, or how long ago.
func ParseRebuild(emitFrom string, partial bool, now time.Time) (*RebuildOptions, error) {
	options := &RebuildOptions{Partial: partial}
	if emitFrom == "" {
		return options, nil
	}
	var err error
	// A duration is spelled as in a script, but with its unit: a bare number may be meant as a time.
	if ago := (operator.Options{"ago": emitFrom}).Duration("ago"); ago > 0 && strings.ContainsFunc(emitFrom, unicode.IsLetter) {
		options.EmitFrom = now.Add(-ago)
	} else {
		options.EmitFrom, err = time.Parse(time.RFC3339Nano, emitFrom)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: expected a time with its zone, such as 2026-01-31T12:00:00Z, or how long ago, such as 90m or 2d", emitFrom)
	case options.EmitFrom.After(now):
		return nil, fmt.Errorf("%s is yet to come: it is %s now", emitFrom, now.UTC().Format(time.RFC3339))
	case options.EmitFrom.Unix() < 1:
		options.EmitFrom = time.Unix(1, 0) // nothing was stored before, and the zero time would mean never
	}
	return options, nil
}

// Rebuild is a plan that reads the sources' history beside the stored one, in rounds, and takes over once it has read exactly the same.
type Rebuild struct {
	RebuildOptions `msgpack:",inline"`
	Plan           *plan.Plan `msgpack:"-"`
	EncodedPlan    []byte     `msgpack:"plan"`
	// Shadows has the logs of [edit.Rebuild.Shadow], and then those of the Echo if there is one.
	Shadows []shadowLogs `msgpack:"shadows"`
	// Rejecting names the old sinks that have rejected rows, and so may lack some that the old state says they have.
	Rejecting []string `msgpack:"rejecting,omitempty"`
	// Held says that the stored flow was stopped, and so stays until the takeover. Closing asks it to drain for that.
	Held    bool `msgpack:"held,omitempty"`
	Closing bool `msgpack:"closing,omitempty"`
	// Round is the shadows' generation. Final is the stored flow's, if that had drained when the round began.
	Round uint64 `msgpack:"round"`
	Final uint64 `msgpack:"final,omitempty"`
	// Began is the time of the first round, and RoundBegan of this one. The one before took LastRound, and ended with that much Read.
	Began      time.Time     `msgpack:"began"`
	RoundBegan time.Time     `msgpack:"roundBegan"`
	LastRound  time.Duration `msgpack:"lastRound,omitempty"`
	Read       int64         `msgpack:"read,omitempty"`
}

type shadowLogs struct {
	Incarnation string `msgpack:"incarnation"`
	Services    int    `msgpack:"services"`
}

// newRebuild makes the logs of its shadows.
func (e Editor) newRebuild(ctx context.Context, old, p *plan.Plan, options RebuildOptions, held bool) (*Rebuild, error) {
	b := &Rebuild{RebuildOptions: options, Plan: p, Held: held, Round: 1, Began: time.Now(), RoundBegan: time.Now()}
	err := commitloop.EachReject(ctx, e.Conn, old.Name, 0, math.MaxUint64, func(reject commitloop.StoredReject) bool {
		isRenamed := !slices.ContainsFunc(old.Nodes, func(n *plan.Node) bool { return n.Name == reject.Table || slices.Contains(n.Tables, reject.Table) })
		for _, node := range old.Nodes {
			if node.IsSink() && (isRenamed || node.Name == reject.Table) && !slices.Contains(b.Rejecting, node.Name) {
				b.Rejecting = append(b.Rejecting, node.Name)
			}
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	for _, shadow := range b.plans(edit.NewRebuild(old, p, e.Registry)) {
		r := Record{Plan: shadow, Run: monitor.Run{Incarnation: newIncarnation()}}
		if err := r.Logs(e.Conn).Create(ctx, shadow, &engine.Checkpoint{}); err != nil {
			return nil, err
		}
		b.Shadows = append(b.Shadows, shadowLogs{r.Incarnation, len(shadow.Services)})
	}
	return b, nil
}

// isAt says whether two are the same rebuild at the same stage. Either may be nil.
func (b *Rebuild) isAt(other *Rebuild) bool {
	if b == nil || other == nil {
		return b == other
	}
	return b.Shadows[0] == other.Shadows[0] && b.Round == other.Round && b.Closing == other.Closing && b.Held == other.Held
}

// precedesEmitting says whether this round reads what is not to be sent again.
func (b *Rebuild) precedesEmitting() bool { return b.Round == 1 && !b.EmitFrom.IsZero() }

func (b *Rebuild) plans(match edit.Rebuild) []*plan.Plan {
	match.Resends = !b.EmitFrom.IsZero() && !b.precedesEmitting()
	return slices.DeleteFunc([]*plan.Plan{match.Shadow(), match.Echo()}, func(p *plan.Plan) bool { return p == nil })
}

func (b *Rebuild) run(shadow int) monitor.Run {
	return monitor.Run{Incarnation: b.Shadows[shadow].Incarnation, Generation: b.Round}
}

// rejectsName is that under which the rebuild's rejects are stored. They are mostly the flow's own once more, and so are kept apart.
func (b *Rebuild) rejectsName() string { return b.Plan.Name + "~rebuild-" + b.Shadows[0].Incarnation }

// Shadows gives a record for each plan that reads history in this round of the rebuild, if there is one. They are not stored.
func (r *Record) Shadows(conn *bus.Conn, registry operator.Registry) (shadows []*Record) {
	if r == nil || r.Rebuild == nil {
		return nil
	}
	b, match := r.Rebuild, edit.NewRebuild(r.Plan, r.Rebuild.Plan, registry)
	plans := b.plans(match)
	for i, p := range plans[:min(len(plans), len(b.Shadows))] {
		shadow := &commitloop.Shadow{Label: p.Name + "~rebuild", Rejects: b.rejectsName(), Round: round{conn, *r, match, p, i > 0}.read}
		if i > 0 {
			shadow.Label, shadow.Rejects = p.Name+"~echo", ""
		}
		shadows = append(shadows, &Record{Run: b.run(i), Format: r.Format, Plan: p, Submitted: r.Submitted, Shadow: shadow})
	}
	return shadows
}

// round tells the nodes of one shadow how the stored flow stands.
type round struct {
	conn   *bus.Conn
	stored Record
	match  edit.Rebuild
	shadow *plan.Plan
	isEcho bool
}

func (r round) read(ctx context.Context, nodes []*plan.Node, scratch *duck.Scratch) (*engine.Rebuild, func(), error) {
	b := r.stored.Rebuild
	told := &engine.Rebuild{
		Round: int(b.Round), Partial: b.Partial, Final: b.Final != 0, Sources: map[string][]engine.StoredNode{},
		EventTimes: map[string]time.Time{}, Windows: map[string]time.Time{},
	}
	if b.precedesEmitting() {
		told.Before = b.EmitFrom
	}
	var needed []*plan.Node
	for _, node := range nodes {
		needed = slices.Concat(needed, r.match.Sources(node), r.match.Clocks(r.shadow, node), r.windows(node))
	}
	states, release, err := r.stored.Logs(r.conn).Peek(ctx, r.stored.Plan, func(n *plan.Node) bool { return slices.Contains(needed, n) }, scratch)
	for _, node := range nodes {
		for _, source := range r.match.Sources(node) {
			told.Sources[node.ID] = append(told.Sources[node.ID], engine.StoredNode{Node: source, State: states.Nodes[source.ID]})
		}
		for i, clock := range r.match.Clocks(r.shadow, node) {
			if reached := states.Ports[clock.ID].EventTime; i == 0 || reached.Before(told.EventTimes[node.ID]) {
				told.EventTimes[node.ID] = reached
			}
		}
		for i, before := range r.windows(node) {
			if sent := r.match.SentUpTo(before, node.ID, states.Ports[before.ID].EventTime); i == 0 || sent.Before(told.Windows[node.ID]) {
				told.Windows[node.ID] = sent
			}
		}
	}
	return told, release, err
}

func (r round) windows(node *plan.Node) []*plan.Node {
	if r.isEcho {
		return nil
	}
	return r.match.Windows(node.ID)
}

// explainRebuild says what can be done about an error that ends a rebuild.
func explainRebuild(err error) error {
	if errors.Is(err, operator.ErrHistoryGone) {
		return fmt.Errorf("%w. The rebuild is refused, and the flow is as it was. "+
			"With --partial it makes do with what is left, so totals and keyed sinks lose what the missing messages had added", err)
	}
	return fmt.Errorf("the rebuild has failed, and the flow is as it was: %w", err)
}

// RebuildStatus gives nil unless a rebuild of the flow is going on.
func RebuildStatus(ctx context.Context, conn *bus.Conn, name string) (*monitor.RebuildStatus, error) {
	stored, err := Read(ctx, conn, name)
	if stored == nil || stored.Rebuild == nil {
		return nil, err
	}
	return stored.rebuildStatus(ctx, conn), nil
}

// rebuildStatus asks the shadows' owners, and goes by the shadow that has most left.
func (r *Record) rebuildStatus(ctx context.Context, conn *bus.Conn) *monitor.RebuildStatus {
	// A round begins with no service running.
	const startTime = 3 * time.Second
	b := r.Rebuild
	status := &monitor.RebuildStatus{Read: b.Read, TakingOver: b.Closing || b.Final != 0}
	for i, logs := range b.Shadows {
		var read, left int64
		answers := monitor.Ask(ctx, conn, Name(r.Plan), b.run(i), logs.Services)
		for _, s := range answers {
			if read += s.Replayed; s.Replayed > 0 {
				left += s.Lag
			}
			if s.Stuck {
				status.WaitsFor = s.WaitsFor + ": " + s.LastError
			}
		}
		if len(answers) < logs.Services && time.Since(b.RoundBegan) > startTime {
			status.WaitsFor = r.awaitedOwner(ctx, conn)
		}
		if i == 0 || left > status.Left {
			status.Read, status.Left = max(read, b.Read), left
		}
	}
	if status.Read > 0 {
		status.SecondsLeft = time.Since(b.Began).Seconds() * float64(status.Left) / float64(status.Read)
	}
	return status
}
