package flowstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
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
	// KeepsFormat says that the flow stays in an older format, for a worker that knows no other.
	KeepsFormat bool `json:"keepsFormat,omitempty"`
}

// Preview says what [Submit] would do, or why it would refuse. It writes nothing.
func Preview(ctx context.Context, conn *bus.Conn, registry operator.Registry, p *plan.Plan) (Change, error) {
	if err := CheckSubmittable(registry, p); err != nil {
		return Change{}, err
	}
	stored, err := Read(ctx, conn, Name(p))
	if err != nil {
		return Change{}, err
	}
	return admit(ctx, conn, registry, stored, p)
}

// Submit stores a plan for workers to run, and resumes its flow if that was stopped. An edit takes
// over once they have drained the flow; see [AwaitEdit].
func Submit(ctx context.Context, conn *bus.Conn, registry operator.Registry, p *plan.Plan) (change Change, err error) {
	// A refusal must leave no empty log behind, so it comes before the claim if it can.
	if _, err := Preview(ctx, conn, registry, p); err != nil {
		return change, err
	}
	if err := commitloop.KeepRejects(ctx, conn, p.Name); err != nil {
		return change, err
	}
	err = amend(ctx, conn, Name(p), func(c *claim) (err error) {
		if change, err = admit(ctx, conn, registry, c.stored, p); err != nil {
			return err
		}
		old, wanted := c.stored, Record{Plan: p, Format: bus.NewestFormat, Submitted: true}
		if change.New {
			return c.create(ctx, wanted, &engine.Checkpoint{})
		}
		wanted.Run = old.Run
		if change.Edit {
			wanted.Plan, wanted.Next = old.Plan, p
		} else if change.KeepsFormat {
			wanted.Plan, wanted.EncodedPlan, wanted.Format = old.Plan, old.EncodedPlan, old.Format
		}
		if err := wanted.encode(); err != nil {
			return err
		}
		// The services can go on as they are if they need not undo a stop, nor learn of another plan or format.
		if old.Submitted && old.Format == wanted.Format && (change.Edit || !old.Draining() && bytes.Equal(old.EncodedPlan, wanted.EncodedPlan)) {
			return c.put(ctx, wanted)
		}
		return c.begin(ctx, wanted)
	})
	return change, err
}

// AwaitEdit returns once a submitted edit has taken over, or with the reason why it was refused.
// If ctx ends first, or the error is [ErrUnattended], the edit is still to come.
func AwaitEdit(ctx context.Context, conn *bus.Conn, name string) error {
	return await(ctx, conn, name, func() (bool, error) {
		stored, err := Read(ctx, conn, name)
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
func CheckSubmittable(registry operator.Registry, p *plan.Plan) error {
	if !p.Stored {
		return ErrNothingToSubmit
	}
	for _, node := range p.Nodes {
		spec, _ := registry.Find(node.Verb, node.Operator) // the planner has found it
		switch {
		case node.Verb != operator.Load:
		case spec.Footprint(&node.Node).Stdin:
			return fmt.Errorf("%s: %s: a worker has no standard input; publish the lines, and load them from jetstream", node.At, node.Name)
		case node.Output.Unbounded && spec.Inference(&node.Node) == operator.InferredFromSample:
			return fmt.Errorf(`%s: %s: a submitted flow must declare the columns of a stream, so that they do not depend on `+
				`the messages of the moment; add schema="…" (those present have the fields %q)`, node.At, node.Name, node.Output.Schema.Names())
		}
	}
	return nil
}

// admit says what submitting a plan does to the stored flow, which may be nil, or why it is refused.
func admit(ctx context.Context, conn *bus.Conn, registry operator.Registry, stored *Record, p *plan.Plan) (change Change, err error) {
	change = Change{Flow: p.Name, New: stored == nil}
	if !change.New {
		if !stored.Submitted {
			stored.Plan.TakePasswords(p) // workers could not drain it without them
		}
		change.Edit = !edit.SameWork(stored.Plan, p)
	}
	if change.KeepsFormat, err = checkWorkers(ctx, conn, stored, p, change.Edit); err != nil || !change.Edit {
		return change, err
	}
	heirs, err := edit.Admit(stored.Plan, p, registry)
	if err != nil {
		return change, err
	}
	change.list(stored.Plan, p, heirs)
	// What a flow holds after it has drained is known only then.
	for _, service := range stored.Plan.Services {
		last, err := stored.Logs(conn).Summarize(ctx, stored.Plan, service)
		if err == nil && last.Phase >= commitloop.Stopped {
			err = checkHeldRows(last.State, stored.Plan, p, heirs)
		}
		if err != nil {
			return change, err
		}
	}
	return change, nil
}

func (c *Change) list(old, edited *plan.Plan, heirs map[string]*plan.Node) {
	hasState := func(n *plan.Node) bool { return !n.StateIdentity.IsZero() || n.IsSource() || n.IsSink() }
	add := func(names *[]string, n *plan.Node) {
		if !slices.Contains(*names, n.Name) { // a changing table may have several operators
			*names = append(*names, n.Name)
		}
	}
	var inheriting []*plan.Node
	for _, node := range old.Nodes {
		if heir := heirs[node.ID]; heir != nil {
			inheriting = append(inheriting, heir)
		} else if hasState(node) {
			add(&c.Dropped, node)
		}
	}
	for _, node := range edited.Nodes {
		switch {
		case !hasState(node):
		case slices.Contains(inheriting, node):
			add(&c.Kept, node)
		default:
			add(&c.Fresh, node)
		}
	}
}
