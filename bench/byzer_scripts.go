package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/duck"
)

func init() {
	register(group{name: "scripts", about: "what a script costs beside its query: one select, a query cut into 50, chains of 1,000", prepare: prepareScripts})
}

func prepareScripts(l *lab) ([]job, error) {
	jobs, err := cutJobs(l)
	jobs = append(jobs, printing(job{name: "one-select", count: 1, unit: "scripts"}, "select 6 * 7 as n as t;", "42"))
	length := l.size(1000, 100)
	for _, chain := range [][2]string{
		{"chain", "select n + 1 as n from t"},
		{"chain-join", "select a.n + 1 as n from t a join t b on a.n = b.n"},
		{"chain-union", "select n + 1 as n from t union select n + 1 from t"},
	} {
		script := "select 0 as n as t;\n" + strings.Repeat(chain[1]+" as t;\n", length)
		jobs = append(jobs, printing(job{name: chain[0], count: length, unit: "definitions"}, script, fmt.Sprint(length)))
	}
	return jobs, err
}

// printing completes a job that times a script, whose last table is one row.
func printing(j job, script, row string) job {
	j.run = func(t *trial) error {
		out, err := t.time(t.tidemark("run", script, "--format", "csv"))
		return cmp.Or(err, checkCSV(out, row))
	}
	return j
}

// cutJobs are one query over Parquet, and the same in 50 selects: 24 filters, 24 projections and two aggregates.
func cutJobs(l *lab) (jobs []job, err error) {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	rows, file := l.size(30_000_000, 100_000), filepath.Join(l.folder, "rows.parquet")
	const generate = "copy (select (hash(id) %% 1000)::int as shop, (hash(id, 1) %% 10000)::bigint as amount, (hash(id, 2) %% 997)::int as code from range(%d) r(id)) to '%s'"
	if _, err := db.Exec(l.ctx, fmt.Sprintf(generate, rows, file)); err != nil {
		return nil, err
	}
	var cut strings.Builder
	amount, conditions := "amount", []string{}
	for i := range 24 {
		condition := fmt.Sprintf("code <> %d", 40*i)
		fmt.Fprintf(&cut, "select * from t where %s as t;\nselect shop, code, amount + %d as amount from t as t;\n", condition, i)
		amount, conditions = fmt.Sprintf("%s + %d", amount, i), append(conditions, condition)
	}
	const byShop, summary = "select shop, sum(%s) as total from t %s group by shop", "select count(*) as shops, max(total) as best from "
	fmt.Fprintf(&cut, byShop+" as t;\n"+summary+"t as t;", "amount", "")
	whole := summary + "(" + fmt.Sprintf(byShop, amount, "where "+strings.Join(conditions, " and ")) + ")"

	var shops, best int
	if err := db.QueryRowContext(l.ctx, "with t as (from '"+file+"') "+whole).Scan(&shops, &best); err != nil {
		return nil, err
	}
	load, want := "load parquet.`"+file+"` as t;\n", fmt.Sprintf("%d,%d", shops, best)
	return []job{
		printing(job{name: "whole", count: rows, unit: "rows"}, load+whole+" as t;", want),
		printing(job{name: "cut-in-50", count: rows, unit: "rows", baseline: "whole"}, load+cut.String(), want),
	}, nil
}
