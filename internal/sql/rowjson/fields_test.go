package rowjson_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

func TestTheExactSpellingWinsAndLostFieldsAreCounted(t *testing.T) {
	const schema = "e string, s struct<id:int,at:struct<x:int>>, l array<struct<k:int>>, m map<string,struct<k:int>>"
	const nulls = `"s":null,"l":null,"m":null}`
	db, s := open(t), newSource(t, map[string]string{"schema": schema}, false)
	for _, c := range []struct {
		in, out string
		unknown map[string]int64
	}{
		{`{"E": 1, "e": "a"}`, `{"e":"a",` + nulls, map[string]int64{"E": 1}},
		{`{"e": null, "E": 1}`, `{"e":null,` + nulls, map[string]int64{"E": 1}},
		{`{"E": 1}`, `{"e":"1",` + nulls, nil},
		{`{"S": {"ID": 1, "id": 2, "At": {"y": 3}}}`, `{"e":null,"s":{"id":2,"at":{"x":null}},"l":null,"m":null}`, map[string]int64{"s.ID": 1, "s.at.y": 1}},
		{`{"l": [{"key": 1}, null, {"K": 2, "key": 3}], "m": {"a": {"z": 1}}}`, `{"e":null,"s":null,"l":[{"k":null},null,{"k":2}],"m":{"a":{"k":null}}}`, map[string]int64{"l.key": 2, "m.z": 1}},
	} {
		bySQL := strings.Replace(c.in, "{", `{"nan": NaN, `, 1)
		out, err := s.read(c.in, bySQL)
		if s.decoder.Route(c.in) == "declined" || s.decoder.Route(bySQL) != "declined" {
			t.Errorf("%s does not take both routes", c.in)
		}
		want := map[string]int64{"nan": 1}
		for name, n := range c.unknown {
			want[name] = 2 * n
		}
		if err != nil || !slices.Equal(out.Rows, []string{c.out, c.out}) || !maps.Equal(out.Report.UnknownFields, want) {
			t.Errorf("%s: got %s, %v, %v", c.in, out.Rows, out.Report.UnknownFields, err)
		}
	}

	random := rand.New(rand.NewPCG(3, 4))
	var rows []string
	for range 1000 {
		rows = append(rows, randomObject(random, ""))
	}
	out, err := s.read(rows...)
	counts := map[string]int64{}
	if err := rowjson.CountUnknown(t.Context(), db.DB, relation(rows...), table(t, schema), counts); err != nil {
		t.Fatal(err)
	}
	if err != nil || !slices.Equal(out.Rows, decode(t, db, table(t, schema), "", rows...)) || !maps.Equal(out.Report.UnknownFields, counts) || len(counts) < 10 {
		t.Errorf("the scanner counts %v, and SQL %v; %d rows, %v", out.Report.UnknownFields, counts, len(out.Rows), err)
	}
}

// randomObject has some of the fields of a place in that schema, in any order and case.
func randomObject(random *rand.Rand, place string) string {
	keys := strings.Fields(map[string]string{"": "e E s S l L m M u", "s": "id ID Id at AT u", "at": "x X u", "l": "k K u", "m": "k K u"}[place])
	var fields []string
	for _, i := range random.Perm(len(keys))[:random.IntN(len(keys)+1)] {
		value := string(rune('1' + random.IntN(9)))
		switch name := strings.ToLower(keys[i]); {
		case random.IntN(8) == 0:
			value = "null"
		case name == "s" || name == "at":
			value = randomObject(random, name)
		case name == "l":
			value = "[" + randomObject(random, name) + ", " + randomObject(random, name) + "]"
		case name == "m":
			value = `{"a": ` + randomObject(random, name) + "}"
		}
		fields = append(fields, `"`+keys[i]+`": `+value)
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func TestTheExactSpellingWinsInMsgpack(t *testing.T) {
	packed, _ := msgpack.Marshal(struct {
		Upper int `msgpack:"N"`
		Lower int `msgpack:"n"`
	}{1, 2})
	checkMessages(t, newSource(t, map[string]string{"schema": "n int", "valueFormat": "msgpack"}, false), []messageCase{{string(packed), "2", ""}})
}

func TestATwinDoesNotWidenAnInferredType(t *testing.T) {
	schema, twins, err := rowjson.Infer(t.Context(), open(t).DB, relation(
		`{"b": 1, "B": "x", "s": {"t": 1}, "n": 1, "l": [{"k": 1}, {"K": 0.5}]}`, `{"N": 0.5, "s": {"T": true, "t": 2}}`))
	if got := schema.Struct().Spark(); got != "struct<b:bigint,s:struct<t:bigint>,n:double,l:array<struct<k:double>>>" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	if !maps.Equal(twins, map[string][2]string{"b": {"b", "B"}, "s": {"s.t", "s.T"}}) {
		t.Errorf("got the twins %v", twins)
	}
}
