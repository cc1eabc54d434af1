package flowstore

import (
	"context"
	"errors"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
)

// Applied says how far one revision of a script has been submitted, so that nothing of it is done twice.
// It has a log of its own, as it outlasts a flow that has ended, and the script may have no flow at all.
type Applied struct {
	// Flow is the name of the flow, or else of the script. It is "" until the bounded statements have run.
	Flow string `msgpack:"flow"`
	// Script is the script's absolute path, and Flowless says that it has no flow.
	Script   string `msgpack:"script,omitempty"`
	Flowless bool   `msgpack:"flowless,omitempty"`
	// Pending is the plan, as JSON, for as long as submitting it has not succeeded.
	Pending []byte `msgpack:"pending,omitempty"`

	log bus.Log
}

// ReadApplied finds what has been done of a revision, which may be nothing.
func ReadApplied(ctx context.Context, conn *bus.Conn, revision string) (*Applied, error) {
	return readApplied(ctx, conn.AppliedLog(revision))
}

func readApplied(ctx context.Context, log bus.Log) (*Applied, error) {
	applied := &Applied{}
	record, err := log.Latest(ctx, bus.Commit)
	if errors.Is(err, bus.ErrNoLog) {
		err = nil
	} else if err == nil && record.Body != nil {
		err = record.Decode(applied)
	}
	applied.log = log
	return applied, err
}

// Begin makes the log, so that a NATS which is not ready, or has no room, fails before any statement has run.
func (a *Applied) Begin(ctx context.Context) error { return a.log.Create(ctx) }

// Abandon deletes the log.
func (a *Applied) Abandon(ctx context.Context) error { return a.log.Delete(ctx) }

// Note stores that the bounded statements have run, and the plan that is yet to be submitted, or nil.
func (a *Applied) Note(ctx context.Context, flow string, pending *plan.Plan) (err error) {
	a.Flow, a.Pending = flow, nil
	if pending != nil {
		if a.Pending, err = pending.Encode(); err != nil {
			return err
		}
	}
	writer, err := a.log.Claim(ctx, struct{}{})
	if err != nil {
		return err
	}
	span, err := writer.Append(ctx, bus.Commit, a)
	if err != nil {
		return err
	}
	return writer.Trim(ctx, span.First)
}

// Plan is the pending plan.
func (a *Applied) Plan() (*plan.Plan, error) { return decodePlan(a.Pending) }

// replaces says whether a revision takes the place of another of the same name. Two flows of one name are
// the same flow, but scripts without one have nothing in common unless they are the same file.
func (a *Applied) replaces(other *Applied) bool {
	return a.log.Subjects() != other.log.Subjects() && (a.Script == other.Script || !a.Flowless && !other.Flowless)
}

// ForgetApplied makes the revisions of a flow new again: those that one replaces or, if that is nil, all. It says whether there was any.
func ForgetApplied(ctx context.Context, conn *bus.Conn, flow string, latest *Applied) (found bool, err error) {
	logs, err := conn.AppliedLogs(ctx)
	if err != nil {
		return false, err
	}
	for _, log := range logs {
		applied, err := readApplied(ctx, log)
		if err == nil && applied.Flow == flow && (latest == nil || latest.replaces(applied)) {
			found, err = true, log.Delete(ctx)
		}
		if err != nil {
			return found, err
		}
	}
	return found, nil
}
