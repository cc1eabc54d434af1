package flowstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// DrainPoll is how often the logs of a flow that drains are looked at.
	DrainPoll = 100 * time.Millisecond
	// takeoverTime is how long a worker may need to take up a flow.
	takeoverTime = 10 * time.Second
)

// ErrUnattended says that a request is stored, and that no process runs the flow to carry it out.
var ErrUnattended = errors.New("nothing is running the flow")

// Stop asks a flow to drain and stay stopped, and waits until it has. If ctx ends first, or the
// error is [ErrUnattended], the request stands.
func Stop(ctx context.Context, conn *bus.Conn, name string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	drained := errors.New(drainedNotice)
	unlisten, err := conn.Listen(ChangedSubject(name), func(notice *nats.Msg) {
		if string(notice.Data) == drainedNotice {
			cancel(drained)
		}
	})
	if err != nil {
		return err
	}
	defer unlisten()
	err = amendFound(ctx, conn, name, func(c *claim) error {
		stopping := *c.stored
		stopping.Stop = true
		return c.put(ctx, stopping)
	})
	if err == nil {
		err = await(ctx, conn, name, func() (bool, error) {
			stored, err := find(ctx, conn, name)
			if err != nil {
				return false, err
			}
			phase, err := stored.Logs(conn).Slowest(ctx, stored.Plan)
			return phase >= commitloop.Stopped, err
		})
	}
	if errors.Is(context.Cause(ctx), drained) {
		return nil
	}
	return err
}

// await asks until the answer is yes, or the flow is complete, and reminds those who run it. A no for good is a fatal error.
func await(ctx context.Context, conn *bus.Conn, name string, done func() (bool, error)) error {
	for served := time.Now(); ; {
		switch yes, err := done(); {
		case yes || errors.Is(err, ErrNoFlow):
			return nil
		case errors.Is(err, bus.ErrNoLog): // an edit has just replaced the logs
		case operator.IsFatal(err) || errors.Is(err, bus.ErrNewerFormat) || err != nil && !operator.IsTemporary(jsapi.Classify("the flow's record", err)):
			return err
		case err != nil: // NATS is electing a leader, and the workers wait for that too
			served = time.Now()
		}
		if monitor.IsServed(ctx, conn, name) {
			served = time.Now()
		} else if alone := time.Since(served); alone > takeoverTime || alone > monitor.AnswerTime/2 && !conn.HasLeases(ctx) {
			return ErrUnattended
		}
		notify(conn, name, "")
		if !retry.WaitUpTo(ctx, 2*DrainPoll) {
			return ctx.Err()
		}
	}
}

// Resume has workers run a flow that was stopped.
func Resume(ctx context.Context, conn *bus.Conn, name string) error {
	return amendFound(ctx, conn, name, func(c *claim) error {
		if !c.stored.Submitted {
			return fmt.Errorf("the flow %s was not submitted to workers; run or submit its script", name)
		}
		if !c.stored.Stop && (c.stored.Rebuild == nil || !c.stored.Rebuild.Held) {
			return nil
		}
		resumed := *c.stored
		resumed.Stop = false
		if resumed.Rebuild != nil {
			resumed.Rebuild.Held = false
		}
		return c.begin(ctx, resumed)
	})
}

// amendFound changes the record of a flow that is stored.
func amendFound(ctx context.Context, conn *bus.Conn, name string, change func(*claim) error) error {
	if _, err := find(ctx, conn, name); err != nil {
		return err
	}
	return amend(ctx, conn, name, func(c *claim) error {
		if c.stored == nil {
			return noFlow(ctx, conn, name)
		}
		return change(c)
	})
}

// Reset deletes all that a flow has stored but its rejects. Whoever runs it stops.
func Reset(ctx context.Context, conn *bus.Conn, name string) error {
	names, err := conn.Flows(ctx)
	if err != nil {
		return err
	}
	// A flow that has ended is gone, and yet counts as applied.
	found, err := ForgetApplied(ctx, conn, name, nil)
	if err != nil {
		return err
	}
	for _, stored := range names {
		if part, isPart := strings.CutPrefix(stored, name+"~"); stored != name && (!isPart || strings.Trim(part, "0123456789") != "") {
			continue
		}
		// It writes nothing, so it works where there is no room, and on a newer format.
		record, _ := Read(ctx, conn, stored)
		logs, err := conn.ServiceLogs(ctx, stored)
		if err == nil {
			err = conn.FlowLog(stored).Delete(ctx)
		}
		notify(conn, stored, "")
		if err == nil {
			err = errors.Join(deleteLogs(ctx, logs), commitloop.DeleteRejects(ctx, conn, record.rebuildRejects()))
		}
		if err != nil {
			return err
		}
		found = true
	}
	if !found {
		return noFlow(ctx, conn, name)
	}
	return nil
}
