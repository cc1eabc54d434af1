package commitloop

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/pkg/operator"
)

// store writes a step to the log: rows and segments, then the intents if there are any, then the commit.
func (in *instance) store(ctx context.Context, next *commit, result *engine.Result) error {
	if err := in.crashPoint("stepped"); err != nil {
		return err
	}
	next.Previous, next.PreviousTrigger, next.Ports = in.position, in.triggerPosition, in.portsOf(result)
	for _, port := range next.Ports {
		if err := in.storeFiles(ctx, bus.Data, port.Files...); err != nil {
			return err
		}
	}
	if err := in.storeFiles(ctx, bus.State, in.engine.Checkpoint.Files()...); err != nil {
		return err
	}
	if err := in.rejects.prepare(ctx, result); err != nil {
		return err
	}
	if err := in.crashPoint("files stored"); err != nil {
		return err
	}
	if len(result.Intents) > 0 {
		if err := in.storeIntents(ctx, next, result.Intents); err != nil {
			return err
		}
	}
	if err := in.finish(ctx, next, result.Intents); err != nil {
		return err
	}
	in.announce(result.Ports)
	return nil
}

// portsOf picks what a commit says of each port. Every commit has the event time and the end of
// all of them, so a reader needs no history.
func (in *instance) portsOf(result *engine.Result) map[string]engine.Delivery {
	ports := map[string]engine.Delivery{}
	for id, node := range in.nodes {
		if _, read := in.exported[id]; !read && !node.IsSink() {
			continue
		}
		port, ran := result.Ports[id]
		if !ran {
			port.Progress = in.engine.Checkpoint.Ports[id]
		}
		if !in.exported[id] {
			port.Datasets = nil
		}
		if in.log.Format == bus.FirstFormat {
			port.Streams = nil
		}
		ports[id] = port
	}
	return ports
}

func (in *instance) storeFiles(ctx context.Context, kind bus.Kind, files ...*engine.File) error {
	for _, file := range files {
		if file.Last > 0 {
			continue
		}
		span, err := in.writer.AppendFile(ctx, kind, file.Path)
		if err != nil {
			return err
		}
		file.First, file.Last = span.First, span.Last
		in.trimmer.stored(kind, span)
	}
	return nil
}

func (in *instance) storeIntents(ctx context.Context, next *commit, intents map[string]operator.Intent) error {
	next.Intents = map[string]intent{}
	for id, prepared := range intents {
		stored := intent{Data: prepared.Data}
		if prepared.File != "" {
			stored.File = &engine.File{Path: prepared.File}
			if err := in.storeFiles(ctx, bus.State, stored.File); err != nil {
				return err
			}
		}
		next.Intents[id] = stored
	}
	if _, err := in.append(ctx, bus.Intent, next); err != nil {
		return err
	}
	return in.crashPoint("intent stored")
}

// finish publishes the intents of a step and commits it. Recovery comes here too.
func (in *instance) finish(ctx context.Context, next *commit, intents map[string]operator.Intent) error {
	for _, id := range slices.Sorted(maps.Keys(intents)) {
		var err error
		if id == rejectsID {
			err = in.flow.explainFullRejects(in.rejects.publish(ctx, intents[id]))
		} else {
			err = in.engine.Publish(ctx, id, intents[id])
		}
		if err != nil {
			return err
		}
		if err := in.crashPoint("published"); err != nil {
			return err
		}
	}
	kind := bus.Commit
	next.Intents = nil
	if next.isTrigger() {
		kind = bus.Trigger
	}
	span, err := in.append(ctx, kind, next)
	if err != nil {
		return err
	}
	in.progressed = true
	if err := in.crashPoint("committed"); err != nil {
		return err
	}
	in.committed(next, span)
	return nil
}

func (in *instance) append(ctx context.Context, kind bus.Kind, record *commit) (span bus.Span, err error) {
	record.Readers, record.Targets = in.readers.positions(), in.inFormat(in.targets)
	if record.State, err = msgpack.Marshal(in.engine.Checkpoint); err != nil {
		return span, fmt.Errorf("encoding the state: %w", err)
	}
	if record.Outbox, err = in.rejects.state(); err != nil {
		return span, err
	}
	return in.writer.Append(ctx, kind, record)
}

// committed takes in a commit that is stored, and tells those who wait for it.
func (in *instance) committed(record *commit, span bus.Span) {
	in.last = record
	in.position, in.triggerPosition = record.positions(span.Last)
	in.trimmer.committed(span, in.engine.Checkpoint.Files())
	in.sendReceipts()
	in.observeBacklog()
	if phase := record.phase(in.flow.Logs.Generation); !in.unplaced || phase >= Stopped {
		in.enter(phase)
	}
}
