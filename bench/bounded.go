package main

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/testkit/tpch"
)

func init() {
	register(group{name: "scripts", about: "what a script costs beside its query: one select, a query cut into 50, chains of 1,000", prepare: prepareScripts})
	register(group{name: "tpch", about: "the 22 TPC-H queries as one script over Parquet, beside DuckDB alone", prepare: prepareTPCH})
	register(group{name: "workbook", about: "a workbook of 500,000 rows and eight columns, loaded with inferSchema", prepare: prepareWorkbook})
	programs["duckdb"] = runDuckDB
}

func prepareScripts(l *lab) []job {
	jobs := append(cutJobs(l), printing(job{name: "one-select", count: 1, unit: "scripts"}, "select 6 * 7 as n as t;", "42"))
	length := l.size(1000, 100)
	for _, chain := range [][2]string{
		{"chain", "select n + 1 as n from t"},
		{"chain-join", "select a.n + 1 as n from t a join t b on a.n = b.n"},
		{"chain-union", "select n + 1 as n from t union select n + 1 from t"},
	} {
		script := "select 0 as n as t;\n" + strings.Repeat(chain[1]+" as t;\n", length)
		jobs = append(jobs, printing(job{name: chain[0], count: length, unit: "definitions"}, script, fmt.Sprint(length)))
	}
	return jobs
}

// printing completes a job that times a script, whose last table is one row.
func printing(j job, script, row string) job {
	j.run = func(t *trial) { check(checkCSV(t.time(t.tidemark("run", script, "--format", "csv")), row)) }
	return j
}

// cutJobs are one query over Parquet, and the same in 50 selects: 24 filters, 24 projections and two aggregates.
func cutJobs(l *lab) []job {
	db := must(duck.Open(duck.Config{}))
	defer func() { check(db.Close()) }()
	rows, file := l.size(30_000_000, 100_000), filepath.Join(l.folder, "rows.parquet")
	const generate = "copy (select (hash(id) %% 1000)::int as shop, (hash(id, 1) %% 10000)::bigint as amount, (hash(id, 2) %% 997)::int as code from range(%d) r(id)) to '%s'"
	must(db.Exec(l.ctx, fmt.Sprintf(generate, rows, file)))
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
	check(db.QueryRowContext(l.ctx, "with t as (from '"+file+"') "+whole).Scan(&shops, &best))
	load, want := "load parquet.`"+file+"` as t;\n", fmt.Sprintf("%d,%d", shops, best)
	return []job{
		printing(job{name: "whole", count: rows, unit: "rows"}, load+whole+" as t;", want),
		printing(job{name: "cut-in-50", count: rows, unit: "rows", baseline: "whole"}, load+cut.String(), want),
	}
}

// runDuckDB runs statements on a database with DuckDB's own settings.
func runDuckDB(ctx context.Context, arguments []string) {
	db := must(sql.Open("duckdb", ""))
	_, err := db.ExecContext(ctx, arguments[0])
	check(err, db.Close())
}

func prepareTPCH(l *lab) []job {
	db := must(duck.Open(duck.Config{}))
	suite, err := tpch.Generate(l.ctx, db.DB, float64(l.size(100, 1))/100, l.folder)
	check(err, db.Close())
	statements := suite.EachTable("create view %s as from '%s';")
	for i, query := range suite.Queries {
		statements += fmt.Sprintf("copy (%s) to '%d.csv';\n", query, i+1)
	}
	return []job{
		{name: "duckdb", count: len(suite.Queries), unit: "queries", run: func(t *trial) {
			t.time(t.program("duckdb", statements))
			check(suite.Check(t.dir))
		}},
		{name: "script", count: len(suite.Queries), unit: "queries", baseline: "duckdb", run: func(t *trial) {
			t.time(t.tidemark("run", suite.Script()))
			check(suite.Check(t.dir))
		}},
	}
}

func prepareWorkbook(l *lab) []job {
	rows, file := l.size(500_000, 5_000), filepath.Join(l.folder, "orders.xlsx")
	script := "load excel.`" + file + "` where header=\"true\" and inferSchema=\"true\" as t;\n" +
		"select sum(id), count(distinct shop), count(distinct note), max(quantity), max(price), count_if(paid), date(min(day)), max(hour(sent)) from t as t;"
	want := fmt.Sprintf("%d,100,%d,9,49.75,%d,2024-01-01,23", rows*(rows-1)/2, rows, rows/2)
	writeWorkbook(file, rows)
	return []job{printing(job{name: "load", count: rows, unit: "rows"}, script, want)}
}

// writeWorkbook keeps its text in the table of shared strings, as a spreadsheet program does.
func writeWorkbook(file string, rows int) {
	book := excelize.NewFile()
	defer func() { check(book.Close()) }()
	first := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	row := []any{"id", "shop", "note", "quantity", "price", "paid", "day", "sent"}
	for id := 0; id <= rows; id++ {
		check(book.SetSheetRow("Sheet1", fmt.Sprint("A", id+1), &row))
		row = []any{
			id, fmt.Sprint("shop ", id%100), fmt.Sprint("order number ", id), id % 10, float64(id%200) / 4, id%2 == 0,
			first.AddDate(0, 0, id%365), first.Add(time.Duration(id) * time.Minute),
		}
	}
	check(book.SaveAs(file))
}
