package dialect_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

func TestVetSeesEachTableFunction(t *testing.T) {
	w := newWorld(t)
	var seen []string
	w.translator.Vet = func(call sqltree.Node) error {
		if seen = append(seen, call.Text("function_name")); call.Text("function_name") == "read_csv" {
			return errors.New("no files here")
		}
		return nil
	}
	for _, line := range []string{
		"select count(*) from range(2), explode(array(1)) lateral view explode(array(1)) v => 2",
		"select (select 1 from read_csv('x')) => error at read_csv: no files here",
	} {
		if fault := w.check(t, line); fault != "" {
			t.Errorf("%s: %s", line, fault)
		}
	}
	if !slices.Equal(seen, []string{"range", "read_csv"}) {
		t.Errorf("saw %v", seen)
	}
}

func TestTablesBeginsWithTheMainOne(t *testing.T) {
	const sql = "with a as (from x), b as (from y) select (select 1 from z) from b join a"
	query, err := newWorld(t).translator.Parse(t.Context(), sql)
	must(t, err)
	if got, want := query.Tables(), []dialect.Reference{{Name: "y", Offset: 31}, {Name: "x", Offset: 16}, {Name: "z", Offset: 56}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFunctionsOfTheScopeWin(t *testing.T) {
	w := newWorld(t)
	w.scope.Functions = map[string]dialect.Function{
		"upper":  func(arguments []string) (string, error) { return arguments[0] + " * 2", nil },
		"refuse": func([]string) (string, error) { return "", errors.New("not here") },
	}
	for _, line := range []string{"UPPER(i + 1) / 4 => 4", "1, refuse(unknown) => error at refuse: not here"} {
		if fault := w.check(t, line); fault != "" {
			t.Errorf("%s: %s", line, fault)
		}
	}
}

func TestAnIntervalKeepsItsFieldsInALaterQuery(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first, err := w.translate(t, "select day - date'2024-02-20' as Gap from one")
	must(t, err)
	_, err = w.db.Exec(t.Context(), "create table gaps as "+first.SQL)
	must(t, err)
	w.scope.Tables["gaps"] = dialect.Table{Relation: "gaps", Schema: first.Schema, Spans: first.Spans}
	if fault := w.check(t, `select int(gap), date'2024-01-01' + gap from gaps => 9, "2024-01-10"`); fault != "" {
		t.Error(fault)
	}
}
