package deploy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/serving/cli"
	"github.com/tidemark/tidemark/internal/testkit/clitest"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

// captures lists the first group of each match, sorted.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// scrape is the metrics of a worker whose flow has an event time and a changing table, without which some are absent.
func scrape(t *testing.T) (page string) {
	w := flowtest.New(t)
	w.Publish("in", `{"ts":"2020-01-01T00:00:00Z"}`)
	w.Submit("load jetstream.`in` where schema=\"ts timestamp\" and eventTime=\"ts\" as events;" +
		"select ts from events order by ts limit 1 as earliest; save append earliest as jetstream.`out` where mode='changes' and create='true';")
	address := freeport.Address()
	ctx, stop := context.WithCancel(t.Context())
	exited := make(chan int)
	go func() {
		exited <- cli.Run(ctx, []string{"worker", "--nats", w.Conn.URL(), "--http", address}, nil, io.Discard, t.Output())
	}()
	defer func() { stop(); <-exited }()
	w.Eventually("an event time", func() bool {
		response, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		page = string(body)
		return strings.Contains(page, "tidemark_event_time_lag_seconds{") && strings.Contains(page, "tidemark_held_rows{")
	})
	return page
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal([]byte(clitest.Read(t, "deploy/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		queries = append(queries, strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "1m"))
	}
	return queries
}

func TestTheDocsTheRulesAndTheDashboardUseWhatIsServed(t *testing.T) {
	page := scrape(t)
	documented := captures("^\\| `(tidemark_\\w+` \\| \\w+)", clitest.Read(t, "docs/metrics.md"))
	if served := captures(`^# TYPE (tidemark_.*)`, page); strings.ReplaceAll(fmt.Sprint(documented), "` |", "") != fmt.Sprint(served) {
		t.Errorf("docs/metrics.md lists\n%q\nand a worker serves\n%q", documented, served)
	}
	series, labels := captures(`^(\w+)[{ ]`, page), append(captures(`[{,](\w+)="`, page), "job", "instance")
	for _, path := range []string{"config/alerts.yml", "config/alerts.test.yml", "deploy/dashboard.json", "docs/metrics.md", "docs/alerts.md", "docs/sizing.md"} {
		text := clitest.Read(t, path)
		for _, name := range captures(`\b((?:tidemark|process)_\w+)`, text) {
			if !slices.Contains(series, name) && (filepath.Ext(path) != ".md" || !slices.Contains(series, name+"_count")) {
				t.Errorf("%s names %s, which is not served", path, name)
			}
		}
		grouped := strings.Join(captures(`\b(?:by|on) \(([\w, ]+)\)`, text), " ")
		for _, label := range slices.Concat(captures(`(\w+)`, grouped), captures(`\$labels\.(\w+)`, text), captures(`\{(\w+)=`, text)) {
			if !slices.Contains(labels, label) {
				t.Errorf("%s uses the label %s, which is not served", path, label)
			}
		}
	}
}

func TestEveryAlertIsTestedAndExplained(t *testing.T) {
	alerts := captures(`- alert: (\w+)`, clitest.Read(t, "config/alerts.yml"))
	tested, explained := captures(`^ +alertname: (\w+)`, clitest.Read(t, "config/alerts.test.yml")), captures(`^## (Tidemark\w+)`, clitest.Read(t, "docs/alerts.md"))
	if len(alerts) == 0 || !slices.Equal(alerts, tested) || !slices.Equal(alerts, explained) {
		t.Errorf("the alerts are %v; tested are %v, and docs/alerts.md has %v", alerts, tested, explained)
	}
}

func TestWithPromtool(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("TIDEMARK_CI") != "1" {
		t.Skip("it needs promtool, which comes with Prometheus")
	}
	// As rules, the dashboard's queries are parsed.
	rules, path := "groups:\n- name: dashboard\n  rules:\n", filepath.Join(t.TempDir(), "dashboard.yml")
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, query)
	}
	check(t, os.WriteFile(path, []byte(rules), 0o644))
	for _, arguments := range [][]string{{"test", "rules", "alerts.test.yml"}, {"check", "config", "prometheus.yml"}, {"check", "rules", path}} {
		command := exec.Command("promtool", arguments...)
		command.Dir = filepath.Join(clitest.Root(), "config")
		if out, err := command.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", arguments, err, out)
		}
	}
}
