package rowjson_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

const malformed = "not a valid JSON object"

func table(t testing.TB, ddl string, unused ...string) operator.Table {
	t.Helper()
	schema, err := operator.ParseSchema(ddl)
	if err != nil {
		t.Fatal(err)
	}
	return operator.Table{Schema: schema, Unused: unused}
}

func relation(texts ...string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = operator.Literal(text)
	}
	return "(select unnest([" + strings.Join(literals, ", ") + "]) as " + rowjson.TextColumn + ")"
}

// decode gives each row as JSON, or its problem.
func decode(t *testing.T, db *duck.Database, table operator.Table, unit string, texts ...string) (rows []string) {
	t.Helper()
	var row string
	query := "select coalesce(" + rowjson.ProblemColumn + ", " + rowjson.Object(table.Schema, time.UTC) + ") from (" + rowjson.Rows(relation(texts...), table, unit) + ")"
	if err := db.Each(t.Context(), query, []any{&row}, func() error { rows = append(rows, row); return nil }); err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestAValueFitsExactlyOrNotAtAll(t *testing.T) {
	db := open(t)
	for _, c := range []struct {
		dataType, unit string
		fits           map[string]string
		misfits        []string
	}{
		{"bigint", "",
			map[string]string{`-9223372036854775808`: "", `null`: "", `"7"`: `7`, `7.0`: `7`, `1.5e1`: `15`, `100e-2`: `1`, `9007199254740993.0`: `9007199254740993`},
			[]string{`1.5`, `"x"`, `""`, `"."`, `9223372036854775808`, `1e-1`, `1.00000000000000000001`, `true`, `[1]`, `"0x10"`, `"1_0"`, `1e99999`}},
		{"tinyint", "", map[string]string{`127`: ""}, []string{`128`}},
		{"decimal(10,2)", "", map[string]string{`1.23`: "", `1.230`: `1.23`, `123e-2`: `1.23`, `"0.5"`: `0.5`}, []string{`1.234`, `1e-3`, `100000000`, `NaN`}},
		{"decimal(38,9)", "", map[string]string{`12345678901234567890.123456789`: ""}, []string{`12345678901234567890.1234567891`}},
		{"double", "", map[string]string{`0.30000000000000004`: "", `1`: `1.0`, `"NaN"`: "", `"-Infinity"`: ""}, []string{`"x"`, `true`, `"1e400"`}},
		{"float", "", map[string]string{`0.1`: ""}, []string{`1e39`}},
		{"boolean", "", map[string]string{`true`: "", `"False"`: `false`}, []string{`1`, `"y"`}},
		{"string", "", map[string]string{`"é\n"`: "", `""`: "", `1.10`: `"1.10"`, `{"a":1}`: `"{\"a\":1}"`}, nil},
		{"binary", "", map[string]string{`"Yf8="`: ""}, []string{`"!"`}},
		{"date", "", map[string]string{`"2026-01-31"`: "", `"2026-01-31T00:00:00Z"`: `"2026-01-31"`}, []string{`"2026-02-30"`, `"2026-01-31 08:00"`, `"01-02-03"`, `20260131`}},
		{"timestamp", "",
			map[string]string{`"2026-01-31T08:00:00.000001Z"`: "", `"2026-01-31 08:00+02:00"`: `"2026-01-31T06:00:00Z"`, `"2026-01-31"`: `"2026-01-31T00:00:00Z"`},
			[]string{`1767225600`, `"01-02-03"`, `"epoch"`, `"2026-01-31 25:00"`}},
		{"timestamp_ntz", "", map[string]string{`"2026-01-31T08:00:00"`: ""}, []string{`"2026-01-31T08:00:00+02:00"`}},
		{"timestamp", "s", map[string]string{`1767225600.25`: `"2026-01-01T00:00:00.25Z"`, `"2026-01-31T08:00:00Z"`: ""}, []string{`1767225600123`, `1e18`, `"x"`}},
		{"timestamp", "ms", map[string]string{`1767225600123`: `"2026-01-01T00:00:00.123Z"`, `-1`: `"1969-12-31T23:59:59.999Z"`}, nil},
		{"timestamp", "ns", map[string]string{`1767225600123456789`: `"2026-01-01T00:00:00.123456Z"`}, nil},
		{"array<int>", "", map[string]string{`[1,null]`: "", `[]`: "", `null`: ""}, []string{`[1,1.5]`, `1`, `"[1]"`, `{}`}},
		{"array<array<decimal(22,2)>>", "", map[string]string{`[[12345678901234567890.12],null,[]]`: ""}, []string{`[[1.234]]`, `[1]`}},
		{"map<string,int>", "", map[string]string{`{"a":1,"A":null}`: "", `{}`: ""}, []string{`{"a":1.5}`, `[]`, `{"a":1,"a":2}`}},
		{"map<int,string>", "", map[string]string{`{"1":"a"}`: ""}, []string{`{"x":"a"}`, `{"1":"a","1.0":"b"}`}},
		{"array<struct<x:int,`a b`:struct<Y:array<date>>>>", "",
			map[string]string{`[{"X":1,"z":2,"a b":{"y":["2026-01-31"]}},null,{}]`: `[{"x":1,"a b":{"Y":["2026-01-31"]}},null,{"x":null,"a b":null}]`},
			[]string{`[{"X":1.5}]`, `[5]`, `[[]]`, `[{"a b":{"y":[1]}}]`}},
	} {
		var texts, want []string
		for in, out := range c.fits {
			if out == "" {
				out = in
			}
			texts, want = append(texts, `{"v":`+in+`}`, `{"V":`+in+`}`), append(want, `{"v":`+out+`}`, `{"v":`+out+`}`)
		}
		for _, in := range c.misfits {
			texts, want = append(texts, `{"v":`+in+`}`), append(want, "column v: ")
		}
		for i, got := range decode(t, db, table(t, "v "+c.dataType), c.unit, texts...) {
			if !strings.HasPrefix(got, want[i]) {
				t.Errorf("%s as %s: got %s, want %s", texts[i], c.dataType, got, want[i])
			}
		}
	}
}

func TestRowsExplainProblemsAndSkipUnusedColumns(t *testing.T) {
	got := decode(t, open(t), table(t, "`it's` int, ts timestamp, n int", "n"), "",
		` {"IT'S": 1, "n": "x"}`, `{"it's": 1.5}`, `{"ts": 5}`, `{"n": 1`, `5`, `null`, `[{}]`)
	want := []string{
		`{"it's":1,"ts":null,"n":null}`,
		"column it's: `1.5` does not fit int",
		"column ts: `5` does not fit timestamp; a number needs epochUnit=\"s\", \"ms\", \"us\" or \"ns\"",
		malformed, malformed, malformed, malformed,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if got := decode(t, open(t), table(t, "n int", "n"), "", `{"n": "x"}`, `{`); !slices.Equal(got, []string{`{"n":null}`, malformed}) {
		t.Errorf("with no column used: got %q", got)
	}
}

func TestInfer(t *testing.T) {
	schema, _, err := rowjson.Infer(t.Context(), open(t).DB, relation(
		`{"z": 1, "n": 1, "mixed": 1, "none": null, "tags": [], "at": {"x": 1}, "": 1}`,
		`not JSON`,
		`{"Z": -1, "n": 0.5, "mixed": [1], "tags": [true], "at": {"y": "007"}, "late": "2026-01-31"}`))
	want := "struct<z:bigint,n:double,mixed:string,none:string,tags:array<boolean>,at:struct<x:bigint,y:string>,late:string>"
	if got := schema.Struct().Spark(); got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestInferRoundsNoWholeNumber(t *testing.T) {
	db, lines := open(t), []string{
		`{"id": 9007199254740993, "mixed": 9007199254740993, "huge": [1, 123456789012345678901234], "x": 0.12345678901234567, "s": "a,12345678901234567,b"}`,
		`{"id": 1, "mixed": 1.5}`,
	}
	schema, _, err := rowjson.Infer(t.Context(), db.DB, relation(lines...))
	const columns = "id:bigint,mixed:string,huge:array<string>,x:double,s:string"
	if got := schema.Struct().Spark(); got != "struct<"+columns+">" || err != nil {
		t.Fatalf("got %s, %v", got, err)
	}
	got := decode(t, db, table(t, "mixed string, huge array<string>"), "", lines[0])
	if want := `{"mixed":"9007199254740993","huge":["1","123456789012345678901234"]}`; got[0] != want {
		t.Errorf("got %s", got)
	}
}

func TestInferHoldsUnsignedNumbers(t *testing.T) {
	schema, _, err := rowjson.Infer(t.Context(), open(t).DB, relation(
		`{"most": 9223372036854775807, "least": -9223372036854775808, "next": 9223372036854775808, "hashes": [1, 18446744073709551615]}`))
	const want = "struct<most:bigint,least:bigint,next:decimal(20,0),hashes:array<decimal(20,0)>>"
	if got := schema.Struct().Spark(); got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
