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
