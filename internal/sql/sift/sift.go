// Package sift finds all the rows on which a query fails, in two passes over them.
//
// DuckDB gives a query up at its first error, and its TRY hides the message. So the query is rewritten
// to report a failing expression, with the values that it read, and to go on with NULL. The message is
// then had by working that one expression out again, which takes a fraction of the time of a query.
package sift

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// siftedTable is the name under which the query reads the rows.
const siftedTable = operator.HiddenPrefix + "sifted"

// Failures carries out [batch.Effects.Failures].
func Failures(ctx context.Context, db *operator.DB, rows, by string, query func(rows string) string) ([]operator.Refusal, error) {
	tree, err := sqltree.Parse(ctx, db, query(siftedTable))
	if err != nil {
		return nil, err
	}
	probe, err := newProbe(ctx, db, by)
	if err != nil {
		return nil, err
	}
	// A watched filter is no longer pushed down, so rows that the real query never looks at would be
	// blamed. The first pass only learns which expressions fail, and the second watches no others.
	reports, err := probe.run(ctx, tree, rows, func(int) bool { return true })
	failing := map[int]bool{}
	for _, r := range reports {
		failing[r.site] = true
	}
	if err == nil && len(failing) > 0 && len(failing) < len(probe.sites) {
		reports, err = probe.run(ctx, tree, rows, func(site int) bool { return failing[site] })
	}
	if err != nil {
		// What the probe cannot follow is left to the caller, who runs the real query next.
		return nil, ctx.Err()
	}
	return probe.explain(ctx, reports)
}

// explain gives each failing row the error of its first report.
func (p *probe) explain(ctx context.Context, reports []report) ([]operator.Refusal, error) {
	conn, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	replayer := &replayer{db: p.db, conn: conn, statements: map[int]*sql.Stmt{}}
	defer replayer.close()
	var refusals []operator.Refusal
	seen := map[int64]bool{}
	for _, r := range reports {
		expression := p.sites[r.site]
		if seen[r.number] || expression == nil && !r.texts[0].Valid { // error(NULL) raises nothing
			continue
		}
		seen[r.number] = true
		var why error
		if expression == nil {
			why = errors.New(raisedPrefix + r.texts[0].String)
		} else {
			why = replayer.replay(ctx, r.site, expression, r.texts)
		}
		if expression != nil && !batch.IsDataError(why) {
			continue
		}
		refusals = append(refusals, operator.Refusal{Number: r.number, Reason: operator.FailedSQL, Err: why})
	}
	slices.SortFunc(refusals, func(a, b operator.Refusal) int { return cmp.Compare(a.Number, b.Number) })
	return refusals, ctx.Err()
}

// raisedPrefix is what DuckDB puts before the text that its function error is given.
const raisedPrefix = "Invalid Input Error: "

// replayer works single expressions out again, for their errors. Each is planned once: DuckDB keeps
// the plan of a statement that reads no table, and whose parameters are all text and never NULL.
type replayer struct {
	db         *operator.DB
	conn       *sql.Conn
	statements map[int]*sql.Stmt // by site
}

// replay returns the error of a site's expression over the types and values in a report's texts.
func (r *replayer) replay(ctx context.Context, site int, expression sqltree.Node, texts []sql.NullString) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	statement, tried := r.statements[site]
	if !tried {
		statement, _ = r.prepare(ctx, expression.Clone(), texts) // without one, the site's rows are found by halving
		r.statements[site] = statement
	}
	if statement == nil {
		return nil
	}
	// NULL is the empty text, and any other value has a sign before it.
	values := make([]any, len(texts)/2)
	for i := range values {
		values[i] = ""
		if texts[2*i+1].Valid {
			values[i] = "=" + texts[2*i+1].String
		}
	}
	_, err := statement.ExecContext(context.WithoutCancel(ctx), values...)
	return err
}

func (r *replayer) prepare(ctx context.Context, expression sqltree.Node, texts []sql.NullString) (*sql.Stmt, error) {
	var columns, parameters []string
	for i, references := range columnsOf(expression) {
		name := fmt.Sprint(operator.HiddenPrefix, "value_", i)
		parameters = append(parameters, fmt.Sprintf("$%d::varchar as p%[1]d", i+1))
		columns = append(columns, fmt.Sprintf("cast(case when p%d != '' then p%[1]d[2:] end as %s) as %s", i+1, texts[2*i].String, name))
		for _, reference := range references {
			reference["column_names"] = []any{name}
		}
	}
	query, err := sqltree.Parse(ctx, r.db, "select 0 from (select "+strings.Join(columns, ", ")+" from (select "+strings.Join(parameters, ", ")+"))")
	if err != nil {
		return nil, err
	}
	query["select_list"] = []any{expression}
	text, err := sqltree.Print(ctx, r.db, query)
	if err != nil {
		return nil, err
	}
	return r.conn.PrepareContext(ctx, text)
}

func (r *replayer) close() {
	for _, statement := range r.statements {
		if statement != nil {
			_ = statement.Close()
		}
	}
	_ = r.conn.Close()
}

// columnsOf groups the references to columns in an expression by column, in a fixed order.
// The parameters of its lambdas are no columns.
func columnsOf(expression sqltree.Node) (columns [][]sqltree.Node) {
	parameters, places := map[string]bool{}, map[string]int{}
	expression.Walk(func(n sqltree.Node) bool {
		if sqltree.IsLambda(n) {
			n.Child("lhs").Walk(func(parameter sqltree.Node) bool {
				for _, name := range parameter.Path() {
					parameters[name] = true
				}
				return true
			})
		}
		if path := n.Path(); len(path) > 0 && !parameters[path[0]] {
			name := strings.Join(path, "\x00")
			if _, known := places[name]; !known {
				places[name], columns = len(columns), append(columns, nil)
			}
			columns[places[name]] = append(columns[places[name]], n)
		}
		return true
	})
	return columns
}
