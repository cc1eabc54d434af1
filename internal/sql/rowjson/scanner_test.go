package rowjson_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

var (
	numbers = []string{
		`0`, `-0`, `7`, `"007"`, `-128`, `127.00`, `32767`, `2147483647`, `9223372036854775807`, `-9223372036854775808`, `12345678.90`, `0.10`, `1.5e1`,
		`999999999999999999`, `0.30000000000000004`, `1e-400`, `4.9e-324`, `3.4028235e38`, `1.7976931348623157E+308`, `16777217.000000001`, `1767225600.123456`, `null`,
	}
	times = []string{
		`"2026-01-31T08:00:00Z"`, `"2026-03-29 02:30:00"`, `"2026-10-25T02:30:00.5"`, `"2024-02-29T23:59:59.9999999+05:30"`, `"1969-12-31T23:59:59.1234567-23:59"`,
		`"0000-01-01T00:00:00+24:00"`, `"1582-10-10 00:00:00"`, `"9999-12-31"`, `"2026-01-31"`, `1767225600123`, `-1.5`, `"-1001"`, `9223372036854775807`, `62135596800`,
	}
	others = []string{
		`"plain text of more than eight bytes"`, `""`, `"é\u00e9\n\/\"\\"`, `"\ud83d\ude00 \u0001"`, `true`, `false`, `"true"`, `1.10`, `1e400`, `-0.0`, `[1, 2.50,null]`,
		`{"a": {"b": ["é", 1E2]}, "c": "\u00e9"}`, `{"a": 1, "B": "x"}`, `1, "V": 2`, `null, "v": 2`, `1, "\u0076x": [{}], "é": -1e5`, `123456789012345678901234567890`,
	}
)

type reading struct {
	dataType, unit string
	seeds          []string
}

var readings = []reading{
	{"tinyint", "", numbers}, {"int", "", numbers}, {"bigint", "", numbers}, {"decimal(10,2)", "", numbers}, {"decimal(38,18)", "", numbers},
	{"decimal(20,0)", "", numbers}, {"float", "", numbers}, {"double", "", numbers}, {"date", "", times}, {"timestamp", "", times},
	{"timestamp", "s", times}, {"timestamp", "ns", times}, {"timestamp_ntz", "ms", times}, {"boolean", "", others}, {"string", "", others},
	{"array<double>", "", others}, {"struct<a:string,b:string>", "", others},
}

// checkAgainstSQL wants of a decoder the rows, and the rejects, that Rows gives for the same values.
func checkAgainstSQL(t *testing.T, db *duck.Database, r reading, values []string) (routes map[string][]string) {
	zone, _ := time.LoadLocation("Europe/Berlin")
	if err := duck.SetZone(t.Context(), db.DB, zone); err != nil {
		t.Fatal(err)
	}
	options := map[string]string{"schema": "v " + r.dataType}
	if r.unit != "" {
		options["epochUnit"] = r.unit
	}
	s := newSourceWith(t, optest.Config{Options: options, Prepare: func(env *operator.Env, _ *operator.Node) {
		if err := duck.SetZone(t.Context(), env.DB, zone); err != nil {
			t.Fatal(err)
		}
	}})
	if _, err := s.read(); err != nil {
		t.Fatal(err)
	}
	routes = map[string][]string{}
	for _, value := range values {
		row := `{"v": ` + value + `}`
		if len(value)%2 == 0 { // the scanner reads whole words, but for the end of a message
			row = `{"v": ` + value + `, "rest": "of a longer row than that"}`
		}
		if route := s.decoder.Route(row); route != "declined" && utf8.ValidString(row) && !strings.ContainsAny(row, "\n\r") {
			routes[route] = append(routes[route], row)
		}
	}
	for route, rows := range routes {
		out, err := s.read(rows...)
		if err != nil {
			t.Fatalf("%s by %s: %v", r.dataType, route, err)
		}
		got := out.Rows
		for _, reject := range out.Rejects {
			got = slices.Insert(got, int(reject.Origin.Sequence)-1, "column v")
		}
		for i, want := range decode(t, db, table(t, "v "+r.dataType), r.unit, rows...) {
			if strings.HasPrefix(want, "column v") {
				want = "column v"
			}
			if got[i] != want {
				t.Errorf("%s as %s %s, by %s: got %s, want %s", rows[i], r.dataType, r.unit, route, got[i], want)
			}
		}
	}
	return routes
}

