package expr

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Oracle asks DuckDB what the rules do not know, and remembers the types. It is safe for concurrent use.
type Oracle struct {
	DB      *operator.DB
	mutex   sync.Mutex
	schemas map[string]operator.Schema
}

func (o *Oracle) describe(ctx context.Context, query string) (operator.Schema, error) {
	const most = 4096
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if schema, ok := o.schemas[query]; ok {
		return schema, nil
	}
	if o.schemas == nil || len(o.schemas) >= most {
		o.schemas = map[string]operator.Schema{}
	}
	schema, err := o.DB.Describe(ctx, query)
	if err == nil {
		o.schemas[query] = schema
	}
	return schema, err
}

// Site is the part of the user's text that is being translated.
type Site struct {
	Offset int
	// Name and Arguments are those of the function or operator there, if it is one.
	Name      string
	Arguments []Expr
}

// Fault is what stopped a builder, and where.
type Fault struct {
	Site
	Err error
}

// Builder builds the expressions of one query.
type Builder struct {
	Site   Site
	ctx    context.Context
	oracle *Oracle
	depth  int      // of the lambdas being built
	checks []func() // one for each expression made, inner ones first
}

// NewBuilder returns a builder for one query.
func NewBuilder(ctx context.Context, oracle *Oracle) *Builder {
	return &Builder{ctx: ctx, oracle: oracle}
}

// Failf stops building. It must be called under [Builder.Catch].
func (b *Builder) Failf(format string, args ...any) {
	panic(&Fault{b.Site, fmt.Errorf(format, args...)})
}

// Must stops building if there is an error.
func (b *Builder) Must(err error) {
	if err != nil {
		panic(&Fault{b.Site, err})
	}
}

// Catch runs build, and returns what stopped it, if anything did.
func (b *Builder) Catch(build func()) (fault *Fault) {
	site, depth := b.Site, b.depth
	defer func() {
		b.Site, b.depth = site, depth
		if stopped := recover(); stopped != nil {
			var ok bool
			if fault, ok = stopped.(*Fault); !ok {
				panic(stopped)
			}
		}
	}()
	build()
	return nil
}

// Check has DuckDB bind each expression made so far on its own, and fails at the first that it
// refuses. That finds the place of an error which the whole query gave.
func (b *Builder) Check() {
	const most = 2000
	for _, check := range b.checks[:min(len(b.checks), most)] {
		check()
	}
}

// Compose makes an expression of others. To find its type, spell is called again with stand-ins.
func (b *Builder) Compose(spell func(arguments []string) string, arguments ...Expr) Expr {
	made := Expr{}.Respelled(spell, arguments...)
	for _, argument := range arguments {
		made.Traits |= argument.Traits
	}
	return b.probed(made, spell, arguments)
}

// Respelled is e with other SQL, which is made of some arguments.
func (e Expr) Respelled(spell func(arguments []string) string, arguments ...Expr) Expr {
	e.SQL, e.unguarded = spell(Map(arguments, func(e Expr) string { return e.SQL })), ""
	if slices.ContainsFunc(arguments, Expr.hasGuards) {
		e.unguarded = spell(Map(arguments, func(e Expr) string { return e.Unguarded().SQL }))
	}
	return e
}

func (b *Builder) probed(e Expr, spell func([]string) string, arguments []Expr) Expr {
	const longest = 32 << 20
	if len(e.SQL) > longest {
		b.Failf("this expression grows past %d MB when it is translated; split it over several selects", longest>>20)
	}
	site := b.Site
	e = e.Lazily(func() operator.Type {
		standIns, table := StandIns(arguments)
		schema, err := b.oracle.describe(b.ctx, "select "+spell(standIns)+" from "+table)
		if err != nil {
			panic(&Fault{site, err})
		}
		return schema[0].Type
	})
	b.checks = append(b.checks, func() { e.Type() })
	return e
}

// StandIns gives SQL of the same types as some expressions, and the table that it reads.
// Constants stand for themselves, as a function's type may depend on their values.
func StandIns(arguments []Expr) (standIns []string, table string) {
	columns := []string{"1"}
	for i, argument := range arguments {
		if argument.Traits == 0 {
			standIns = append(standIns, argument.SQL)
			continue
		}
		name := "__tm_s" + strconv.Itoa(i)
		standIns = append(standIns, argument.header+name)
		columns = append(columns, "cast(null as "+string(argument.Type())+") as "+name)
	}
	return standIns, "(select " + strings.Join(columns, ", ") + ")"
}

// Describe is the columns of a query that stands alone.
func (b *Builder) Describe(query string) operator.Schema {
	schema, err := b.oracle.DB.Describe(b.ctx, query)
	b.Must(err)
	return schema
}

// Evaluate is the text of a constant expression, unless that is NULL.
func (b *Builder) Evaluate(e Expr) (string, bool) {
	if e.isLiteral || e.SQL == "NULL" {
		return e.value, e.isLiteral
	}
	var value sql.NullString
	b.Must(b.oracle.DB.QueryRowContext(b.ctx, "select cast("+e.SQL+" as varchar)").Scan(&value))
	return value.String, value.Valid
}

// Constant is the text of an argument that must not depend on the row; what names it in the error.
func (b *Builder) Constant(e Expr, what string) string {
	if e.Traits == 0 {
		if value, ok := b.Evaluate(e); ok {
			return value
		}
		b.Failf("the %s of %s must not be NULL", what, b.Site.Name)
	}
	b.Failf("the %s of %s must be a constant; for several, write a case over constants", what, b.Site.Name)
	return ""
}

// ConstantInt is [Builder.Constant] for a whole number.
func (b *Builder) ConstantInt(e Expr, what string) int {
	value, err := strconv.Atoi(b.Constant(e, what))
	if err != nil {
		b.Failf("the %s of %s must be a whole number", what, b.Site.Name)
	}
	return value
}
