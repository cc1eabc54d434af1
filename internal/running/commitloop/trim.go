package commitloop

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/segment"
)

const housekeepingInterval = time.Second

// trimmer knows which records of a log are no longer needed.
type trimmer struct {
	lastCommit bus.Span
	// live has the State records of the last commit, and others every other one.
	live, others []bus.Span
	// carrier is the first record that carries one of the last commit's segments, or that commit.
	carrier uint64
	// data has the last sequence of each kind of Data that may be left.
	data map[bus.Kind]uint64
	// What has been trimmed already.
	all, rows, commits, triggers uint64
	due                          time.Time
	// written is what the writer had written at the last housekeeping.
	written int64
}

func (t *trimmer) stored(kind bus.Kind, span bus.Span) {
	if kind == bus.State {
		t.others = append(t.others, span)
		return
	}
	if t.data == nil {
		t.data = map[bus.Kind]uint64{}
	}
	t.data[kind] = span.Last
}

func (t *trimmer) committed(commit bus.Span, segments []*segment.File) {
	isLive := map[bus.Span]bool{}
	every := append(t.others, t.live...)
	t.lastCommit, t.carrier, t.live = commit, commit.First, nil
	for _, file := range segments {
		if span := spanOf(file); file.InMemory() {
			t.carrier = min(t.carrier, span.First)
		} else {
			t.live, isLive[span] = append(t.live, span), true
		}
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
	// Those who only look at the log go by its commits, and so does trimming.
	if err := in.commitDeferred(ctx); err != nil {
		return err
	}
	if t := &in.trimmer; t.written != in.writer.Written() {
		t.written = in.writer.Written()
	} else if !in.rested {
		in.carryDue = in.outgrown(in.engine.Checkpoint.Files(), idleCarrySpan)
	}
	in.sendReceipts(true)
	in.measureLag(ctx)
	in.observeBacklog()
	return in.trim(ctx)
}

// trim removes what neither a reader nor a recovery can need. That only grows, so it is safe for
// an instance that has been replaced too.
func (in *instance) trim(ctx context.Context) error {
	t := &in.trimmer
	rows, triggers := in.readers.needed(in.triggerPosition)
	rows, triggers = min(rows, t.lastCommit.First), min(triggers, t.carrier)
	all, commits := triggers, min(rows, t.carrier)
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
	for kind, last := range t.data {
		if rows > max(all, t.rows) {
			if err := in.writer.Trim(ctx, rows, kind); err != nil {
				return err
			}
		}
		if last < rows {
			delete(t.data, kind)
		}
	}
	if commits > max(all, t.commits) {
		if err := in.writer.Trim(ctx, commits, bus.Commit, bus.Intent, bus.Claim); err != nil {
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
	t.all, t.rows, t.commits, t.triggers, t.others = all, rows, commits, triggers, nil
	return nil
}
