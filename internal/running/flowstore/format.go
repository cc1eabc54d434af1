package flowstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/placement"
)

// This version runs services only in the newest format. A flow moves to it when a worker finds it, or when its script is submitted
// or run, by the one fenced write that begins a generation. An older worker refuses the frames of that record, and of every
// later claim and commit. But one that has services of the flow would go on claiming their logs, so the move waits until none is live.

// ErrOlderWorker is wrapped by the error for a change that must wait for a flow's workers to be replaced.
var ErrOlderWorker = errors.New("a worker of an older tidemark is live")

// Upgrade moves a submitted flow to the newest format, with its plans and its logs as they are. It may fail with [ErrOlderWorker].
// Several may call it at once. The result is the record that is stored afterwards, or nil if there is none.
func Upgrade(ctx context.Context, conn *bus.Conn, name string) (stored *Record, err error) {
	err = amendFound(ctx, conn, name, func(c *claim) error {
		if c.stored.AwaitsUpgrade() {
			if err := checkReleasable(ctx, conn, c.stored); err != nil {
				return err
			}
			moved := *c.stored
			moved.Format = bus.NewestFormat
			if err := c.begin(ctx, moved); err != nil {
				return err
			}
		}
		stored = c.stored
		return nil
	})
	if errors.Is(err, ErrNoFlow) {
		return nil, nil
	}
	return stored, err
}

func liveOffers(ctx context.Context, conn *bus.Conn) (map[string]placement.Offer, error) {
	leases, err := conn.Leases(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the leases of the workers: %w", err)
	}
	return placement.Offers(leases), nil
}

// AwaitsUpgrade says whether only older workers can run the flow as it is stored. The record may be nil.
func (r *Record) AwaitsUpgrade() bool {
	return r != nil && r.Submitted && r.Format < bus.NewestFormat
}

func errOlderWorker(flow, consequence string) error {
	return fmt.Errorf("%w for the flow %s, and %s. Nothing was changed. "+
		"Replace the flow's workers with this version, and then try again", ErrOlderWorker, flow, consequence)
}

// checkWorkers refuses a submission that the live workers could not carry out. It says whether the flow must keep its format.
func checkWorkers(ctx context.Context, conn *bus.Conn, stored *Record, p *plan.Plan, isEdit bool) (keepsFormat bool, err error) {
	offers, err := liveOffers(ctx, conn)
	if err != nil || !placement.HasOlderWorker(offers, p.Name) {
		return false, err
	}
	if stored.AwaitsUpgrade() {
		if isEdit {
			return false, errOlderWorker(p.Name, "cannot read the plan that this version makes of the script")
		}
		return true, nil
	}
	willing, able := placement.Assign(p, nil, bus.FirstFormat, offers), placement.Assign(p, nil, bus.NewestFormat, offers)
	for _, service := range p.Services {
		if willing[service.Name] != "" && able[service.Name] == "" {
			return false, errOlderWorker(p.Name, "no newer one would run its service "+service.Name)
		}
	}
	return false, nil
}

// checkReleasable refuses to take a flow from workers that could not read that it is no longer theirs.
func checkReleasable(ctx context.Context, conn *bus.Conn, stored *Record) error {
	if !stored.AwaitsUpgrade() {
		return nil
	}
	offers, err := liveOffers(ctx, conn)
	if err == nil && placement.HasOlderWorker(offers, stored.Plan.Name) {
		err = errOlderWorker(stored.Plan.Name, "would not let go of it")
	}
	return err
}
