package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

const (
	// fullFile is the size at which a flow closes a file early.
	fullFile   = 128 << 20
	rowsBuffer = "rows"
)

// sink writes a flow's rows exactly once. Prepare stages a file under a name that only this instance
// uses, and Publish renames it: a rename happens once, however many instances try it.
type sink struct {
	*output
	table operator.Table
	swept bool
	// inherited says that some of the held rows are from an earlier instance.
	inherited bool
	// rejected is the state's Refused as the step found it.
	rejected map[uint64]bool
	state    sinkState
}

type sinkState struct {
	// Started says that the save mode has been applied, and Ignoring that it said to write nothing.
	Started  bool `msgpack:"started"`
	Ignoring bool `msgpack:"ignoring"`
	// Last is the time in the last file's name, in microseconds, or 0 before the first file.
	Last int64 `msgpack:"last"`
	// Held counts the rows that wait for their file, the first of them since Since.
	Held  int64     `msgpack:"held"`
	Since time.Time `msgpack:"since"`
	// RowSize is the bytes that a row takes in a file, as far as is known.
	RowSize float64 `msgpack:"rowSize"`
	// Marks wait with their rows, if those are written only at the end of input.
	Marks []watermark.Mark `msgpack:"marks"`
	// Refused has a hash of each row that the last whole table lacks, so that it is not rejected again.
	Refused []uint64 `msgpack:"refused,omitempty"`
}

// planSink notes the state of the folder, if the flow both reads and overwrites it. A stored flow keeps what it noted.
func (f format) planSink(_ context.Context, env *operator.Env, node *operator.Node) error {
	o, err := f.newOutput(env, node)
	if err != nil {
		return err
	}
	if node.Previous != nil {
		node.Rereads, node.Settings = node.Previous.Rereads, node.Previous.Settings
		return nil
	}
	node.Rereads = node.Rereads && !o.single
	if !node.Rereads {
		return nil
	}
	state, err := fingerprint(o.path)
	return errors.Join(err, node.SetSettings(state))
}

func (f format) sink(_ context.Context, env *operator.Env, node *operator.Node) (operator.Sink, error) {
	o, err := f.newOutput(env, node)
	if err != nil {
		return nil, operator.Fatal(err)
	}
	return &sink{output: o, table: node.Inputs[0]}, nil
}

func (s *sink) State() any { return &s.state }

// writesOnce says that nothing is written before the input ends: there is one file, or the old files are the input.
func (s *sink) writesOnce() bool { return s.single || s.node.Rereads }

func (s *sink) Prepare(ctx context.Context, step *operator.Step) (operator.Intent, error) {
	intent, err := s.prepare(ctx, step)
	return intent, asTemporary(err, s.folder(), "writable")
}

func (s *sink) prepare(ctx context.Context, step *operator.Step) (operator.Intent, error) {
	if err := s.start(ctx); err != nil || s.state.Ignoring {
		return operator.Intent{}, err
	}
	if s.table.Whole {
		return s.replaceTable(ctx, step)
	}
	in, err := s.screenInput(ctx, step)
	if err != nil {
		return operator.Intent{}, err
	}
	if s.state.Held == 0 {
		s.state.Since = step.Now
	}
	if s.writesOnce() {
		s.state.Marks = append(s.state.Marks, step.Out.Marks...)
		step.Out.Marks = nil
		if in.End {
			step.Out.Marks, s.state.Marks = s.state.Marks, nil
		}
	}
	due, err := s.isDue(ctx, step, in)
	if err != nil {
		return operator.Intent{}, err
	}
	if due {
		return s.flush(ctx, step, in)
	}
	s.state.Held += in.Count
	if s.state.Held > 0 && !s.writesOnce() {
		step.WakeAt = s.closesAt()
	}
	if in.Count == 0 {
		return operator.Intent{}, nil
	}
	return operator.Intent{}, step.Hold(ctx, rowsBuffer, "0", s.rowsOf(in.Rows))
}

func (s *sink) start(ctx context.Context) error {
	if !s.state.Started {
		wanted, err := s.admit()
		if err != nil {
			return asFatal(ctx, err)
		}
		s.state.Started, s.state.Ignoring = true, !wanted
	}
	if s.swept || s.state.Ignoring {
		return nil
	}
	s.swept, s.inherited = true, s.state.Held > 0
	if s.state.Last > 0 {
		if err := s.checkMarker(); err != nil {
			return err
		}
	}
	return s.sweep()
}

func (s *sink) closesAt() time.Time { return s.state.Since.Add(s.node.Options.Duration("duration")) }

func (s *sink) isDue(ctx context.Context, step *operator.Step, in operator.Batch) (bool, error) {
	rows := s.state.Held + in.Count
	switch {
	case rows == 0:
		return in.End && s.state.Last == 0, nil
	case in.End || s.writesOnce():
		return in.End, nil
	case s.table.Marks != "" || step.Stopping || !step.Now.Before(s.closesAt()):
		return true, nil
	}
	if s.state.RowSize == 0 && in.Count > 0 {
		query := "select avg(strlen(__tm_sample::varchar)) from (" + s.rowsOf(in.Rows) + " limit 100) __tm_sample"
		if err := s.DB.QueryRowContext(ctx, query).Scan(&s.state.RowSize); err != nil {
			return false, err
		}
	}
	return float64(rows)*s.state.RowSize >= fullFile, nil
}

func (s *sink) rowsOf(relation string) string {
	return "select " + s.table.Schema.List() + " from " + relation
}

