package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/pkg/operator"
)

// table is a definition as the notebook shows it. The list has inputs before those that read them.
type table struct {
	Name string `json:"name"`
	// Names has those that mean the table now. One that was redefined has none.
	Names  []string `json:"names,omitempty"`
	Does   string   `json:"does"`
	Stream bool     `json:"stream,omitempty"`
	// Inputs are places in the list.
	Inputs []int `json:"inputs,omitempty"`
}

// describeTables opens no file. It shows no options, as they may hold secrets.
func describeTables(s *session.Session) []table {
	var tables []table
	places := map[*catalog.Definition]int{}
	var add func(*catalog.Definition) int
	add = func(d *catalog.Definition) int {
		if place, ok := places[d]; ok {
			return place
		}
		t := table{Name: d.Name, Does: does(d), Stream: len(d.Inputs) == 0 && d.Unbounded()}
		for _, input := range d.Inputs {
			place := add(input)
			t.Inputs, t.Stream = append(t.Inputs, place), t.Stream || tables[place].Stream
		}
		places[d], tables = len(tables), append(tables, t)
		return places[d]
	}
	for name, d := range s.Definitions() {
		place := add(d)
		tables[place].Names = append(tables[place].Names, name)
	}
	return tables
}

func does(d *catalog.Definition) string {
	switch {
	case d.Rows != nil:
		return "rows in memory"
	case d.Query != nil:
		return fmt.Sprintf("%.300s", strings.Join(strings.Fields(d.Text.String()), " "))
	case d.Spec == nil:
		return "with an event time"
	case strings.HasPrefix(d.Spec.Name, operator.HiddenPrefix) && len(d.Inputs) > 0: // a part of its input's statement
		return does(d.Inputs[0])
	case d.Node.Path == "":
		return fmt.Sprintf("%s %s", d.Spec.Verb, d.Spec.Name)
	}
	return fmt.Sprintf("%s %s.`%s`", d.Spec.Verb, d.Spec.Name, d.Node.Path)
}

func listTables(r *request) error {
	r.user.mu.Lock()
	tables := append([]table{}, r.user.tables...)
	r.user.mu.Unlock()
	return r.reply(tables, nil)
}

// listColumns may read the table's sources, so it is a job.
func listColumns(r *request) error {
	var schema operator.Schema
	j := &job{printer: r.user.newPrinter(0, func(event) {})}
	j.instead = func(ctx context.Context, w *workspace) (err error) {
		schema, err = w.session.Columns(ctx, r.text("table"))
		return err
	}
	j.Timeout = -1
	end, err := r.user.accept(r.Context(), j)
	if err != nil {
		return err
	}
	defer end()
	err = j.run()
	return r.reply(columnsOf(schema), err)
}

// language lists the operators and their options, for completion.
func language(r *request) error {
	type option struct {
		Name string `json:"name"`
		Help string `json:"help"`
	}
	type entry struct {
		Verb    operator.Verb `json:"verb"`
		Name    string        `json:"name"`
		Help    string        `json:"help"`
		Options []option      `json:"options"`
	}
	var entries []entry
	for _, spec := range r.user.server.Registry {
		e := entry{spec.Verb, spec.Name, spec.Help, []option{}}
		for _, o := range session.WithStatementOptions(spec).Options {
			e.Options = append(e.Options, option{o.Name, o.Help})
		}
		if !strings.HasPrefix(spec.Name, operator.HiddenPrefix) {
			entries = append(entries, e)
		}
	}
	return r.reply(entries, nil)
}
