// Package dialect translates Spark SQL into DuckDB's.
//
// Package respell makes the text fit DuckDB's parser. This package walks the tree that gives,
// resolves each name, and writes the query out again; package builtin has the functions, and
// package expr the types. docs/spark-sql.md says what is covered.
package dialect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Translator translates queries for one database. It is safe for concurrent use.
type Translator struct {
	// Vet, if set before the first use, is given each call of a table function that Parse meets,
	// Spark's generators aside. It may change the call, or refuse it.
	Vet func(call sqltree.Node) error

	db     *operator.DB
	oracle *expr.Oracle
	parser *sqltree.Parser
}

// New returns a translator that parses and checks queries on db.
func New(db *operator.DB) *Translator {
	return &Translator{db: db, oracle: &expr.Oracle{DB: db}, parser: sqltree.NewParser(db)}
}

// Query is a parsed query. Nothing changes it.
type Query struct {
	text *respell.Text
	tree node
}

// Table is what the name of a catalog table stands for.
type Table struct {
	// Relation is an unquoted DuckDB name. It need not exist yet.
	Relation string
	Schema   operator.Schema
	Inferred Inferred
	Spans    Spans
}

// Function turns the arguments of a call into an expression, both in DuckDB's SQL. It may be called
// again with stand-ins for the arguments that are not constant, to find the expression's type.
type Function func(arguments []string) (string, error)

// Scope is the names that a query may use, in lower case. Its functions win over the built-in ones.
type Scope struct {
	Tables    map[string]Table
	Functions map[string]Function
	// NoTree leaves Translated.Tree nil, and saves a call of DuckDB.
	NoTree bool
}

// Translated is a query in DuckDB's dialect.
//
// Each catalog table is a BASE_TABLE named by its Relation, with the user's name for it as its alias.
// Stars are spelled out, every column is read as table.column, and every output has its name as an alias.
type Translated struct {
	Tree   sqltree.Node
	SQL    string
	Schema operator.Schema
	// Inferred and Spans are for the queries that read this one.
	Inferred Inferred
	Spans    Spans
}

// Functions lists Spark's functions that have a rule, in order.
func Functions() (names []string) {
	for _, family := range builtin.Families() {
		names = append(names, family.Names()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Parse reads a query. It needs no schema and opens no file. A fault of the text is an [Error].
func (t *Translator) Parse(ctx context.Context, sparkSQL string) (*Query, error) {
	text, err := respell.Query(sparkSQL)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	tree, err := t.parser.Parse(ctx, text.SQL)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	if err := t.vet(text, tree); err != nil {
		return nil, err
	}
	return &Query{text, tree}, nil
}

func (t *Translator) vet(text *respell.Text, tree node) (refusal error) {
	if t.Vet == nil {
		return nil
	}
	tree.Walk(func(n node) bool {
		call := n.Child("function")
		if refusal == nil && n.Text("type") == "TABLE_FUNCTION" && !isViewCall(call) && !builtin.Load().Generates(functionName(call)) {
			if err := t.Vet(call); err != nil {
				offset, _, _ := origin(text, n)
				refusal = &Error{offset, err.Error()}
			}
		}
		return refusal == nil
	})
	return refusal
}

// Translate checks a query against the schemas of its tables, and rewrites it. It may be called many
// times for one query. A fault of the query, or an error of a function of the scope, is an [Error].
func (t *Translator) Translate(ctx context.Context, q *Query, names Scope) (*Translated, error) {
	translated, err := t.translate(ctx, q, names, false)
	if refusesVolatile(err) {
		return t.translate(ctx, q, names, true)
	}
	return translated, err
}

func (t *Translator) translate(ctx context.Context, q *Query, names Scope, steadyGuards bool) (*Translated, error) {
	r := &rewriter{
		Builder: expr.NewBuilder(ctx, t.oracle), catalog: builtin.Load(), text: q.text, names: names, needsCheck: !hasPlainShape(q.tree),
		read: map[string]Table{}, uses: map[string]int{}, qualifiers: map[string]bool{}, parameters: map[string]int{},
	}
	var translated Translated
	fault := r.Catch(func() {
		query := r.query(q.tree, &scope{})
		if steadyGuards {
			query.sql = expr.Steady(query.sql)
		}
		translated.SQL, translated.Schema = query.sql, r.plainSchema(query)
		translated.Inferred, translated.Spans = passedOn(query.outputs)
		var err error
		if translated.Schema == nil {
			if translated.Schema, err = t.db.Describe(ctx, r.standIns()+"from ("+translated.SQL+")"); err != nil {
				r.Check()
				r.Must(err)
			}
		}
		if !names.NoTree {
			translated.Tree, err = t.parser.Parse(ctx, translated.SQL)
			r.Must(err)
		}
	})
	if fault != nil {
		return nil, cmp.Or[error](ctx.Err(), r.explain(fault))
	}
	return &translated, nil
}

type (
	node  = sqltree.Node
	value = expr.Expr
)

// rewriter translates one query, once.
type rewriter struct {
	*expr.Builder
	catalog builtin.Catalog
	text    *respell.Text
	names   Scope
	read    map[string]Table // by the user's name
	uses    map[string]int   // where each column is first read outside an aggregate
	made    int              // how many tables were given a name
	// needsCheck says that the query is not a plain one.
	needsCheck bool
	// For column names: the aliases of tables, and the parameters of the lambdas being spelled.
	qualifiers map[string]bool
	parameters map[string]int
}

// standIns is a WITH clause with an empty table for each one that the query reads.
func (r *rewriter) standIns() string {
	tables := map[string]bool{}
	for _, table := range r.read {
		tables[operator.Ident(table.Relation)+" as ("+table.Schema.Empty()+")"] = true
	}
	if len(tables) == 0 {
		return ""
	}
	return "with " + strings.Join(slices.Sorted(maps.Keys(tables)), ", ") + " "
}

// origin is the offset and the token of the user's text at which a node starts, if the parser noted that.
func origin(text *respell.Text, n node) (offset int, token string, ok bool) {
	location := n.Int("query_location")
	offset, token = text.Origin(location)
	return offset, token, location > 0
}

// enter makes a node the place of errors, until the function that it returns is called.
func (r *rewriter) enter(n node) (leave func()) {
	outer := r.Site
	r.Site = expr.Site{Offset: outer.Offset}
	if offset, _, ok := origin(r.text, n); ok {
		r.Site.Offset = offset
	}
	return func() { r.Site = outer }
}

// unmarked is a name without the mark that respell may have put on it.
func unmarked(name string) string { return strings.TrimPrefix(name, respell.Mark) }
