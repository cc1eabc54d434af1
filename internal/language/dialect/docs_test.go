package dialect_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
)

func TestTheManualListsEveryFunction(t *testing.T) {
	const path = "../../../docs/spark-sql.md"
	page, err := os.ReadFile(path)
	must(t, err)
	row := func(title string, names []string) string {
		return "| " + title + " | `" + strings.Join(names, "` `") + "` |\n"
	}
	table := "| Family | Functions |\n|---|---|\n"
	for _, family := range builtin.Families() {
		table += row(family.Title, family.Names())
	}
	table += row("**Missing**", builtin.Missing)
	current := regexp.MustCompile(`\| Family \| Functions \|\n(\|.*\n)*`).ReplaceAllLiteralString(string(page), table)
	if *update {
		must(t, os.WriteFile(path, []byte(current), 0o644))
	} else if !strings.Contains(string(page), table) {
		t.Error("the table of functions is out of date; run this test with -update")
	}
}

func TestEveryFunctionHasACase(t *testing.T) {
	called := map[string]bool{}
	for _, m := range regexp.MustCompile(`(\w+)\(`).FindAllStringSubmatch(strings.Join(sampleQueries(t), "\n"), -1) {
		called[m[1]] = true
	}
	for _, name := range dialect.Functions() {
		if !called[name] {
			t.Errorf("no line of testdata calls %s", name)
		}
	}
	for _, name := range builtin.Missing {
		if builtin.Load()[name] != nil {
			t.Errorf("%s has a rule, and is listed as missing", name)
		}
	}
}
