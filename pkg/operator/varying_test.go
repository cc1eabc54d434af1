package operator_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

func openDatabase(t testing.TB) *duck.Database {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func text(t *testing.T, db *duck.Database, query string) (value string) {
	if err := db.Each(t.Context(), query, []any{&value}, func() error { return nil }); err != nil {
		t.Errorf("%s: %v", query, err)
	}
	return value
}

func TestAVaryingValueIsAParameterWhereItCanBe(t *testing.T) {
	db, seven := openDatabase(t), operator.Varying(int64(7))
	if got := text(t, db, "select current_query() where "+seven+" > 0"); !strings.HasSuffix(got, "where ($1::bigint) > 0") {
		t.Errorf("DuckDB ran %s", got)
	}
	if _, err := db.Exec(t.Context(), "create view kept as select "+seven+" as n"); err != nil {
		t.Fatal(err)
	}
	queries := map[string]string{
		"select n from kept":                                                             "7",
		"select 1 - " + operator.Varying(int64(-2)):                                      "3",
		"select 1; select " + seven:                                                      "7",
		"select * from query(" + operator.Literal("select "+seven) + ")":                 "7",
		"select * from query(" + operator.Literal("select "+operator.Varying("a")) + ")": "a",
		"select x from (pivot (select 'x' as k, " + seven + " as n) on k using max(n))":  "7",
	}
	for _, value := range []string{"", "it's", "''", "7", "$1 ? /* --", "a\x00b", "/tmp/é"} {
		queries["select "+operator.Varying(value)] = value
	}
	var spaced string
	if err := db.QueryRowContext(t.Context(), "select "+operator.Varying("a\u3000b")).Scan(&spaced); spaced != "a\u3000b" {
		t.Errorf("got %q, %v", spaced, err)
	}
	for query, want := range queries {
		if got := text(t, db, query); got != want {
			t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}
}

func TestAKeptStatementSeesNewFilesAndZones(t *testing.T) {
	db := openDatabase(t)
	for _, c := range []struct{ zone, value, want string }{
		{"UTC", "make_timestamptz(0)", "1970-01-01 00:00:00+00"}, {"Asia/Tokyo", "make_timestamptz(0)", "1970-01-01 09:00:00+09"}, {"UTC", "[1]", "[1]"},
	} {
		path := operator.Varying(db.Scratch.OnDisk())
		for _, statement := range []string{"set global TimeZone = '" + c.zone + "'", "copy (select " + c.value + " as v) to " + path + " (format parquet)"} {
			if _, err := db.Exec(t.Context(), statement); err != nil {
				t.Fatal(err)
			}
		}
		if got := text(t, db, "select v::varchar from read_parquet("+path+")"); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestServicesShareMoreStatementsThanAreKept(t *testing.T) {
	db := openDatabase(t)
	var services sync.WaitGroup
	for service := range int64(4) {
		services.Go(func() {
			for i := range int64(400) {
				if got := text(t, db, fmt.Sprint("select ", i%300, " + ", operator.Varying(service*i))); got != fmt.Sprint(i%300+service*i) {
					t.Errorf("service %d got %s in step %d", service, got, i)
				}
			}
		})
	}
	services.Wait()
}
