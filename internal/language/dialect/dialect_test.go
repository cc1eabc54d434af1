package dialect_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

var (
	update    = flag.Bool("update", false, "rewrite the manual's table of functions")
	seed      = flag.Uint64("seed", 1, "the seed of random queries")
	mutations = flag.Int("mutations", 200, "how many random queries each test tries")
)

var tables = map[string]string{
	"pay": `from (values (1, 'ann', 'ops', 10, 1.50), (2, 'bob', 'ops', 30, 2.25), (3, 'cy', 'dev', null, 4.00), (4, 'di', 'dev', 20, null),
		(5, 'ed', null, 20, 0.10)) v(id, name, team, n, rate)`,
	"teams": `from (values ('ops', 1), ('dev', 2), ('law', 3)) v(team, floor)`,
	"one": `select 7 as i, 9::bigint as l, 2.5::double as d, 12.34::decimal(10,2) as m, 'a,b' as s, '12' as digits, true as b, null::int as ni, null::varchar as ns,
		date '2024-02-29' as day, timestamptz '2024-02-29 13:05:09.25+00' as ts, [3, null, 1] as xs, map {'k': 1} as kv, {'x': 1, 'y': 'z'} as p, [{'x': 1}, {'x': 2}] as ps`,
	"clicks": `select who, timestamptz '2024-05-01 00:00:00+00' + to_seconds(s) as ts from (values ('a', 5), ('b', 20), ('a', 25), ('a', 70), ('b', null)) v(who, s)`,
}

type world struct {
	db         *operator.DB
	translator *dialect.Translator
	scope      dialect.Scope
	zone       *time.Location
}

func newWorld(t testing.TB) *world {
	t.Helper()
	db, err := duck.Open(duck.Config{})
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	w := &world{db.DB, dialect.New(db.DB), dialect.Scope{Tables: map[string]dialect.Table{}}, time.UTC}
	for name, rows := range tables {
		relation := name + "@1"
		_, err := db.Exec(t.Context(), "create table "+operator.Ident(relation)+" as "+rows)
		must(t, err)
		schema, err := db.Describe(t.Context(), rows)
		must(t, err)
		w.scope.Tables[name] = dialect.Table{Relation: relation, Schema: schema}
	}
	return w
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w *world) translate(t testing.TB, sql string) (*dialect.Translated, error) {
	query, err := w.translator.Parse(t.Context(), sql)
	if err != nil {
		return nil, err
	}
	return w.translator.Translate(t.Context(), query, w.scope)
}

// rows runs the tree, and not the SQL, as the planner does. It spells each row as its values in JSON.
func (w *world) rows(t testing.TB, translated *dialect.Translated) (string, error) {
	sql, err := sqltree.Print(t.Context(), w.db, translated.Tree)
	if err != nil {
		return "", err
	}
	var cells, rows []string
	for _, column := range translated.Schema {
		cells = append(cells, "("+rowjson.Object(operator.Schema{column}, w.zone)+")::json -> '$.*' -> 0")
	}
	var row string
	err = w.db.Each(t.Context(), "select concat_ws(', ', ("+strings.Join(cells, "), (")+")) from ("+sql+")", []any{&row}, func() error {
		rows = append(rows, row)
		return nil
	})
	return strings.Join(rows, " | "), err
}

// Each line of a file in testdata is a query, or a select list over the table one, then " => " and one of:
//
//	1, "a" | 2, null   the rows, as values in JSON
//	names a | b        the columns' names
//	types int | date   their types
//	error at X: text   a refusal that points at the text X, and whose message has the other text
//	fails text         an error when the query runs
//
// A line "zone NAME" sets the time zone of those after it.
func TestFamilies(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	must(t, err)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			text, err := os.ReadFile(file)
			must(t, err)
			for i, line := range strings.Split(string(text), "\n") {
				if name, ok := strings.CutPrefix(line, "zone "); ok {
					w.zone, err = time.LoadLocation(name)
					must(t, errors.Join(err, duck.SetZone(t.Context(), w.db, w.zone)))
				} else if line != "" && line[0] != '#' {
					if fault := w.check(t, line); fault != "" {
						t.Errorf("%s:%d: %s\n%s", file, i+1, line, fault)
					}
				}
			}
		})
	}
}

func sampleQueries(t testing.TB) (queries []string) {
	files, err := filepath.Glob("testdata/*.txt")
	must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, " => ") {
				sql, _ := splitCase(line)
				queries = append(queries, sql)
			}
		}
	}
	return queries
}

func splitCase(line string) (sql, want string) {
	cut := strings.LastIndex(line, " => ")
	sql, want = line[:cut], line[cut+len(" => "):]
	if first, _, _ := strings.Cut(strings.TrimLeft(sql, "("), " "); !slices.Contains([]string{"select", "with", "from", "values", "table"}, first) {
		sql = "select " + sql + " from one"
	}
	return sql, want
}

func (w *world) check(t *testing.T, line string) (fault string) {
	sql, want := splitCase(line)
	translated, err := w.translate(t, sql)
	kind, detail, _ := strings.Cut(want, " ")
	var got string
	switch {
	case kind == "error":
		place, phrase, _ := strings.Cut(strings.TrimPrefix(detail, "at "), ": ")
		refusal, ok := errors.AsType[*dialect.Error](err)
		if !ok {
			return fmt.Sprintf("got %v, and no refusal", err)
		}
		if strings.HasPrefix(sql[refusal.Offset:], place) && strings.Contains(refusal.Message, phrase) {
			return ""
		}
		return fmt.Sprintf("got error at %.12s: %v", sql[refusal.Offset:], err)
	case err != nil:
		return "refused: " + err.Error()
	case kind == "names":
		got = "names " + strings.Join(translated.Schema.Names(), " | ")
	case kind == "types":
		var types []string
		for _, column := range translated.Schema {
			types = append(types, column.Type.Spark())
		}
		got = "types " + strings.Join(types, " | ")
	default:
		if got, err = w.rows(t, translated); err != nil {
			if got = "fails " + err.Error(); kind == "fails" && strings.Contains(got, detail) {
				return ""
			}
		} else if a, b := decode(got), decode(want); a != nil && reflect.DeepEqual(a, b) {
			return ""
		}
	}
	if got == want || got == "" && want == "nothing" {
		return ""
	}
	return "got " + got
}

// decode reads rows, with fractions rounded to twelve digits. It is nil if they are not JSON.
func decode(rows string) (tokens []any) {
	decoder := json.NewDecoder(strings.NewReader("[[" + strings.ReplaceAll(rows, " | ", "], [") + "]]"))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return tokens
		} else if err != nil {
			return nil
		}
		if number, ok := token.(json.Number); ok {
			if f, _ := number.Float64(); strings.ContainsAny(string(number), ".eE") || math.Abs(f) < 1e12 {
				token = json.Number(fmt.Sprintf("%.12g", f))
			}
		}
		tokens = append(tokens, token)
	}
}
