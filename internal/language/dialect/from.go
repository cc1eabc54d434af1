package dialect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/pkg/operator"
)

// AsOfNow begins the alias of a table that is joined for system_time as of now(). Over bounded tables that means nothing more.
const AsOfNow = operator.HiddenPrefix + "now "

// source is a translated FROM clause.
type source struct {
	sql     string
	columns []column
}

func (r *rewriter) source(n node, s *scope) source {
	defer r.enter(n)()
	var made source
	switch kind, alias, names := n.Text("type"), n.Alias(), n.Texts("column_name_alias"); kind {
	case "EMPTY":
	case "BASE_TABLE":
		table := r.table(tableName(n), s)
		made = r.aliased(table, cmp.Or(alias, n.Table()), names)
	case "SUBQUERY":
		made = r.subquery(r.query(n.Child("subquery").Child("node"), s), alias, names)
	case "EXPRESSION_LIST":
		made = r.values(n, s)
	case "TABLE_FUNCTION":
		made = r.tableFunction(n, s)
	case "JOIN":
		made = r.join(n, s)
	case "PIVOT":
		made = r.subquery(r.pivot(n, s), alias, names)
	default:
		r.Failf("this cannot stand in a FROM clause; !desc shows a table's columns")
	}
	if options := n.Child("sample"); options != nil && !options.Bool("is_percentage") {
		return r.extend(made, " limit "+sampleSize(options))
	}
	made.sql += clause(" tablesample ", sample(n.Child("sample")))
	return made
}

func (r *rewriter) table(name string, s *scope) relation {
	for ; s != nil; s = s.outer {
		if own, ok := s.tables[strings.ToLower(name)]; ok {
			return own
		}
	}
	table, ok := r.names.Tables[strings.ToLower(name)]
	if !ok {
		r.Failf("unknown table %s; %s", name, operator.Suggest(name, slices.Sorted(maps.Keys(r.names.Tables))))
	}
	r.read[name] = table
	return relation{operator.Ident(table.Relation), table.outputs()}
}

// aliased makes a source of anything that can stand before AS.
func (r *rewriter) aliased(table relation, alias string, names []string) source {
	alias, asOfNow := strings.CutPrefix(alias, respell.AsOfNow)
	ident := operator.Ident(alias)
	if asOfNow {
		ident = operator.Ident(AsOfNow + alias)
	} else if alias == "" {
		ident = r.newName()
	}
	r.qualifiers[strings.ToLower(alias)] = true
	return source{table.sql + " as " + ident, expr.Map(r.renamed(table.outputs, names), func(o output) column {
		return column{table: alias, name: o.name, value: expr.New(ident+"."+operator.Ident(o.ident), "", expr.Variable).Like(o.value)}
	})}
}

func (r *rewriter) subquery(query relation, alias string, names []string) source {
	query.sql = "(" + query.sql + ")"
	return r.aliased(query, alias, names)
}

func (from source) outputs() []output {
	return distinguish(expr.Map(from.columns, func(c column) output { return output{name: c.name, value: c.value} }))
}

// extend puts a source in a subquery, with more columns and clauses. The user's names for the old columns stay.
func (r *rewriter) extend(from source, clauses string, more ...column) source {
	from.columns = slices.Concat(from.columns, more)
	outputs := from.outputs()
	made := r.subquery(relation{"select " + selectList(outputs) + clause(" from ", from.sql) + clauses, outputs}, "", nil)
	for i, c := range from.columns {
		made.columns[i].table, made.columns[i].shadowed, made.columns[i].sorted = c.table, c.shadowed, c.sorted
	}
	return made
}

func (r *rewriter) values(n node, s *scope) source {
	lists, _ := n["values"].([]any)
	rows := expr.Map(lists, func(row any) []value { return r.expressions(flatten([]any{row}), s) })
	outputs := make([]output, len(rows[0]))
	for i := range outputs {
		cells := expr.Map(rows, func(row []value) value {
			if len(row) != len(outputs) {
				r.Failf("the rows of VALUES have %d and %d columns; they need the same number", len(outputs), len(row))
			}
			return row[i]
		})
		common, span := expr.Common(cells), expr.CommonSpan(cells...)
		if common == "" {
			_, common = r.Unify(cells...)
		}
		for _, row := range rows {
			if needsCast(row[i], common) {
				row[i] = r.Cast(row[i], common)
			}
		}
		name := "col" + strconv.Itoa(i+1)
		outputs[i] = output{name, name, cells[0].Typed(common).Spanning(span)}
	}
	spelled := expr.Map(rows, func(row []value) string { return "(" + expr.Join(row, ", ") + ")" })
	made := r.subquery(relation{"values " + strings.Join(spelled, ", "), outputs}, "", nil)
	made.sql += "(" + strings.Join(expr.Map(outputs, func(o output) string { return o.ident }), ", ") + ")"
	return made
}

