package commitloop

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// commitDelay is how long the commit after an intent waits for the next step's record to stand for it.
	commitDelay = 50 * time.Millisecond
	// The commits that carry live segments cannot be trimmed, nor any after them. So once the log has grown by
	// carrySpan bytes, or by carryFactor times the size of those segments, a commit carries them all again.
	// A service that has come to rest does so after idleCarrySpan, which also frees the rows in its last commit.
	carrySpan, idleCarrySpan = 2 << 20, 8 << 10
	carryFactor              = 8
)

// store writes a step to the log: large rows and segments, then the intents if there are any, then the commit.
func (in *instance) store(ctx context.Context, next *commit, result *engine.Result) error {
	if err := in.crashPoint("stepped"); err != nil {
		return err
	}
	next.Previous, next.PreviousTrigger, next.Ports = in.position, in.triggerPosition, in.portsOf(result)
	for id, port := range next.Ports {
		for _, file := range port.Files {
			if file.InMemory() {
				next.Rows = carry(next.Rows, file)
			} else if err := in.storeFile(ctx, in.dataKind(id), file); err != nil {
				return err
			}
		}
	}
	if err := in.storeState(ctx, next); err != nil {
		return err
	}
	if err := in.rejects.prepare(ctx, result); err != nil {
		return err
	}
	if err := in.crashPoint("files stored"); err != nil {
		return err
	}
	var intended bus.Span
	if len(result.Intents) > 0 {
		var err error
		if intended, err = in.storeIntents(ctx, next, result.Intents); err != nil {
			return err
		}
	}
	if err := in.finish(ctx, next, result.Intents, intended); err != nil {
		return err
	}
	in.announce(result.Ports)
	return nil
}

// dataKind gives each port a subject of its own if there are several, so that a reader fetches only its rows.
func (s *Service) dataKind(port string) bus.Kind {
	for other, rows := range s.exported {
		if rows && other != port {
			return bus.DataOf(port)
		}
	}
	return bus.Data
}

// storeState logs the state's new segments: large ones as records, and small ones inside the step's.
func (in *instance) storeState(ctx context.Context, next *commit) error {
	files := in.engine.Checkpoint.Files()
	// A new instance cannot tell how much lies after the commits that it has recovered from.
	again := in.carriedAt == 0 || in.carryDue || in.outgrown(files, carrySpan)
	if again {
		in.carriedAt = in.writer.Written()
	}
	in.rested, in.carryDue = in.carryDue && len(next.Rows) == 0, false
	for _, file := range files {
		if file.InMemory() && (again || file.Last == 0) {
			next.Segments = carry(next.Segments, file)
		} else if file.Last == 0 {
			if err := in.storeFile(ctx, bus.State, file); err != nil {
				return err
			}
		}
	}
	return nil
}

// outgrown says whether the log has grown enough, and by at least span, since it last carried all of the small segments among some.
func (in *instance) outgrown(files []*segment.File, span int64) bool {
	var small int64
	for _, file := range files {
		small += int64(len(file.Data))
	}
	return in.writer.Written()-in.carriedAt > max(span, carryFactor*small)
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
		ports[id] = port
	}
	return ports
}

func (in *instance) storeFile(ctx context.Context, kind bus.Kind, file *segment.File) error {
	span, err := in.writer.AppendFile(ctx, kind, file.Path)
	if err != nil {
		return err
	}
	file.First, file.Last = span.First, span.Last
	in.trimmer.stored(kind, span)
	return nil
}

func (in *instance) storeIntents(ctx context.Context, next *commit, intents map[string]operator.Intent) (span bus.Span, err error) {
	next.Intents = map[string]intent{}
	for id, prepared := range intents {
		stored := intent{Data: prepared.Data}
		if prepared.File != "" {
			stored.File = &segment.File{Path: prepared.File}
			if err := in.storeFile(ctx, bus.State, stored.File); err != nil {
				return span, err
			}
		}
		next.Intents[id] = stored
	}
	if span, err = in.append(ctx, bus.Intent, next); err != nil {
		return span, err
	}
	next.Segments = nil // the commit names them where they are
	return span, in.crashPoint("intent stored")
}

// finish publishes the intents of a step and commits it. Recovery comes here too, with no span.
//
// Once the intents are stored, at intended, the step will happen whatever comes. The commit only says that they need not be
// repeated, and so does any later record. So if nobody waits for it, it is left for a moment, and a busy flow writes one record a step.
func (in *instance) finish(ctx context.Context, next *commit, intents map[string]operator.Intent, intended bus.Span) error {
	mayWait := intended.Last > 0 && len(in.outputs) == 0 && !next.isTrigger()
	for _, id := range slices.Sorted(maps.Keys(intents)) {
		mayWait = mayWait && intents[id].File == ""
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
	next.Intents = nil
	if !mayWait {
		return in.commit(ctx, next)
	}
	in.progressed, in.commitDue = true, in.flow.now().Add(commitDelay)
	in.adopt(next, intended)
	return in.crashPoint("commit deferred")
}

// commitDeferred stores the last step's commit, if that was left for later.
func (in *instance) commitDeferred(ctx context.Context) error {
	if in.commitDue.IsZero() {
		return nil
	}
	return in.commit(ctx, in.last)
}

func (in *instance) commit(ctx context.Context, next *commit) error {
	kind := bus.Commit
	if next.isTrigger() {
		kind = bus.Trigger
	}
	span, err := in.append(ctx, kind, next)
	if err != nil {
		return err
	}
	in.progressed, in.commitDue = true, time.Time{}
	if err := in.crashPoint("committed"); err != nil {
		return err
	}
	in.committed(next, span)
	return nil
}

func (in *instance) append(ctx context.Context, kind bus.Kind, record *commit) (span bus.Span, err error) {
	record.Readers, record.Targets = in.readers.positions(), in.targets
	if record.State, err = msgpack.Marshal(in.engine.Checkpoint); err != nil {
		return span, fmt.Errorf("encoding the state: %w", err)
	}
	if record.Outbox, err = in.rejects.state(); err != nil {
		return span, err
	}
	if span, err = in.writer.Append(ctx, kind, record); err == nil && len(record.Segments) > 0 {
		placeCarried(in.engine.Checkpoint.Files(), span)
	}
	return span, err
}

// placeCarried notes where the record lies that has just carried some of the files.
func placeCarried(files []*segment.File, span bus.Span) {
	for _, file := range files {
		if file.Slot > 0 && file.Last == 0 {
			file.First, file.Last = span.First, span.Last
		}
	}
}

// committed takes in a commit that is stored.
func (in *instance) committed(record *commit, span bus.Span) {
	in.position, in.triggerPosition = record.positions(span.Last)
	in.trimmer.committed(span, in.engine.Checkpoint.Files())
	in.adopt(record, span)
}

// adopt makes a step the last one that has happened, and tells those who wait for it.
func (in *instance) adopt(record *commit, span bus.Span) {
	in.last = record
	in.stored.note(span.Last, in.engine.Checkpoint.Files())
	phase := record.phase(in.flow.Logs.Generation)
	in.sendReceipts(phase >= Stopped)
	if phase != in.Phase() { // otherwise the step's own report is soon enough
		in.observeBacklog()
	}
	if !in.unplaced || phase >= Stopped {
		in.enter(phase)
	}
}
