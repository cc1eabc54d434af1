package rowjson

import (
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

// The columns that [Rows] reads and adds.
const (
	// TextColumn is one row's JSON text, as a VARCHAR.
	TextColumn = operator.HiddenPrefix + "json"
	// ProblemColumn says why a row cannot be used, or is NULL. It is "not a valid JSON object", or names the column.
	ProblemColumn = operator.HiddenPrefix + "problem"
	// unknownColumn lists the row's fields that the schema lacks, nested ones as a.b.
	unknownColumn = operator.HiddenPrefix + "unknown"
)

// The columns between the stages of a query.
const keys, others, texts = operator.HiddenPrefix + "keys", operator.HiddenPrefix + "others", operator.HiddenPrefix + "texts"

// malformed is the problem of a row that is not a JSON object.
const malformed = "not a valid JSON object"

// EpochUnit declares the option that [Rows] takes.
var EpochUnit = operator.Option{
	Name: "epochUnit", Choices: []string{"s", "ms", "us", "ns"},
	Help: "What a number in a timestamp column counts since 1970. Without it such a number does not fit.",
}

// Rows is a query that decodes a relation with a [TextColumn], keeping its order. It has the table's
// columns, [ProblemColumn], a list of unknown fields and the relation's own, whose names must be hidden ones.
// No data makes it fail: the caller must look at ProblemColumn.
//
// Fields match ignoring case. Of two with one name the one spelled as the column counts, or else the first.
// Unused columns are NULL and unchecked. A value fits if nothing of it is lost: "7" and 7.0 fit an int, and anything fits a string.
// Times are kept to the microsecond. epochUnit is the value of the [EpochUnit] option, or "".
func Rows(relation string, table operator.Table, epochUnit string) string {
	used := table.Used()
	convert := converter{epochUnit: epochUnit}
	problem := "case when " + texts + " is null then " + operator.Literal(malformed)
	values := map[string]string{}
	for _, c := range used {
		values[c.Name] = convert.value(scalar.Field(texts, c.Name), c.Type)
		if c.Type != operator.String {
			problem += whenMisfit(scalar.Field(texts, c.Name), c, epochUnit)
		}
	}
	query := fmt.Sprintf("select *, %s as %s from %s", "try(json_keys("+TextColumn+"))", keys, relation)
	query = fmt.Sprintf("select *, %s as %s from (%s)", otherKeys(keys, table.Schema), others, query)
	query = fmt.Sprintf("select *, %s as %s from (%s)", fieldsOf(TextColumn, others, used), texts, query)
	query = fmt.Sprintf("select %s, * from (%s)", selectList(table.Schema, values), query)
	unknown := concatLists(unmatchedKeys(keys, others, table.Schema), convert.unknownWithin(texts, used, ""))
	return fmt.Sprintf("select * exclude (%s, %s, %s), %s end as %s, %s as %s from (%s)",
		keys, others, texts, problem, ProblemColumn, unknown, unknownColumn, query)
}

// whenMisfit is the branch of a CASE that says why a column has no value for its text.
func whenMisfit(text string, c operator.Column, epochUnit string) string {
	advice := "''"
	if strings.Contains(string(c.Type), "TIMESTAMP") && epochUnit == "" {
		advice = fmt.Sprintf(`if(regexp_matches(%s, '(^|[\[:,])[\d.]+($|[\],}])'), '; a number needs epochUnit="s", "ms", "us" or "ns"', '')`, text)
	}
	return fmt.Sprintf(" when %s then concat(%s, '`', left(%s, 200), '`', %s, %s)", misfit(text, operator.Ident(c.Name)),
		operator.Literal("column "+c.Name+": "), text, operator.Literal(" does not fit "+c.Type.Spark()), advice)
}
