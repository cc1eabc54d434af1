// Package sqltree reads, walks and prints DuckDB's own parse trees.
package sqltree

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Node is an object of the tree as json_serialize_sql gives it. Its values are Node, []any,
// string, bool, json.Number or nil.
type Node map[string]any

// SyntaxError is a parser's error at a byte offset of the text.
type SyntaxError struct {
	Message string
	Offset  int
}

func (e *SyntaxError) Error() string { return e.Message }

// Parse returns the tree of one query in DuckDB's dialect. It fails with a [SyntaxError].
func Parse(ctx context.Context, db *operator.DB, query string) (Node, error) {
	return decode(db.QueryRowContext(ctx, serialize, query))
}

const serialize = "select json_serialize_sql(?::varchar)::varchar"

// Parser is for many queries: each after the first takes a third of the time. It is safe for concurrent use.
type Parser struct{ prepared func() (*sql.Stmt, error) }

// NewParser returns a parser, which needs no closing.
func NewParser(db *operator.DB) *Parser {
	p := &Parser{}
	p.prepared = sync.OnceValues(func() (*sql.Stmt, error) {
		statement, err := db.Prepare(serialize)
		if err == nil {
			runtime.AddCleanup(p, func(unused *sql.Stmt) { _ = unused.Close() }, statement)
		}
		return statement, err
	})
	return p
}

// Parse is like the function [Parse].
func (p *Parser) Parse(ctx context.Context, query string) (Node, error) {
	defer runtime.KeepAlive(p)
	statement, err := p.prepared()
	if err != nil {
		return nil, err
	}
	return decode(statement.QueryRowContext(ctx, query))
}

func decode(row *sql.Row) (Node, error) {
	var text string
	if err := row.Scan(&text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		return nil, err
	}
	root, _ := clone(decoded).(Node)
	if root.Bool("error") {
		offset, _ := strconv.Atoi(root.Text("position"))
		return nil, &SyntaxError{Message: root.Text("error_message"), Offset: offset}
	}
	statements := root.List("statements")
	if len(statements) != 1 {
		return nil, &SyntaxError{Message: "expected one query"}
	}
	return statements[0].Child("node"), nil
}

// ParseExpression returns the tree of one expression.
func ParseExpression(ctx context.Context, db *operator.DB, expression string) (Node, error) {
	query, err := Parse(ctx, db, "select "+expression)
	if err != nil {
		return nil, err
	}
	list := query.List("select_list")
	if len(list) != 1 {
		return nil, errors.New("expected one expression")
	}
	return list[0], nil
}

// Print returns a query's tree as SQL.
func Print(ctx context.Context, db *operator.DB, query Node) (string, error) {
	encoded, err := json.Marshal(Node{"error": false, "statements": []any{Node{"node": query}}})
	if err != nil {
		return "", err
	}
	var text string
	err = db.QueryRowContext(ctx, "select json_deserialize_sql(?::varchar)", string(encoded)).Scan(&text)
	return text, err
}

// Text is a string member, or "".
func (n Node) Text(key string) string {
	text, _ := n[key].(string)
	return text
}

// Bool is a boolean member, or false.
func (n Node) Bool(key string) bool {
	value, _ := n[key].(bool)
	return value
}

// Int is a whole-number member, or 0.
func (n Node) Int(key string) int {
	number, _ := n[key].(json.Number)
	value, err := strconv.Atoi(string(number))
	if err != nil {
		return 0
	}
	return value
}

// Child is an object member, or nil.
func (n Node) Child(key string) Node {
	child, _ := n[key].(Node)
	return child
}

// List is the objects of a list member.
func (n Node) List(key string) []Node { return items[Node](n[key]) }

// Texts is the strings of a list member.
func (n Node) Texts(key string) []string { return items[string](n[key]) }

func items[T any](value any) []T {
	list, _ := value.([]any)
	found := make([]T, 0, len(list))
	for _, item := range list {
		if typed, ok := item.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// Append adds items to a list member.
func (n Node) Append(key string, added ...any) {
	list, _ := n[key].([]any)
	n[key] = append(list, added...)
}

// Become makes n a copy of other, in place.
func (n Node) Become(other Node) {
	other = other.Clone()
	clear(n)
	maps.Copy(n, other)
}

// Clone is a deep copy.
func (n Node) Clone() Node {
	copied, _ := clone(n).(Node)
	return copied
}

func clone(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return clone(Node(value))
	case Node:
		if value == nil {
			return nil
		}
		copied := make(Node, len(value))
		for key, member := range value {
			copied[key] = clone(member)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = clone(item)
		}
		return copied
	}
	return value
}

// Walk visits n and then, if visit returns true, every object below it, in a fixed order.
func (n Node) Walk(visit func(Node) bool) { walk(n, visit) }

func walk(value any, visit func(Node) bool) {
	switch value := value.(type) {
	case Node:
		if value != nil && visit(value) {
			for _, key := range slices.Sorted(maps.Keys(value)) {
				walk(value[key], visit)
			}
		}
	case []any:
		for _, item := range value {
			walk(item, visit)
		}
	}
}
