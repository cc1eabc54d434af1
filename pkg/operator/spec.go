package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Verb is the statement that an operator is named in.
type Verb string

// The verbs. A format that is both read and written has a Spec for each.
const (
	Load     Verb = "load"
	Run      Verb = "run"
	Save     Verb = "save"
	Train    Verb = "train"
	Predict  Verb = "predict"
	Register Verb = "register"
)

// Spec declares an operator once. The planner, the errors, explain, the reference, serve, test and deploy all
// read it, and know nothing else of the operator. Beside Verb, Name and what makes the rows, every field may be left out.
type Spec struct {
	Verb Verb
	Name string
	// Help is a sentence or two for the reference.
	Help string
	// Path says in words what the statement's path holds, or is "" if it has none. With it, set Touches.
	Path    string
	Options []Option
	// OtherOptions describes options whose names the script chooses. Without it they are errors.
	OtherOptions *Option
	// EditsInPlace gives the operator a table that it may update. A shared input is refused.
	EditsInPlace bool

	// Touches says, from a node's path and options alone, what it reaches outside its flow.
	// Under tidemark serve, a spec that has a Path and no Touches is refused.
	Touches func(*Node) Footprint
	// Confine refuses a node that would use what the machine has and its footprint does not show, such as
	// a driver's password file. Only tidemark serve calls it, once the footprint has been granted.
	Confine func(*Node) error

	// Plan checks a node and describes its Output, which starts as a copy of the first input.
	// It may read, but writes nothing. It runs once, before the node goes into a flow.
	Plan func(context.Context, *Env, *Node) error

	// One of these makes an instance of a node in a flow.
	Source   func(context.Context, *Env, *Node) (Source, error)
	Operator func(context.Context, *Env, *Node) (Operator, error)
	Sink     func(context.Context, *Env, *Node) (Sink, error)

	// Unbounded says, from its options alone, whether a load never ends. Nil means that it ends if
	// there is a Query, and otherwise leaves the answer to Plan.
	Unbounded func(*Node) bool
	// Query gives the whole of a bounded table as SQL, which is merged with the SQL around it.
	// inputs has a relation for each of the node's inputs.
	Query func(ctx context.Context, env *Env, node *Node, inputs []string) (Query, error)
	// PrefersQuery says that a flow too takes a bounded table from Query, unless its bad rows are to be rejected.
	PrefersQuery bool
	// Write saves a bounded query at once, without a flow. The node's one input has its columns.
	Write func(ctx context.Context, env *Env, node *Node, query string) error
	// Function gives the SQL function that a register statement defines: an expression
	// for any expressions as its arguments.
	Function func(context.Context, *Env, *Node) (func(arguments []string) (string, error), error)

	// KeyOption names a save's option that lists the columns by which a row replaces an earlier one.
	KeyOption string
	// Deletes says that a sink with a key can take a table that is [Table.Changing]. It then gets, in order, rows with the
	// weight 1, which replace their key's row, and rows with -1, which leave their key none. Of one key's the last counts.
	// A row with 1 that it refuses leaves its key none too.
	Deletes bool
	// Replaces says that a sink can take mode="complete". Over a stream its input is then [Table.Whole]; see [Batch.Newest].
	Replaces bool
	// OwnKey says, from a load's options alone, by what its source replaces rows without being given keyCol.
	OwnKey func(*Node) SourceKey
	// Split deals the path of an unbounded source out into at most n paths, which are read side by side.
	// It gives fewer than two for a node that cannot be split.
	Split func(node *Node, n int) []string
	// Infers says, from a load's options alone, whether its columns' types come from the data.
	Infers func(*Node) Inference
	// Inherit gives the state with which a node goes on from stored ones that did its work before an edit, or some of it.
	// Without it a source keeps its state only for the same path. The error may wrap [ErrNeedsRebuild].
	Inherit func(ctx context.Context, env *Env, node *Node, stored []Stored) (state any, err error)
	// CheckTarget says, and changes nothing, whether a keyed save's target would take its rows. It is asked before an edit or a
	// rebuild deletes any there. Wrap [ErrTargetMisfit] if it would not.
	CheckTarget func(ctx context.Context, env *Env, node *Node) error
	// Replays says that a source heeds [Step.Replay], and Retries that it heeds [Step.Retry].
	Replays, Retries bool
	// StreamSet says that a load's rows are stored nowhere, so that they can be read only once.
	StreamSet bool
	// PathKind is set for a load whose rows come from the script alone, so that it needs no fixture in a test.
	PathKind PathKind

	// Extensions lists those of a format of files, the usual one first. With them, tidemark test runs
	// the real format on its fixtures, and gives Source a node whose Output is bounded.
	Extensions []string
	// KeepsTypes says that a load without options gives the columns that a save of the format wrote.
	KeepsTypes bool

	// Connect is a name, beside Name, by which a connect statement can stand for this format.
	Connect string
	// DottedAlias says that a connection's alias is written alias.path, or alone, and not alias:path.
	DottedAlias bool
}

