package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
)

const (
	// rebuildPoll is how often a rebuild is asked how far it has got, and rebuildLog how often that is logged where no bar shows it.
	rebuildPoll = 500 * time.Millisecond
	rebuildLog  = 10 * time.Second
)

// rebuilds gives a command that runs scripts the flags of a rebuild.
func (a *app) rebuilds(command *cobra.Command) *cobra.Command {
	var asked, partial bool
	var emitFrom string
	flags, prepare := command.Flags(), command.PreRunE
	flags.BoolVar(&asked, "rebuild", false, "work the stored flow's state out again from the sources' history, and send no row twice")
	flags.StringVar(&emitFrom, "emit-from", "", "with --rebuild, send the rows of the messages stored since `TIME` again: 2026-01-31T12:00:00Z, or 2h for two hours ago")
	flags.BoolVar(&partial, "partial", false, "with --rebuild, make do with what is left of the history")
	command.PreRunE = func(command *cobra.Command, arguments []string) (err error) {
		switch {
		case asked:
			if a.rebuild, err = flowstore.ParseRebuild(emitFrom, partial, time.Now()); err != nil {
				return wrongCallf("--emit-from %w", err)
			}
		case partial || flags.Changed("emit-from"):
			return wrongCallf("--emit-from and --partial go with --rebuild")
		}
		return prepare(command, arguments)
	}
	return command
}

// watchRebuild shows how far a flow's rebuild has got, until it has ended or stop is called.
func (a *app) watchRebuild(ctx context.Context, conn *bus.Conn, name string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer a.progress.showRebuild(nil)
		// One that was asked for is stored only once it has been checked, and never if the flow is new.
		for logged, isDue := time.Now(), a.rebuild == nil; retry.WaitUpTo(ctx, rebuildPoll); {
			status, err := flowstore.RebuildStatus(ctx, conn, name)
			switch {
			case err == nil && status == nil && (isDue || time.Since(logged) > time.Minute):
				return
			case status == nil:
			case !a.progress.showRebuild(status) && time.Since(logged) > rebuildLog:
				a.log.Info().Msgf("rebuilding: %s", status)
				logged = time.Now()
			}
			isDue = isDue || status != nil
		}
	}()
	return func() { cancel(); <-done }
}
