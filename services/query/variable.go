package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// largestVariable is in bytes. Variables travel with every commit and trigger.
const largestVariable = 64 << 10

var addVariable = &operator.Spec{
	Verb: operator.Run, Name: "AddWaterMarkVariable",
	Help: "Gives each mark variables, which `getWMV('name')` reads downstream. They keep their type, and are stored once a mark.",
	OtherOptions: &operator.Option{
		Name: "name", Kind: operator.Expression,
		Help: "A variable of that name: an expression over the mark's first row, or an aggregate over all of it. At most 64 KiB.",
	},
	Plan: planVariables,
	Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
		return variableAdder{node, slices.Sorted(maps.Keys(node.Expressions))}, nil
	},
}

func planVariables(_ context.Context, _ *operator.Env, node *operator.Node) error {
	if err := node.Inputs[0].NeedMarks(); err != nil {
		return err
	}
	if len(node.Expressions) == 0 {
		return errors.New(`AddWaterMarkVariable needs a variable to add: where name="SQL expression"`)
	}
	variables := slices.Clone(node.Output.Variables)
	for _, name := range slices.Sorted(maps.Keys(node.Expressions)) {
		variables = slices.DeleteFunc(variables, func(c operator.Column) bool { return c.Name == name })
		variables = append(variables, operator.Column{Name: name, Type: node.Expressions[name].Type})
	}
	node.Output.Variables = variables
	return nil
}

type variableAdder struct {
	node  *operator.Node
	names []string
}

func (o variableAdder) Step(ctx context.Context, s *operator.Step) error {
	in := s.In[0]
	index := map[int64]int{}
	var good []watermark.Mark
	for i, mark := range in.Marks {
		index[mark.Number] = i
		if mark.Status == watermark.OK {
			good = append(good, mark)
		}
	}
	if len(good) == 0 {
		return nil
	}
	var failed []int64
	reject := func(mark int64, reason operator.Reason, why error) error {
		failed = append(failed, mark)
		return s.RejectMark(ctx, mark, marksBetween(in.Rows, mark, mark), reason, why)
	}
	var oversized []int64
	err := batch.Bisect(0, len(good), func(first, end int) error {
		return o.evaluate(ctx, s, good[first:end], func(mark int64, values map[string]any) {
			if tooLarge(values) {
				oversized = append(oversized, mark)
				return
			}
			variables := map[string]any{}
			maps.Copy(variables, in.Marks[index[mark]].Variables)
			maps.Copy(variables, values)
			s.Out.Marks[index[mark]].Variables = variables
		})
	}, func(i int, why error) error {
		if batch.IsOutOfMemory(why) {
			return why
		}
		return reject(good[i].Number, operator.FailedSQL, why)
	})
	for _, mark := range oversized {
		err = errors.Join(err, reject(mark, operator.TooLarge, errors.New("a variable takes more than 64 KiB; keep it in a column")))
	}
	if err != nil {
		return err
	}
	if len(failed) == 0 {
		return s.Pass(ctx)
	}
	_, err = s.Emit(ctx, batch.WithoutMarks(in.Rows, failed))
	return err
}

// evaluate works out the variables of some marks, in one query.
func (o variableAdder) evaluate(ctx context.Context, s *operator.Step, marks []watermark.Mark, found func(int64, map[string]any)) error {
	rows := "(" + batch.OptimizerBarrier(marksBetween(s.In[0].Rows, marks[0].Number, marks[len(marks)-1].Number)) + ")"
	var number int64
	values := make([]any, len(o.names))
	list, into := NumberColumn, []any{&number}
	from := marksRelation(marks, o.node.Inputs[0].Variables)
	join := fmt.Sprintf(" left join (from %[1]s where %[2]s in (select min(%[2]s) from %[1]s group by %[3]s)) on %[3]s = %[4]s",
		rows, operator.RowColumn, operator.MarkColumn, NumberColumn)
	for i, name := range o.names {
		expression := o.node.Expressions[name]
		text := "(" + expression.Text + ")"
		if expression.Aggregate {
			text = fmt.Sprintf("(select %s from %s where %s = %s)", expression.Text, rows, operator.MarkColumn, NumberColumn)
		} else {
			from, join = from+join, ""
		}
		list, into = list+", "+asVariable(text, expression.Type), append(into, &values[i])
	}
	return s.DB.Each(ctx, "select "+list+" from "+from, into, func() error {
		named := make(map[string]any, len(values))
		for i, name := range o.names {
			named[name] = scanned(values[i])
		}
		found(number, named)
		return nil
	})
}

