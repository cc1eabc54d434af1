package sift

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// replayer works single expressions out again, for their errors. Each is planned once: DuckDB keeps
// the plan of a statement that reads no table, and whose parameters are all text and never NULL.
type replayer struct {
	db         *operator.DB
	conn       *sql.Conn
	statements map[*site]*sql.Stmt
}

func newReplayer(ctx context.Context, db *operator.DB) (*replayer, error) {
	conn, err := db.Conn(ctx)
	return &replayer{db: db, conn: conn, statements: map[*site]*sql.Stmt{}}, err
}

// replay returns the error of a site's expression over the types and values in a report's texts.
func (r *replayer) replay(ctx context.Context, s *site, texts []sql.NullString) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	statement, tried := r.statements[s]
	if !tried {
		statement, _ = r.prepare(ctx, s, texts) // without one, the site's rows are found by halving
		r.statements[s] = statement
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

func (r *replayer) prepare(ctx context.Context, s *site, texts []sql.NullString) (*sql.Stmt, error) {
	var columns, parameters []string
	expression := s.expression.Clone()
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