func (r *rewriter) tableFunction(n node, s *scope) source {
	call, alias, names := n.Child("function"), n.Alias(), n.Texts("column_name_alias")
	if r.isGenerator(call) {
		outputs := named(r.inPlace(r.generator(call, s), names))
		return r.subquery(relation{"select " + selectList(outputs), outputs}, alias, nil)
	}
	name, given := functionName(call), r.expressions(arguments(call), s)
	if name == "range" && len(given) > 0 && given[0].Is(expr.Numeric|expr.String) {
		given = expr.Map(given[:min(len(given), 3)], func(e value) value { // the fourth is a number of partitions
			if e.Is(expr.Integral) {
				return e
			}
			return r.Cast(e, operator.BigInt)
		})
		if len(names) == 0 {
			names = []string{"id"}
		}
	}
	spell := func(sql []string) string {
		text := operator.Ident(name) + "(" + strings.Join(labelled(call, sql), ", ") + ")"
		if n.Text("with_ordinality") == "WITH_ORDINALITY" {
			text += " with ordinality"
		}
		return text
	}
	standIns, table := expr.StandIns(given)
	schema := r.Describe("select f.* from " + table + ", " + spell(standIns) + " as f")
	made := r.aliased(relation{spell(expr.Map(given, func(e value) string { return e.SQL })), outputsOf(schema)}, cmp.Or(alias, name), names)
	made.sql += "(" + schema.List() + ")"
	return made
}

func sampleSize(options node) string { return fmt.Sprint(options.Child("sample_size")["value"]) }

func sample(options node) string {
	if options == nil {
		return ""
	}
	unit := "rows"
	if options.Bool("is_percentage") {
		unit = "percent"
	}
	sql := fmt.Sprintf("%s(%s %s)", strings.ToLower(options.Text("method")), sampleSize(options), unit)
	if options.Bool("repeatable") {
		sql += fmt.Sprintf(" repeatable (%d)", options.Int("seed"))
	}
	return sql
}

func (r *rewriter) join(n node, outer *scope) source {
	left, side := r.source(n.Child("left"), outer), n.Child("right")
	beside := &scope{outer: outer, columns: left.columns}
	if isView(n) {
		return r.lateralView(side, left, beside)
	}
	right := r.source(side, beside)
	if side.Text("type") == "JOIN" && !isView(side) {
		right.sql = "(" + right.sql + ")"
	}
	kind, method := strings.ToLower(n.Text("join_type")), strings.ToLower(n.Text("ref_type"))
	columns, condition := slices.Concat(left.columns, right.columns), ""
	switch keys := n.Texts("using_columns"); {
	case method == "cross", method == "positional":
		return source{left.sql + " " + method + " join " + right.sql, columns}
	case method != "regular" && method != "natural" && method != "asof":
		r.Failf("a %s join is not supported", method)
	case method == "natural":
		columns, condition = r.using(commonNames(left, right), left, right, n)
	case len(keys) > 0:
		columns, condition = r.using(keys, left, right, n)
	default:
		condition = r.optional(n.Child("condition"), &scope{outer: outer, columns: columns})
	}
	if kind == "semi" || kind == "anti" {
		columns = columns[:len(columns)-len(right.columns)]
	}
	if method == "asof" {
		kind = "asof " + kind
	}
	return source{left.sql + " " + kind + " join " + right.sql + " on " + condition, columns}
}

func isView(join node) bool { return isViewCall(join.Child("right").Child("function")) }

func isViewCall(call node) bool { return call.Function() == respell.Mark+"view" }

func commonNames(left, right source) (names []string) {
	for _, c := range (&scope{columns: left.columns}).columnsOf("") {
		if len((&scope{columns: right.columns}).matching("", c.name)) > 0 {
			names = append(names, c.name)
		}
	}
	return names
}

// using joins on columns of one name. Each key comes first, once.
func (r *rewriter) using(keys []string, left, right source, n node) (columns []column, condition string) {
	sides := slices.Concat(left.columns, right.columns)
	tests := []string{"true"}
	for i, key := range keys {
		a, b := r.column([]string{key}, &scope{columns: left.columns}), r.column([]string{key}, &scope{columns: right.columns})
		comparison := "="
		if n.Text("ref_type") == "ASOF" && i == len(keys)-1 {
			comparison = ">="
		}
		tests = append(tests[:i], r.builtin(comparison, a, b).SQL)
		merged := column{name: key, value: a}
		switch n.Text("join_type") {
		case "RIGHT":
			merged.value = b
		case "FULL":
			merged.value = r.builtin("coalesce", a, b)
		}
		for j := range slices.Backward(sides) {
			if strings.EqualFold(sides[j].name, key) {
				sides[j].shadowed, merged.name = true, sides[j].name
			}
		}
		columns = append(columns, merged)
	}
	return append(columns, sides...), strings.Join(tests, " and ")
}
