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
}

func replay(ctx context.Context, writer *bus.Writer, scratch *duck.Scratch) (*history, error) {
	h := &history{files: map[bus.Span]string{}}
	var last bus.Record
	err := writer.Replay(ctx, []bus.Kind{bus.State, bus.Intent, bus.Commit, bus.Trigger}, scratch.File, func(record bus.Record) error {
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
			last, h.targets = record, nil
		}
		return nil
	})
	if err == nil && last.Body != nil {
		err = last.Decode(&h.last)
		h.span, h.generation = last.Span, max(h.generation, h.last.Generation)
	}
	if h.last.Targets != nil {
		h.targets = h.last.Targets
	}
	return h, err
}

// locate gives each file its path, and says whether the log has them all.
func (h *history) locate(files ...*engine.File) bool {
	for _, file := range files {
		file.Path = h.files[spanOf(file)]
		if file.Path == "" {
			return false
		}
	}
	return true
}

func spanOf(file *engine.File) bus.Span { return bus.Span{First: file.First, Last: file.Last} }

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
	h, err := replay(ctx, writer, in.flow.DB.Scratch)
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
	_, err := in.writer.Append(ctx, bus.Claim, claim{Generation: in.flow.Logs.Generation, Targets: in.inFormat(in.storedTargets)})
	return err
}

func (in *instance) restore(ctx context.Context, h *history) (err error) {
	for span := range h.files {
		in.trimmer.stored(bus.State, span)
	}
	if in.readers, err = in.watchReaders(h.last.Readers); err != nil {
		return err
	}
	checkpoint, err := h.last.checkpoint()
	if err != nil {
		return err
	}
	if !h.locate(checkpoint.Files()...) {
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
	for _, file := range checkpoint.Files() {
		delete(h.files, spanOf(file)) // the engine takes it over
	}
	in.engine, err = engine.Start(ctx, engine.Config{
		Env: &env, Scratch: in.flow.DB.Scratch, Registry: in.flow.Registry, Nodes: in.engineNodes(), Exported: in.exported,
		Draining: in.flow.draining.Err() != nil, Now: in.flow.now,
	}, checkpoint)
	if err != nil {
		return err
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
	if err := in.finish(ctx, &h.last, intents); err != nil {
		return err
	}
	in.announce(h.last.Ports)
	// That commit may be an earlier generation's, and the claims before it will be trimmed.
	return in.confirm(ctx)
}
