package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/serving/scripttest"
)

// testCall is the command line of tidemark test.
type testCall struct {
	scriptCall
	folder  string
	update  bool
	timeout time.Duration
}

func (a *app) testCommand() *cobra.Command {
	var call testCall
	command := &cobra.Command{
		Use: "test SCRIPT...", Short: "Run scripts on fixture files, and compare what they save with expected files",
		Long: "Runs each script on fixture files in place of its sources, and compares what it saves, prints and rejects with expected files.\n" +
			"For orders.byzer they are orders.test/input/TABLE.* and orders.test/expected/TABLE.jsonl. It needs no server.",
		RunE: func(command *cobra.Command, scripts []string) error { return a.test(command.Context(), call, scripts) },
	}
	call.declare(command)
	command.Args = takes(1, math.MaxInt)
	command.Flags().BoolVar(&call.update, "update", false, "make the expected files what the scripts give")
	command.Flags().StringVar(&call.folder, "fixtures", "", "the `FOLDER` with input/ and expected/, for another case of one script")
	command.Flags().DurationVar(&call.timeout, "timeout", 5*time.Minute, "how long each script may take")
	return command
}

func (a *app) test(ctx context.Context, call testCall, scripts []string) (err error) {
	if call.folder != "" && len(scripts) > 1 {
		return wrongCallf("--fixtures is the folder of one script, and %d are named", len(scripts))
	}
	if call.timeout <= 0 {
		return wrongCallf("--timeout must be above 0")
	}
	test := scripttest.Test{Folder: call.folder, Log: a.log, Version: version()}
	if a.log.GetLevel() == zerolog.InfoLevel {
		test.Log = a.log.Level(zerolog.WarnLevel) // the comings and goings of flows would bury the verdicts
	}
	if test.Variables, err = call.variables(); err != nil {
		return err
	}
	if test.Registry, err = a.registry(); err != nil {
		return err
	}
	texts := make([][]byte, len(scripts))
	for i, path := range scripts {
		if texts[i], err = os.ReadFile(path); err != nil {
			return wrongCallf("cannot read the script: %w", err)
		}
	}
	failed := 0
	for i, path := range scripts {
		test.Script = path
		report, passed, err := a.testScript(ctx, call, test, string(texts[i]))
		if ctx.Err() != nil {
			return errors.New("interrupted before the tests had ended")
		} else if errors.As(err, new(wrongCall)) {
			return err
		} else if err != nil {
			report = "FAIL " + path + "\n"
		}
		if _, err := fmt.Fprint(a.stdout, report); err != nil {
			return err
		}
		if err != nil {
			_, _ = fmt.Fprintln(a.stderr, "error:", err)
		}
		if !passed {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, counted(len(scripts), "script"))
	}
	return nil
}

// testScript runs one script, on a database of its own.
func (a *app) testScript(ctx context.Context, call testCall, test scripttest.Test, text string) (report string, passed bool, err error) {
	if test.DB, _, err = a.database(); err != nil {
		return "", false, err
	}
	ctx, cancel := context.WithTimeout(ctx, call.timeout)
	defer cancel()
	result, err := test.Run(ctx, text)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%s had not ended after %s; --timeout gives it longer", test.Script, call.timeout)
	}
	err, a.closers = errors.Join(err, a.close()), nil
	if err != nil {
		return "", false, err
	}
	var details strings.Builder
	for _, d := range result.Differences {
		switch {
		case !call.update:
			details.WriteString(d.Text)
			continue
		case d.LeftOver:
			details.WriteString("removed " + d.Path + "\n")
		default:
			details.WriteString("wrote " + d.Path + "\n")
		}
		if err := d.Accept(); err != nil {
			return "", false, err
		}
	}
	if len(result.Differences) > 0 && !call.update {
		return "FAIL " + test.Script + "\n" + details.String(), false, nil
	}
	return fmt.Sprintf("%sok   %s (%s in %s)\n", &details, test.Script, counted(result.Rows, "row"), counted(result.Files, "file")), true, nil
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
