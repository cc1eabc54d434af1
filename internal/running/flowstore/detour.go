package flowstore

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/operator"
)

// detour is the way to an edit when the old plan cannot drain. The edit may be the very cure.
type detour struct {
	// plan goes on with the old plan's logs. It is the edited plan, or one to drain in the old one's place.
	plan    *plan.Plan
	dropped []string
	// cause is the error of a service that is stuck.
	cause string
}

// findDetour gives nil while the old plan may yet drain. Its error is fatal, and says why the edit is refused.
func (r *Record) findDetour(statuses map[string]monitor.ServiceStatus, registry operator.Registry) (*detour, error) {
	var stuck, suspects []string
	for _, service := range r.Plan.Services {
		if s := statuses[service.Name]; isStuck(s) {
			stuck, suspects = append(stuck, service.Name), append(suspects, suspectsIn(r.Plan, service, s.LastError)...)
		}
	}
	if len(stuck) == 0 {
		return nil, nil
	}
	if mended, dropped := edit.Mend(r.Plan, r.Next, registry, suspects); mended != nil {
		return &detour{plan: mended, dropped: dropped, cause: statuses[stuck[0]].LastError}, nil
	}
	return nil, r.whyStuck(statuses)
}

func isStuck(s monitor.ServiceStatus) bool { return s.State == monitor.Failed || s.KeepsFailing }

// whyStuck gives a fatal error if the flow will not drain by itself.
func (r *Record) whyStuck(statuses map[string]monitor.ServiceStatus) error {
	for _, service := range r.Plan.Services {
		if s := statuses[service.Name]; isStuck(s) && !s.Outage {
			return operator.Fatal(fmt.Errorf("the stored flow must drain before the edited script takes over, and %s cannot: %s. "+
				"First mend that with an edit that keeps the tables and their columns, or that drops the save; then make this one", service.Name, s.LastError))
		}
	}
	return nil
}

// suspectsIn lists the nodes of a stuck service that an edit may mend. A save beside other nodes is one only if the error is
// its own. Otherwise the rows that it holds belong where it was to save them, and get there once the service drains.
func suspectsIn(p *plan.Plan, service *plan.Service, failure string) []string {
	return slices.DeleteFunc(slices.Clone(service.Nodes), func(id string) bool {
		node := p.Node(id)
		blame := engine.Error{Node: node, Err: errors.New("")}
		return node.IsSink() && len(service.Nodes) > 1 && !strings.Contains(failure, blame.Error())
	})
}

func (d *detour) apply(r Record) Record {
	if d.plan == r.Next {
		return r.edited()
	}
	r.Plan = d.plan
	return r
}

func (d *detour) log(logger zerolog.Logger) {
	logger.Warn().Str("error", d.cause).Msg("the stored flow cannot drain; the edited one takes over the rows on their way")
	if len(d.dropped) > 0 {
		logger.Warn().Msgf("the edit removes %s, so the rows that waited for it are not saved there", strings.Join(d.dropped, ", "))
	}
}
