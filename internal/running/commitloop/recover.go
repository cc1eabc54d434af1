package commitloop

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// history is what a log says up to a claim.
type history struct {
	// last is the last commit or intent; it is empty in a new log.
	last commit
	span bus.Span
	// generation is the highest of any claim or commit.
	generation uint64
	// targets is that of the last commit, or else of a claim after it.
	targets targets
	// files has each State record until close removes it.
	files map[bus.Span]string
	// partial says that some of those were kept from an earlier instance, and not fetched.
	partial bool
	// records has the commits and intents, any of which may carry segments, and carried those of the ones that were decoded.
	records map[bus.Span]bus.Record
	carried map[bus.Span][][]byte
}

func newHistory() *history {
	return &history{files: map[bus.Span]string{}, records: map[bus.Span]bus.Record{}, carried: map[bus.Span][][]byte{}}
}

// readBack takes over the files that are kept, and fetches the others.
func readBack(ctx context.Context, writer *bus.Writer, scratch *duck.Scratch, kept keptState) (*history, error) {
	h := newHistory()
	maps.Copy(h.files, kept.files)
	var last bus.Record
	visit := func(record bus.Record) error {
		switch record.Kind {
		case bus.State:
			h.files[record.Span] = record.Path
		case bus.Claim:
			var c claim
			err := record.Decode(&c)
			h.generation = max(h.generation, c.Generation)
			if c.Targets != nil {
				h.targets = c.Targets
			}
			return err
		default:
			last, h.targets, h.records[record.Span] = record, nil, record
		}
		return nil
	}
	kinds := []bus.Kind{bus.Intent, bus.Commit, bus.Trigger}
	var err error
	if len(kept.files) == 0 {
		kinds = append(kinds, bus.State)
	} else {
		h.partial = true
		err = writer.Replay(ctx, kept.upTo, []bus.Kind{bus.State}, scratch.File, visit)
	}
	if err == nil {
		err = writer.Replay(ctx, 0, kinds, scratch.File, visit)
	}
	if err == nil && last.Body != nil {
		err = last.Decode(&h.last)
		h.span, h.generation = last.Span, max(h.generation, h.last.Generation)
	}
	if h.last.Targets != nil {
		h.targets = h.last.Targets
	}
	return h, err
}

// locate gives each file its path or its bytes, and says whether the log has them all.
func (h *history) locate(files ...*segment.File) bool {
	placeCarried(files, h.span)
	for _, file := range files {
		span := spanOf(file)
		if file.Path = h.files[span]; file.Path != "" {
			continue
		}
		if _, decoded := h.carried[span]; !decoded {
			var carrier commit
			if h.records[span].Decode(&carrier) != nil {
				return false
			}
			h.carried[span] = carrier.Segments
		}
		if !unload(h.carried[span], file) {
			return false
		}
	}
	return true
}

func spanOf(file *segment.File) bus.Span { return bus.Span{First: file.First, Last: file.Last} }

func (h *history) close() {
	for _, path := range h.files {
		_ = os.Remove(path)
	}
}

// recover is the only way in which an instance starts, the first one too.
func (in *instance) recover(ctx context.Context) error {
	writer, err := in.log.Claim(ctx, claim{Generation: in.flow.Logs.Generation})
	if errors.Is(err, bus.ErrNoLog) {
		return cmp.Or(in.flow.CheckCurrent(ctx), in.lost("its log is gone"))
	} else if err != nil {
		return err
	}
	in.writer, writer.Unfenced = writer, in.flow.Faults.Unfenced
	if err := in.crashPoint("claimed"); err != nil {
		return err
	}
	if in.kept.upTo >= writer.Claimed() { // NATS has lost the end of the log
		in.kept.drop()
	}
	h, err := readBack(ctx, writer, in.flow.DB.Scratch, in.kept)
	in.kept = keptState{}
	defer h.close()
	if err != nil {
		return err
	}
	if h.generation > in.flow.Logs.Generation {
		return operator.Fatal(ErrSuperseded)
	}
	in.storedTargets = h.targets
	if h.targets == nil {
		in.storedTargets = in.plannedTargets()
	}
	if err := in.confirm(ctx); err != nil {
		return err
	}
	if h.span.Last == 0 {
		return in.lost("its log has no commit")
	}
	// Without this, a service that keeps failing would fill the disk with its attempts.
	if err := writer.Sweep(ctx, h.span.Last); err != nil {
		return err
	}
	if err := in.restore(ctx, h); err != nil {
		return err
	}
	if len(h.last.Intents) == 0 {
		in.committed(&h.last, h.span)
	} else if err := in.repeat(ctx, h); err != nil {
		return err
	}
	if !maps.Equal(in.targets, in.plannedTargets()) {
		return errRedirect
	}
	for _, link := range in.inputs {
		in.followers = append(in.followers, in.follow(ctx, link))
	}
	in.recovered = in.flow.now()
	return nil
}

