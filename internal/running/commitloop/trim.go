package commitloop

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
)

const housekeepingInterval = time.Second

// trimmer knows which records of a log are no longer needed.
type trimmer struct {
	lastCommit bus.Span
	// live has the segments of the last commit, and others every other State record.
	live, others []bus.Span
	// What has been trimmed already.
	all, rows, triggers uint64
	due                 time.Time
}

func (t *trimmer) stored(kind bus.Kind, span bus.Span) {
	if kind == bus.State {
		t.others = append(t.others, span)
	}
}

func (t *trimmer) committed(commit bus.Span, segments []*engine.File) {
	isLive := map[bus.Span]bool{}
	every := append(t.others, t.live...)
	t.lastCommit, t.live = commit, nil
	for _, file := range segments {
		span := spanOf(file)
		t.live, isLive[span] = append(t.live, span), true
	}
	t.others = slices.DeleteFunc(every, func(span bus.Span) bool { return isLive[span] })
}

// housekeep does what is due once a second.
func (in *instance) housekeep(ctx context.Context) error {
	now := in.flow.now()
	if now.Before(in.trimmer.due) {
		return nil
	}
	in.trimmer.due = now.Add(housekeepingInterval)
	in.sendReceipts()
	in.measureLag(ctx)
	in.observeBacklog()
	return in.trim(ctx)
}

// trim removes what neither a reader nor a recovery can need. That only grows, so it is safe for
// an instance that has been replaced too.
func (in *instance) trim(ctx context.Context) error {
	t := &in.trimmer
	rows, triggers := in.readers.needed(in.triggerPosition)
	rows, triggers = min(rows, t.lastCommit.First), min(triggers, t.lastCommit.First)
	all := triggers
	for _, span := range t.live {
		all = min(all, span.First)
	}
	if all > t.all {
		if err := in.writer.Trim(ctx, all); err != nil {
			return err
		}
		if err := in.crashPoint("trimmed"); err != nil {
			return err
		}
	}
	// Old segments, or a reader of triggers, may hold the front of the log back.
	if rows > max(all, t.rows) {
		if err := in.writer.Trim(ctx, rows, bus.Data, bus.Commit, bus.Intent, bus.Claim); err != nil {
			return err
		}
	}
	if triggers > max(all, t.triggers) {
		if err := in.writer.Trim(ctx, triggers, bus.Trigger); err != nil {
			return err
		}
	}
	for _, span := range t.others {
		if span.Last >= all {
			if err := in.writer.Remove(ctx, span); err != nil {
				return err
			}
		}
	}
	t.all, t.rows, t.triggers, t.others = all, rows, triggers, nil
	return nil
}
