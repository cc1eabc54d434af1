package secret

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

var reference = regexp.MustCompile(`\$\{env\.(\w+)\}`)

// Variables lists the NAME of each ${env.NAME} in a text.
func Variables(text string) (names []string) {
	for _, match := range reference.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

// MaskOptions is a message with stars for the passwords that a node's options spell out.
func MaskOptions(message string, options operator.Options) string {
	var known Known
	var public []string
	for name, value := range options {
		known.AddOption(name, value)
		public = append(public, Withhold(name, value))
	}
	return known.Mask(message, strings.Join(public, " "))
}

// CheckOptions checks the options whose values are not stored: those that read the environment, and
// those with a password that was withheld. Call it in the process that will use them.
func CheckOptions(spec *operator.Spec, options operator.Options) error {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if strings.Contains(options[name], Withheld) {
			return operator.BadOption(name, "the stored flow lacks the password in its option %s, since tidemark run stores none. "+
				"Run or submit the script that spells it out; to edit that server out of the script, first run the old one and stop it in good order", name)
		}
		variables := Variables(options[name])
		for _, variable := range variables {
			if _, ok := os.LookupEnv(variable); !ok {
				return operator.BadOption(name, "%s needs the environment variable %s, which is not set", name, variable)
			}
		}
		if option, declared := spec.Option(name); declared && variables != nil {
			// The cause is left out: it would show the value.
			alone := operator.Spec{Options: []operator.Option{option}}
			if _, err := alone.Check(map[string]string{name: options.Text(name)}); err != nil {
				return operator.BadOption(name, "%s=%q: the environment's value is not valid here", name, Mask(options[name]))
			}
		}
	}
	return nil
}
