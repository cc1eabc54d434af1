package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/testkit/tpch"
)

func init() {
	register(group{name: "tpch", about: "the 22 TPC-H queries as one script over Parquet, beside DuckDB alone", prepare: prepareTPCH})
	programs["duckdb"] = runDuckDB
}

// runDuckDB runs statements on a database with DuckDB's own settings.
func runDuckDB(ctx context.Context, arguments []string) error {
	db, err := sql.Open("duckdb", "")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, arguments[0])
	return errors.Join(err, db.Close())
}

func prepareTPCH(l *lab) ([]job, error) {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		return nil, err
	}
	suite, err := tpch.Generate(l.ctx, db.DB, float64(l.size(100, 1))/100, l.folder)
	if err = errors.Join(err, db.Close()); err != nil {
		return nil, err
	}
	statements := suite.EachTable("create view %s as from '%s';")
	for i, query := range suite.Queries {
		statements += fmt.Sprintf("copy (%s) to '%d.csv';\n", query, i+1)
	}
	return []job{
		{name: "duckdb", count: len(suite.Queries), unit: "queries", run: func(t *trial) error {
			_, err := t.time(t.program("duckdb", statements))
			return errors.Join(err, suite.Check(t.dir))
		}},
		{name: "script", count: len(suite.Queries), unit: "queries", baseline: "duckdb", run: func(t *trial) error {
			_, err := t.time(t.tidemark("run", suite.Script()))
			return errors.Join(err, suite.Check(t.dir))
		}},
	}, nil
}