func tooLarge(values map[string]any) bool {
	for _, value := range values {
		text, _ := value.(string)
		binary, _ := value.([]byte)
		if len(text)+len(binary) > largestVariable {
			return true
		}
	}
	return false
}

// The tables from which SQL reads marks. Each has NumberColumn, and a VariableColumn for each variable.
const (
	// MarksTable has every mark of the step.
	MarksTable = operator.HiddenPrefix + "marks"
	// CurrentTable has the one mark that the SQL runs for.
	CurrentTable = operator.HiddenPrefix + "current"
	NumberColumn = operator.HiddenPrefix + "number"
)

// VariableColumn names the column of the variable at that place in [operator.Table.Variables].
func VariableColumn(i int) string { return operator.HiddenPrefix + "variable_" + strconv.Itoa(i) }

// Inline stands for a column of CurrentTable where no subquery may. It is replaced before the SQL runs.
func Inline(column string) string { return operator.Ident(column + " inline") }

// marksRelation is a relation of marks and their typed variables.
func marksRelation(marks []watermark.Mark, variables operator.Schema) string {
	rows := make([][]*string, len(marks))
	for i, mark := range marks {
		rows[i] = append(make([]*string, 0, 1+len(variables)), asText(mark.Number))
		for _, variable := range variables {
			rows[i] = append(rows[i], asText(mark.Variables[variable.Name]))
		}
	}
	columns := "cells[1]::bigint as " + NumberColumn
	for i, variable := range variables {
		columns += ", " + fromText(fmt.Sprintf("cells[%d]", i+2), variable.Type) + " as " + VariableColumn(i)
	}
	// One JSON literal parses far faster than as many rows of VALUES.
	encoded, _ := json.Marshal(rows) // text always encodes
	// Text with a quote in it would be planned each time.
	text := batch.VaryingText(strings.ReplaceAll(string(encoded), "'", `\u0027`))
	return "(select " + columns + " from (select unnest(" + text + "::json::varchar[][]) as cells))"
}

// fromText is SQL that turns what asText gave back into a value.
func fromText(text string, t operator.Type) string {
	if t.IsNested() && fitsJSON(t) {
		text += "::json"
	}
	return text + "::" + string(t)
}

// fitsJSON says whether a value comes back from JSON, which has no bytes, and only text for keys.
func fitsJSON(t operator.Type) bool {
	if element, ok := t.Element(); ok {
		return fitsJSON(element)
	}
	if key, value, ok := t.Entry(); ok {
		return !key.IsNested() && fitsJSON(key) && fitsJSON(value)
	}
	fields, _ := t.Fields()
	return t != operator.Binary && !slices.ContainsFunc(fields, func(f operator.Column) bool { return !fitsJSON(f.Type) })
}

// asText spells a variable's value so that DuckDB's cast gives it back.
func asText(value any) *string {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return &value
	case time.Time:
		return new(value.UTC().Format("2006-01-02 15:04:05.999999+00"))
	case []byte:
		var escaped strings.Builder
		for _, b := range value {
			fmt.Fprintf(&escaped, `\x%02X`, b)
		}
		return new(escaped.String())
	}
	return new(fmt.Sprint(value))
}

// asVariable is SQL that gives a value in the form that [watermark.Mark] promises.
func asVariable(expression string, t operator.Type) string {
	switch {
	case t == operator.Boolean || t == operator.Binary || t == operator.Timestamp || t == operator.Double:
		return expression
	case t == operator.Float:
		return expression + "::varchar::double"
	case t.IsInteger() && t != "UHUGEINT":
		return expression + "::hugeint"
	case t.IsNested() && fitsJSON(t):
		return "to_json(" + expression + ")::varchar"
	}
	return expression + "::varchar"
}

// scanned finishes what asVariable began.
func scanned(value any) any {
	if integer, ok := value.(*big.Int); ok {
		if integer.IsInt64() {
			return integer.Int64()
		}
		return integer.String()
	}
	return value
}
