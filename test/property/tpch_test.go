package property

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/planning/incremental"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/tpch"
)

// The tables first come with a tenth of their rows wrong: some have the values of their neighbours, and some are too many.
// Updates and deletes then mend them, and so must lead to the official answers.
func TestTPCHOnChangeStreams(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	db, err := duck.Open(duck.Config{})
	w.Check(err)
	defer db.Close()
	suite, err := tpch.Generate(t.Context(), db.DB, 0.01, t.TempDir())
	w.Check(err)

	script := `set schedule = "serial";`
	var wrong, mends string
	for line := range strings.Lines(suite.EachTable("%s %s")) {
		table, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		w.Check(os.Mkdir(w.Dir+"/"+table, 0o700))
		key := strings.Join(tpch.Keys[table], ",")
		last := key[strings.LastIndex(key, ",")+1:]
		rows := fmt.Sprintf("with t as (select *, row_number() over () as place from '%s') ", file)
		surplus := fmt.Sprintf("select * exclude (place) replace (%[1]s + 1000000 as %[1]s), %%s as _op from t where place %%%% 20 = 3", last)
		wrong += fmt.Sprintf("copy (%s select * exclude (place), null::varchar as _op from t where place %% 20 <> 2 union all by name "+
			"select t.%s, other.* exclude (place, %s) from t join t other on other.place = t.place - 1 where t.place %% 20 = 2 union all by name %s) to '%s/%s/1.parquet';",
			rows, strings.ReplaceAll(key, ",", ", t."), key, fmt.Sprintf(surplus, "null"), w.Dir, table)
		mends += fmt.Sprintf("copy (%s select * exclude (place), 'update' as _op from t where place %% 20 = 2 union all %s) to '%s/%s/2.parquet';",
			rows, fmt.Sprintf(surplus, "'delete'"), w.Dir, table)
		script += fmt.Sprintf("load parquet.`${dir}/%s` where watch=\"true\" and keyCol=%q as %[1]s;\n", table, key)
	}
	for i, query := range suite.Queries {
		script += fmt.Sprintf("%s as q%d;\nsave overwrite q%[2]d as csv.`${dir}/%[2]d.csv` where header=\"true\" and mode=\"complete\";\n", query, i+1)
	}
	for i, files := range []string{wrong, mends} {
		_, err := db.Exec(t.Context(), files)
		w.Check(err)
		w.Once(script)
		if err := suite.Check(w.Dir); (err == nil) != (i == 1) {
			t.Fatalf("after %d rounds of changes the answers differ by %v", i, err)
		}
	}
	for _, node := range w.Plan(script).Nodes {
		if node.Cost.Redoes == incremental.WholeTable {
			t.Errorf("%s works out its whole table again", node.ID)
		}
	}
}
