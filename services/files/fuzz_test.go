package files

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/delimited"
)

// FuzzCSV holds the two parsers to one another: DuckDB must give the records that the check counted.
func FuzzCSV(f *testing.F) {
	for _, seed := range []string{"a,b\n1,2\n", "a\r\n\r\n\"x\r\n\"\"\"\r\n", "a,b\n \"1\" ,2,\n,\n3,4\"\r", "\"a\",\"\"\n\n\"\n\",x"} {
		f.Add(seed)
	}
	db, err := duck.Open(duck.Config{})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = db.Close() })
	node := &operator.Node{Path: filepath.Join(f.TempDir(), "t.csv"), Options: operator.Options{"sep": ","}}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.HasPrefix(text, "\ufeff") || separatorLine.MatchString(text) {
			t.Skip()
		}
		if err := os.WriteFile(node.Path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		query, err := formats[0].query(t.Context(), db.Env(), node, nil)
		if errors.As(err, new(*fileError)) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		var got, want []string
		var row string
		err = db.Each(t.Context(), "select to_json(["+query.Schema.List()+"])::varchar from ("+query.SQL+")", []any{&row}, func() error {
			var cells []string
			err := json.Unmarshal([]byte(row), &cells)
			got = append(got, cells...)
			return err
		})
		for s := delimited.NewScanner(strings.NewReader(text), delimited.Plain); s.Scan(); {
			for i := 0; i < len(query.Schema) && !s.Blank; i++ {
				want = append(want, string(s.Cells[i]))
			}
		}
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q (%v), want %q", got, err, want)
		}
	})
}
