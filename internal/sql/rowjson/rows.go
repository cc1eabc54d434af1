package rowjson

import (
	"context"
	"fmt"
	"slices"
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

// The SQL below matches an object's keys to a schema's names, as the scanner does in Go.

func names(schema operator.Schema) string {
	return schema.Join(func(c operator.Column) string { return operator.Literal(c.Name) })
}

// otherKeys lists the keys that are not spelled as one of the schema's names.
func otherKeys(keys string, schema operator.Schema) string {
	return fmt.Sprintf("list_filter(%s, lambda __tm_key: __tm_key not in (%s))", keys, names(schema))
}

// nameFor is the schema's name for a key in any case, or NULL.
func nameFor(key string, schema operator.Schema) string {
	name := "case lower(" + key + ")"
	for _, c := range schema {
		name += fmt.Sprintf(" when lower(%[1]s) then %[1]s", operator.Literal(c.Name))
	}
	return name + " end"
}

// fieldsOf reads an object into a struct of texts, or gives NULL if the JSON is something else.
// from_json matches keys by case, so an object is first respelled if one of its other keys calls for it.
// Those go last, as of two fields with one name from_json takes the first.
func fieldsOf(text, others string, fields operator.Schema) string {
	respell := ""
	if len(fields) > 0 {
		entries := fmt.Sprintf(`flatten(list_transform([map_entries(%s)], lambda __tm_all: list_filter(__tm_all, lambda __tm_entry: __tm_entry['key'] in (%[2]s))
			|| list_filter(__tm_all, lambda __tm_entry: __tm_entry['key'] not in (%[2]s))))`, parse(text, `"MAP(VARCHAR, JSON)"`), names(fields))
		lowerNames := fields.Join(func(c operator.Column) string { return "lower(" + operator.Literal(c.Name) + ")" })
		respell = fmt.Sprintf(`when len(list_filter(%s, lambda __tm_key: lower(__tm_key) in (%s))) > 0
			then '{' || list_reduce(list_transform(%s, lambda __tm_entry:
				to_json(coalesce(%s, '')) || ':' || coalesce(__tm_entry['value']::varchar, 'null')), lambda __tm_a, __tm_b: __tm_a || ',' || __tm_b) || '}'`,
			others, lowerNames, entries, nameFor("__tm_entry['key']", fields))
	}
	return fmt.Sprintf(`from_json(case when %[1]s is null then null %[2]s
		when prefix(%[3]s, '{') then %[3]s::varchar when json_type(%[3]s) = 'OBJECT' then %[3]s::varchar end, %[4]s)`,
		others, respell, text, structureOf(fields))
}

// unmatchedKeys lists those of an object's other keys that the schema lacks, or that lose to its own spelling.
func unmatchedKeys(keys, others string, schema operator.Schema) string {
	return fmt.Sprintf("list_filter(%s, lambda __tm_key: coalesce(list_contains(%s, %s), true))", others, keys, nameFor("__tm_key", schema))
}

// unknownWithin has a list of the unknown fields in each of some fields that holds structs. texts is from [fieldsOf].
func (c *converter) unknownWithin(texts string, fields operator.Schema, prefix string) (lists []string) {
	for _, f := range fields {
		if hasStruct(f.Type) {
			lists = append(lists, c.unknown(scalar.Field(texts, f.Name), f.Type, prefix+f.Name+"."))
		}
	}
	return lists
}

func (c *converter) unknown(text string, t operator.Type, prefix string) string {
	each := func(items string, element operator.Type) string {
		item := c.variable()
		return fmt.Sprintf("flatten(list_transform(%s, lambda %s: %s))", items, item, c.unknown(item, element, prefix))
	}
	if element, ok := t.Element(); ok {
		return each(parse(text, `["JSON"]`), element)
	}
	if _, element, ok := t.Entry(); ok {
		return each("map_values("+parse(text, `"MAP(VARCHAR, JSON)"`)+")", element)
	}
	fields, _ := t.Fields()
	return c.let("json_keys("+text+")", func(keys string) string {
		others := otherKeys(keys, fields)
		own := fmt.Sprintf("list_transform(%s, lambda __tm_key: %s || __tm_key)", unmatchedKeys(keys, others, fields), operator.Literal(prefix))
		inner := slices.DeleteFunc(slices.Clone(fields), func(f operator.Column) bool { return !hasStruct(f.Type) })
		if len(inner) == 0 {
			return own
		}
		return c.let(fieldsOf(text, others, inner), func(texts string) string { return concatLists(own, c.unknownWithin(texts, inner, prefix)) })
	})
}

func concatLists(first string, rest []string) string {
	if len(rest) == 0 {
		return first
	}
	return "list_concat(" + first + ", " + strings.Join(rest, ", ") + ")"
}

// hasStruct says whether a value of a type is a struct, or has some among its elements.
func hasStruct(t operator.Type) bool {
	if element, ok := t.Element(); ok {
		return hasStruct(element)
	}
	if _, element, ok := t.Entry(); ok {
		return hasStruct(element)
	}
	_, ok := t.Fields()
	return ok
}

// CountUnknown adds to counts the fields of a relation's [TextColumn] that a table lacks, nested ones as a.b.
func CountUnknown(ctx context.Context, db *operator.DB, relation string, table operator.Table, counts map[string]int64) error {
	var name string
	var n int64
	query := fmt.Sprintf("select name, count(*) as n from (select unnest(%s) as name from (%s)) group by name order by n desc, name limit %d",
		unknownColumn, Rows(relation, table, ""), mostUnknownFields)
	return db.Each(ctx, query, []any{&name, &n}, func() error { counts[name] += n; return nil })
}
