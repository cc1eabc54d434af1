package operator_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidemark/tidemark/pkg/operator"
)

var schemas = map[string]string{
	"id BIGINT not null, name: varchar(20)":          "id bigint, name string",
	"`a ``b` array<decimal(12, 2)>, 金额 numeric":      "a `b array<decimal(12,2)>, 金额 decimal(10,0)",
	"at struct<x:double, `y,\"z` map<string, long>>": "at struct<x:double,y,\"z:map<string,bigint>>",
}

func TestParseSchema(t *testing.T) {
	for text, want := range schemas {
		schema, err := operator.ParseSchema(text)
		if got := schema.Join(func(c operator.Column) string { return c.Name + " " + c.Type.Spark() }); err != nil || got != want {
			t.Errorf("%s gives %s, %v", text, got, err)
		}
	}
	for text, phrase := range map[string]string{
		"": "expected a column's name", "a int,": "found the end", "a int b int": `found "b"`, "a strng": "did you mean string?",
		"a int, A int": "declared twice", "a decimal(39)": "1 to 38 digits", "a array<int": `expected ">"`,
		"a " + strings.Repeat("array<", 100_000): "nest more than 64 deep",
	} {
		if _, err := operator.ParseSchema(text); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%.30s gives %v, want %q", text, err, phrase)
		}
	}
}

// FuzzParseSchema checks that DuckDB takes every schema that the parser does, with the same types.
func FuzzParseSchema(f *testing.F) {
	db := openDatabase(f)
	for text := range schemas {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		schema, err := operator.ParseSchema(text)
		if err != nil || !utf8.ValidString(text) || strings.ContainsRune(text, 0) { // DuckDB refuses such names itself
			return
		}
		described, err := db.Describe(t.Context(), schema.Empty())
		if err != nil || len(described) != len(schema) {
			t.Fatalf("%q gives %v, %v", text, described, err)
		}
		for i, column := range schema {
			if described[i].Name != column.Name || described[i].Type.Spark() != column.Type.Spark() {
				t.Errorf("%v is %v to DuckDB", column, described[i])
			}
		}
	})
}
