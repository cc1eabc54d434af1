package operator

import (
	"context"
	"math"
	"time"
)

// Step is one transaction of an operator. It is valid until the call it was passed to returns.
type Step struct {
	Effects
	DB *DB
	// In has a batch for each of the node's inputs.
	In []Batch
	// Trigger is the news of the trigger port that the node listens to, if any.
	Trigger Progress
	// Out describes what the step emits. It starts as a copy of the first input's progress, with the
	// least event time of all inputs, and End once all have ended; so an operator that keeps
	// datasets and marks as they come leaves it alone. Each mark's Rows is counted afterwards.
	Out Progress
	Now time.Time
	// Stopping is set on the last step before the flow stops. Sinks flush; nothing else is finished.
	Stopping bool
	// Gap is how long a source that is not behind should let rows gather after this step, before it is ready again.
	// A small step costs much the same whatever it holds, so the gap grows with what one costs the flow.
	Gap time.Duration
	// CaughtUp is set by a source that has taken what was there at its start. Under [Env.Once] it must be.
	// One that may never be [Progress.Quiet] sets it always, since a join as of now waits for either.
	CaughtUp bool
	// WakeAt asks for a step at that time, input or not. It holds until the next step.
	WakeAt time.Time
	Report Report
	// Replay is set for an unbounded source in a rebuild.
	Replay *Replay
	// Retry has some of a source's own rejects. It must then emit or reject just those, as it would today, and read nothing else.
	Retry []Reject
	// RetryLater says that a row replaces an earlier one of its key. The source must then emit all that it has read since after them,
	// or reject them. Only one that reads subjects and [Spec.Replays] is asked to.
	RetryLater bool
}

// Report is what a step tells the people who watch the flow.
type Report struct {
	// Lag is the number of messages or files that a source has yet to read.
	Lag int64
	// Backlog says that the source has left rows that it will emit at once, so that readers may wait for a larger batch.
	Backlog bool
	// Lost is the number of messages that a source has found in this step to be gone unread, and has passed over.
	Lost int64
	// Replayed is the number of messages or files that a source has read in all rounds of a rebuild.
	Replayed int64
	// UnknownFields counts fields that were met in this step and that the schema lacks.
	UnknownFields map[string]int64
	// Waiting completes "waits for …", if the operator holds something back.
	Waiting string
	// HeldMarks is the number of whole marks that the operator holds back.
	HeldMarks int64
	// HeldRows is the number of rows that an operator of a changing table keeps, or that wait for their place in the order of time.
	HeldRows int64
}

// Effects is what a step can do. Tidemark implements it, and may add methods.
// A call that fails has no effect, so a step may try again with other SQL.
type Effects interface {
	// Emit adds the rows of a query to the output, in the query's order, and returns their number.
	// Columns are matched by name. Hidden columns are kept if the query has them; rows without
	// belong to the last dataset in Out, or to a new one if there is none.
	Emit(ctx context.Context, query string) (int64, error)
	// EmitView emits a relation of count rows without copying them: whoever reads them runs its SQL.
	// So it must be cheap, never fail, and give the same rows throughout the step. It has exactly the
	// columns of a [Batch] of the output, hidden ones included, and its datasets are in Out.
	EmitView(ctx context.Context, rows string, count int64) error
	// Pass emits the rows of the first input as they are, without copying them.
	Pass(ctx context.Context) error

	// Materialize runs a query once, and gives a relation of its rows that lasts through the step, and their number.
	// They get a RowColumn unless they have one. A small batch stays in memory, so this is far cheaper than a table.
	Materialize(ctx context.Context, query string) (rows string, count int64, err error)

	KeyedState

	// Hold adds the rows of a query to a named buffer that outlives the step and any crash.
	// key is a BIGINT expression over the query's columns. A step pays for the rows it adds.
	Hold(ctx context.Context, buffer, key, query string) error
	// Held is a relation of the buffer's rows whose key is at most upTo, or "" if there can be none.
	// They come in the order they were held, and their RowColumn is below that of any input.
	Held(buffer string, upTo int64) string
	// HeldAtMost is no less than the number of rows in the buffer, and costs nothing.
	HeldAtMost(buffer string) int64
	// Release forgets the rows whose key is at most upTo. Relations from Held last through the step.
	Release(buffer string, upTo int64)

	// Reject publishes something that cannot be used. The Reject methods return a [Fatal] error
	// if the script says onError="fail"; return it.
	Reject(Reject) error
	// Refuse is how a sink turns away rows of its input that it can never take. It rejects each, or its
	// whole mark if it has one, and returns a relation of the rows that are left.
	Refuse(ctx context.Context, rows string, refusals []Refusal) (string, error)
	// Screen is Refuse by a rule in SQL: why is an expression over a row that gives the error as text,
	// or NULL for a row that is taken.
	Screen(ctx context.Context, rows string, reason Reason, why string) (string, error)
	// Sift does work over input rows, whole if it can and otherwise in parts, in order. It rejects each
	// row that fails alone, and returns a relation of the others.
	Sift(ctx context.Context, rows string, work Work) (string, error)
	// RejectRows rejects each row of a query over an input, hidden columns included.
	RejectRows(ctx context.Context, query string, reason Reason, why error) error
	// RejectMark rejects the rows of a query as one, and fails that mark in Out. Emit none of its rows.
	RejectMark(ctx context.Context, mark int64, query string, reason Reason, why error) error

	// TempFile returns a path that is removed after the step. size is a guess at the bytes it will take.
	TempFile(size int64) string
	// TempTable returns a quoted table name that is dropped after the step.
	TempTable() string
}

// All is a key above every other, for [Effects.Held], [Effects.Release], [KeyedState.Expire] and [KeyedState.Due].
const All int64 = math.MaxInt64

// NewDataset appends a dataset with the given mark, or 0, to Out and returns its number.
func (s *Step) NewDataset(mark int64) int64 {
	s.Out.LastDataset++
	s.Out.Datasets = append(s.Out.Datasets, Dataset{Number: s.Out.LastDataset, Mark: mark})
	return s.Out.LastDataset
}

// Reason says why something was rejected.
type Reason string

// The reasons of a reject. A sink gives WrongType for a value that its target cannot hold, and TooLarge for one that is too long.
const (
	Undecodable Reason = "decode"
	WrongType   Reason = "type"
	Late        Reason = "late"
	Future      Reason = "future"
	FailedSQL   Reason = "error"
	TooLarge    Reason = "size"
)

// Reasons lists them all.
var Reasons = []Reason{Undecodable, WrongType, Late, Future, FailedSQL, TooLarge}

// Reject is a message, a file or a row that cannot be used.
type Reject struct {
	Reason  Reason
	Err     error
	Origin  Origin
	Payload []byte
	// Truncated says that the payload is only the start, or is missing.
	Truncated bool
}

// Refusal says why one row cannot be used.
type Refusal struct {
	// Number is the row's RowColumn.
	Number int64
	Reason Reason
	Err    error
}

// Work is a query over some of a step's rows, and what is done with it.
type Work struct {
	// Query spells it over a relation.
	Query func(rows string) string
	// Run emits it, holds it, or the like. If it fails it must have no effect.
	Run func(query string) error
}

// Origin is where a row came from: a subject and sequence, or a file and line.
type Origin struct {
	Subject  string `json:"subject,omitempty"`
	Sequence int64  `json:"sequence,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int64  `json:"line,omitempty"`
}
