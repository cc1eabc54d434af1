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

	"github.com/tidemark/tidemark/internal/planning/edit"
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
			"An edited script takes over once the stored flow has drained, and a stopped flow resumes. " +
			"With --rebuild it first reads the sources' history, while the stored flow goes on; submitting the old script withdraws that.",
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
	command.Flags().BoolVar(&s.dryRun, "dry-run", false, "write nothing, and say which state an edit would keep, or that it needs a rebuild")
	command.Flags().StringVar(&tag, "if-changed", "", "do nothing if this script, with the same includes, variables and `TAG`, was the last to be submitted so")
	command.Flags().Lookup("if-changed").NoOptDefVal = "none"
	return a.rebuilds(a.runsScripts(command))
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
		store = s.preview
	}
	change, err := store(ctx, conn, p)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(s.stdout, describeChange(change, s.dryRun)); err != nil || s.dryRun {
		return err
	}
	if change.Edit {
		err = s.awaitEdit(ctx, conn, p.Name)
	} else if change.Rebuild {
		err = s.awaitRebuild(ctx, conn, p.Name)
	}
	if err == nil && s.applied != nil {
		err = s.applied.Note(context.WithoutCancel(ctx), p.Name, nil)
	}
	return err
}

// preview says of an edit that takes a rebuild whether that would be accepted.
func (s submission) preview(ctx context.Context, conn *bus.Conn, p *plan.Plan) (flowstore.Change, error) {
	change, err := s.editor(conn).Preview(ctx, p, s.rebuild)
	if err == nil || !strings.Contains(err.Error(), edit.RebuildAdvice) {
		return change, err
	}
	needs := "--rebuild"
	if _, refused := s.editor(conn).Preview(ctx, p, &flowstore.RebuildOptions{}); errors.Is(refused, operator.ErrHistoryGone) {
		needs += " --partial, as some of its history is gone"
	}
	_, _ = fmt.Fprintf(s.stdout, "%s would be refused: it needs %s\n", p.Name, needs)
	return change, err
}

// store submits a plan, after which no earlier revision of its script is the one that is applied.
func (s submission) store(ctx context.Context, conn *bus.Conn, p *plan.Plan) (flowstore.Change, error) {
	if s.applied != nil {
		if err := s.applied.Note(ctx, p.Name, p); err != nil {
			return flowstore.Change{}, err
		}
	}
	change, err := s.editor(conn).Submit(ctx, p, s.rebuild)
	if err == nil && (change.Edit || change.Rebuild || change.Withdraws || s.applied != nil) {
		_, err = flowstore.ForgetApplied(ctx, conn, p.Name, s.applied)
	}
	return change, err
}

func (a *app) awaitEdit(ctx context.Context, conn *bus.Conn, name string) error {
	waiting, cancel := context.WithTimeout(ctx, a.settings.drainTimeout)
	defer cancel()
	switch err := flowstore.Await(waiting, conn, name); {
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

// awaitRebuild waits for as long as that takes. The workers go on if it is interrupted.
func (a *app) awaitRebuild(ctx context.Context, conn *bus.Conn, name string) error {
	defer a.progress.show(func() (int64, bool, bool) { return 0, false, true })()
	stop := a.watchRebuild(ctx, conn, name)
	err := flowstore.Await(ctx, conn, name)
	switch stop(); {
	case errors.Is(err, flowstore.ErrUnattended):
		a.log.Info().Msg("no worker is running the flow; the rebuild begins once one does")
	case err != nil && ctx.Err() != nil:
		a.log.Info().Msgf("the workers go on with the rebuild; see: tidemark status %s", name)
	case err != nil:
		return err
	default:
		a.log.Info().Msg("the rebuilt flow has taken over")
	}
	return nil
}

func describeChange(change flowstore.Change, dryRun bool) string {
	what, verb := "unchanged", "is"
	switch {
	case change.New:
		what = "a new flow"
	case change.Edit:
		what = "an edit"
	case change.Continues:
		what = "the rebuild that is going on"
	case change.Rebuild:
		what = "a rebuild"
	}
	if dryRun {
		verb = "would be"
	}
	text := fmt.Sprintf("%s %s submitted: %s\n", change.Flow, verb, what)
	if change.Withdraws {
		text += "  withdraws the rebuild that is going on\n"
	}
	if change.KeepsFormat {
		text += "  stays in its old format until its last older worker is replaced\n"
	}
	for _, list := range []struct {
		label string
		names []string
	}{
		{"keeps its state", change.Kept}, {"gets all rows of its changing table", change.Refilled}, {"starts afresh", change.Fresh}, {"state is dropped", change.Dropped},
		{"gets the differences", change.Corrected}, {"goes on from where it is", change.Continued}, {"gets all of history", change.Replayed},
	} {
		if len(list.names) > 0 {
			text += fmt.Sprintf("  %s: %s\n", list.label, strings.Join(list.names, ", "))
		}
	}
	for _, warning := range change.Warnings {
		text += "  but " + warning + "\n"
	}
	return text
}

// ifChanged does what is left to do of a revision of the script: all, the submitting alone, or nothing.
func (s submission) ifChanged(ctx context.Context, script, tag string) error {
	if _, err := os.Stat(script); err != nil {
		return wrongCallf("cannot read the script: %w", err)
	}
	if s.rebuild != nil {
		tag += " --rebuild"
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
