package files

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/cells"
	"github.com/tidemark/tidemark/services/files/parquetfile"
)

// scriptTypes has the types that stand in for those that scripts do not have, as Spark chooses them.
var scriptTypes = map[operator.Type]operator.Type{
	"UTINYINT": operator.SmallInt, "USMALLINT": operator.Integer, "UINTEGER": operator.BigInt, "UBIGINT": "DECIMAL(20,0)",
	nanoTimestamp: operator.Timestamp,
}

// storedColumn is a column or a field of a Parquet file: the type that DuckDB reads, and what that leaves out.
type storedColumn struct {
	operator.Column
	leaves []parquetfile.Leaf
}

// storedColumns deals the leaves out to the columns that they belong to.
func storedColumns(columns operator.Schema, leaves []parquetfile.Leaf) []storedColumn {
	stored := make([]storedColumn, len(columns))
	for i, column := range columns {
		stored[i].Column = column
		mapLeaves(column.Type, func(t operator.Type) operator.Type {
			var leaf parquetfile.Leaf
			if len(leaves) > 0 {
				leaf, leaves = leaves[0], leaves[1:]
			}
			stored[i].leaves = append(stored[i].leaves, leaf)
			return t
		})
	}
	return stored
}

func findStored(columns []storedColumn, name string) (storedColumn, bool) {
	if i := slices.IndexFunc(columns, func(c storedColumn) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return columns[i], true
	}
	return storedColumn{}, false
}

// scriptType is the column's type to a script.
func (c storedColumn) scriptType() operator.Type {
	next := 0
	return mapLeaves(c.Type, func(t operator.Type) operator.Type {
		leaf := c.leaves[next]
		next++
		if t == operator.LocalTimestamp && leaf.Instant {
			return operator.Timestamp
		}
		if other, ok := scriptTypes[t]; ok {
			return other
		}
		return t
	})
}

// converter gives the SQL that turns one column's stored values into values of another type.
type converter struct {
	zone *time.Location
	// declared says that the script asked for the type, which lets a float or a double be the nearest one.
	declared bool
	// subject names the file and the column, for an error.
	subject string
	depth   int
}

// conversion is SQL for a value, and a condition for when that is not the stored one, or "" if it always is.
type conversion struct{ value, lossy string }

// cell is the conversion of a whole column.
func (c converter) cell(value string, from storedColumn, to operator.Type) cell {
	converted := c.convert(value, from, to)
	if converted.lossy == "" {
		return cell{value: converted.value}
	}
	misfit := "coalesce(" + converted.lossy + ", false)"
	return cell{value: fmt.Sprintf("case when not %s then %s end", misfit, converted.value), misfit: misfit, text: value + "::varchar"}
}

func (c converter) convert(value string, from storedColumn, to operator.Type) conversion {
	plain := !slices.ContainsFunc(from.leaves, func(l parquetfile.Leaf) bool {
		return l.Instant || l.Julian || l.Unordered || l.Digits > mostDigits
	})
	if plain && from.Type == to {
		return conversion{value: value}
	}
	if !from.Type.IsNested() {
		return c.leaf(value, from, to)
	}
	c.depth++
	item := fmt.Sprintf("%sstored%d", operator.HiddenPrefix, c.depth)
	inner := storedColumns(members(from.Type), from.leaves)
	_, fromArray := from.Type.Element()
	_, _, fromMap := from.Type.Entry()
	if element, ok := to.Element(); ok && fromArray {
		return eachItem(value, item, c.convert(item, inner[0], element))
	}
	if _, _, ok := to.Entry(); ok && fromMap {
		entries := eachItem("map_entries("+value+")", item, c.fields(item, inner, members(to)))
		return conversion{"map_from_entries(" + entries.value + ")", entries.lossy}
	}
	if fields, ok := to.Fields(); ok && !fromArray && !fromMap {
		return c.fields(value, inner, fields)
	}
	own := c.convert(value, from, from.scriptType())
	return c.throughText(own.value, from.scriptType(), to)
}

func eachItem(list, item string, each conversion) conversion {
	all := conversion{value: scalar.Transform(list, item, each.value)}
	if each.lossy != "" {
		all.lossy = fmt.Sprintf("len(list_filter(%s, lambda %s: %s)) > 0", list, item, each.lossy)
	}
	return all
}

