package deploy

import (
	"embed"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

//go:embed *.tmpl
var templateFiles embed.FS

// Whatever comes from a user goes through one of these. Go's escapes are all YAML's too.
var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"quote": strconv.Quote, "unexpanded": unexpanded, "command": command, "lines": block,
}).ParseFS(templateFiles, "*.tmpl"))

// unexpanded is for where Compose would fill in $NAME, or Kubernetes $(NAME). Both read $$ as $.
func unexpanded(text string) string { return strconv.Quote(strings.ReplaceAll(text, "$", "$$")) }

func command(arguments []string) string {
	quoted := make([]string, len(arguments))
	for i, argument := range arguments {
		quoted[i] = unexpanded(argument)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// block is a file of a ConfigMap, line by line where YAML can hold it so.
func block(text string) string {
	unprintable := func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }
	if strings.ContainsFunc(text, unprintable) || strings.TrimSpace(text)+"\n" != text {
		return strconv.Quote(text)
	}
	lines := "|"
	for line := range strings.Lines(text) {
		lines += "\n"
		if line != "\n" {
			lines += "    " + strings.TrimSuffix(line, "\n")
		}
	}
	return lines
}

// InWorkFolder says whether the container has paths that are relative to the working folder.
func (c container) InWorkFolder() bool {
	return slices.ContainsFunc(c.Mounts, func(m mount) bool { return m.Target == workFolder })
}
