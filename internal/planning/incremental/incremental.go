// Package incremental plans any select over streams as operators that each work out what a step changes.
//
// It goes through a query's typed plan from the inside out. What goes row by row stays SQL. Each node that needs state becomes
// an operator of package changing, or one whose rows event time makes final, with a row-by-row select before it that works out its expressions,
// and the expressions above are rewritten to read that operator's columns. A query for which there is no rule is
// run again over its whole tables, so that every select has a plan.
package incremental

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// Table is a table of the flow, or a lookup table.
type Table struct {
	// Relation is the name by which SQL reads it.
	Relation string
	logical.Properties
	// Order is set for a sorted table. Its columns are hidden ones, after the table's own.
	Order []changing.Sort
	// Ranks has the columns that number the rows of their partitions, with no limit.
	Ranks []string
}

// Graph is the flow to which a select's parts are added. A role names a part for people.
type Graph interface {
	// Select adds a query that goes row by row, or one that reads no stream and so runs once.
	Select(role string, query sqltree.Node) (Table, error)
	// Final adds a query by the rules for event time, which free its state as time passes.
	Final(role string, query sqltree.Node) (Table, error)
	Operator(Operator) (Table, error)
	History(History) (Table, error)
	// Limit is told that a select wants only the rows of a table with at most that number in one of its Ranks.
	Limit(table Table, column string, most int64) error
	// Attempt gives a function that forgets the parts which have been added since.
	Attempt() (undo func())
}

// Operator is a part with state.
type Operator struct {
	Role     string
	Settings changing.Settings
	// Query is the SQL of a [changing.Recompute].
	Query  sqltree.Node
	Inputs []Table
	Output logical.Properties
	Cost
}

// History is a part that goes through append-only rows in the order of event time.
type History struct {
	Role string
	// Operator and Settings are of package history.
	Operator string
	Settings any
	Inputs   []Table
	// Split has the columns of each input by which the work may be dealt out.
	// Ties has each key of the last input among whose rows the order of arrival counts.
	Split, Ties [][]string
	// Passed is the columns of the first input with which the output begins.
	Passed   []string
	Output   logical.Properties
	Identity operator.StateIdentity
	Cost
}

// Cost is what people are told of an operator.
type Cost struct {
	// Does is what it is, and Holds what it keeps.
	Does, Holds string
	// Bounded says that it keeps no more as its input grows.
	Bounded bool
	// Redoes is what a step works out again beside its own rows, or "".
	Redoes string
}

// Select is a query to be planned.
type Select struct {
	Query sqltree.Node
	// Tables has all that it reads.
	Tables []Table
	// Translated says that the query is as the dialect writes them. Any other gets no rules.
	Translated bool
	// Limits has, for some of the result's Ranks, the greatest number that is wanted.
	Limits map[string]int64
	Zone   *time.Location
}

// Result is what is left of a select once its operators are cut out: a row-by-row query over them.
type Result struct {
	Query sqltree.Node
	Order []changing.Sort
	Ranks []string
	// WhyChanging is a sentence for people, if the rows change and were likely meant not to.
	WhyChanging string
}

var (
	// ErrNoRule is wrapped by an error of a [Graph] that is about the shape of a query, which is then planned another way.
	ErrNoRule = errors.New("no rule fits")
	// ErrNotFinal says that a window of the query has no event time to close it, and must be spelled out as it is over files.
	ErrNotFinal = errors.New("a window is not one of event time")
)

// Plan adds the operators of a select to a graph.
func Plan(ctx context.Context, db *operator.DB, functions *sqltree.Functions, graph Graph, s Select) (result Result, err error) {
	p := &planner{ctx: ctx, db: db, functions: functions, graph: graph, zone: s.Zone, tables: map[string]Table{}, templates: map[string]logical.Expr{}}
	for _, table := range s.Tables {
		p.tables[strings.ToLower(table.Relation)] = table
	}
	err = catch(func() {
		query := s.Query.Clone()
		var r rows
		switch {
		case s.Translated:
			r = p.query(p.lower(p.normalize(query)), demand{ordered: true, limits: s.Limits})
		case logical.RowByRow(p.lower(query)) && !slices.ContainsFunc(s.Tables, func(t Table) bool { return t.Order != nil }):
			r.node = p.lower(query)
		default:
			r = p.whole(query, true)
		}
		result = Result{p.tree(r.node), r.order, r.ranks, p.whyChanging}
	})
	return result, err
}

