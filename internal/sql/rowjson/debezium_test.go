package rowjson_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

func newDebezium(t testing.TB, columns string) *rowjson.Debezium {
	schema, err := operator.ParseSchema(columns)
	if err != nil {
		t.Fatal(err)
	}
	return rowjson.NewDebezium(&operator.Node{Options: operator.Options{"envelope": "debezium", "keyCol": "id", "versionCol": "v"}}, schema)
}

func eventOf(field, value string) []byte {
	if field == "" {
		return fmt.Appendf(nil, `{"op":"c","after":{"x":%s}}`, value)
	}
	return fmt.Appendf(nil, `{"schema":{"fields":[{"field":"after","fields":[{"field":"x",%s}]}]},"payload":{"op":"c","after":{"x":%s}}}`, field, value)
}

func TestDebeziumsValuesAreReadAsTheirColumnsTypes(t *testing.T) {
	named := func(name string) string { return `"name":"io.debezium.time.` + name + `"` }
	const cents = `"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	for _, c := range []struct{ column, field, value, want string }{
		{"date", "", "20454", `"2026-01-01"`},
		{"date", named("Date"), "-1", `"1969-12-31"`},
		{"date", "", "3000000", `"+10183-09-21"`},
		{"int", named("Date"), "20454", `20454`},
		{"array<date>", "", "[0,null]", `["1970-01-01",null]`},
		{"timestamp", "", "1767225600123", `"2026-01-01T00:00:00.123000Z"`},
		{"timestamp", "", "1767225600123456", `"2026-01-01T00:00:00.123456Z"`},
		{"timestamp_ntz", "", "1767225600123456789", `"2026-01-01T00:00:00.123456"`},
		{"timestamp", "", "253402300799000", `"9999-12-31T23:59:59.000000Z"`},
		{"timestamp", "", "-9223372036832400000", `"-infinity"`},
		{"timestamp", named("MicroTimestamp"), "-1", `"1969-12-31T23:59:59.999999Z"`},
		{"timestamp", named("Timestamp"), "1", `"1970-01-01T00:00:00.001000Z"`},
		{"timestamp", named("NanoTimestamp"), "1000", `"1970-01-01T00:00:00.000001Z"`},
		{"timestamp", named("ZonedTimestamp"), `"2026-01-01T00:00:00Z"`, `"2026-01-01T00:00:00Z"`},
		{"string", named("MicroTime"), "3723500000", `"01:02:03.5"`},
		{"string", named("Time"), "-90000000", `"-25:00:00"`},
		{"decimal(9,2)", "", `"BNI="`, `12.34`},
		{"decimal(9,2)", "", `"\/w=="`, `-0.01`},
		{"decimal(9,2)", "", `"12.34"`, `"12.34"`},
		{"decimal(9,2)", "", `"1234"`, `"1234"`},
		{"decimal(9,2)", "", `12.5`, `12.5`},
		{"decimal(9,4)", cents, `"1234"`, `-26588.24`},
		{"double", cents, `"AA=="`, `0.00`},
		{"decimal(38,2)", cents, `"/wAAAAAAAAAA"`, `-184467440737095516.16`},
		{"decimal(9,4)", "", `{"scale":3,"value":"BNI="}`, `1.234`},
		{"bigint", "", `{"scale":-2,"value":"BNI="}`, `123400`},
		{"boolean", `"type":"int16"`, `1`, `true`},
		{"boolean", "", `0`, `false`},
		{"boolean", "", `true`, `true`},
		{"double", "", `"BNI="`, `"BNI="`},
		{"string", "", `"\u0000\ud800"`, `"\u0000\ud800"`},
	} {
		got, err := newDebezium(t, "x "+c.column).AppendRows(nil, eventOf(c.field, c.value))
		if want := `{"_op":"upsert","x":` + c.want + "}\n"; err != nil || string(got) != want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestDigitsAreBase64AmongDecimalsThatAre(t *testing.T) {
	got, err := newDebezium(t, "x decimal(9,2)").AppendRows(nil, fmt.Appendf(nil, "%s\n%s", eventOf("", `"BNI="`), eventOf("", `"1234"`)))
	if err != nil || !strings.HasSuffix(string(got), "-26588.24}\n") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestADeleteHasNoVersionThatPostgreSQLDidNotLog(t *testing.T) {
	for _, c := range []struct{ connector, version, want string }{
		{"postgresql", `0`, ``},
		{"postgresql", `"1970-01-01T00:00:00.000000Z"`, ``},
		{"postgresql", `3`, `,"v":3`},
		{"mysql", `0`, `,"v":0`},
	} {
		event := fmt.Appendf(nil, `{"op":"d","before":{"id":1,"v":%s},"source":{"connector":%q}}`, c.version, c.connector)
		got, err := newDebezium(t, "id int").AppendRows(nil, event)
		if err != nil || string(got) != `{"_op":"delete","id":1`+c.want+"}\n" {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func FuzzDebezium(f *testing.F) {
	f.Add(`{"before":{"id":1,"v":2},"after":{"id":2,"d":[1,[2]],"t":17,"x":"BNI=","s":"__debezium_unavailable_value"},"op":"u"}`)
	f.Add(`{"op":"d","before":{"id":1,"v":0},"source":7}`)
	f.Add(`[{"op":"t"},{"payload":{"op":"d","before":{"I\u0044":"\u0000"}}}]`)
	f.Add(string(eventOf(`"name":"io.debezium.data.VariableScaleDecimal"`, `{"scale":3,"value":"BNI="}`)))
	f.Add(string(eventOf(`"items":{"name":"io.debezium.time.NanoTime"}`, `[-9223372036854775808]`)))
	f.Fuzz(func(t *testing.T, event string) {
		rows, err := newDebezium(t, "id int, d array<date>, t timestamp, x decimal(9,2)").AppendRows(nil, []byte(event))
		for row := range bytes.Lines(rows) {
			if err == nil && (!json.Valid(row) || !bytes.HasPrefix(row, []byte(`{"_op":"`))) {
				t.Errorf("it gives %s", row)
			}
		}
	})
}
