package runtime

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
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
func findDetour(old, edited *plan.Plan, services []ServiceStatus) (*detour, error) {
	services = slices.DeleteFunc(services, func(s ServiceStatus) bool { return s.State != Failed && !s.KeepsFailing })
	if len(services) == 0 {
		return nil, nil
	}
	var names []string
	for _, s := range services {
		names = append(names, s.Name)
	}
	if mended, dropped := edit.Mend(old, edited, names); mended != nil {
		return &detour{plan: mended, dropped: dropped, cause: services[0].LastError}, nil
	}
	if i := slices.IndexFunc(services, func(s ServiceStatus) bool { return !s.Outage }); i >= 0 {
		return nil, operator.Fatal(fmt.Errorf("the stored flow must drain before the edited script takes over, and %s cannot: %s. "+
			"First mend that with an edit that keeps the tables and their columns. Or start afresh, %s", services[i].Name, services[i].LastError, edit.ResetAdvice(old.Name)))
	}
	return nil, nil
}

func (d *detour) log(logger zerolog.Logger) {
	logger.Warn().Str("error", d.cause).Msg("the stored flow cannot drain; the edited one takes over the rows on their way")
	if len(d.dropped) > 0 {
		logger.Warn().Msgf("the edit removes %s, so the rows that waited for it are not saved there", strings.Join(d.dropped, ", "))
	}
}

// unreadSources is the registry for a flow that only drains. Its sources will not be read, so one that
// is down must not keep their services from starting. Their state stays as it is.
func unreadSources(registry operator.Registry) operator.Registry {
	registry = slices.Clone(registry)
	for i, spec := range registry {
		if spec.Source != nil {
			registry[i] = new(*spec)
			registry[i].Source = func(context.Context, *operator.Env, *operator.Node) (operator.Source, error) { return unread{}, nil }
		}
	}
	return registry
}

type unread struct{}

func (unread) Ready() <-chan struct{}                     { return nil }
func (unread) Read(context.Context, *operator.Step) error { return nil }
