package planner

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

var (
	errNotRowByRow = errors.New("the select does not go row by row")
	carriedColumns = batch.Hidden.Names()
)

// carry rewrites a query in place so that each row keeps the hidden columns of the stream row that
// it came from, after its own. streams has the tables that have them, in lower case. It says whether
// the query reads a stream at all, and fails if a row of the result may depend on two of its rows.
func carry(query sqltree.Node, streams map[string]bool) (bool, error) {
	streams = maps.Clone(streams)
	for _, cte := range query.Child("cte_map").List("map") {
		carried, err := carry(cte.Child("value").Child("query_node"), streams)
		if err != nil {
			return false, err
		}
		streams[strings.ToLower(cte.Text("key"))] = carried
	}
	body := maps.Clone(query)
	if delete(body, "cte_map"); !readsStream(body, streams) {
		return false, nil
	}
	if len(query.List("modifiers")) > 0 {
		return false, errNotRowByRow
	}
	if query.Text("type") == "SELECT_NODE" {
		return true, carrySelect(query, streams)
	}
	if !isUnion(query) || !query.Bool("setop_all") {
		return false, errNotRowByRow
	}
	for _, side := range query.List("children") {
		if carried, err := carry(side, streams); err != nil || !carried {
			return false, errNotRowByRow
		}
	}
	return true, nil
}

func carrySelect(query sqltree.Node, streams map[string]bool) error {
	expressions := sqltree.Node{"select": query["select_list"], "where": query["where_clause"]}
	if isGrouped(query) || query.Child("sample") != nil || query.Child("qualify") != nil ||
		readsStream(expressions, streams) || containsHere(expressions, func(n sqltree.Node) bool { return n.Text("class") == "WINDOW" }) {
		return errNotRowByRow
	}
	alias, err := carryFrom(query.Child("from_table"), streams)
	if err != nil {
		return err
	}
	excludeFromStars(expressions, alias, carriedColumns...)
	for _, column := range carriedColumns {
		query.Append("select_list", sqltree.ColumnReference(column))
	}
	return nil
}

// excludeFromStars keeps hidden columns of the table with that alias out of each * that would take them.
func excludeFromStars(expressions sqltree.Node, alias string, columns ...string) {
	containsHere(expressions, func(n sqltree.Node) bool {
		if relation := n.Text("relation_name"); isStar(n) && (relation == "" || strings.EqualFold(relation, alias)) {
			for _, column := range columns {
				n.Append("exclude_list", column)
			}
		}
		return false
	})
}

// carryFrom returns the alias of the one table in a FROM clause that is a stream.
func carryFrom(from sqltree.Node, streams map[string]bool) (string, error) {
	if from.Child("sample") != nil {
		return "", errNotRowByRow
	}
	switch from.Text("type") {
	case "BASE_TABLE":
		return aliasOf(from), nil
	case "SUBQUERY":
		_, err := carry(from.Child("subquery").Child("node"), streams)
		return from.Text("alias"), err
	case "JOIN":
		left, right := readsStream(from.Child("left"), streams), readsStream(from.Child("right"), streams)
		kind, reference := from.Text("join_type"), from.Text("ref_type")
		switch {
		case left && right || reference == "POSITIONAL" || readsStream(from.Child("condition"), streams):
		case left && slices.Contains([]string{"INNER", "LEFT", "SEMI", "ANTI"}, kind):
			return carryFrom(from.Child("left"), streams)
		case right && (kind == "INNER" || kind == "RIGHT") && reference != "ASOF":
			return carryFrom(from.Child("right"), streams)
		}
	}
	return "", errNotRowByRow
}

func readsStream(tree sqltree.Node, streams map[string]bool) bool {
	return tree.Contains(func(n sqltree.Node) bool {
		return n.Text("type") == "BASE_TABLE" && streams[strings.ToLower(n.Text("table_name"))]
	})

}

// reorders says whether a part of a query may change the order of its rows.
func reorders(n sqltree.Node) bool {
	// DuckDB runs a long IN list as a join.
	isLongList := strings.HasSuffix(n.Text("type"), "_IN") && len(n.List("children")) > 5
	return n.Text("type") == "JOIN" || n.Text("class") == "SUBQUERY" || isUnion(n) || isLongList
}
