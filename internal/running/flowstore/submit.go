package flowstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/operator"
)

// ErrNothingToSubmit is the error for a script without a flow that is stored.
var ErrNothingToSubmit = errors.New("the script has no flow for workers to run, such as one that saves a stream; use tidemark run")

// Preview says what [Editor.Submit] would do, or why it would refuse. It writes nothing.
func (e Editor) Preview(ctx context.Context, p *plan.Plan, rebuild *RebuildOptions) (Change, error) {
	if err := CheckSubmittable(e.Registry, p); err != nil {
		return Change{}, err
	}
	stored, err := Read(ctx, e.Conn, Name(p))
	if err != nil {
		return Change{}, err
	}
	return e.admitSubmission(ctx, stored, p, rebuild)
}

// Submit stores a plan for workers to run, and resumes its flow if that was stopped. An edit takes over once they have
// drained the flow. With rebuild, they first run the plan over the sources' history, and a stopped flow resumes only then. See [Await].
func (e Editor) Submit(ctx context.Context, p *plan.Plan, rebuild *RebuildOptions) (change Change, err error) {
	if err := CheckSubmittable(e.Registry, p); err != nil {
		return change, err
	}
	// The refusal of a new flow must leave no empty log behind, so it comes before the claim.
	stored, err := Read(ctx, e.Conn, Name(p))
	if err == nil && stored == nil {
		_, err = e.admitSubmission(ctx, nil, p, rebuild)
	}
	if err == nil {
		err = commitloop.KeepRejects(ctx, e.Conn, p.Name)
	}
	if err != nil {
		return change, err
	}
	err = e.amend(ctx, Name(p), func(c *claim) (err error) {
		if change, err = e.admitSubmission(ctx, c.stored, p, rebuild); err != nil {
			return err
		}
		old, wanted := c.stored, Record{Plan: p, Format: bus.NewestFormat, Submitted: true}
		if change.New {
			return c.create(ctx, wanted, &engine.Checkpoint{})
		}
		isRunning := !old.Stop && (old.Submitted || change.Rebuild && monitor.IsServed(ctx, e.Conn, c.name))
		if wanted, err = e.successor(ctx, old, wanted, change, rebuild, isRunning); err != nil {
			return err
		}
		if change.KeepsFormat {
			wanted.Plan, wanted.EncodedPlan, wanted.Format = old.Plan, old.EncodedPlan, old.Format
		}
		if err := wanted.encode(); err != nil {
			return err
		}
		// The services can go on as they are if they need not undo a stop, nor learn of another plan or format.
		samePlan := wanted.Waits() || bytes.Equal(old.EncodedPlan, wanted.EncodedPlan)
		if old.Submitted && old.Format == wanted.Format && samePlan && (wanted.Draining() || !old.Draining()) {
			return c.replace(ctx, wanted)
		}
		return c.begin(ctx, wanted)
	})
	return change, err
}

// Await returns once a submitted edit or rebuild has taken over, or with the reason why it has not.
// If ctx ends first, or the error is [ErrUnattended], it is still to come.
func Await(ctx context.Context, conn *bus.Conn, name string) error {
	var rebuild *Rebuild
	return await(ctx, conn, name, func() (bool, error) {
		stored, err := Read(ctx, conn, name)
		switch {
		case err == nil && stored == nil && rebuild != nil:
			return false, operator.Fatal(errors.New("the flow was reset before its rebuild had taken over"))
		case err != nil || stored == nil:
			return err == nil, err
		case stored.Refused != "":
			return false, operator.Fatal(errors.New(stored.Refused))
		case rebuild != nil && !slices.Contains(stored.rebuildRejects(), rebuild.rejectsName()):
			return false, operator.Fatal(errors.New("the rebuild was withdrawn, as another script was submitted or run"))
		}
		rebuild = stored.Rebuild
		return !stored.Waits(), nil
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

// admitSubmission says what submitting a plan does to the stored flow, which may be nil, or why it is refused.
func (e Editor) admitSubmission(ctx context.Context, stored *Record, p *plan.Plan, rebuild *RebuildOptions) (change Change, err error) {
	if stored != nil && !stored.Submitted {
		stored.Plan.TakePasswords(p) // workers could not drain it without them
	}
	change = stored.changeBy(p, rebuild)
	if change.KeepsFormat, err = checkWorkers(ctx, e.Conn, stored, p, change.Edit || change.Rebuild); err == nil {
		err = e.admit(ctx, stored, p, rebuild, &change)
	}
	return change, err
}
