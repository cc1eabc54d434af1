package scripttest

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

const mostShown = 100

// diff lists the expected lines that no row matches and the rows that no line does, or is "".
func diff(path string, expected []string, rows []row, schema operator.Schema) string {
	unmatched := map[string][]row{}
	for _, r := range rows {
		value := canonical(r.json, schema)
		unmatched[value] = append(unmatched[value], r)
	}
	var changes []string
	for i, line := range expected {
		switch value := canonical(line, schema); {
		case strings.TrimSpace(line) == "":
		case value == "":
			changes = append(changes, fmt.Sprintf("-%s    (line %d is not one JSON object)", line, i+1))
		case len(unmatched[value]) > 0:
			unmatched[value] = unmatched[value][1:]
		default:
			changes = append(changes, "-"+line)
		}
	}
	for _, rows := range unmatched {
		for _, r := range rows {
			if r.note != "" {
				r.json += "    (" + r.note + ")"
			}
			changes = append(changes, "+"+r.json)
		}
	}
	if changes == nil {
		return ""
	}
	// A row that has changed then stands beside what it was.
	slices.SortFunc(changes, func(a, b string) int { return strings.Compare(a[1:], b[1:]) })
	if len(changes) > mostShown {
		changes = append(changes[:mostShown], fmt.Sprintf("… and %d more", len(changes)-mostShown))
	}
	return fmt.Sprintf("--- %s\n+++ what the script gave\n%s\n", path, strings.Join(changes, "\n"))
}

// canonical spells equal rows alike, whatever their spaces, order of keys and trailing zeros.
// It is "" for a line that is no object.
func canonical(line string, schema operator.Schema) string {
	var object map[string]any
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	if !json.Valid([]byte(line)) || decoder.Decode(&object) != nil || object == nil {
		return ""
	}
	for name, value := range object {
		column, _ := schema.Find(name)
		object[name] = respellNumbers(value, column.Type)
	}
	text, _ := json.Marshal(object) // it was decoded
	return string(text)
}

// respellNumbers rounds doubles to 12 digits, as the last ones of a sum depend on batching.
func respellNumbers(value any, t operator.Type) any {
	switch value := value.(type) {
	case json.Number:
		if number, err := value.Float64(); err != nil {
			return value
		} else if t == operator.Double || number == 0 {
			return json.Number(strconv.FormatFloat(number, 'g', 12, 64))
		}
		if exact, ok := new(big.Rat).SetString(value.String()); ok {
			digits, _ := exact.FloatPrec()
			return json.Number(exact.FloatString(digits))
		}
	case []any:
		element, _ := t.Element()
		for i := range value {
			value[i] = respellNumbers(value[i], element)
		}
	case map[string]any:
		fields, _ := t.Fields()
		_, element, isMap := t.Entry()
		for name := range value {
			if field, _ := fields.Find(name); !isMap {
				element = field.Type
			}
			value[name] = respellNumbers(value[name], element)
		}
	}
	return value
}
