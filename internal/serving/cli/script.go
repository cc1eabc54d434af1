package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/language/session"
)

// scriptCall is the part of a command line that names a script and its variables.
type scriptCall struct{ assignments []string }

func (c *scriptCall) declare(command *cobra.Command) {
	command.Args = takes(1, 1)
	command.Flags().StringArrayVar(&c.assignments, "set", nil, "set a variable, as `NAME=VALUE`; may be repeated")
}

func (c *scriptCall) variables() (map[string]string, error) {
	variables := map[string]string{}
	for _, assignment := range c.assignments {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || name == "" {
			return nil, wrongCallf("--set %s: expected NAME=VALUE", assignment)
		}
		variables[name] = value
	}
	return variables, nil
}

// run runs the script in a session that config is completed for.
func (c *scriptCall) run(ctx context.Context, path string, config session.Config) (err error) {
	config.Version = version()
	if config.Variables, err = c.variables(); err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return wrongCallf("cannot read the script: %w", err)
	}
	return session.New(config).Run(ctx, path, string(text))
}
