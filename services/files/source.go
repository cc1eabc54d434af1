package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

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
	in := ingester{load: l}
	if err := node.GetSettings(&in.shape); err != nil {
		return nil, operator.Fatal(err)
	}
	if isWatched(node) {
		return &watcher{ingester: in}, nil
	}
	return &boundedSource{ingester: in}, nil
}

// boundedSource reads the files that are there, and ends.
type boundedSource struct {
	ingester
	queue  []file
	queued bool
	state  struct {
		// Last is the last path taken.
		Last string `msgpack:"last"`
	}
}

// FileByFile is an option that no script can write. With it a bounded source reads one file in each step.
const FileByFile = operator.HiddenPrefix + "fileByFile"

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
	if b.node.Options.Has(FileByFile) {
		batch = batch[:min(len(batch), 1)]
	}
	if _, err := b.take(ctx, step, batch); err != nil {
		return err
	}
	if len(batch) > 0 {
		b.queue, b.state.Last = b.queue[len(batch):], batch[len(batch)-1].path
	}
	step.Report.Lag = int64(len(b.queue))
	step.Out.End = len(b.queue) == 0
	if step.Out.End {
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

// ingester turns files into datasets.
type ingester struct {
	*load
	shape shape
}

// Ready never receives: a source of files asks for its steps with WakeAt.
func (ingester) Ready() <-chan struct{} { return nil }

// take emits each file as a dataset or rejects it whole. It returns the rejected ones' errors, by path.
func (in ingester) take(ctx context.Context, step *operator.Step, batch []file) (map[string]*fileError, error) {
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

// errReadApart has files read one by one, as the rows that were taken of one before are left out by an offset.
var errReadApart = errors.New("the files cannot share a query")

// emit tries all parts in one query, and bisects them until it has found the bad ones.
func (in ingester) emit(ctx context.Context, step *operator.Step, parts []part, rejected map[string]*fileError) error {
	if len(parts) == 0 {
		return nil
	}
	var t *table // of the last try
	var emitted bool
	return batch.BisectOn(func(error) bool { return !emitted }, 0, len(parts), func(first, end int) (err error) {
		some := parts[first:end]
		emitted = false
		if len(some) > 1 && slices.ContainsFunc(some, func(p part) bool { return p.skipped > 0 }) {
			return errReadApart
		}
		clear(in.unknown)
		if t, err = in.newTable(ctx, some, in.shape); err != nil {
			return err
		}
		query := t.query(in.node.Output.Unused, t.hidden()...)
		if some[0].skipped > 0 {
			query = fmt.Sprintf("from (%s) offset %d", query, some[0].skipped)
		}
		if _, err := step.Emit(ctx, query); err != nil {
			return err
		}
		emitted = true
		if step.Report.UnknownFields == nil {
			step.Report.UnknownFields = map[string]int64{}
		}
		for name, count := range in.unknown {
			step.Report.UnknownFields[name] += count
		}
		return t.noteRows(ctx)
	}, func(i int, err error) error {
		if t != nil {
			err = in.blame(ctx, t.parts, cmp.Or(t.explain(ctx, err), err))
		}
		if batch.IsDataError(err) && !errors.As(err, new(*fileError)) {
			err = parts[i].undecodable(0, err)
		}
		bad, ok := errors.AsType[*fileError](err)
		if !ok {
			return fmt.Errorf("reading %s: %w", parts[i].name(), err)
		}
		rejected[parts[i].path] = bad
		return nil
	})
}

func (in ingester) reject(f file, bad *fileError) operator.Reject {
	reject := operator.Reject{Reason: bad.reason, Err: bad, Origin: operator.Origin{File: f.path, Line: bad.line}}
	f = f.toRead()
	switch {
	case f.Size > largestPayload:
	case in.path == "":
		reject.Payload = []byte(in.node.Options["text"])
	default:
		reject.Payload, _ = os.ReadFile(f.path)
		if f.path != f.name() {
			reject.Payload = bytes.TrimPrefix(reject.Payload, []byte(byteOrderMark))
		}
	}
	return reject
}

// A workbook, a Parquet file or a JSON array is written anew when rows are added, so it is known by its rows
// and not by its text. Their [prefix] counts rows, and its digest starts with rowsDigest.
const rowsDigest = "rows"

// rowHash is SQL for the hash of a row. Their sum tells a set of rows from another.
func (t *table) rowHash() string {
	values := make([]string, len(t.cells))
	for i, c := range t.cells {
		values[i] = c.value
	}
	return "hash(" + strings.Join(values, ", ") + ")"
}

// rowsTaken counts the rows at the start of a part that an earlier step took, or gives 0 if they are not those any more.
func (in ingester) rowsTaken(ctx context.Context, p part) (int64, error) {
	if p.rows == nil || !strings.HasPrefix(p.rows.digest, rowsDigest) {
		return 0, nil
	}
	var now prefix
	t, err := in.newTable(ctx, []part{p}, in.shape)
	if err == nil {
		query := fmt.Sprintf("select count(*), concat('%s', sum(h)) from (select %s as h from %s limit %d)", rowsDigest, t.rowHash(), t.from, p.rows.length)
		err = in.DB.QueryRowContext(ctx, query).Scan(&now.length, &now.digest)
	}
	switch {
	case ctx.Err() != nil || batch.IsOutOfMemory(err):
		return 0, err
	case err != nil || now != *p.rows: // reading the file will say what is wrong with it
		if p.isReplaced != nil {
			*p.isReplaced = err == nil && p.rows.length > 0
		}
		return 0, nil
	}
	return now.length, nil
}

// noteRows updates what is known of the rows of the parts that were emitted.
func (t *table) noteRows(ctx context.Context) error {
	wanted := false
	for _, p := range t.parts {
		if p.rows != nil {
			*p.rows, wanted = prefix{}, true
		}
	}
	if !wanted {
		return nil
	}
	var index int
	var now prefix
	query := fmt.Sprintf("select %s, count(*), concat('%s', sum(%s)) from %s group by 1", partColumn, rowsDigest, t.rowHash(), t.from)
	err := t.DB.Each(ctx, query, []any{&index, &now.length, &now.digest}, func() error {
		if rows := t.parts[index].rows; rows != nil {
			*rows = now
		}
		return nil
	})
	if err != nil && ctx.Err() == nil && !isOutOfResources(err) {
		return nil // a column that the flow does not use cannot be read, so the file's rows stay unknown
	}
	return err
}
