package rowjson

import "github.com/tidemark/tidemark/pkg/operator"

// Value is a SQL expression that converts one field as [Rows] does, and gives NULL if it does not fit.
// text is the field as Rows reads it into a string column.
func Value(text string, t operator.Type, epochUnit string) string {
	convert := converter{epochUnit: epochUnit}
	if isNested(t) {
		return "case when json_valid(" + text + ") then " + convert.value(text, t) + " end"
	}
	return convert.value(text, t)
}
