package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/services/query"
)

// steady has the columns that never change for a group, in lower case.
type steady map[string]steadyColumn

type steadyColumn struct {
	// keys has the keys that the column is made of.
	keys []string
	// isKey says that it is one of them, passed on or renamed. Any other expression may give two groups one value.
	isKey bool
}

// changes follows the rows of a running aggregate, which replace one another, to where they are stored.
type changes struct {
	origin *vertex
}

// checkChanges refuses each use of a running aggregate whose result would differ from that over a file.
func checkChanges(v *vertex) error {
	columns := steady{}
	for _, key := range v.changesBy {
		columns[strings.ToLower(key)] = steadyColumn{keys: []string{key}, isKey: true}
	}
	return changes{v}.follow(v, columns)
}

func (c changes) follow(v *vertex, columns steady) error {
	for _, reader := range v.readers {
		passed, ok := columns, isCopy(reader)
		if reader.IsSink() {
			if err := c.checkSink(reader, columns); err != nil {
				return reader.def.Fail(err)
			}
			continue
		}
		if s := reader.selection; s != nil && s.Mode == query.RowByRow {
			passed, ok = steadyIn(s.tree, map[string]steady{strings.ToLower(v.relation()): columns})
		}
		if !ok {
			return reader.def.Fail(fmt.Errorf("%s is a running aggregate, whose rows change, so only projections that keep its key can follow, and filters and joins on that key; "+
				"having, or any other filter or group by over its results, would have to take rows back. %s", c.origin.Name, overStoredRows))
		}
		if err := c.follow(reader, passed); err != nil {
			return err
		}
	}
	return nil
}

func (c changes) checkSink(sink *vertex, columns steady) error {
	option := ""
	for _, name := range []string{"keyCol", "idCol"} {
		if sink.Options.Has(name) {
			option = name
		}
	}
	named := sink.Options.List(option)
	if mode := saveMode(sink); option == "" {
		if mode != "update" && mode != "complete" {
			return fmt.Errorf(`%s is a running aggregate, whose rows change as events arrive; save it to kv, upsert it with idCol, or write each change with where mode="update", `+
				"as in: save append %s as console.`` where mode=\"update\";", c.origin.Name, sink.Inputs[0].Name)
		}
		named = slices.Sorted(maps.Keys(columns))
	}
	for _, name := range named {
		if _, ok := columns[strings.ToLower(name)]; !ok {
			return fmt.Errorf("%s names %s, which changes with the running aggregate %s; name the columns of its key", option, name, c.origin.Name)
		}
	}
	for _, key := range c.origin.changesBy {
		if advice := columns.adviceOn(key, named); advice != "" {
			return fmt.Errorf("the rows of the running aggregate %s could not be told apart, as %s lacks its key %s%s",
				c.origin.Name, cmp.Or(option, sink.Inputs[0].Name), key, advice)
		}
	}
	return nil
}

// adviceOn is "" if one of the named columns is the key, and otherwise says how to get there.
func (s steady) adviceOn(key string, named []string) string {
	advice := "; keep the whole key"
	for _, name := range named {
		switch column := s[strings.ToLower(name)]; {
		case !slices.Contains(column.keys, key):
		case column.isKey:
			return ""
		default:
			advice = fmt.Sprintf(": the column %s is worked out from it, and may be the same for two groups; "+
				"keep the key as it is beside that column, or put the column's expression in the group by", name)
		}
	}
	return advice
}

// steadyIn follows steady columns through a query, which must give each group one row, and the same
// whatever its values are. known has the changing tables. The result is nil if the query reads none.
func steadyIn(tree sqltree.Node, known map[string]steady) (_ steady, ok bool) {
	known, names := maps.Clone(known), map[string]bool{}
	for _, cte := range tree.Child("cte_map").List("map") {
		if known[strings.ToLower(cte.Text("key"))], ok = steadyIn(cte.Child("value").Child("query_node"), known); !ok {
			return nil, false
		}
	}
	for name, columns := range known {
		names[name] = columns != nil
	}
	if !readsStream(sqltree.Node{"from": tree["from_table"], "sides": tree["children"]}, names) {
		return nil, true
	}
	from, conditions := tree.Child("from_table"), []sqltree.Node{tree.Child("where_clause")}
	for from.Text("type") == "JOIN" {
		if conditions = append(conditions, from.Child("condition")); readsStream(from.Child("left"), names) {
			from = from.Child("left")
		} else {
			from = from.Child("right")
		}
	}
	columns := known[strings.ToLower(from.Text("table_name"))]
	if from.Text("type") == "SUBQUERY" {
		columns, _ = steadyIn(from.Child("subquery").Child("node"), known)
	}
	madeOf := func(expression sqltree.Node) (made steadyColumn, isSteady bool) {
		isSteady = !expression.Contains(isStar)
		eachReference(expression, []string{aliasOf(from)}, func(reference sqltree.Node, path []string) {
			column, ok := columns[strings.ToLower(path[1])]
			made.keys, isSteady = append(made.keys, column.keys...), isSteady && ok
			made.isKey = column.isKey && len(path) == 2 && isSame(reference, expression)
		})
		return made, isSteady
	}
	_, isSteady := madeOf(sqltree.Node{"conditions": anys(conditions)})
	if columns == nil || !isSteady || containsHere(bodyOf(tree), func(n sqltree.Node) bool { return n.Text("function_name") == "unnest" }) {
		return nil, false
	}
	result := steady{}
	for _, item := range tree.List("select_list") {
		if made, isSteady := madeOf(item); isSteady {
			result[strings.ToLower(item.Text("alias"))] = made
		}
	}
	return result, true
}
