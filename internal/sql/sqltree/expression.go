package sqltree

import "strings"

// Constant is a literal of a kind that DuckDB's parser knows, such as STRING or INTEGER.
func Constant(kind, text string) Node {
	return Node{"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": Node{"kind": kind, "text": text}}
}

// ColumnReference reads the column with that path.
func ColumnReference(path ...string) Node {
	return Node{"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": List(path)}
}

// And joins conditions. It is nil for none.
func And(terms []Node) Node {
	switch len(terms) {
	case 0:
		return nil
	case 1:
		return terms[0]
	}
	return Node{"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": List(terms)}
}

// Compare is the inverse of [Node.Comparison]. It copies the operands.
func Compare(operator string, left, right Node) Node {
	return Node{"class": "COMPARISON", "type": "COMPARE_" + operator, "left": left.Clone(), "right": right.Clone()}
}

// Call calls a function, or an operator of arithmetic.
func Call(name string, arguments ...Node) Node {
	call := Node{
		"class": "FUNCTION", "type": "FUNCTION", "function_name": name, "qualified_name": Node{"path": []any{name}},
		"is_operator": strings.ContainsAny(name, "+-*/"), "order_bys": Node{"type": "ORDER_MODIFIER"},
	}
	for _, argument := range arguments {
		call.Append("arguments", Node{"name": "", "expression": argument})
	}
	return call
}

// Ascending is a term of an ORDER BY.
func Ascending(column string) Node {
	return Node{"type": "ASCENDING", "null_order": "ORDER_DEFAULT", "expression": ColumnReference(column)}
}

// List is items as a member of a node.
func List[T any](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}
