// Package nexmark_test runs each script on the stream, and compares its rows with those of the plain
// DuckDB query of the same name in testdata, over the same events.
package nexmark_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// Two minutes of events, in a dozen batches.
const settings = `set events = "24000"; set rate = "200"; set seed = "test"; set batchSize = "2003"; set out = "${dir}";`

// keys has the key of each query whose later rows replace its earlier ones.
var keys = map[string]string{"q15": "day", "q16": "channel, day", "q17": "auction, day"}

func TestEachScriptGivesTheRowsOfItsQuery(t *testing.T) {
	events := flowtest.New(t)
	var tables []string
	for _, table := range []string{"person", "auction", "bid"} {
		events.Once(settings + fmt.Sprintf("load nexmark.`%s` where events='${events}' and rate='${rate}' and seed='${seed}' as t;"+
			"save t as parquet.`${dir}/%[1]s.parquet`", table))
		tables = append(tables, fmt.Sprintf("%s as (from '%s/%[1]s.parquet')", table, events.Dir))
	}
	scripts, err := filepath.Glob("q*.byzer")
	if events.Check(err); len(scripts) == 0 {
		t.Fatal("there are no scripts")
	}
	for seed, script := range scripts {
		name := strings.TrimSuffix(script, ".byzer")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := flowtest.New(t)
			reference, err := os.ReadFile(filepath.Join("testdata", name+".sql"))
			w.Check(err)
			text, err := os.ReadFile(script)
			w.Check(err)
			w.Once(settings+"include local.`"+script+"`;", flowtest.CrashAtRandom(uint64(seed), 0.02, 3))

			got := "from read_parquet('${dir}/" + name + "/**/*.parquet', hive_types_autocast = false)"
			if key := keys[name]; key != "" {
				got += " qualify row_number() over (partition by " + key + " order by filename desc, file_row_number desc) = 1"
			}
			if strings.Contains(string(text), `mode="changes"`) {
				got = "select * exclude (_op) " + got + " where _op = 'insert' except all select * exclude (_op) " + got + " where _op = 'delete'"
			}
			both := "with " + strings.Join(tables, ", ") + ", got as (" + got + "), want as (" + string(reference) + ") "
			names := func(table string) string { return "select column_name from (describe " + both + "from " + table + ")" }
			w.Want(w.Query(names("got")), w.Query(names("want")))
			w.Want(w.Query(both+"select count(*) > 0 as any from want"), []string{`{"any":true}`})
			w.Want(w.Query(both+"(select 'missing' as fault, * from (from want except all from got) limit 3) "+
				"union all (select 'extra', * from (from got except all from want) limit 3)"), nil)
			w.Want(w.Rejects(), nil)
		})
	}
}
