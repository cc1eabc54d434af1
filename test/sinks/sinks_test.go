// Package sinks_test holds every sink to one rule: a row that it cannot take is rejected once, and its neighbours are stored.
package sinks_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/pgtest"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services"
)

// A sink is given the rows (n, s) with n from 1 to rowCount. In those of poisoned, s is a poison in turn.
const rowCount = 12

var poisoned = []int{1, 4, 5, 12}

type sink struct {
	// save is the statement's target with its options.
	save string
	// poisons are expressions for values of s that the sink cannot take. With none, it must take any.
	poisons []string
	// columns is the select list, if it is not n and s.
	columns string
	// open readies the target, and returns statements that must come first and a way to read the stored n.
	open func(*testing.T, *flowtest.World) (before string, stored func() []string)
}

const (
	longName = "repeat('中', 90)"
	emoji    = "'😀'"
	twoMB    = "repeat('x', 2000000)"
)

var sinks = map[string]sink{
	"csv": {
		save: "csv.`${dir}/out` where header='true' and encoding='windows-1252' partitionBy s", columns: "n, s, s as copy", poisons: []string{emoji, longName},
		open: loaded("csv.`${dir}/out` where header='true' and encoding='windows-1252'", "n"),
	},
	"json":    {save: "json.`${dir}/out` partitionBy s", poisons: []string{longName}, open: loaded("json.`${dir}/out`", "n")},
	"parquet": {save: "parquet.`${dir}/out` partitionBy s", poisons: []string{longName}, open: loaded("parquet.`${dir}/out`", "n")},
	"text": {
		save: "text.`${dir}/out` where encoding='windows-1252'", columns: "concat(n, ' ', s) as value", poisons: []string{emoji},
		open: loaded("text.`${dir}/out`", "split(value, ' ')[0]"),
	},
	"excel": {
		save: "excel.`${dir}/out.xlsx` where header='true'", poisons: []string{"repeat('x', 40000)"},
		open: loaded("excel.`${dir}/out.xlsx` where header='true'", "n"),
	},
	"jetstream": {
		save: "jetstream.`out.*` where subjectCol='s'", columns: "n, concat('out.', s) as s", poisons: []string{"'a b'", "'a.b'", twoMB, "null"},
		open: loaded("jetstream.`out.*` where bounded='true'", "n"),
	},
	"nats": {save: "nats.`out.*` where subjectCol='s'", columns: "n, concat('out.', s) as s", poisons: []string{"'a b'", "'>'", twoMB, "null"}, open: subscribed},
	"kv":   {save: "kv.`out` where keyCol='n,s'", poisons: []string{twoMB, "repeat('k', 100000)"}, open: loaded("kv.`out`", "n")},
	"jdbc": {save: "jdbc.`db.t`", poisons: []string{"null", "repeat('x', 9)", "'no'", "concat('a', chr(0))"}, open: postgresTable},
	// Standard output takes any row.
	"console": {save: "console.``"},
}

// loaded reads a target back with a script.
func loaded(source, n string) func(*testing.T, *flowtest.World) (string, func() []string) {
	return func(_ *testing.T, w *flowtest.World) (string, func() []string) {
		return "", func() []string {
			return w.Once("load " + source + " as t; select cast(" + n + " as int) as n from t order by 1 as u;")
		}
	}
}

func subscribed(_ *testing.T, w *flowtest.World) (string, func() []string) {
	conn := w.Conn.JetStream().Conn()
	subscription, err := conn.SubscribeSync("out.>")
	w.Check(err)
	return "", func() (rows []string) {
		w.Check(conn.Publish("out.end", nil))
		for {
			var message *nats.Msg
			message, err = subscription.NextMsg(time.Minute)
			if w.Check(err); message.Subject == "out.end" {
				return rows
			}
			rows = append(rows, numberOf(w, string(message.Data)))
		}
	}
}

// postgres starts a server, and gives the statement that connects to it as db.
func postgres(t *testing.T, w *flowtest.World) (connect string, query func(string) []string) {
	pgtest.Need(t)
	server := &pgtest.Server{}
	t.Cleanup(server.Remove)
	w.Check(server.Create())
	query = func(statement string) []string {
		rows, err := server.Query("postgres", statement)
		w.Check(err)
		return rows
	}
	return fmt.Sprintf("connect jdbc where url='jdbc:postgresql://127.0.0.1:%d/postgres' and user='tester' and password='%s' as db;", server.Port, pgtest.Password), query
}