// confirm is a fenced write that says nothing. If it succeeds, nobody has claimed the log since.
func (in *instance) confirm(ctx context.Context) error {
	_, err := in.writer.Append(ctx, bus.Claim, claim{Generation: in.flow.Logs.Generation, Targets: in.storedTargets})
	return err
}

func (in *instance) restore(ctx context.Context, h *history) (err error) {
	for span := range h.files {
		in.trimmer.stored(bus.State, span)
	}
	for port := range in.exported { // an earlier instance may have left rows that are not read yet
		in.trimmer.stored(in.dataKind(port), h.span)
		in.trimmer.stored(bus.Data, h.span)
	}
	if in.readers, err = in.watchReaders(h.last.Readers); err != nil {
		return err
	}
	checkpoint, err := h.last.checkpoint()
	if err != nil {
		return err
	}
	if found := h.locate(checkpoint.Files()...); !found && h.partial {
		return errors.New("its state is not what it had kept, and is fetched again")
	} else if !found {
		return in.lost("rows that it held are gone")
	}
	holding, err := in.redirect(&h.last, checkpoint)
	if err != nil {
		return err
	}
	in.unplaced = slices.ContainsFunc(in.Nodes, func(id string) bool {
		return in.nodes[id].IsSource() && in.nodes[id].Output.Unbounded && checkpoint.Nodes[id] == nil
	})
	env := *in.flow.Env
	env.Log, env.Zone, env.Crash = in.logger, in.flow.zone, in.crashPoint
	// Logs are replaced when a script is edited, so a claim's sequence alone does not always rise.
	env.Instance = operator.Instance{Flow: in.flow.Plan.Name, ID: in.flow.Logs.Incarnation, Claim: in.flow.Logs.Generation<<40 | in.writer.Claimed()}
	if in.rejects, err = in.newRejects(h.last.Outbox); err != nil {
		return err
	}
	var rebuild *engine.Rebuild
	if shadow := in.flow.Shadow; shadow != nil {
		env.Once = true // so a round ends with the stop barrier
		if rebuild, in.release, err = shadow.Round(ctx, in.engineNodes(), in.flow.DB.Scratch); err != nil {
			return err
		}
	}
	for _, file := range checkpoint.Files() {
		delete(h.files, spanOf(file)) // the engine takes it over
	}
	in.engine, err = engine.Start(ctx, engine.Config{
		Env: &env, DB: in.flow.DB, Registry: in.flow.Registry, Nodes: in.engineNodes(), Exported: in.exported,
		Draining: in.flow.draining.Err() != nil, Now: in.flow.now, Rebuild: rebuild,
	}, checkpoint)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(h.last.Intents)), func(i intent) bool { return i.File != nil }) {
		in.stored.note(h.span.Last, checkpoint.Files())
	}
	return in.redirectHeld(holding)
}

// repeat finishes a step that got as far as its intents.
func (in *instance) repeat(ctx context.Context, h *history) error {
	intents := map[string]operator.Intent{}
	for id, stored := range h.last.Intents {
		repeated := operator.Intent{Data: stored.Data, Repeated: true}
		if stored.File != nil {
			if !h.locate(stored.File) {
				return in.lost("rows that it was publishing are gone")
			}
			repeated.File = stored.File.Path
		}
		intents[id] = repeated
	}
	h.last.Segments = nil // the commit names them where they are
	if err := in.finish(ctx, &h.last, intents, bus.Span{}); err != nil {
		return err
	}
	in.announce(h.last.Ports)
	// That commit may be an earlier generation's, and the claims before it will be trimmed.
	return in.confirm(ctx)
}
