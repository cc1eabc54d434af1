// Package inference raises and recognises the error for text that was inferred, and then read as another type.
package inference

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Text is a column of files that is text because inference found no other type for all its
// values. Where SQL reads it as a number or a time without being told to, a value such as $900
// raises an error, and does not become NULL.
type Text struct{ Path, Column string }

func (c Text) String() string { return "column " + c.Column + " of " + c.Path }

const (
	lostValue  = " would become NULL as "
	leftAsText = ", which was inferred as text; "
)

// LostValueAlarm is SQL for the text of that error for a value, which came from one of some columns.
func LostValueAlarm(value string, to operator.Type, from []Text) string {
	names := make([]string, len(from))
	for i, column := range from {
		names[i] = column.String()
	}
	advice := "mend the value, or take out what is no part of the number, as in replace(x, '$', ''); an explicit cast makes such values NULL"
	if to == operator.Date || to == operator.Timestamp || to == operator.LocalTimestamp {
		advice = "mend the value, or give its pattern to to_date or to_timestamp; an explicit cast makes such values NULL"
	}
	rest := lostValue + to.Spark() + "; it is from " + strings.Join(names, " or ") + leftAsText + advice
	return "cast(to_json(left(" + value + ", 200)) as varchar) || " + operator.Literal(rest)
}

var lostValueAlarm = regexp.MustCompile(`("(?:[^"\\]|\\.)*")` + lostValue + `([^;]+); it is from (.*)` + leftAsText + `(.* NULL)`)

// LostValue is what a [LostValueAlarm] said.
type LostValue struct {
	// Value is cut to 200 characters.
	Value  string
	To     operator.Type
	Advice string
}

// Lost reads an error of a [LostValueAlarm] that names this column.
func (c Text) Lost(err error) (lost LostValue, ok bool) {
	parts := lostValueAlarm.FindStringSubmatch(err.Error())
	if parts == nil || !strings.Contains(parts[3]+" or ", c.String()+" or ") || json.Unmarshal([]byte(parts[1]), &lost.Value) != nil {
		return lost, false
	}
	lost.To, err = operator.ParseType(parts[2])
	lost.Advice = parts[4]
	return lost, err == nil
}
