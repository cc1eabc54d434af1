package sqltree

// Constant is a literal of a kind that DuckDB's parser knows, such as STRING or INTEGER.
func Constant(kind, text string) Node {
	return Node{"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": Node{"kind": kind, "text": text}}
}

// ColumnReference reads the column with that path.
func ColumnReference(path ...string) Node {
	names := make([]any, len(path))
	for i, name := range path {
		names[i] = name
	}
	return Node{"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": names}
}

// Call is a call of a function, with arguments by position.
func Call(name string, arguments ...Node) Node {
	call := Node{
		"class": "FUNCTION", "type": "FUNCTION", "function_name": name, "qualified_name": Node{"path": []any{name}},
		"order_bys": Node{"type": "ORDER_MODIFIER", "orders": []any{}}, "distinct": false, "is_operator": false, "export_state": false,
	}
	for _, argument := range arguments {
		call.Append("arguments", Node{"name": "", "expression": argument})
	}
	return call
}
