package planner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// placeholder stands for a mark's number (0) or its nth variable, until it is known how the select runs.
const placeholder = operator.HiddenPrefix + "of_mark"

var (
	quotedName = regexp.MustCompile(`^\(*'((?:[^']|'')*)'\)*$`)
	bareName   = regexp.MustCompile(`^\(*(?:"[^"]*"|\w+)\)*$`)
)

// markFunctions are currentMark() and getWMV() over a table with those marks.
func markFunctions(marked operator.Table, name string) map[string]dialect.Function {
	marked.Name = name
	return map[string]dialect.Function{
		"currentmark": func(arguments []string) (string, error) {
			if len(arguments) > 0 {
				return "", errors.New("currentMark() takes no arguments")
			}
			return "cast(" + placeholder + "(0) as bigint)", marked.NeedMarks()
		},
		"getwmv": func(arguments []string) (string, error) {
			if err := marked.NeedMarks(); err != nil {
				return "", err
			}
			if len(arguments) != 1 {
				return "", errors.New("getWMV takes the name of a variable: getWMV('name')")
			}
			return readVariable(marked, arguments[0])
		},
	}
}

func readVariable(marked operator.Table, argument string) (string, error) {
	call := func(i int) string {
		return fmt.Sprintf("cast(%s(%d) as %s)", placeholder, i+1, marked.Variables[i].Type)
	}
	if quoted := quotedName.FindStringSubmatch(argument); quoted != nil {
		name := strings.ReplaceAll(quoted[1], "''", "'")
		if i := slices.Index(marked.Variables.Names(), name); i >= 0 {
			return call(i), nil
		}
		return "", fmt.Errorf("the variable %s is not set on table %s; set it with AddWaterMarkVariable, and do not clear it before here; %s",
			name, marked.Name, operator.Suggest(name, marked.Variables.Names()))
	}
	// A bare name is a column, which holds the variable's name.
	bare := strings.Trim(argument, `"()`)
	if _, isColumn := marked.Schema.Find(bare); !isColumn && bareName.MatchString(argument) {
		return "", fmt.Errorf("in getWMV(%s), %[1]s is a column, and table %s has none of that name; put a variable's name in quotes: getWMV('%[1]s')", bare, marked.Name)
	}
	if len(marked.Variables) == 0 {
		return "", fmt.Errorf("table %s has no variables; set them with AddWaterMarkVariable", marked.Name)
	}
	mixed := slices.ContainsFunc(marked.Variables, func(c operator.Column) bool { return c.Type != marked.Variables[0].Type })
	choice := "case " + argument + "::varchar"
	for i, variable := range marked.Variables {
		choice += " when " + operator.Literal(variable.Name) + " then " + call(i)
		if mixed {
			choice += "::varchar"
		}
	}
	return choice + " end", nil
}

// fillPlaceholders puts SQL in for a mark's number, and for a variable, whose column fills the %s.
func (b *builder) fillPlaceholders(ctx context.Context, tree sqltree.Node, number, variable string) (err error) {
	tree.Walk(func(n sqltree.Node) bool {
		if n.Function() != placeholder || err != nil {
			return err == nil
		}
		sql := number
		if i, _ := strconv.Atoi(n.Arguments()[0].Literal()); i > 0 {
			sql = fmt.Sprintf(variable, query.VariableColumn(i-1))
		}
		var filled sqltree.Node
		if filled, err = sqltree.ParseExpression(ctx, b.Env.DB, sql); err == nil {
			n.Become(filled.Named(n.Alias()))
		}
		return false
	})
	return err
}

// translateOptions turns the options that are SQL expressions into DuckDB's SQL over the first input.
func (b *builder) translateOptions(ctx context.Context, v *vertex, spec *operator.Spec) error {
	for _, name := range slices.Sorted(maps.Keys(v.Options)) {
		if option, _ := spec.Option(name); option.Kind != operator.Expression || len(v.Inputs) == 0 {
			continue
		}
		expression, err := b.expression(ctx, v.Inputs[0], v.def.Inputs[0].InferredText, v.Options[name])
		if err != nil && strings.ContainsAny(v.Options[name], `('"`) {
			return operator.BadOption(name, "in %s=%q: %v", name, v.Options[name], err)
		} else if err != nil {
			return operator.BadOption(name, "%s=%q is a SQL expression, in which text needs quotes of its own: %v", name, v.Options[name], err)
		}
		if v.Expressions == nil {
			v.Expressions = map[string]operator.SQL{}
		}
		v.Expressions[name] = expression
	}
	return nil
}

func (b *builder) expression(ctx context.Context, in operator.Table, inferred dialect.Inferred, text string) (sql operator.SQL, err error) {
	const relation, result = operator.HiddenPrefix + "input", operator.HiddenPrefix + "value"
	translator := b.Compiler.Translator()
	parsed, err := translator.Parse(ctx, "select ("+text+"\n) as "+result+" from input")
	if err != nil {
		return sql, err
	}
	if len(parsed.Tables()) != 1 {
		return sql, errors.New("it must be one value, of the columns of " + in.Name + "; join other tables to it in a select first")
	}
	if err := b.prepareDatabase(ctx); err != nil {
		return sql, err
	}
	translated, err := translator.Translate(ctx, parsed, dialect.Scope{
		Tables: map[string]dialect.Table{"input": {Relation: relation, Schema: in.Schema, Inferred: inferred}}, Functions: markFunctions(in, in.Name),
	})
	if err != nil {
		return sql, err
	}
	project, isSelect := logical.Lower(translated.Tree, nil, b.functions).(*logical.Project)
	if isSelect {
		_, isSelect = logical.From(project).(*logical.Scan) // a generator makes a subquery
	}
	if !isSelect || len(translated.Schema) != 1 || project.Items[0].FindHere(sqltree.IsUnnest) != nil {
		return sql, errors.New("it must be one value, of the columns of " + in.Name)
	}
	value := project.Items[0]
	if value.FindHere(sqltree.IsWindowCall) != nil {
		return sql, errors.New("a window function has a value for each row; leave out the over (…), and the aggregate takes in the whole mark")
	}
	for _, call := range value.FindHere(logical.LacksOrder) {
		if !call.IsDistinct() {
			call.OrderBy(operator.RowColumn)
		}
	}
	if err := b.fillPlaceholders(ctx, value, query.NumberColumn, "%s"); err != nil {
		return sql, err
	}
	printed, err := b.print(ctx, value.Unqualified("input"))
	return operator.SQL{Text: printed, Type: translated.Schema[0].Type, Aggregate: value.FindHere(b.functions.IsAggregate) != nil}, err
}
