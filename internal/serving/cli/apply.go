package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/serving/deploy"
)

// ifChanged does what is left to do of a revision of the script: all, the submitting alone, or nothing.
func (s submission) ifChanged(ctx context.Context, w workbench, script, tag string) error {
	if _, err := os.Stat(script); err != nil {
		return wrongCallf("cannot read the script: %w", err)
	}
	revision, err := deploy.Revision(script, append([]string{tag}, s.call.assignments...))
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
		return s.submit(ctx, conn, w.registry, p)
	case s.applied.Flow != "":
		_, err := fmt.Fprintf(s.stdout, "%s is applied already: nothing is done\n", s.applied.Flow)
		return err
	case s.dryRun:
		return s.run(ctx, w, script)
	}
	return s.applyAnew(ctx, conn, w, script)
}

func (s submission) applyAnew(ctx context.Context, conn *bus.Conn, w workbench, script string) error {
	if err := s.applied.Begin(ctx); err != nil {
		return err
	}
	err := s.run(ctx, w, script)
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