func postgresTable(t *testing.T, w *flowtest.World) (string, func() []string) {
	connect, query := postgres(t, w)
	query("create table t (n int, s varchar(8) not null check (s != 'no'))")
	return connect, func() []string { return query(`select '{"n":' || n || '}' from t order by n`) }
}

func numberOf(w *flowtest.World, row string) string {
	var decoded struct{ N int }
	w.Check(json.Unmarshal([]byte(row), &decoded))
	return fmt.Sprintf(`{"n":%d}`, decoded.N)
}

func TestEverySinkRejectsWhatItCannotTakeAndStoresTheRest(t *testing.T) {
	for _, spec := range services.All() {
		if spec.Verb != operator.Save || strings.HasPrefix(spec.Name, operator.HiddenPrefix) {
			continue
		}
		s, known := sinks[spec.Name]
		if !known {
			if !testsItself(spec) {
				t.Errorf("the sink %s needs an entry here, or a %s in its own package", spec.Name, ownTest)
			}
			continue
		}
		// With marks of two rows each, a poisoned row takes its partner with it.
		for _, rowsPerMark := range []int{1, 2} {
			t.Run(fmt.Sprint(spec.Name, "/", rowsPerMark), func(t *testing.T) {
				t.Parallel()
				walk(t, s, rowsPerMark)
			})
		}
	}
}

const ownTest = "TestARowThatCannotBeStoredIsRejected"

// testsItself looks for that test beside the code that makes the sink.
func testsItself(spec *operator.Spec) bool {
	maker := reflect.ValueOf(spec.Sink).Pointer()
	if maker == 0 {
		return false
	}
	file, _ := runtime.FuncForPC(maker).FileLine(maker)
	tests, _ := filepath.Glob(filepath.Join(filepath.Dir(file), "*_test.go"))
	return slices.ContainsFunc(tests, func(path string) bool {
		source, _ := os.ReadFile(path)
		return strings.Contains(string(source), "func "+ownTest+"(")
	})
}

func walk(t *testing.T, s sink, rowsPerMark int) {
	w := flowtest.New(t)
	w.Publish("in", flowtest.Numbered(1, rowCount)...)
	values, failing := "case n", map[int]bool{}
	for i, n := range poisoned {
		if len(s.poisons) == 0 {
			values += fmt.Sprintf(" when %d then concat(chr(0), chr(27), %s, %s)", n, emoji, twoMB)
			continue
		}
		values += fmt.Sprintf(" when %d then %s", n, s.poisons[i%len(s.poisons)])
		failing[(n-1)/rowsPerMark] = true
	}
	before, stored := "", func() []string { return nil }
	if s.open != nil {
		before, stored = s.open(t, w)
	}
	marked := "select * from numbers as rows;"
	if rowsPerMark > 1 {
		marked = fmt.Sprintf("select n, (n - 1) div %d as pair from numbers as paired; run paired as AddWaterMark.`` where by='pair' as rows;", rowsPerMark)
	}
	columns := "n, s"
	if s.columns != "" {
		columns = s.columns
	}
	// The source is bounded, as a workbook is written once; onError makes a flow of it all the same.
	printed := w.Once(before + "set flowName = 'flow'; load jetstream.`in` where schema='n int' and bounded='true' and onError='reject' as numbers;" + marked +
		"select " + columns + " from (select n, " + values + " else 'fine' end as s from rows) as t; save append t as " + s.save + ";")
	got := stored()
	for _, row := range printed {
		got = append(got, numberOf(w, row))
	}
	want := slices.DeleteFunc(flowtest.Numbered(1, rowCount), func(row string) bool {
		var n int
		_, _ = fmt.Sscanf(row, `{"n":%d}`, &n)
		return failing[(n-1)/rowsPerMark]
	})
	w.Want(got, want)

	rejects := w.Rejects()
	if len(rejects) != len(failing) {
		t.Fatalf("%d rejects, want %d: %.2000s", len(rejects), len(failing), strings.Join(rejects, "\n"))
	}
	for _, text := range rejects {
		var reject struct {
			Error  string
			Origin operator.Origin
		}
		w.Check(json.Unmarshal([]byte(text), &reject))
		unit := int(reject.Origin.Sequence-1) / rowsPerMark
		if !failing[unit] || reject.Error == "" {
			t.Errorf("a reject too many, or without a reason: %.500s", text)
		}
		delete(failing, unit)
	}
}
