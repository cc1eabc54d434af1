// Package flowstore keeps each flow's record on NATS, and makes every change to it: submitting and running,
// editing, rebuilding, retrying, stopping, resuming and resetting. Those who run the flow's services act on what the record says.
package flowstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/operator"
)

// ErrReset says that a flow's record was deleted under its run.
var ErrReset = errors.New("the flow was reset, or completed by another run")

// Record is the one record that counts in a flow's own log.
type Record struct {
	monitor.Run `msgpack:",inline"`
	// Format is that of the record's frames and its plans. Its logs may still hold records of an older one.
	Format int `msgpack:"-"`
	// Plan is what runs. Next is an edit that takes over once Plan has drained, or nil.
	Plan *plan.Plan `msgpack:"-"`
	Next *plan.Plan `msgpack:"-"`
	// EncodedPlan and EncodedNext are those two as they are stored.
	EncodedPlan []byte `msgpack:"plan"`
	EncodedNext []byte `msgpack:"next,omitempty"`
	// Submitted leaves the flow to workers. Otherwise it belongs to the process that ran its script.
	Submitted bool `msgpack:"submitted,omitempty"`
	// Stop asks the flow to drain, and stay so.
	Stop bool `msgpack:"stop,omitempty"`
	// Refused says why the last edit or rebuild did not take over.
	Refused string `msgpack:"refused,omitempty"`
	// Rebuild is set while one is going on, and Retry once there has been either.
	Rebuild *Rebuild          `msgpack:"rebuild,omitempty"`
	Retry   *commitloop.Retry `msgpack:"retry,omitempty"`
	// Edited says that another plan than this one has read some of the history, since the flow was new or last rebuilt.
	Edited bool `msgpack:"edited,omitempty"`
	// Shadow is set in those of [Record.Shadows].
	Shadow *commitloop.Shadow `msgpack:"-"`
}

// Name is the name that a plan is stored under.
func Name(p *plan.Plan) string {
	if p.Part == 0 {
		return p.Name
	}
	return p.Name + "~" + strconv.Itoa(p.Part)
}

// Draining says whether the sources must send the stop barrier. It holds for the rest of the generation.
func (r *Record) Draining() bool {
	return r.Stop || r.Next != nil || r.Rebuild != nil && (r.Rebuild.Held || r.Rebuild.Closing)
}

// Waits says whether an edit or a rebuild has yet to take over.
func (r *Record) Waits() bool { return r.Next != nil || r.Rebuild != nil }

// IsRun says whether two records are of the same start of the same flow. Either may be nil.
func (r *Record) IsRun(other *Record) bool { return r != nil && other != nil && r.Run == other.Run }

// Logs is the logs of the record's services.
func (r *Record) Logs(conn *bus.Conn) commitloop.Logs {
	return commitloop.Logs{Conn: conn, Flow: Name(r.Plan), Run: r.Run, Format: bus.NewestFormat}
}

// hasDrained leaves it to the services to report a log that cannot be read.
func (r *Record) hasDrained(ctx context.Context, conn *bus.Conn) bool {
	phase, _ := r.Logs(conn).Slowest(ctx, r.Plan)
	return phase >= commitloop.Stopped
}

// summarize gives the state of all services, without its files, and says whether they have drained.
func (r *Record) summarize(ctx context.Context, conn *bus.Conn) (states *engine.Checkpoint, drained bool, _ error) {
	var parts []*engine.Checkpoint
	drained = true
	for _, service := range r.Plan.Services {
		last, err := r.Logs(conn).Summarize(ctx, r.Plan, service)
		if err != nil {
			return nil, false, err
		}
		parts, drained = append(parts, last.State.Only(service.Nodes)), drained && last.Phase >= commitloop.Stopped
	}
	return engine.Merge(parts), drained, nil
}

func (r *Record) ask(ctx context.Context, conn *bus.Conn) map[string]monitor.ServiceStatus {
	return monitor.Ask(ctx, conn, Name(r.Plan), r.Run, len(r.Plan.Services))
}

// incarnations lists those whose logs the record needs.
func (r *Record) incarnations() []string {
	all := []string{r.Incarnation}
	for i := 0; r.Rebuild != nil && i < len(r.Rebuild.Shadows); i++ {
		all = append(all, r.Rebuild.Shadows[i].Incarnation)
	}
	return all
}

// rebuildRejects names the rejects of rebuilds that the record, which may be nil, needs.
func (r *Record) rebuildRejects() (names []string) {
	if r != nil && r.Rebuild != nil {
		names = append(names, r.Rebuild.rejectsName())
	}
	if r != nil && r.Retry != nil && r.Retry.Rebuilt != nil {
		names = append(names, r.Retry.Rebuilt.Rejects)
	}
	return names
}

// CheckCurrent gives a fatal [ErrReset] or [commitloop.ErrSuperseded] if the record's logs are no longer the flow's.
func (r *Record) CheckCurrent(ctx context.Context, conn *bus.Conn) error {
	switch stored, err := Read(ctx, conn, Name(r.Plan)); {
	case err != nil:
		return err
	case stored == nil:
		return operator.Fatal(ErrReset)
	case !slices.Contains(stored.incarnations(), r.Incarnation):
		return operator.Fatal(commitloop.ErrSuperseded)
	}
	return nil
}

// Read looks at a stored flow without taking it over. It gives nil if there is none, and
// [bus.ErrNewerFormat] if any of the record is unknown to this version.
func Read(ctx context.Context, conn *bus.Conn, name string) (stored *Record, err error) {
	latest, err := conn.FlowLog(name).Latest(ctx, bus.Commit)
	if err == nil && latest.Body != nil {
		stored, err = decode(latest)
	}
	if err != nil && !errors.Is(err, bus.ErrNoLog) {
		return nil, fmt.Errorf("reading the stored flow %s: %w", name, err)
	}
	return stored, nil
}

func decode(stored bus.Record) (r *Record, err error) {
	r = &Record{Format: stored.Format}
	if err := stored.Decode(r); err != nil {
		return nil, err
	}
	r.Plan, err = decodePlan(r.EncodedPlan)
	if err == nil && r.EncodedNext != nil {
		r.Next, err = decodePlan(r.EncodedNext)
	}
	if err == nil && r.Rebuild != nil {
		r.Rebuild.Plan, err = decodePlan(r.Rebuild.EncodedPlan)
	}
	return r, err
}

func decodePlan(encoded []byte) (*plan.Plan, error) {
	p, err := plan.Decode(encoded)
	return p, bus.ExplainUnknownField(err)
}

// encode brings the encoded plans up to date. Those of an older format stay as they were read, since only the newest can be written.
func (r *Record) encode() (err error) {
	if r.Next == nil {
		r.EncodedNext = nil
	}
	if r.Format < bus.NewestFormat {
		return nil
	}
	r.EncodedPlan, err = r.encodePlan(r.Plan)
	if err == nil && r.Next != nil {
		r.EncodedNext, err = r.encodePlan(r.Next)
	}
	if err == nil && r.Rebuild != nil {
		r.Rebuild = new(*r.Rebuild) // other records share it
		r.Rebuild.EncodedPlan, err = r.encodePlan(r.Rebuild.Plan)
	}
	return err
}

// encodePlan leaves out the passwords of a flow that is not submitted. Its script is there at each start, and supplies them.
func (r *Record) encodePlan(p *plan.Plan) ([]byte, error) {
	encoded, err := p.Encode()
	if err != nil || r.Submitted {
		return encoded, err
	}
	copied, err := plan.Decode(encoded)
	if err != nil || !copied.WithholdPasswords() {
		return encoded, err
	}
	return copied.Encode()
}
