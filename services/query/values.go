package query

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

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
	return "(select " + columns + " from (select unnest(" + operator.Literal(string(encoded)) + "::json::varchar[][]) as cells))"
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
