package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/serving/deploy"
	"github.com/tidemark/tidemark/pkg/operator"
)

// submission is one call of submit.
type submission struct {
	*app
	dryRun bool
	// applied is set under --if-changed.
	applied *flowstore.Applied
}

func (a *app) submitCommand() *cobra.Command {
	s := submission{app: a}
	var tag string
	command := &cobra.Command{
		Use: "submit SCRIPT", Short: "Store a flow's plan for workers to run", Args: takes(1, 1),
		Long: "Stores the plan of a script's flow on NATS, for workers to run; the script's other statements run here. " +
			"An edited script takes over once the stored flow has drained, and a stopped flow resumes.",
		RunE: func(command *cobra.Command, arguments []string) error {
			a.embedding = createIfIdle
			a.env.DryRun = s.dryRun
			if _, missing := os.Stat(a.settings.data); s.dryRun && missing != nil {
				a.settings.data = a.db.Scratch.OnDisk() // a dry run leaves no store behind
			}
			if command.Flags().Changed("if-changed") {
				return s.ifChanged(command.Context(), arguments[0], tag)
			}
			return s.run(command.Context(), arguments[0])
		},
	}
	command.Flags().BoolVar(&s.dryRun, "dry-run", false, "write nothing, and say which state an edit would keep")
	command.Flags().StringVar(&tag, "if-changed", "", "do nothing if this script, with the same includes, variables and `TAG`, was the last to be submitted so")
	command.Flags().Lookup("if-changed").NoOptDefVal = "none"
	return a.runsScripts(command)
}

// run runs the script's bounded statements, and submits its flow.
func (s submission) run(ctx context.Context, script string) error {
	runner := s.runner(nil)
	submitted := false
	planned := func(ctx context.Context, conn *bus.Conn, p *plan.Plan) error {
		switch {
		case p.Part == 0 && !p.Stored && s.applied != nil && p.Bounded() && !s.dryRun:
			return runner.Run(ctx, conn, p)
		case p.Part == 0:
			submitted = true
			return s.submit(ctx, conn, p)
		case s.dryRun:
			return nil
		}
		return runner.Run(ctx, conn, p) // later statements depend on what it writes
	}
	err := s.runScript(ctx, script, s.flows(planned), nil)
	if err == nil && !submitted && s.applied == nil {
		return flowstore.ErrNothingToSubmit
	}
	return err
}

func (s submission) submit(ctx context.Context, conn *bus.Conn, p *plan.Plan) error {
	p.WarnOfPasswords(s.log)
	store := s.store
	if s.dryRun {
		store = flowstore.Preview
	}
	change, err := store(ctx, conn, s.registry, p)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(s.stdout, describeChange(change, s.dryRun)); err != nil || s.dryRun {
		return err
	}
	if change.Edit {
		err = s.awaitEdit(ctx, conn, p.Name)
	}
	if err == nil && s.applied != nil {
		err = s.applied.Note(context.WithoutCancel(ctx), p.Name, nil)
	}
	return err
}

// store submits a plan, after which no earlier revision of its script is the one that is applied.
func (s submission) store(ctx context.Context, conn *bus.Conn, registry operator.Registry, p *plan.Plan) (flowstore.Change, error) {
	if s.applied != nil {
		if err := s.applied.Note(ctx, p.Name, p); err != nil {
			return flowstore.Change{}, err
		}
	}
	change, err := flowstore.Submit(ctx, conn, registry, p)
	if err == nil && (change.Edit || s.applied != nil) {
		_, err = flowstore.ForgetApplied(ctx, conn, p.Name, s.applied)
	}
	return change, err
}

func (a *app) awaitEdit(ctx context.Context, conn *bus.Conn, name string) error {
	waiting, cancel := context.WithTimeout(ctx, a.settings.drainTimeout)
	defer cancel()
	switch err := flowstore.AwaitEdit(waiting, conn, name); {
	case errors.Is(err, flowstore.ErrUnattended):
		a.log.Info().Msg("no worker is running the flow; the edit takes over once one has drained it")
	case err != nil && waiting.Err() != nil:
		a.log.Warn().Msgf("the flow has not drained yet, and the edit takes over once it has; see: tidemark status %s", name)
	case err != nil:
		return err
	default:
		a.log.Info().Msg("the edit has taken over")
	}
	return nil
}

func describeChange(change flowstore.Change, dryRun bool) string {
	what, verb := "unchanged", "is"
	if change.New {
		what = "a new flow"
	} else if change.Edit {
		what = "an edit"
	}
	if dryRun {
		verb = "would be"
	}
	text := fmt.Sprintf("%s %s submitted: %s\n", change.Flow, verb, what)
	if change.KeepsFormat {
		text += "  stays in its old format until its last older worker is replaced\n"
	}
	labels := []string{"keeps its state", "starts afresh", "state is dropped"}
	for i, names := range [][]string{change.Kept, change.Fresh, change.Dropped} {
		if len(names) > 0 {
			text += fmt.Sprintf("  %s: %s\n", labels[i], strings.Join(names, ", "))
		}
	}
	return text
}

// ifChanged does what is left to do of a revision of the script: all, the submitting alone, or nothing.
func (s submission) ifChanged(ctx context.Context, script, tag string) error {
	if _, err := os.Stat(script); err != nil {
		return wrongCallf("cannot read the script: %w", err)
	}
	revision, err := deploy.Revision(script, append([]string{tag}, s.assignments...))
	if err != nil {
		return err
	}
	conn, err := s.nats(ctx)
	if err != nil {
		return err
	}
	if s.applied, err = flowstore.ReadApplied(ctx, conn, revision); err != nil {
		return err
	}
	if s.applied.Script, err = filepath.Abs(script); err != nil {
		return err
	}
	switch {
	case s.applied.Pending != nil:
		s.log.Info().Msg("the script's bounded statements have run already; its flow is submitted as it was planned then")
		p, err := s.applied.Plan()
		if err != nil {
			return err
		}
		return s.submit(ctx, conn, p)
	case s.applied.Flow != "":
		_, err := fmt.Fprintf(s.stdout, "%s is applied already: nothing is done\n", s.applied.Flow)
		return err
	case s.dryRun:
		return s.run(ctx, script)
	}
	return s.applyAnew(ctx, conn, script)
}

func (s submission) applyAnew(ctx context.Context, conn *bus.Conn, script string) error {
	if err := s.applied.Begin(ctx); err != nil {
		return err
	}
	err := s.run(ctx, script)
	ctx = context.WithoutCancel(ctx)
	switch {
	case s.applied.Flow != "":
		return err
	case err != nil:
		return errors.Join(err, s.applied.Abandon(ctx))
	}
	name := strings.TrimSuffix(filepath.Base(script), filepath.Ext(script))
	s.applied.Flowless = true
	if err := s.applied.Note(ctx, name, nil); err != nil {
		return err
	}
	if _, err := flowstore.ForgetApplied(ctx, conn, name, s.applied); err != nil {
		return err
	}
	_, err = fmt.Fprintf(s.stdout, "%s is applied: it has no flow for workers to run\n", name)
	return err
}
