// Package changing has the operators of tables whose rows can be replaced and deleted. Each takes the changes of a
// step, and gives those of its own table. The planner makes them of a script's selects, loads and saves.
//
// They work out no expression: a row-by-row select before each has done that, so they match, count and sort packed
// rows by their bytes, and a step of theirs runs no SQL. The exceptions are a join's further condition, and [Recompute].
// What they store is those bytes, so their encodings belong to the stored format.
package changing

import (
	"context"

	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Settings is the [operator.Node.Settings] of one of the operators. A script cannot name them.
type Settings interface {
	// Operator is the name of the operator.
	Operator() string
	start(*operator.Env, *operator.Node) stepper
}

// stepper is an operator without its bookkeeping.
type stepper interface {
	step(context.Context, *step) error
}

// Specs declares the operators.
func Specs() []*operator.Spec {
	return []*operator.Spec{
		changesSpec, boundedSpec(CheckChanges, boundedLoad.check), boundedSpec(RowsLeft, boundedLoad.left),
		spec[Upsert](), spec[Retain](), spec[Join](), spec[Threshold](), spec[Aggregate](), spec[Top](),
		spec[Set](), spec[Recompute](), spec[Changelog](), spec[Latest](), spec[Snapshot](),
	}
}

func spec[T Settings]() *operator.Spec {
	var none T
	return &operator.Spec{Verb: operator.Run, Name: none.Operator(), Operator: func(_ context.Context, env *operator.Env, node *operator.Node) (operator.Operator, error) {
		var settings T
		if err := node.GetSettings(&settings); err != nil {
			return nil, err
		}
		return &instance{stepper: settings.start(env, node), output: node.Output}, nil
	}}
}

// counters is all that an operator remembers beside its rows.
type counters struct {
	// Held is the number of rows that it keeps.
	Held int64 `msgpack:"held,omitempty"`
	// Sequence is the last number that it has given a row, for their order of arrival.
	Sequence int64 `msgpack:"sequence,omitempty"`
	// Waiting is the number of rows that it holds back, and Queued the number of all that it ever did.
	Waiting int64 `msgpack:"waiting,omitempty"`
	Queued  int64 `msgpack:"queued,omitempty"`
	// Begun says that it has had a step, and Pending that it has rows to give which no input will bring about.
	Begun   bool `msgpack:"begun,omitempty"`
	Pending bool `msgpack:"pending,omitempty"`
}

type instance struct {
	stepper
	output   operator.Table
	counters counters
}

func (o *instance) State() any { return &o.counters }

func (*instance) ReadsPacked() bool { return true }

func (o *instance) Step(ctx context.Context, s *operator.Step) error {
	own := o.begin(ctx, s)
	if err := o.step(ctx, own); err != nil {
		return err
	}
	for _, change := range own.output.Changes() {
		own.emit(change)
	}
	o.counters.Begun, s.Report.HeldRows = true, o.counters.Held+o.counters.Waiting
	return nil
}

func (o *instance) begin(ctx context.Context, s *operator.Step) *step {
	s.Out.Datasets, s.Out.Marks = nil, nil
	return &step{Step: s, Effects: zset.EffectsOf(s), counters: &o.counters, ctx: ctx, changing: o.output.Changing}
}

// step is one step of an operator.
type step struct {
	*operator.Step
	zset.Effects
	*counters
	ctx      context.Context
	changing bool
	output   zset.Set
	row      []byte
}

// emit sends out a change that no other of the step cancels.
func (s *step) emit(change zset.Change) { s.EmitChange(s.ctx, change) }

// change is that of a row which comes in pieces. It lasts until the next call.
func (s *step) change(weight int64, provenance []byte, row ...[]byte) zset.Change {
	s.row = s.row[:0]
	for _, piece := range row {
		s.row = append(s.row, piece...)
	}
	return zset.Change{Row: s.row, Provenance: provenance, Weight: weight}
}

// add sends out a change, unless others cancel it. So no select that follows sees, and rejects, a row that was never in the table.
func (s *step) add(weight int64, provenance []byte, row ...[]byte) {
	if change := s.change(weight, provenance, row...); s.changing {
		s.output.Add(change)
	} else {
		s.emit(change)
	}
}

// next gives a row its number.
func (s *step) next() int64 {
	s.Sequence++
	return s.Sequence
}
