package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// column is a name that an expression can read.
type column struct {
	table, name string // as the user knows them
	value       value
	// shadowed columns answer only to table.name: both sides' keys of a join with USING.
	shadowed bool
	// sorted says that its maps have their entries in order.
	sorted bool
}

// output is a column that a query gives.
type output struct {
	name string
	// ident is the name in the SQL, which differs where two outputs have one name.
	ident string
	value value
}

// relation is a translated query.
type relation struct {
	sql     string
	outputs []output
}

// scope is the names in reach of an expression.
type scope struct {
	outer   *scope
	columns []column
	// aliases are the outputs of the select so far. They lose to columns, except in HAVING and ORDER BY.
	aliases      []output
	aliasesFirst bool
	aggregated   bool                // inside an aggregate's arguments
	tables       map[string]relation // common table expressions, with their names as their SQL
	keys         []node              // of GROUP BY
	window       *column             // what window(…) or session_window(…) stands for
	filter       string              // a condition for every aggregate, in a pivot
	picked       *column             // what columns(…) stands for
	generated    []column            // what the select's generators make; they lose to columns and aliases
	mapKeys      map[string]value    // the keys of GROUP BY that hold maps, as they are grouped by, by their SQL
	reached      *bool               // is set when a subquery reads this scope, or one outside it
}

func (s *scope) with(change func(*scope)) *scope {
	copied := *s
	change(&copied)
	return &copied
}

// asKey is e as it is grouped by, if it is a key that holds maps.
func (s *scope) asKey(e value) value {
	for ; s != nil; s = s.outer {
		if key, ok := s.mapKeys[e.SQL]; ok && !s.aggregated {
			return key.Named(e.Name)
		}
	}
	return e
}

func (s *scope) alias(name string) (output, bool) {
	i := slices.IndexFunc(s.aliases, func(o output) bool { return strings.EqualFold(o.name, name) })
	if i < 0 {
		return output{}, false
	}
	return s.aliases[i], true
}

// matching is the columns with a name, of one table or of any.
func (s *scope) matching(table, name string) (found []column) {
	for _, c := range s.columns {
		if strings.EqualFold(c.name, name) && (table == "" && !c.shadowed || table != "" && strings.EqualFold(c.table, table)) {
			found = append(found, c)
		}
	}
	return found
}

// columnsOf is the columns of one table, or those that * stands for.
func (s *scope) columnsOf(table string) []column {
	return slices.DeleteFunc(slices.Clone(s.columns), func(c column) bool {
		return table == "" && c.shadowed || table != "" && !strings.EqualFold(c.table, table)
	})
}

// find resolves the start of a dotted name, and returns the rest, which are fields.
func (r *rewriter) find(path []string, s *scope) (found value, fields []string, ok bool) {
	for ; s != nil; s = s.outer {
		if s.reached != nil {
			*s.reached = true
		}
		alias, isAlias := s.alias(path[0])
		if isAlias && s.aliasesFirst && !s.aggregated && (len(path) == 1 || alias.value.Is(expr.Nested)) {
			return alias.reuse(), path[1:], true
		}
		if len(path) > 1 {
			if c, ok := r.only(s.matching(path[0], path[1]), s); ok {
				return c.value.Named(path[1]), path[2:], true
			}
		}
		if c, ok := r.only(s.matching("", path[0]), s); ok {
			return c.value.Named(path[0]), path[1:], true
		}
		if isAlias {
			return alias.reuse(), path[1:], true
		}
		if c, ok := r.only((&scope{columns: s.generated}).matching("", path[0]), s); ok {
			return c.value.Named(path[0]), path[1:], true
		}
	}
	return value{}, nil, false
}

// reuse is an output, read by a later expression of its select.
func (o output) reuse() value {
	const mostCopied = 2000 // aliases that each use the one before twice would double
	if o.value.Traits&expr.Once != 0 || len(o.value.Unguarded().SQL) > mostCopied {
		return expr.New(operator.Ident(o.ident), "", o.value.Traits).Like(o.value).Named(o.name)
	}
	return o.value.Named(o.name)
}

func (r *rewriter) only(candidates []column, s *scope) (column, bool) {
	if len(candidates) == 0 {
		return column{}, false
	}
	if len(candidates) > 1 {
		names := expr.Map(candidates, func(c column) string { return strings.TrimPrefix(c.table+"."+c.name, ".") })
		if names[0] != names[1] {
			r.Failf("column %s is ambiguous; write %s", candidates[0].name, strings.Join(names, " or "))
		}
	}
	name := strings.ToLower(candidates[0].name)
	if _, seen := r.uses[name]; !seen && !s.aggregated {
		r.uses[name] = r.Site.Offset
	}
	return candidates[0], true
}

// bareFunctions may be called without parentheses.
var bareFunctions = []string{"current_date", "current_time", "current_timestamp", "localtimestamp", "current_user", "session_user", "user", "current_catalog", "current_schema"}

func (r *rewriter) column(path []string, s *scope) value {
	found, fields, ok := r.find(path, s)
	switch name := strings.ToLower(strings.Join(path, ".")); {
	case ok:
	case slices.Contains(bareFunctions, name):
		return r.apply(&builtin.Call{Name: name}, nil)
	case name == "grouping__id":
		return r.grouping(s.keys, s, operator.BigInt)
	case len(path) == 1 && len(s.columnsOf(name)) > 0:
		return r.Struct(expr.Map(s.columnsOf(name), func(c column) value { return c.value.Named(c.name) })...)
	default:
		r.unknownColumn(path, s)
	}
	for _, field := range fields {
		found = r.member(s.asKey(found), field)
	}
	return found
}

func (r *rewriter) member(e value, name string) value {
	return (&builtin.Call{Builder: r.Builder, Catalog: r.catalog}).Member(e, name).From(e)
}

func (r *rewriter) unknownColumn(path []string, s *scope) {
	var known []string
	for ; s != nil; s = s.outer {
		for _, c := range s.columns {
			if len(path) > 1 && c.table != "" {
				known = append(known, c.table+"."+c.name)
			} else if !c.shadowed {
				known = append(known, c.name)
			}
		}
	}
	name := strings.Join(path, ".")
	r.Failf("unknown column %s; %s", name, operator.Suggest(name, known))
}

// distinguish gives each output an identifier of its own: the second v is v_1.
func distinguish(outputs []output) []output {
	names := expr.Namer{}
	for i := range outputs {
		outputs[i].ident = names.Take(outputs[i].name)
	}
	return outputs
}

func selectList(outputs []output) string {
	return strings.Join(expr.Map(outputs, func(o output) string { return o.value.SQL + " as " + operator.Ident(o.ident) }), ", ")
}

func outputsOf(schema operator.Schema) []output {
	return expr.Map(schema, func(c operator.Column) output { return output{c.Name, c.Name, expr.Null().Typed(c.Type)} })
}