func (s *sink) flush(ctx context.Context, step *operator.Step, in operator.Batch) (operator.Intent, error) {
	first := s.state.Last == 0
	if err := s.mark(first); err != nil {
		return operator.Intent{}, err
	}
	pending, err := s.pending(ctx, step, in.Rows)
	if err != nil {
		return operator.Intent{}, err
	}
	at := max(step.Now.UnixMicro(), s.state.Last+1)
	stage := fmt.Sprintf("%s-%d-%d", s.marker(), s.Instance.Claim, at)
	stem := partName(time.UnixMicro(at), s.Instance.ID)
	if s.table.Whole {
		stem = wholeStem
	}
	d, rows, err := s.stage(ctx, s.rowsOf(pending), stage, stem)
	if batch.IsDataError(err) {
		if pending, err = s.sift(ctx, step, pending); err == nil {
			d, rows, err = s.stage(ctx, s.rowsOf(pending), stage, stem)
		}
	}
	if batch.IsDataError(err) {
		err = operator.Fatal(err) // no row fails alone, so it is the file that they are added to
	}
	if err == nil && first && !s.single && s.mode() == operator.Overwrite {
		err = s.replaceAll(&d)
	} else if s.table.Whole && !s.single && rows > 0 {
		d.Replaced = []string{columnsNote}
	}
	if err != nil {
		return operator.Intent{}, err
	}
	// A small file is mostly header and footer, and says little about rows.
	if info, err := os.Stat(filepath.Join(s.folder(), stage, d.Files[0]+stagedSuffix)); err == nil && len(d.Files) == 1 && info.Size() > 1<<20 {
		s.state.RowSize = float64(info.Size()) / float64(rows)
	}
	step.Release(rowsBuffer, operator.All)
	s.state.Last, s.state.Held, s.inherited = at, 0, false
	intent := operator.IntentWriter{TempFile: step.TempFile}
	_ = msgpack.NewEncoder(&intent).Encode(d) // Finish has the error
	return intent.Finish()
}

// replaceAll has the first files replace what the folder held.
func (s *sink) replaceAll(d *delivery) error {
	if s.node.Rereads {
		if err := s.checkReread(); err != nil {
			return err
		}
	}
	there, err := contentsOf(s.path, d.Stage)
	d.replacing(there.old)
	return err
}

func (s *sink) Publish(_ context.Context, intent operator.Intent) error {
	var d delivery
	stored, err := intent.Open()
	if err != nil {
		return err
	}
	defer func() { _ = stored.Close() }()
	if err := msgpack.NewDecoder(stored).Decode(&d); err != nil {
		return operator.Fatal(fmt.Errorf("the stored list of files cannot be read: %w", err))
	}
	if err := s.checkMarker(); err != nil {
		return err
	}
	if err := d.deliver(s.Env, s.folder()); err != nil {
		return asTemporary(err, s.folder(), "writable")
	}
	if s.single && !exists(s.path) {
		return s.lost("the file that was prepared for "+s.path+" is gone", "Put back the folder "+d.Stage+" beside it")
	}
	return nil
}

// Redirect is called when an edit has changed the path while rows wait for their file.
// They go to the new path, where nothing has been written yet.
func (s *sink) Redirect() {
	s.state = sinkState{Held: s.state.Held, Since: s.state.Since, Marks: s.state.Marks}
}

// marker is the name of the file that says that this flow writes the folder. Its stages' names start with it.
func (s *sink) marker() string { return hiddenPrefix + s.Instance.ID }

// mark puts the marker in the folder before the first file, and looks for it before the others.
func (s *sink) mark(first bool) error {
	if !first || s.single {
		return s.checkMarker()
	}
	if err := os.MkdirAll(s.path, 0o777); err != nil {
		return err
	}
	note := fmt.Sprintf("The flow %s writes this folder, and knows it by this file.\n", s.Instance.Flow)
	if err := os.WriteFile(filepath.Join(s.path, s.marker()), []byte(note), 0o666); err != nil {
		return err
	}
	return s.CrashPoint("marker written")
}

func (s *sink) checkMarker() error {
	if s.single || exists(filepath.Join(s.path, s.marker())) {
		return nil
	}
	return s.lost(fmt.Sprintf("%s is not the folder that this flow has been writing: its marker %s is missing", s.path, s.marker()),
		"Put that folder back, or mount it on this worker. To go on in this one without writing any row again, create an empty file of that name in it")
}

// lost is the error for a folder without the flow's own files. One that is empty or not there may yet be mounted.
func (s *sink) lost(problem, remedy string) error {
	err := fmt.Errorf("%s. %s. Or %s", problem, remedy, operator.RefillAdvice(s.Instance.Flow))
	if entries, _ := os.ReadDir(s.folder()); len(entries) == 0 {
		return operator.Blocked(s.folder()+" to be mounted or put back", err)
	}
	return operator.Fatal(err)
}

// sweep removes what earlier instances staged and never logged. What they did log has been published by now.
func (s *sink) sweep() error {
	entries, err := os.ReadDir(s.folder())
	if err != nil && !isAbsent(err) {
		return err
	}
	for _, entry := range entries {
		rest, ours := strings.CutPrefix(entry.Name(), s.marker()+"-")
		digits, _, _ := strings.Cut(rest, "-")
		if claim, err := strconv.ParseUint(digits, 10, 64); ours && err == nil && claim < s.Instance.Claim {
			// Its writer may still be at it. Whatever stays is hidden, and the next instance's to remove.
			_ = os.RemoveAll(filepath.Join(s.folder(), entry.Name()))
			if err := s.CrashPoint("leftover removed"); err != nil {
				return err
			}
		}
	}
	return nil
}
