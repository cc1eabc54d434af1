package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (a *app) operatorsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "operators", Short: "Print the reference of formats and operators, as Markdown", Args: takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			registry, err := a.allOperators()
			if err == nil {
				_, err = io.WriteString(a.stdout, reference(registry))
			}
			return err
		},
	}
}

// reference is docs/operators.md.
func reference(registry operator.Registry) string {
	var page strings.Builder
	page.WriteString("# Operators\n\n`tidemark operators` prints this page from the operators' own declarations.\n")
	for _, verb := range []operator.Verb{operator.Load, operator.Save, operator.Run, operator.Train, operator.Predict, operator.Register} {
		fmt.Fprintf(&page, "\n## %s\n", verb)
		if shared := session.StatementOptions(verb); len(shared) > 0 {
			fmt.Fprintf(&page, "\nEvery `%s` takes these options.\n", verb)
			writeOptions(&page, shared)
		}
		for _, spec := range registry {
			if spec.Verb != verb || strings.HasPrefix(spec.Name, operator.HiddenPrefix) {
				continue
			}
			fmt.Fprintf(&page, "\n### %s %s\n\n%s\n", verb, spec.Name, spec.Help)
			if spec.Path != "" {
				fmt.Fprintf(&page, "\nPath: %s\n", strings.TrimSuffix(spec.Path, ".")+".")
			}
			options := spec.Options
			if spec.OtherOptions != nil {
				other := *spec.OtherOptions
				other.Name = "any other"
				options = append(options[:len(options):len(options)], other)
			}
			writeOptions(&page, options)
		}
	}
	return page.String()
}

func writeOptions(page *strings.Builder, options []operator.Option) {
	if len(options) > 0 {
		page.WriteString("\n| Option | Value | Default | Meaning |\n|---|---|---|---|\n")
	}
	code := func(texts ...string) string { return "`" + strings.Join(texts, "`, `") + "`" }
	for _, option := range options {
		value, fallback := cmp.Or(string(option.Kind), "text"), ""
		if len(option.Choices) > 0 {
			value = code(option.Choices...)
		}
		if option.Required {
			fallback = "required"
		} else if option.Default != "" {
			fallback = code(option.Default)
		}
		cells := []string{code(append([]string{option.Name}, option.Aliases...)...), value, fallback, option.Help}
		for i, cell := range cells {
			cells[i] = strings.ReplaceAll(cell, "|", `\|`)
		}
		fmt.Fprintf(page, "| %s |\n", strings.Join(cells, " | "))
	}
}
