package operator

import (
	"errors"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// Stored is a node of the flow as it ran before an edit or a rebuild.
type Stored struct {
	Node *Node
	// State is what its [Stateful] had, or nil before its first step.
	State []byte
	// Held is [Effects.Held] for all rows of one of its buffers. It is set only in a [Replay].
	Held func(buffer string) string
}

// Decode fills in a value of the type that the node's State gives.
func (s Stored) Decode(state any) error {
	if s.State == nil {
		return nil
	}
	return msgpack.Unmarshal(s.State, state)
}

// Replay asks a source of a rebuild for the history that the stored flow has read, and for nothing after it.
//
// The stored flow goes on meanwhile, so a rebuild takes several rounds, each of which starts the source again. It reads
// up to where the stored sources are at its start, and then sets [Step.CaughtUp]. After the last round it is
// started without a Replay, and must go on with exactly what the stored sources had not read.
type Replay struct {
	// Round rises, from 1.
	Round int
	// Stored has the sources that read any of the same. Without any, the source reads what is there.
	Stored []Stored
	// Before, unless it is zero, ends this round at what was stored before that time.
	Before time.Time
	// Partial says that the source must make do with what is left, and not fail with [ErrHistoryGone].
	Partial bool
}

// ErrHistoryGone is wrapped by the error of a source that no longer has all that was read of it. Say what is missing.
var ErrHistoryGone = errors.New("the flow's history is not all there")

// ErrTargetMisfit is wrapped by the error of [Spec.CheckTarget].
var ErrTargetMisfit = errors.New("its target could not take the new rows")

// ErrNeedsRebuild is wrapped by the error of [Spec.Inherit] for an edit that only a rebuild can give its meaning.
var ErrNeedsRebuild = errors.New("that takes a rebuild")

// RefillAdvice completes "Or …" in the error of a sink whose target has lost what it was sent.
func RefillAdvice(flow string) string {
	return "fill this target anew from what the sources still hold: submit or run the script without this save, empty the target, and then submit or run " +
		"the whole script with --rebuild. If it is the only save, empty the target and: tidemark reset " + flow + " (any other save would get its rows twice)"
}
