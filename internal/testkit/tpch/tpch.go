// Package tpch gives the TPC-H data, queries and answers that DuckDB bundles, for tests and benchmarks.
package tpch

import (
	"context"
	"encoding/csv"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

var tables = slices.Sorted(maps.Keys(Keys))

// Keys has the primary key of each table.
var Keys = map[string][]string{
	"customer": {"c_custkey"}, "lineitem": {"l_orderkey", "l_linenumber"}, "nation": {"n_nationkey"}, "orders": {"o_orderkey"},
	"part": {"p_partkey"}, "partsupp": {"ps_partkey", "ps_suppkey"}, "region": {"r_regionkey"}, "supplier": {"s_suppkey"},
}

// Suite is the queries, with their answers for the Parquet files in a folder.
type Suite struct {
	Queries []string
	answers []string
	folder  string
}

// Generate writes the tables into a folder. There are answers for the scales 0.01, 0.1 and 1.
func Generate(ctx context.Context, db *operator.DB, scale float64, folder string) (*Suite, error) {
	s := &Suite{folder: folder}
	generate := fmt.Sprintf("call dbgen(sf = %g);", scale) + s.EachTable("copy %[1]s to '%[2]s'; drop table %[1]s;")
	if _, err := db.Exec(ctx, generate); err != nil {
		return nil, err
	}
	var query, answer string
	listing := fmt.Sprintf("select query, answer from tpch_queries() join tpch_answers() using (query_nr) where scale_factor = %g order by query_nr", scale)
	return s, db.Each(ctx, listing, []any{&query, &answer}, func() error {
		s.Queries, s.answers = append(s.Queries, strings.TrimRight(query, ";\n ")), append(s.answers, answer)
		return nil
	})
}

// EachTable fills in a format with each table's name and file.
func (s *Suite) EachTable(format string) string {
	var text strings.Builder
	for _, table := range tables {
		fmt.Fprintf(&text, format+"\n", table, filepath.Join(s.folder, table+".parquet"))
	}
	return text.String()
}

// Script runs every query, and saves the results in the current folder as 1.csv to 22.csv.
func (s *Suite) Script() string {
	script := s.EachTable("load parquet.`%[2]s` as %[1]s;")
	for i, query := range s.Queries {
		script += fmt.Sprintf("%s as result;\nsave result as csv.`%d.csv` where header=\"true\";\n", query, i+1)
	}
	return script
}

// Check compares the files that [Suite.Script] saved in a folder with the answers.
func (s *Suite) Check(folder string) error {
	for i, answer := range s.answers {
		saved, err := os.ReadFile(filepath.Join(folder, strconv.Itoa(i+1)+".csv"))
		if err == nil {
			err = compare(string(saved), answer)
		}
		if err != nil {
			return fmt.Errorf("query %d: %w", i+1, err)
		}
	}
	return nil
}

func compare(saved, answer string) error {
	// A row of one NULL has several spellings, and is left out on both sides.
	got, err := csv.NewReader(strings.NewReader(strings.TrimSuffix(saved, "\"\"\n"))).ReadAll()
	if err != nil {
		return err
	}
	want := strings.Split(strings.TrimSuffix(strings.TrimRight(answer, "\n"), "\nNULL"), "\n")
	if len(got) != len(want) {
		return fmt.Errorf("got %d lines, want %d", len(got), len(want))
	}
	for line := 1; line < len(want); line++ {
		cells := strings.Split(want[line], "|")
		for i, cell := range cells {
			if len(got[line]) != len(cells) || !same(got[line][i], cell) {
				return fmt.Errorf("row %d is %q, want %q", line, got[line], cells)
			}
		}
	}
	return nil
}

// same allows for Spark's quotients of decimals, which may end after six places.
func same(got, want string) bool {
	a, errA := strconv.ParseFloat(got, 64)
	b, errB := strconv.ParseFloat(want, 64)
	return got == want || errA == nil && errB == nil && math.Abs(a-b) <= 5.1e-7+1e-14*math.Abs(b)
}
