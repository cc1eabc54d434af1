package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/serving/scripttest"
)

func (a *app) testCommand() *cobra.Command {
	var test scripttest.Test
	var timeout time.Duration
	command := &cobra.Command{
		Use: "test SCRIPT...", Short: "Run scripts on fixture files, and compare what they save with expected files",
		Args: takes(1, math.MaxInt),
		Long: "Runs each script on fixture files in place of its sources, and compares what it saves, prints and rejects with expected files.\n" +
			"For orders.byzer they are orders.test/input/TABLE.* and orders.test/expected/TABLE.jsonl. It needs no server.",
		RunE: func(command *cobra.Command, scripts []string) error {
			return a.test(command.Context(), test, timeout, scripts)
		},
	}
	a.declareSet(command)
	command.Flags().BoolVar(&test.Update, "update", false, "make the expected files what the scripts give")
	command.Flags().StringVar(&test.Folder, "fixtures", "", "the `FOLDER` with input/ and expected/, for another case of one script")
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "how long each script may take")
	return command
}

func (a *app) test(ctx context.Context, test scripttest.Test, timeout time.Duration, scripts []string) (err error) {
	if test.Folder != "" && len(scripts) > 1 {
		return wrongCallf("--fixtures is the folder of one script, and %d are named", len(scripts))
	}
	if timeout <= 0 {
		return wrongCallf("--timeout must be above 0")
	}
	test.Log, test.Version = a.log, version()
	if a.log.GetLevel() == zerolog.InfoLevel {
		test.Log = a.log.Level(zerolog.WarnLevel) // the start and stop messages of flows would bury the results
	}
	if test.Variables, err = a.variables(); err != nil {
		return err
	}
	if test.Registry, err = a.allOperators(); err != nil {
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
		report, passed, err := a.testScript(ctx, test, timeout, string(texts[i]))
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
func (a *app) testScript(ctx context.Context, test scripttest.Test, timeout time.Duration, text string) (report string, passed bool, err error) {
	if err := a.openDatabase(); err != nil {
		return "", false, err
	}
	test.DB = a.db
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := test.Run(ctx, text)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%s had not ended after %s; --timeout gives it longer", test.Script, timeout)
	}
	err, a.closers = errors.Join(err, a.close()), nil
	if err != nil {
		return "", false, err
	}
	if result.Differences != "" && !test.Update {
		return "FAIL " + test.Script + "\n" + result.Differences, false, nil
	}
	return fmt.Sprintf("%sok   %s (%s in %s)\n", result.Differences, test.Script, counted(result.Rows, "row"), counted(result.Files, "file")), true, nil
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
