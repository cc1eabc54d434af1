package flowstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/pkg/operator"
)

// ErrNoFlow is wrapped by the error for a flow that is not stored.
var ErrNoFlow = errors.New("no flow")

// noFlow names the flows that there are.
func noFlow(ctx context.Context, conn *bus.Conn, name string) error {
	stored, _ := conn.Flows(ctx) // they only make the message better
	return fmt.Errorf("%w named %s is stored; %s", ErrNoFlow, name, operator.Suggest(name, slices.DeleteFunc(stored, func(s string) bool { return s == name })))
}

// find is Read for a flow that must be there.
func find(ctx context.Context, conn *bus.Conn, name string) (*Record, error) {
	stored, err := Read(ctx, conn, name)
	if err == nil && stored == nil {
		err = noFlow(ctx, conn, name)
	}
	return stored, err
}

// List gives the status of every stored flow, in the order of their names.
func List(ctx context.Context, conn *bus.Conn) ([]monitor.FlowStatus, error) {
	names, err := conn.Flows(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]monitor.FlowStatus, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32) // each may wait for an owner that is gone
	for i, name := range names {
		group.Go(func() (err error) {
			all[i], err = Status(ctx, conn, name)
			if errors.Is(err, ErrNoFlow) {
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(all, func(s monitor.FlowStatus) bool { return s.Name == "" }), err
}

// Status asks the owners of a flow's services how they stand, and reads the logs of those that have none.
// A flow of a newer format shows as stuck, with the one service *.
func Status(ctx context.Context, conn *bus.Conn, name string) (monitor.FlowStatus, error) {
	stored, err := find(ctx, conn, name)
	if errors.Is(err, bus.ErrNewerFormat) {
		all := monitor.ServiceStatus{Flow: name, Name: "*", State: monitor.Unowned, WaitsFor: "a newer tidemark", LastError: err.Error(), Stuck: true}
		return monitor.FlowStatus{Name: name, State: monitor.Stuck, Services: []monitor.ServiceStatus{all}}, nil
	} else if err != nil {
		return monitor.FlowStatus{}, err
	}
	status := monitor.FlowStatus{Name: name, Format: stored.Format, Submitted: stored.Submitted, EditPending: stored.Next != nil, EditRefused: stored.Refused}
	answers := stored.ask(ctx, conn)
	awaited := sync.OnceValue(func() string { return stored.awaitedOwner(ctx, conn) })
	for _, service := range stored.Plan.Services {
		s, owned := answers[service.Name]
		if !owned {
			if s, err = stored.statusFromLog(ctx, conn, service, awaited); err != nil {
				return status, err
			}
		}
		s.Flow = name
		status.Services = append(status.Services, s)
	}
	if stored.Rebuild != nil {
		status.Rebuild = stored.rebuildStatus(ctx, conn)
	}
	status.State = status.Overall(stored.Draining())
	return status, nil
}

// awaitedOwner says what a service without an owner waits for.
func (r *Record) awaitedOwner(ctx context.Context, conn *bus.Conn) string {
	if !r.Submitted {
		return "tidemark run, or tidemark submit and a worker"
	}
	offers, _ := liveOffers(ctx, conn) // they only make the message better
	switch {
	case !placement.HasOlderWorker(offers, r.Plan.Name):
		return "a worker"
	case r.AwaitsUpgrade():
		return fmt.Sprintf("the flow's last older worker to be replaced; newer ones do not run format %d", r.Format)
	}
	return fmt.Sprintf("a worker that knows format %d; upgrade the older ones", r.Format)
}

func (r *Record) statusFromLog(ctx context.Context, conn *bus.Conn, service *plan.Service, awaited func() string) (monitor.ServiceStatus, error) {
	last, err := r.Logs(conn).Summarize(ctx, r.Plan, service)
	status := monitor.ServiceStatus{Name: service.Name, State: last.Phase.State(), Rejects: last.Rejects, EventTime: last.EventTime}
	if errors.Is(err, bus.ErrNoLog) {
		status.LastError, err = "its log is gone", nil
	} else if errors.Is(err, bus.ErrNewerFormat) {
		status.LastError, err = err.Error(), nil
	}
	// An edit or a rebuild needs a worker even where the flow has drained.
	if last.Phase < commitloop.Stopped || r.Next != nil || r.Rebuild != nil && r.Submitted {
		status.State, status.WaitsFor, status.Stuck = monitor.Unowned, awaited(), true
	}
	return status, err
}
