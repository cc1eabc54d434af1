// Package operator says what a source, an operator and a sink are.
//
// Each is declared by a [Spec] and runs in steps. A step is a transaction: the rows it emits, the rows
// it rejects, its state and its place in the input are stored together or not at all. After any error
// or crash the instance is thrown away, and a new one starts from the last stored step. So an
// implementation needs no retries and no locks, and need not be deterministic.
//
// Rows stay inside DuckDB: a step is handed SQL that reads them, and answers with SQL.
//
// # The life of a node
//
// A statement of a script names a [Spec] in the [Registry], and becomes a [Node] with checked [Options].
// [Spec.Plan] then checks it against its input [Table] values and describes its output. The node is stored with
// the flow, and may run in another process, so Plan hands over what it found by [Node.SetSettings].
// At each start the spec makes a [Source], an [Operator] or a [Sink] of the node, and an [Env] is its way to the world.
// A bounded table needs no flow: there [Spec.Query] and [Spec.Write] run in their place.
//
// # A step
//
// A [Step] has a [Batch] for each input, and the [Effects] that emit, hold and reject rows. A small value
// outlives the step through [Stateful], and rows through [KeyedState] or [Effects.Hold]. An edit of the script keeps
// them for as long as the node's [StateIdentity] stays the same.
//
// # Failures
//
// A row's failure is a reject: see [Effects.Refuse] and [Effects.Sift]. One that passes wraps [ErrUnreachable] or is
// [Blocked], and is retried for ever. The script's is [Fatal], or from Plan a [BadOption]. Any other restarts the instance.
//
// # The world outside
//
// A connector declares its [Footprint] in [Spec.Touches]. What is not declared is not granted.
//
// Package optest runs one node on a real DuckDB, and package cli makes a whole tidemark with added specs.
package operator

import "context"

// Operator turns input into output.
type Operator interface {
	// Step is called once at each start, then whenever an input has news, a time given to
	// [Step.WakeAt] has come, or the flow is stopping. Any input may be empty. An operator must
	// take all it is given, and [Effects.Hold] what has to wait.
	Step(context.Context, *Step) error
}

// Source brings rows into a flow.
type Source interface {
	// Ready receives, or is closed, when Read has something to do.
	Ready() <-chan struct{}
	// Read emits what is at hand, up to a few megabytes, and does not wait for more. It is called
	// once at each start, then whenever Ready or [Step.WakeAt] says so. It sets Out.End after the
	// last row, and under [Env.Once] sets CaughtUp when it has taken what was there.
	Read(context.Context, *Step) error
}

// Sink takes rows out of a flow, in two phases. Its marks are finished once Publish has returned.
type Sink interface {
	// Prepare is called as [Operator.Step] is. It makes nothing visible outside.
	// An empty Intent means that there is nothing to publish.
	Prepare(context.Context, *Step) (Intent, error)
	// Publish carries out an Intent, which has been stored. It must be safe to repeat: after a
	// crash it is the first call that the next instance gets, and an old instance may still be at it.
	Publish(context.Context, Intent) error
}

// Intent is what a sink is about to publish.
type Intent struct {
	Data []byte
	// File names a file from [Step.TempFile], for what is too large for Data. Its content is stored.
	File string
	// Repeated is set when an earlier instance may have published some or all of it.
	Repeated bool
}

// Stateful is implemented by a source, operator or sink that remembers something between steps.
// One that holds resources implements io.Closer too.
type Stateful interface {
	// State returns a pointer to a small value that msgpack can encode. It is filled in before
	// the first call of an instance, and stored with every step.
	State() any
}

// Acknowledger is implemented by a source that must tell its origin what is safe to forget.
type Acknowledger interface {
	// Acknowledge is called after each Read has been stored. A crash may skip a call.
	Acknowledge(context.Context) error
}
