package flowstore

import (
	"context"
	"fmt"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/placement"
)

// A flow moves to the newest format when this version submits or runs its script, by the one fenced write that begins a
// generation. An older worker refuses the frames of that record, and those of every later commit, so it can never run the
// new plan. But one that has services of the flow would go on claiming their logs, so the move waits until none is live.

func liveOffers(ctx context.Context, conn *bus.Conn) (map[string]placement.Offer, error) {
	leases, err := conn.Leases(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the leases of the workers: %w", err)
	}
	return placement.Offers(leases), nil
}

// hasOlderWorker says whether a worker would take the flow, and does not know that format.
func hasOlderWorker(offers map[string]placement.Offer, flow string, format int) bool {
	for _, offer := range offers {
		if offer.TakesFlow(flow) && !offer.Knows(format) {
			return true
		}
	}
	return false
}

// mayBeHeldByOlder says whether an older worker can read the record, which may be nil, and would act on it.
func (r *Record) mayBeHeldByOlder() bool {
	return r != nil && r.Submitted && r.Format < bus.NewestFormat
}

func errOlderWorker(flow, consequence string) error {
	return fmt.Errorf("a worker of an older tidemark is live for the flow %s, and %s. Nothing was changed. "+
		"Replace the flow's workers with this version, and then try again", flow, consequence)
}

// checkWorkers refuses a submission that the live workers could not carry out. It says whether the flow must keep its format.
func checkWorkers(ctx context.Context, conn *bus.Conn, stored *Record, p *plan.Plan, isEdit bool) (keepsFormat bool, err error) {
	offers, err := liveOffers(ctx, conn)
	if err != nil || !hasOlderWorker(offers, p.Name, bus.NewestFormat) {
		return false, err
	}
	if stored.mayBeHeldByOlder() {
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
	if !stored.mayBeHeldByOlder() {
		return nil
	}
	offers, err := liveOffers(ctx, conn)
	if err == nil && hasOlderWorker(offers, stored.Plan.Name, bus.NewestFormat) {
		err = errOlderWorker(stored.Plan.Name, "would not let go of it")
	}
	return err
}
