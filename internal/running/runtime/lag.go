package runtime

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// gaugeInterval is how long a paused service goes by the lag that it knows, and how long it may take to ask.
const gaugeInterval = 2 * time.Second

// gauge is a source that can count what it has yet to read, between steps.
type gauge interface {
	Lag(context.Context) (int64, error)
}

// gauges has such sources by their tables' names. A paused service takes no step in which they could report.
type gauges struct {
	sources map[string]gauge
	due     time.Time
}

func (g *gauges) postpone() { g.due = time.Now().Add(gaugeInterval) }

// watching is the registry with each source noted as it is made.
func (g *gauges) watching(registry operator.Registry) operator.Registry {
	g.sources, registry = map[string]gauge{}, slices.Clone(registry)
	for i, spec := range registry {
		if spec.Source == nil {
			continue
		}
		watched := *spec
		watched.Source = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
			source, err := spec.Source(ctx, env, node)
			if gauge, ok := source.(gauge); ok && err == nil {
				g.sources[node.Name] = gauge
			}
			return source, err
		}
		registry[i] = &watched
	}
	return registry
}

// measureLag brings the reports of a paused service up to date.
func (in *instance) measureLag(ctx context.Context) {
	if time.Now().Before(in.gauges.due) || in.finished() || !in.readers.overBudget(in.position, in.triggerPosition) {
		return
	}
	defer in.gauges.postpone()
	ctx, cancel := context.WithTimeout(ctx, gaugeInterval)
	defer cancel()
	for id, node := range in.nodes {
		source := in.gauges.sources[node.Name]
		if source == nil || !node.IsSource() {
			continue
		}
		if lag, err := source.Lag(ctx); err == nil { // the next step meets the error, if it lasts
			in.reports[id] = operator.Report{Lag: lag}
		}
	}
}