// SourceKey is the columns by which a row of an unbounded source replaces another, or deletes it if its column _op is "delete".
type SourceKey struct {
	// Columns is nil for a source that only adds rows.
	Columns []string
	// Hidden leaves them out of the table that the script sees.
	Hidden bool
}

// SourceKey is what a node of the spec declares by [Spec.OwnKey].
func (s *Spec) SourceKey(node *Node) SourceKey {
	if s == nil || s.OwnKey == nil {
		return SourceKey{}
	}
	return s.OwnKey(node)
}

// PathKind says what a load's path names, where that is nothing outside the script.
type PathKind int

const (
	// VariablePath names a variable. The node gets its value as the option "text".
	VariablePath PathKind = iota + 1
	// TriggerPath names a table or a save. The node gets it as [Node.Trigger].
	TriggerPath
	// GeneratedPath names a table whose rows the load makes up.
	GeneratedPath
)

// Inference says where a load's columns get their types from.
type Inference int

const (
	// NotInferred means that the script or the origin declares them.
	NotInferred Inference = iota
	// InferredFromAll means that each column has the type that all its values fit. One that is left as
	// text raises an error where SQL would turn a value of it into NULL without a cast.
	InferredFromAll
	// InferredFromSample means that the rows of the moment decide. An unbounded table of this kind
	// cannot be submitted.
	InferredFromSample
)

// Inference is what a node of the spec declares by [Spec.Infers].
func (s *Spec) Inference(node *Node) Inference {
	if s == nil || s.Infers == nil {
		return NotInferred
	}
	return s.Infers(node)
}

// Query is a bounded table as SQL.
type Query struct {
	SQL    string
	Schema Schema
	// Files lists those that SQL reads, so that a save over them can spare any others.
	Files []File
	// Explain, if set, is offered an error from running a query that includes SQL. It returns
	// a better one, with the file and the line, or nil if the error is not about this table.
	Explain func(context.Context, error) error
}

// Registry is a set of operators.
type Registry []*Spec

// Find returns the operator that a statement names, ignoring case.
func (r Registry) Find(verb Verb, name string) (*Spec, error) {
	var names []string
	for _, spec := range r {
		if spec.Verb != verb || strings.HasPrefix(spec.Name, HiddenPrefix) && spec.Name != name {
			continue
		}
		if strings.EqualFold(spec.Name, name) {
			return spec, nil
		}
		names = append(names, spec.Name)
	}
	slices.Sort(names)
	return nil, fmt.Errorf("cannot %s %q; %s", verb, name, Suggest(name, names))
}

// File is a file as it was when a load listed it, or a folder that it looked into.
type File struct {
	// Path is absolute, and no folder in it is a link.
	Path   string
	Folder bool
	// Modified is in nanoseconds since 1970.
	Size, Modified int64
}
