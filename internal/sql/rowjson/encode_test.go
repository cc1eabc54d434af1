package rowjson_test

import (
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

func open(t testing.TB) *duck.Database {
	t.Helper()
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestObject(t *testing.T) {
	db := open(t)
	for _, c := range []struct{ value, zone, want string }{
		{`null`, "UTC", `null`},
		{`E'a"\n'`, "UTC", `"a\"\n"`},
		{`12345678901234567890.123456789::decimal(38,9)`, "UTC", `12345678901234567890.123456789`},
		{`[0.5, -0.5]::decimal(20,20)[]`, "UTC", `[0.50000000000000000000,-0.50000000000000000000]`},
		{`9007199254740993::hugeint`, "UTC", `9007199254740993`},
		{`0.1::float`, "UTC", `0.1`},
		{`['nan', 'inf', '-inf', null, '0.30000000000000004']::double[]`, "UTC", `["NaN","Infinity","-Infinity",null,0.30000000000000004]`},
		{`'a\xff'::blob`, "UTC", `"Yf8="`},
		{`date '2026-01-31'`, "UTC", `"2026-01-31"`},
		{`timestamp '2026-01-31 08:00:00'`, "Asia/Kolkata", `"2026-01-31T08:00:00"`},
		{`timestamptz '2026-01-31 08:00:00Z'`, "UTC", `"2026-01-31T08:00:00Z"`},
		{`timestamptz '2026-01-31 08:00:00.120Z'`, "Asia/Kolkata", `"2026-01-31T13:30:00.12+05:30"`},
		{`timestamptz '2026-01-31 08:00:00Z'`, "America/St_Johns", `"2026-01-31T04:30:00-03:30"`},
		{`timestamptz '2026-01-31 08:00:00Z'`, "Europe/London", `"2026-01-31T08:00:00Z"`},
		{`[null, 'infinity']::timestamptz[]`, "Europe/London", `[null,"infinity"]`},
		{`[{"a b": ['x'::blob], n: 1}, null]`, "UTC", `[{"a b":["eA=="],"n":1},null]`},
		{`[map{timestamptz '2026-01-31 00:00:00Z': 'nan'::double}, null]`, "UTC", `[{"2026-01-31T00:00:00Z":"NaN"},null]`},
		{`'{"a":1}'::json`, "UTC", `"{\"a\":1}"`},
	} {
		query := "select " + c.value + ` as "it's"`
		schema, err := db.Describe(t.Context(), query)
		if err != nil {
			t.Fatal(err)
		}
		zone, _ := time.LoadLocation(c.zone)
		var got string
		err = db.QueryRow("select " + rowjson.Object(schema, zone) + " from (" + query + ")").Scan(&got)
		if want := `{"it's":` + c.want + `}`; got != want || err != nil {
			t.Errorf("%s in %s: got %s, %v; want %s", c.value, c.zone, got, err, want)
		}
	}
}
