package cli_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/testkit/clitest"
)

// captures lists the first group of each match, sorted.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestTheOperatorReferenceIsCurrent(t *testing.T) {
	_, want := call([]string{"operators"})
	if clitest.Read(t, "docs/operators.md") != want {
		t.Fatal("docs/operators.md is out of date; run: go run ./cmd/tidemark operators > docs/operators.md")
	}
}

func TestEveryCommandAndFlagIsDocumented(t *testing.T) {
	page := clitest.Read(t, "docs/command-line.md")
	_, help := call([]string{"--help"})
	commands := captures(`^  ([a-z]+)  +[A-Z]`, help)
	if !slices.Contains(commands, "run") {
		t.Fatalf("found no commands in:\n%s", help)
	}
	for _, command := range slices.DeleteFunc(commands, func(name string) bool { return name == "help" || name == "completion" }) {
		if !strings.Contains(page, "`tidemark "+command) {
			t.Errorf("docs/command-line.md lacks `tidemark %s`", command)
		}
		_, help := call([]string{command, "--help"})
		for _, flag := range captures(`^ +(?:-\w, )?(--[a-z-]+)`, help) {
			if !strings.Contains(page, "`"+flag) {
				t.Errorf("docs/command-line.md lacks `%s`, of %s", flag, command)
			}
		}
	}
}

func TestTheSampleConfigHasEverySettingAtItsDefault(t *testing.T) {
	config := clitest.Read(t, "config/tidemark.yaml")
	_, help := call([]string{"--help"})
	for _, line := range captures(`^ {6}--(.*)`, help) {
		name, _, _ := strings.Cut(line, " ")
		value := append(captures(`\(default "?([^" ]*)"?\)$`, line), `(""|0)`)[0]
		if name != "config" && !regexp.MustCompile("(?m)^"+name+": "+value+"$").MatchString(config) {
			t.Errorf("config/tidemark.yaml lacks the line %s: %s", name, value)
		}
	}
	if code, output := call([]string{"operators", "--config", filepath.Join(clitest.Root(), "config/tidemark.yaml")}); code != 0 {
		t.Error(output)
	}
}

// declared collects what is registered, as a metric is not served until it has a value.
type declared struct {
	prometheus.Registerer
	text string
}

func (d *declared) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		descriptions := make(chan *prometheus.Desc, 100)
		collector.Describe(descriptions)
		close(descriptions)
		for description := range descriptions {
			d.text += description.String() + "\n"
		}
	}
}

func TestEveryMetricIsDocumented(t *testing.T) {
	var metrics declared
	monitor.NewMetrics(&metrics)
	want, got := captures(`fqName: "(\w+)"`, metrics.text), captures("^\\| `(tidemark_\\w+)`", clitest.Read(t, "docs/metrics.md"))
	if !slices.Equal(got, want) {
		t.Fatalf("docs/metrics.md lists\n%v\nand the exporter has\n%v", got, want)
	}
}