type planner struct {
	ctx       context.Context
	db        *operator.DB
	functions *sqltree.Functions
	graph     Graph
	zone      *time.Location
	// tables goes by relations in lower case.
	tables map[string]Table
	// shared has the definitions of the common table expressions that read no stream, and are not written out where they are read.
	shared      []sqltree.Node
	templates   map[string]logical.Expr
	named       int
	whyChanging string
}

// failure ends planning, or one way of it. Nearly every call can fail, and none but [planner.query] has a remedy.
type failure struct{ error }

func catch(plan func()) (err error) {
	defer func() {
		cause := recover()
		if failed, ok := cause.(failure); ok {
			err = failed.error
		} else if cause != nil {
			panic(cause)
		}
	}()
	plan()
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(failure{err})
	}
	return value
}

// need gives the query up to the last resort unless something holds.
func need(holds bool) {
	if !holds {
		panic(failure{ErrNoRule})
	}
}

// demand is what the query around wants of a query's rows.
type demand struct {
	// columns lists those that are read, or is nil for all.
	columns []string
	ordered bool
	// limits has the columns in which only the numbers from 1 up to some are wanted.
	limits map[string]int64
}

// rows is a query that goes row by row.
type rows struct {
	node  logical.Node
	order []changing.Sort
	// ranks is for [Table.Ranks]. limited has the columns in which the limits that were demanded hold.
	ranks, limited []string
}

// query plans one that reads nothing of the queries around it.
func (p *planner) query(n logical.Node, want demand) (r rows) {
	if !logical.PropertiesOf(n).Stream {
		return rows{node: n}
	}
	original, undo := logical.Tree(n), p.graph.Attempt()
	err := catch(func() {
		// Rows travel without their collation, so only DuckDB can compare by one.
		need(logical.RowByRow(n) || !original.Contains(sqltree.IsCollation))
		if union, ok := n.(*logical.Union); ok {
			r = p.setOperation(union)
		} else {
			r = p.block(p.blockOf(n), want)
		}
		p.describe(p.tree(r.node))
	})
	if !errors.Is(err, ErrNoRule) {
		return must(r, err)
	}
	undo()
	return p.whole(original, false)
}

func (p *planner) lower(query sqltree.Node) logical.Node {
	properties := make(map[string]logical.Properties, len(p.tables))
	for name, table := range p.tables {
		properties[name] = table.Properties
	}
	return logical.Lower(query, properties, p.functions)
}

// streamOf is the stream that a node of a tree reads by name.
func (p *planner) streamOf(n sqltree.Node) (Table, bool) {
	table := p.tables[strings.ToLower(n.Table())]
	return table, sqltree.IsTable(n) && table.Stream
}

func (p *planner) readsStream(tree sqltree.Node) bool {
	return tree.Contains(func(n sqltree.Node) bool {
		_, ok := p.streamOf(n)
		return ok
	})
}

// isSteady says that SQL gives the same for the same rows of streams, whenever it runs.
func (p *planner) isSteady(tree sqltree.Node) bool {
	return logical.Repeatable(tree, p.functions) && !tree.Contains(func(n sqltree.Node) bool {
		_, isStream := p.streamOf(n)
		return sqltree.IsTable(n) && !isStream
	})
}

func (p *planner) add(table Table, err error) Table {
	p.tables[strings.ToLower(table.Relation)] = must(table, err)
	return table
}

// alias is a name that no other table of the query has.
func (p *planner) alias(role string) string {
	p.named++
	return fmt.Sprint(operator.HiddenPrefix, role, p.named)
}

// keyAmong is a table's key, if no two rows share it and it lies within some columns.
func keyAmong(p logical.Properties, names []string) *[]string {
	key, ok := p.UniqueKey()
	if !ok || slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(names, name) }) {
		return nil
	}
	return &key
}

// columns is some of a table's, by their names.
func (t Table) columns(names ...string) (schema operator.Schema) {
	for _, name := range names {
		column, _ := t.Column(name)
		schema = append(schema, operator.Column{Name: column.Name, Type: column.Type})
	}
	return schema
}

func (t Table) changes() bool { return t.Change != logical.AppendOnly }
