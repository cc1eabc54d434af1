package builtin

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

func schemaOfCSV(c *Call) value {
	const comma = "\x1f" // for a separator of any length
	reader := csv.NewReader(strings.NewReader(strings.ReplaceAll(c.Constant(c.Args[0], "text"), c.separator(1), comma)))
	reader.Comma, reader.LazyQuotes = rune(comma[0]), true
	cells, err := reader.Read()
	if err != nil {
		cells = []string{""}
	}
	for i, cell := range cells {
		cells[i] = fmt.Sprintf("_c%d: %s", i, strings.ToUpper(c.typeOfCell(cell).Spark()))
	}
	return expr.Text("STRUCT<" + strings.Join(cells, ", ") + ">")
}

var dayAndTime = regexp.MustCompile(`^\d{4}-\d\d-\d\d[ T]\d`)

func (c *Call) typeOfCell(cell string) operator.Type {
	if _, err := strconv.ParseFloat(cell, 64); err == nil {
		if number := expr.Number(cell); !strings.ContainsAny(strings.ToLower(cell), ".en") {
			return number.Type()
		}
		return operator.Double
	}
	if _, err := time.Parse(time.DateOnly, cell); err == nil {
		return operator.Date
	}
	if strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false") {
		return operator.Boolean
	}
	if dayAndTime.MatchString(cell) {
		if _, valid := c.Evaluate(c.Cast(expr.Text(cell), operator.Timestamp)); valid {
			return operator.Timestamp
		}
	}
	return operator.String
}

func schemaOfJSON(c *Call) value {
	decoder := json.NewDecoder(strings.NewReader(c.Constant(c.Args[0], "text")))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		c.Failf("schema_of_json takes standard JSON: %v", err)
	}
	set := func(key string) bool {
		given, _ := c.option(1, key)
		return strings.EqualFold(given, "true")
	}
	return expr.Text(jsonTyper{set("primitivesAsString"), set("prefersDecimal")}.typeOfAll([]any{decoded}))
}

type jsonTyper struct{ primitivesAsString, prefersDecimal bool }

var bareField = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// typeOfAll spells the type that holds some decoded JSON values.
func (t jsonTyper) typeOfAll(values []any) string {
	sorts, members, number := map[string]bool{}, map[string][]any{}, operator.Void
	var elements []any
	for _, v := range values {
		switch v := v.(type) {
		case map[string]any:
			sorts["STRUCT"] = true
			for key, member := range v {
				members[key] = append(members[key], member)
			}
		case []any:
			sorts["ARRAY"], elements = true, append(elements, v...)
		case json.Number:
			sorts["NUMBER"], number = true, expr.Wider(number, t.typeOfNumber(string(v)))
		case bool:
			sorts["BOOLEAN"] = true
		case string:
			sorts["STRING"] = true
		}
	}
	switch found := strings.Join(slices.Sorted(maps.Keys(sorts)), " "); {
	case found == "STRUCT":
		return "STRUCT<" + strings.Join(expr.Map(slices.Sorted(maps.Keys(members)), func(key string) string {
			name := key
			if !bareField.MatchString(key) {
				name = "`" + strings.ReplaceAll(key, "`", "``") + "`"
			}
			return name + ": " + t.typeOfAll(members[key])
		}), ", ") + ">"
	case found == "ARRAY":
		return "ARRAY<" + t.typeOfAll(elements) + ">"
	case found == "BOOLEAN" && !t.primitivesAsString:
		return found
	case found == "NUMBER" && !t.primitivesAsString:
		return strings.ToUpper(number.Spark())
	}
	return "STRING"
}

func (t jsonTyper) typeOfNumber(digits string) operator.Type {
	switch number := expr.Number(digits); {
	case number.Is(expr.Integral):
		return operator.BigInt
	case t.prefersDecimal || !strings.Contains(digits, "."):
		return number.Type()
	}
	return operator.Double
}
