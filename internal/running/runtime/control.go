package runtime

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark/tidemark/internal/running/bus"
)

const (
	// drainPoll is how often the logs of a flow that drains are looked at.
	drainPoll = 100 * time.Millisecond
	// takeoverTime is how long a worker may need to take up a flow.
	takeoverTime = 10 * time.Second
)

// List gives the status of every stored flow, in the order of their names.
func List(ctx context.Context, conn *bus.Conn) ([]FlowStatus, error) {
	names, err := conn.Flows(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]FlowStatus, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32) // each may wait for an owner that is gone
	for i, name := range names {
		group.Go(func() (err error) {
			if all[i], err = Status(ctx, conn, name); errors.Is(err, ErrNoFlow) {
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	found := []FlowStatus{}
	for _, status := range all {
		if status.Name != "" {
			found = append(found, status)
		}
	}
	return found, err
}

// ErrUnattended says that a request is stored, and that no process runs the flow to carry it out.
var ErrUnattended = errors.New("nothing is running the flow")

// Stop asks a flow to drain and stay stopped, and waits until it has. If ctx ends first, or the
// error is [ErrUnattended], the request stands.
func Stop(ctx context.Context, conn *bus.Conn, name string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	drained := errors.New(drainedNotice)
	unlisten, err := listen(conn, changedSubject(name), func(notice *nats.Msg) {
		if string(notice.Data) == drainedNotice {
			cancel(drained)
		}
	})
	if err != nil {
		return err
	}
	defer unlisten()
	err = amendFound(ctx, conn, name, func(s *store) error {
		stopping := *s.stored
		stopping.Stop = true
		return s.put(ctx, stopping)
	})
	if err == nil {
		err = await(ctx, conn, name, func() (bool, error) {
			stored, p, err := find(ctx, conn, name)
			if err != nil {
				return false, err
			}
			phase, err := storedPhase(ctx, conn, stored, p)
			return phase >= stopped, err
		})
	}
	if errors.Is(context.Cause(ctx), drained) {
		return nil
	}
	return err
}

// await asks until the answer is yes, or the flow is complete, and reminds those who run it.
func await(ctx context.Context, conn *bus.Conn, name string, done func() (bool, error)) error {
	for served := time.Now(); ; {
		switch yes, err := done(); {
		case yes || errors.Is(err, ErrNoFlow):
			return nil
		case errors.Is(err, bus.ErrNoLog): // an edit has just replaced the logs
		case err != nil:
			return err
		}
		if isServed(ctx, conn, name) {
			served = time.Now()
		} else if alone := time.Since(served); alone > takeoverTime || alone > answerTime/2 && !conn.HasLeases(ctx) {
			return ErrUnattended
		}
		if notify(conn, name, ""); !pause(ctx, 2*drainPoll) {
			return ctx.Err()
		}
	}
}

// Resume has workers run a flow that was stopped.
func Resume(ctx context.Context, conn *bus.Conn, name string) error {
	return amendFound(ctx, conn, name, func(s *store) error {
		if !s.stored.Submitted {
			return fmt.Errorf("the flow %s was not submitted to workers; run or submit its script", name)
		}
		if !s.stored.Stop {
			return nil
		}
		resumed := *s.stored
		resumed.Stop = false
		return s.begin(ctx, resumed)
	})
}

// amendFound changes the record of a flow that is stored.
func amendFound(ctx context.Context, conn *bus.Conn, name string, change func(*store) error) error {
	if _, _, err := find(ctx, conn, name); err != nil {
		return err
	}
	return amend(ctx, conn, name, func(s *store) error {
		if s.stored == nil {
			return noFlow(ctx, conn, name)
		}
		return change(s)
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
		logs, err := conn.ServiceLogs(ctx, stored)
		if err == nil {
			err = conn.FlowLog(stored).Delete(ctx)
		}
		if notify(conn, stored, ""); err == nil {
			err = deleteLogs(ctx, logs)
		}
		if found = true; err != nil {
			return err
		}
	}
	if !found {
		return noFlow(ctx, conn, name)
	}
	return nil
}