// fields converts a struct. Fields are matched as columns are.
func (c converter) fields(value string, from []storedColumn, to operator.Schema) conversion {
	var losses []string
	packed := to.Join(func(field operator.Column) string {
		converted := conversion{value: "null::" + string(field.Type)}
		if stored, ok := findStored(from, field.Name); ok {
			converted = c.convert(scalar.Field(value, stored.Name), stored, field.Type)
		}
		if converted.lossy != "" {
			losses = append(losses, "("+converted.lossy+")")
		}
		return operator.Ident(field.Name) + " := " + converted.value
	})
	return conversion{fmt.Sprintf("case when %s is not null then struct_pack(%s) end", value, packed), strings.Join(losses, " or ")}
}

func (c converter) leaf(value string, stored storedColumn, to operator.Type) conversion {
	leaf, from := stored.leaves[0], stored.scriptType()
	switch {
	case leaf.Digits > mostDigits && (!c.declared || to != operator.Double):
		problem := fmt.Sprintf(`%s has decimals of %d digits, and the limit is %d; write it with fewer or as text, or declare it a double in schema="…" to round it`,
			c.subject, leaf.Digits, mostDigits)
		return conversion{value: fmt.Sprintf("(case when %s is not null then error(%s) end)::%s", value, operator.Literal(problem), to)}
	case leaf.Julian:
		value = gregorian(value, stored.Type)
	case leaf.Unordered && from == operator.String: // DuckDB looks through simpler ways to hide the statistics
		value = fmt.Sprintf("(case when %[1]s is not null then concat(%[1]s) end)", value)
	case leaf.Unordered && from == operator.Binary:
		value = "unhex(hex(" + value + "))"
	}
	switch {
	case stored.Type == to:
		return conversion{value: value}
	case stored.Type == nanoTimestamp && to == operator.String:
		return conversion{value: "strftime(make_timestamp_ns(epoch_ns(" + value + ")), '%Y-%m-%dT%H:%M:%S.%n') || 'Z'"}
	case stored.Type == nanoTimestamp: // a cast would round, perhaps into the next day
		value = fmt.Sprintf("make_timestamptz((epoch_ns(%[1]s) - (epoch_ns(%[1]s) %% 1000 + 1000) %% 1000) // 1000)", value)
	case from == operator.Timestamp && stored.Type != from:
		value = "make_timestamptz(epoch_us(" + value + "))"
	case stored.Type != from:
		value += "::" + string(from)
	}
	return c.scalar(value, from, to)
}

func (c converter) scalar(value string, from, to operator.Type) conversion {
	orLossy := func(converted string) conversion {
		return conversion{converted, fmt.Sprintf("%s is not null and %s is null", value, converted)}
	}
	switch {
	case from == to:
		return conversion{value: value}
	case holds(to, from):
		return conversion{value: value + "::" + string(to)}
	case from == operator.String && to == operator.Binary:
		return conversion{value: "encode(" + value + ")"}
	case from == operator.Binary: // Hive and Impala do not mark their text as such
		text := orLossy("try(decode(" + value + "))")
		converted := c.scalar(text.value, operator.String, to)
		return conversion{converted.value, strings.TrimSuffix(text.lossy+" or "+converted.lossy, " or ")}
	case to == nanoLocalTimestamp && slices.Contains(clocks[0], from):
		return orLossy(fmt.Sprintf("try_cast(%s as %s)", value, to))
	case !c.declared && isNumber(from) && (to == operator.Double || to == operator.Float):
		nearest := fmt.Sprintf("try_cast(%s::varchar as %s)", value, to)
		return conversion{nearest, fmt.Sprintf("try_cast(%s::varchar as %s) is distinct from %s", nearest, from, value)}
	}
	return c.throughText(value, from, to)
}

// throughText converts as a CSV file's cells are, where a cast would round.
func (c converter) throughText(value string, from, to operator.Type) conversion {
	parsed := textCell(rowjson.Text(value, from, c.zone), to, cells.Style{})
	if parsed.text == "" {
		return conversion{value: parsed.value}
	}
	return conversion{parsed.value, fmt.Sprintf("(%s) is null and %s", parsed.value, parsed.misfit)}
}

// gregorian gives a time before October 1582 the date that it has in the Julian calendar, which its writer meant.
func gregorian(value string, t operator.Type) string {
	days, unit := "("+value+" - date '1970-01-01')", "1"
	if t != operator.Date {
		days, unit = "floor(epoch_us("+value+") / 86400e6)", "interval 24 hours"
	}
	// The calendars part by a day in three of four centuries. Their years are counted from March.
	year := fmt.Sprintf("floor((4 * (%s + 719470) + 3) / 1461)", days)
	return fmt.Sprintf("(case when %[2]s < -141427 then %[1]s + (2 - floor(%[3]s / 100) + floor(%[3]s / 400))::integer * %[4]s else %[1]s end)", value, days, year, unit)
}