func mutate(random *rand.Rand, text string) string {
	const alphabet = `0123456789012345699000-+.,:eETtZz _"\u{}[]` + "\t"
	for range 1 + random.IntN(2) {
		at := random.IntN(len(text) + 1)
		text = text[:at] + []string{"", string(alphabet[random.IntN(len(alphabet))])}[min(random.IntN(5), 1)] + text[min(at+random.IntN(2), len(text)):]
	}
	return text
}

func TestTheScannerAgreesWithSQL(t *testing.T) {
	db, random := open(t), rand.New(rand.NewPCG(1, 2))
	for _, r := range readings {
		values := slices.Clone(r.seeds)
		for range 3000 {
			values = append(values, mutate(random, r.seeds[random.IntN(len(r.seeds))]))
		}
		routes := checkAgainstSQL(t, db, r, values)
		if typed := r.dataType != "string" && !strings.Contains(r.dataType, "<"); len(routes["text"]) == 0 || typed && len(routes["spelling 0"]) == 0 {
			t.Errorf("%s took only %d routes", r.dataType, len(routes))
		}
	}
}

func FuzzTheScannerAgreesWithSQL(f *testing.F) {
	for i, r := range readings {
		f.Add(uint8(i), strings.Join(r.seeds, "\n"))
	}
	db := open(f)
	f.Fuzz(func(t *testing.T, which uint8, lines string) {
		checkAgainstSQL(t, db, readings[int(which)%len(readings)], strings.Split(lines, "\n"))
	})
}

func TestDamagedMessagesFareAsTheyDoInSQL(t *testing.T) {
	const row = `{"n":12,"a_rather_long_name_for_a_key": "x","s":{"a":[1], "b":0}, "t":"more than three words of text"}`
	// No scanner takes a key twice, so this line sends its message to SQL.
	const bySQL, itsRow = `{"n":-7,"n":-7}` + "\n", `{"n":-7,`
	seeds := []string{row, row + "\n" + row, row + " \r\n\n\t" + row + "\n", row + row, row + "\r" + row, "[" + row + ",\n" + row + "]", strings.ReplaceAll(row, " ", "\n")}
	random, s := rand.New(rand.NewPCG(5, 6)), newSource(t, map[string]string{"schema": "n int, s struct<a:array<int>,b:int>, t string"}, false)
	var plain, declined []string
	for i := range 3000 {
		message := seeds[i%len(seeds)]
		if random.IntN(3) > 0 {
			message = mutate(random, message)
		}
		plain, declined = append(plain, message), append(declined, bySQL+message)
	}
	outcome := func(payloads []string) (lines []string) {
		out, err := s.read(payloads...)
		if err != nil || len(out.Rows) < 1000 || len(out.Rejects) < 500 {
			t.Fatalf("got %d rows and %d rejects: %v", len(out.Rows), len(out.Rejects), err)
		}
		for _, r := range out.Rejects {
			lines = append(lines, fmt.Sprintf("%s: %q", r.Reason, plain[r.Origin.Sequence-1]))
		}
		return append(lines, slices.DeleteFunc(out.Rows, func(row string) bool { return strings.HasPrefix(row, itsRow) })...)
	}
	wantSame(t, outcome(plain), outcome(declined))
}

func wantSame(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("line %d is %.300s, want %.300s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d lines, want %d", len(got), len(want))
	}
}

func TestUnusualMessagesKeepTheirPlace(t *testing.T) {
	s := newSource(t, map[string]string{"schema": "n int, s string"}, false)
	var payloads, want []string
	for n := range 5000 {
		payload, row := fmt.Sprintf(`{"n": %d}`, n), fmt.Sprintf(`{"n":%d,"s":null}`, n)
		switch {
		case n%1000 == 7: // its first row is plain, and must not be taken twice
			payload, want = `{"n": -1, "s": "first"}`+"\n"+fmt.Sprintf(`{"n": %d, "n": 0}`, n), append(want, `{"n":-1,"s":"first"}`)
		case n%7 < 3:
			payload, row = fmt.Sprintf(`{"s": "x", "n": %d}`, n), fmt.Sprintf(`{"n":%d,"s":"x"}`, n)
		}
		payloads, want = append(payloads, payload), append(want, row)
	}
	if out, err := s.read(payloads...); err != nil || !slices.Equal(out.Rows, want) {
		t.Errorf("got %d rows for %d, from %.10q: %v", len(out.Rows), len(want), out.Rows[:min(len(out.Rows), 10)], err)
	}
}
