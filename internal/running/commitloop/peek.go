package commitloop

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
	"golang.org/x/sync/errgroup"
)

// Peek gives the state of some of a plan's nodes, each as of its service's last commit, without disturbing the owners.
// Its files last until remove is called, which is safe after an error too.
func (l Logs) Peek(ctx context.Context, p *plan.Plan, wanted func(*plan.Node) bool, scratch *duck.Scratch) (all *engine.Checkpoint, remove func(), err error) {
	parts, histories := make([]*engine.Checkpoint, len(p.Services)), make([]*history, len(p.Services))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(logsAtOnce)
	for i, service := range p.Services {
		histories[i] = newHistory()
		if ids := slices.DeleteFunc(slices.Clone(service.Nodes), func(id string) bool { return !wanted(p.Node(id)) }); len(ids) > 0 {
			group.Go(func() (err error) {
				parts[i], err = l.peek(ctx, service, ids, histories[i], scratch)
				return err
			})
		}
	}
	err = group.Wait()
	return engine.Merge(parts), func() {
		for _, h := range histories {
			h.close()
		}
	}, err
}

// logsAtOnce bounds the logs that are read or made side by side.
const logsAtOnce = 8

// peek tries again with a later commit if the owner has trimmed a file meanwhile. The large ones last longest, and are fetched once.
func (l Logs) peek(ctx context.Context, service *plan.Service, ids []string, h *history, scratch *duck.Scratch) (*engine.Checkpoint, error) {
	for tried := uint64(0); ; tried = h.span.Last {
		record, err := l.of(service).Latest(ctx, bus.Commit, bus.Trigger)
		if err != nil {
			return nil, err
		}
		if record.Body == nil || record.Last == tried {
			return nil, operator.Fatal(fmt.Errorf("service %s: rows that it held are gone from its log", service.Name))
		}
		h.last, h.span, h.records[record.Span] = commit{}, record.Span, record
		if err := record.Decode(&h.last); err != nil {
			return nil, err
		}
		whole, err := h.last.checkpoint()
		if err != nil {
			return nil, err
		}
		state := whole.Only(ids)
		if err := l.fetch(ctx, service, state.Files(), h, scratch); err != nil {
			return nil, err
		} else if h.locate(state.Files()...) {
			return state, nil
		}
	}
}

// fetch adds to a history the records of those files that it lacks, and that the log still has.
func (l Logs) fetch(ctx context.Context, service *plan.Service, files []*segment.File, h *history, scratch *duck.Scratch) error {
	placeCarried(files, h.span)
	lacking, within := map[bus.Span]bool{}, bus.Span{First: math.MaxUint64}
	for _, file := range files {
		if span := spanOf(file); h.files[span] == "" && h.records[span].Body == nil {
			lacking[span], within = true, bus.Span{First: min(within.First, span.First), Last: max(within.Last, span.Last)}
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return l.of(service).Follow(ctx, bus.Follower{
		After: within.First - 1, Kinds: []bus.Kind{bus.State, bus.Intent, bus.Commit, bus.Trigger}, Spool: scratch.File,
		Visit: func(record bus.Record) (bool, error) {
			switch {
			case !lacking[record.Span]:
				_ = os.Remove(record.Path)
			case record.Kind == bus.State:
				h.files[record.Span] = record.Path
			default:
				h.records[record.Span] = record
			}
			return record.Last >= within.Last, nil
		},
	})
}
