package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// A step takes files until it has this many, or this many bytes.
	filesInStep = 256
	bytesInStep = 8 << 20
	// largestPayload is the largest file that its reject carries.
	largestPayload = 256 << 10
)

func (f format) source(_ context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	if isWatched(node) && !node.Output.Unbounded { // a test reads the folder once, and moves no file
		once := *node
		once.Options = maps.Clone(node.Options)
		delete(once.Options, "watch")
		node = &once
	}
	l, err := f.newLoad(env, node)
	if err != nil {
		return nil, operator.Fatal(err)
	}
	in := intake{load: l}
	if err := node.GetSettings(&in.shape); err != nil {
		return nil, operator.Fatal(err)
	}
	if isWatched(node) {
		return &watcher{intake: in}, nil
	}
	return &boundedSource{intake: in}, nil
}

// boundedSource reads the files that are there, and ends.
type boundedSource struct {
	intake
	queue  []file
	queued bool
	state  struct {
		// Last is the last path taken.
		Last string `msgpack:"last"`
	}
}

func (b *boundedSource) State() any { return &b.state }

func (b *boundedSource) Read(ctx context.Context, step *operator.Step) error {
	if !b.queued {
		found, err := b.files()
		if err != nil {
			return operator.Fatal(err)
		}
		b.queue, b.queued = slices.DeleteFunc(found, func(f file) bool { return f.path <= b.state.Last }), true
	}
	batch := nextBatch(b.queue)
	if _, err := b.take(ctx, step, batch); err != nil {
		return err
	}
	if len(batch) > 0 {
		b.queue, b.state.Last = b.queue[len(batch):], batch[len(batch)-1].path
	}
	step.Report.Lag = int64(len(b.queue))
	if step.Out.End = len(b.queue) == 0; step.Out.End {
		step.CaughtUp = true
	} else {
		step.WakeAt = step.Now
	}
	return nil
}

func nextBatch(queue []file) []file {
	var size int64
	for i, f := range queue {
		if i == filesInStep || size >= bytesInStep {
			return queue[:i]
		}
		size += f.Size
	}
	return queue
}

// intake turns files into datasets.
type intake struct {
	*load
	shape shape
}

// Ready never receives: a source of files asks for its steps with WakeAt.
func (intake) Ready() <-chan struct{} { return nil }

// take emits each file as a dataset or rejects it whole. It returns the rejected ones' errors, by path.
func (in intake) take(ctx context.Context, step *operator.Step, batch []file) (map[string]*fileError, error) {
	in.scratch = step.TempFile
	first := len(step.Out.Datasets)
	rejected := map[string]*fileError{}
	var parts []part
	for _, f := range batch {
		p, err := in.open(ctx, f.toRead())
		p.dataset = step.NewDataset(0)
		if bad, ok := errors.AsType[*fileError](err); ok {
			rejected[f.content()] = bad
		} else if err != nil {
			return nil, err
		} else if p.source != "" {
			if p.skipped, err = in.rowsTaken(ctx, p); err != nil {
				return nil, err
			}
			parts = append(parts, p)
		}
	}
	if err := in.emit(ctx, step, parts, rejected); err != nil {
		return nil, err
	}
	for i, f := range batch {
		if bad := rejected[f.content()]; bad != nil {
			bad.path, bad.line, rejected[f.path] = f.path, f.excerpt.lineInFile(bad.line), bad
			step.Out.Datasets[first+i].Failed = true
			if err := step.Reject(in.reject(f, bad)); err != nil {
				return nil, err
			}
		}
	}
	return rejected, nil
}

// emit tries all parts in one query, and halves them until it has found the bad ones.
func (in intake) emit(ctx context.Context, step *operator.Step, parts []part, rejected map[string]*fileError) error {
	if len(parts) == 0 {
		return nil
	}
	halves := func() error {
		if err := in.emit(ctx, step, parts[:len(parts)/2], rejected); err != nil {
			return err
		}
		return in.emit(ctx, step, parts[len(parts)/2:], rejected)
	}
	if len(parts) > 1 && slices.ContainsFunc(parts, func(p part) bool { return p.skipped > 0 }) {
		return halves()
	}
	clear(in.unknown)
	t, err := in.newTable(ctx, parts, in.shape)
	if err == nil {
		query := t.query(in.node.Output.Unused, t.hidden()...)
		if parts[0].skipped > 0 {
			query = fmt.Sprintf("from (%s) offset %d", query, parts[0].skipped)
		}
		_, err = step.Emit(ctx, query)
	}
	switch {
	case err == nil:
		in.report(step)
		return t.noteRows(ctx)
	case len(parts) > 1:
		return halves()
	case t != nil:
		if better := t.explain(ctx, err); better != nil {
			err = better
		}
		err = in.blame(ctx, parts, err)
	}
	if batch.IsDataError(err) && !errors.As(err, new(*fileError)) {
		err = parts[0].undecodable(0, err)
	}
	bad, ok := errors.AsType[*fileError](err)
	if !ok {
		return fmt.Errorf("reading %s: %w", parts[0].name(), err)
	}
	rejected[parts[0].path] = bad
	return nil
}

func (in intake) report(step *operator.Step) {
	for name, count := range in.unknown {
		if step.Report.UnknownFields == nil {
			step.Report.UnknownFields = map[string]int64{}
		}
		step.Report.UnknownFields[name] += count
	}
}

func (in intake) reject(f file, bad *fileError) operator.Reject {
	reject := operator.Reject{Reason: bad.reason, Err: bad, Origin: operator.Origin{File: f.path, Line: bad.line}}
	switch f = f.toRead(); {
	case f.Size > largestPayload:
	case in.path == "":
		reject.Payload = []byte(in.node.Options["text"])
	default:
		if reject.Payload, _ = os.ReadFile(f.path); f.path != f.name() {
			reject.Payload = bytes.TrimPrefix(reject.Payload, []byte(byteOrderMark))
		}
	}
	return reject
}
