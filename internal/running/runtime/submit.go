package runtime

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/pkg/operator"
)

// ErrNothingToSubmit is the error for a script without a flow that is stored.
var ErrNothingToSubmit = errors.New("the script has no flow for workers to run, such as one that saves a stream; use tidemark run")

// Change is what submitting a plan does to the stored flow of its name.
type Change struct {
	Flow string `json:"flow"`
	// New says that no such flow is stored, and Edit that one is, which does other work.
	New  bool `json:"new"`
	Edit bool `json:"edit"`
	// The tables and saves that go on with their state, that start without any, and whose state is deleted.
	Kept    []string `json:"kept,omitempty"`
	Fresh   []string `json:"fresh,omitempty"`
	Dropped []string `json:"dropped,omitempty"`
}

// Preview says what [Submit] would do, or why it would refuse. It writes nothing.
func Preview(ctx context.Context, conn *bus.Conn, p *plan.Plan) (Change, error) {
	if err := CheckSubmittable(p); err != nil {
		return Change{}, err
	}
	stored, err := readStored(ctx, conn, storeName(p))
	if err != nil {
		return Change{}, err
	}
	return compare(ctx, conn, stored, p)
}

// Submit stores a plan for workers to run, and resumes its flow if that was stopped. An edit takes
// over once they have drained the flow; see [AwaitEdit].
func Submit(ctx context.Context, conn *bus.Conn, p *plan.Plan) (change Change, err error) {
	if err := CheckSubmittable(p); err != nil {
		return change, err
	}
	encoded, err := json.Marshal(p)
	if err != nil {
		return change, err
	}
	if err := keepRejects(ctx, conn, p.Name); err != nil {
		return change, err
	}
	err = amend(ctx, conn, storeName(p), func(s *store) (err error) {
		if change, err = compare(ctx, conn, s.stored, p); err != nil {
			return err
		}
		wanted := storedFlow{Plan: encoded, Submitted: true}
		if change.New {
			if wanted.Incarnation, err = s.create(ctx, p, &engine.Checkpoint{}); err != nil {
				return err
			}
			return s.begin(ctx, wanted)
		}
		if wanted.Incarnation, wanted.Generation = s.stored.Incarnation, s.stored.Generation; change.Edit {
			wanted.Plan, wanted.Next = s.stored.Plan, encoded
		}
		// The services can go on as they are if they need not undo a stop, nor learn of another plan.
		if s.stored.Submitted && (change.Edit || !s.stored.draining() && bytes.Equal(s.stored.Plan, encoded)) {
			return s.put(ctx, wanted)
		}
		return s.begin(ctx, wanted)
	})
	return change, err
}

// AwaitEdit returns once a submitted edit has taken over, or with the reason why it was refused.
// If ctx ends first, or the error is [ErrUnattended], the edit is still to come.
func AwaitEdit(ctx context.Context, conn *bus.Conn, name string) error {
	return await(ctx, conn, name, func() (bool, error) {
		stored, err := readStored(ctx, conn, name)
		switch {
		case err != nil || stored == nil:
			return err == nil, err
		case stored.Refused != "":
			return false, errors.New(stored.Refused)
		}
		return stored.Next == nil, nil
	})
}

// CheckSubmittable refuses a plan that workers cannot run.
func CheckSubmittable(p *plan.Plan) error {
	if !p.Stored {
		return ErrNothingToSubmit
	}
	for _, node := range p.Nodes {
		switch {
		case node.Verb != operator.Load:
		case node.Operator == "stdin":
			return fmt.Errorf("%s: %s: a worker has no standard input; publish the lines, and load them from jetstream", node.At, node.Name)
		case node.Operator == "jetstream" && node.Output.Unbounded && !node.Options.Has("schema"):
			return fmt.Errorf(`%s: %s: a submitted flow must declare the columns of a stream, so that they do not depend on `+
				`the messages of the moment; add schema="…" (those present have the fields %q)`, node.At, node.Name, node.Output.Schema.Names())
		}
	}
	return nil
}

func compare(ctx context.Context, conn *bus.Conn, stored *storedFlow, edited *plan.Plan) (Change, error) {
	change := Change{Flow: edited.Name, New: stored == nil}
	if change.New {
		return change, nil
	}
	old, err := stored.planBefore(edited)
	if err != nil {
		return change, err
	}
	if change.Edit = !edit.SameWork(old, edited); !change.Edit {
		return change, nil
	}
	heirs, err := edit.Inherit(old, edited)
	if err != nil {
		return change, err
	}
	change.list(old, edited, heirs)
	// What a flow holds after it has drained is known only then.
	for _, service := range old.Services {
		last, err := lastCommit(ctx, conn, stored, old, service)
		if err != nil {
			return change, err
		}
		checkpoint, err := last.checkpoint()
		if err == nil && last.phase(stored.Generation) >= stopped {
			err = checkHeldRows(checkpoint, old, edited, heirs)
		}
		if err != nil {
			return change, err
		}
	}
	return change, nil
}

func (c *Change) list(old, edited *plan.Plan, heirs map[string]*plan.Node) {
	hasState := func(n *plan.Node) bool { return !n.StateIdentity.IsZero() || n.IsSource() || n.IsSink() }
	var inheriting []*plan.Node
	for _, node := range old.Nodes {
		if heir := heirs[node.ID]; heir != nil {
			inheriting = append(inheriting, heir)
		} else if hasState(node) {
			c.Dropped = append(c.Dropped, node.Name)
		}
	}
	for _, node := range edited.Nodes {
		switch {
		case !hasState(node):
		case slices.Contains(inheriting, node):
			c.Kept = append(c.Kept, node.Name)
		default:
			c.Fresh = append(c.Fresh, node.Name)
		}
	}
}
