package commitloop

import (
	"context"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// lagInterval is how long a paused service goes by the lag that it knows, and how long it may take to ask.
const lagInterval = 2 * time.Second

// lagCounter is a source that can count what it has yet to read, between steps.
type lagCounter interface {
	Lag(context.Context) (int64, error)
}

// measureLag brings the reports of a paused service up to date, as it takes no step in which its sources could report.
func (in *instance) measureLag(ctx context.Context) {
	if in.flow.now().Before(in.lagDue) || in.finished() || !in.paused() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lagInterval)
	defer cancel()
	for id, node := range in.nodes {
		if source, ok := in.engine.Operator(id).(lagCounter); ok && node.IsSource() {
			if lag, err := source.Lag(ctx); err == nil { // the next step meets the error, if it lasts
				in.reports[id] = operator.Report{Lag: lag}
			}
		}
	}
	in.lagDue = in.flow.now().Add(lagInterval)
}
