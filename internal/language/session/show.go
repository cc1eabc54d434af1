package session

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

const showForm = "tables|jobs|et|functions|datasources|commands|version|et/params/NAME|datasources/params/NAME"

func (r *run) show(s *script.Command) (*catalog.Definition, error) {
	path := strings.Split(s.Arguments[0].String(), "/")
	schema := texts("name")
	var rows [][]string
	var err error
	switch topic := strings.ToLower(path[0]); topic {
	case "tables":
		rows = column(slices.DeleteFunc(r.frame.Tables.List(), func(name string) bool { return name == oneRow }))
	case "jobs":
		rows = column(r.jobs())
	case "functions":
		rows, err = r.functionNames()
	case "version":
		schema, rows = texts("name", "version"), [][]string{{"tidemark", r.Version}}
	case "commands":
		for _, name := range slices.Sorted(maps.Keys(commands())) {
			schema, rows = texts("name", "doc"), append(rows, []string{name, commands()[name].form + ";"})
		}
	case "et", "datasources", "formats":
		specs := slices.DeleteFunc(slices.Clone(r.Registry), func(spec *operator.Spec) bool {
			isFormat := spec.Verb == operator.Load || spec.Verb == operator.Save
			return isFormat == (topic == "et") || strings.HasPrefix(spec.Name, operator.HiddenPrefix)
		})
		if len(path) == 1 {
			schema, rows = texts("name", "statements", "doc"), operatorRows(specs)
		} else {
			schema = texts("name", "statement", "default", "doc")
			rows, err = optionRows(specs, path[len(path)-1])
		}
	default:
		err = fmt.Errorf("cannot show %q; %s", s.Arguments[0], operator.Suggest(topic, strings.Split(showForm, "|")))
	}
	if err != nil {
		return nil, s.Arguments[0].Errorf("%w", err)
	}
	return literal("show", s.Start(), schema, rows), nil
}

// column makes a row of each name.
func column(names []string) [][]string { return slices.Collect(slices.Chunk(names, 1)) }

func (r *run) functionNames() ([][]string, error) {
	names := slices.Collect(maps.Keys(r.frame.functions))
	var name string
	err := r.Env.DB.Each(r.ctx, `select distinct function_name from duckdb_functions()
		where internal and function_type in ('scalar', 'aggregate', 'macro', 'window') and function_name similar to '[a-z]\w*'`,
		[]any{&name}, func() error {
			names = append(names, name)
			return nil
		})
	slices.Sort(names)
	return column(slices.Compact(names)), err
}

func operatorRows(specs []*operator.Spec) [][]string {
	byName := map[string][]string{}
	for _, spec := range specs {
		if row := byName[spec.Name]; row != nil {
			row[1] += ", " + string(spec.Verb)
		} else {
			byName[spec.Name] = []string{spec.Name, string(spec.Verb), spec.Help}
		}
	}
	return slices.SortedFunc(maps.Values(byName), slices.Compare)
}

func optionRows(specs []*operator.Spec, name string) ([][]string, error) {
	var rows [][]string
	var names []string
	for _, spec := range specs {
		names = append(names, spec.Name)
		if strings.EqualFold(spec.Name, name) {
			for _, option := range WithStatementOptions(spec).Options {
				rows = append(rows, []string{option.Name, string(spec.Verb), option.Default, option.Help})
			}
		}
	}
	if rows == nil {
		slices.Sort(names)
		return nil, fmt.Errorf("there is no %s; %s", name, operator.Suggest(name, slices.Compact(names)))
	}
	return rows, nil
}
