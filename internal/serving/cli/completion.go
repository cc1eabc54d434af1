package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var scriptExtensions = []string{"byzer", "mlsql", "sql"}

// offerCompletions tells cobra's completion scripts what each argument and flag takes, from how its help spells it.
func offerCompletions(command *cobra.Command) {
	switch {
	case command.ValidArgsFunction != nil || command.HasSubCommands() || strings.Contains(command.Use, "FILE"):
	case strings.Contains(command.Use, "SCRIPT"):
		command.ValidArgsFunction = completeScript(command)
	default:
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	offer := func(flag *pflag.Flag) {
		complete := cobra.NoFileCompletions
		if values, ok := flag.Value.(choice); ok {
			complete = cobra.FixedCompletions(values.allowed, cobra.ShellCompDirectiveNoFileComp)
		} else if takes, _ := pflag.UnquoteUsage(flag); takes == "FOLDER" {
			complete = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		} else if takes == "FILE" {
			return
		}
		_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // a flag that has its own keeps it
	}
	command.PersistentFlags().VisitAll(offer)
	command.Flags().VisitAll(offer)
	for _, sub := range command.Commands() {
		offerCompletions(sub)
	}
}

// completeScript offers scripts, and before them any choice that the usage line spells as a|b.
func completeScript(command *cobra.Command) cobra.CompletionFunc {
	first := strings.Fields(command.Use)[1]
	return func(_ *cobra.Command, arguments []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(arguments) == 0 && strings.Contains(first, "|") {
			return strings.Split(first, "|"), cobra.ShellCompDirectiveNoFileComp
		}
		return scriptExtensions, cobra.ShellCompDirectiveFilterFileExt
	}
}
