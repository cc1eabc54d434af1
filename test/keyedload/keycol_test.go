package keyedload_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

var (
	edits = lines(`
{"id":1,"n":1}
{"id":2,"n":2}
{"id":null,"n":3}
{"id":4,"n":4,"_op":"insert"}
{"_op":"delete","id":2}
{"id":1,"n":5,"_op":"update"}
{"n":6}`)
	edited = []string{`{"id":4,"n":4}`, `{"id":1,"n":5}`, `{"id":null,"n":6}`}
)

func TestAnyFormatDeletesWithoutDeclaringOp(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", edits...)
	w.Write("json/a.json", strings.Join(edits[:3], "\n"))
	w.Write("json/b.json", strings.Join(edits[3:], "\n"))
	w.Write("csv/a.csv", "id,n\n1,1\n2,2\n,3\n")
	w.Write("csv/b.csv", "_op,id,n\ninsert,4,4\ndelete,2,\nupdate,1,5\n,,6\n")
	w.Once("load json.`${dir}/json` as t; save overwrite t as parquet.`${dir}/parquet`; save append t as jetstream.`packed` where valueFormat='msgpack';")
	stdin := func(r *scheduler.Runner) { r.Env.Stdin = strings.NewReader(strings.Join(edits, "\n")) }
	const schema, watch = "schema='id int, n int' and ", "watch='true' and settle='0' and "
	for _, load := range []string{
		"jetstream.`in` where " + schema, "jetstream.`in` where ", "jetstream.`packed` where valueFormat='msgpack' and " + schema, "stdin.`` where ",
		"json.`${dir}/json` where " + watch + schema, "json.`${dir}/json` where " + watch,
		"csv.`${dir}/csv` where header='true' and " + watch + schema, "parquet.`${dir}/parquet` where " + watch + schema,
	} {
		w.Want(w.Once("load "+load+"keyCol='id' as t; select * from t order by n as u;", stdin), edited)
	}
	for _, load := range []string{
		"jetstream.`in` where bounded='true' and ", "json.`${dir}/json` where " + schema, "json.`${dir}/json` where onError='reject' and ",
		"csv.`${dir}/csv` where header='true' and inferSchema='true' and ", "parquet.`${dir}/parquet` where ",
	} {
		w.Want(w.Once("load "+load+"keyCol='id' as t;"), edited)
	}
	if strings.Contains(w.Log(), "_op") {
		t.Error("the log speaks of _op")
	}
}

func TestAMessageWithAnUnknownOpIsRejectedWhole(t *testing.T) {
	w := newWorld(t)
	bad := []string{`{"_op":"\u0001truncate"}`, `[{"id":1,"_op":"delete"},{"id":2,"_op":"remove"}]`, `{"id":1,"id":1,"_op":7}`}
	w.Publish("in", `{"id":1}`, bad[0], bad[1], bad[2], `{"id":2}`)
	const load = "load jetstream.`in` where schema='id int' and keyCol='id'"
	w.Once(load + " as t;" + saveChanges)
	w.Want(w.table("out"), []string{`{"id":1}`, `{"id":2}`})
	w.wantRejected(bad[0], "it may be insert", bad[1], `_op is "remove"`, bad[2], `_op is "7"`)
	w.Fails(load+" and bounded='true' as t;", "in, message 2", "it may be insert")

	w.Write("in/a.json", `{"id":1}`)
	w.Write("in/b.json", `{"id":2}`+"\n"+bad[0])
	const file = "load json.`${dir}/in` where keyCol='id'"
	w.Fails(file+" as t;", "b.json:2", "it may be insert")
	w.Want(w.Once(file+" and onError='reject' as t;"), []string{`{"id":1}`})
	w.Want(w.Once(file+" and watch='true' and settle='0' as t;"), []string{`{"id":1}`})
}

func TestChangesLoadBackAsTheTable(t *testing.T) {
	w := newWorld(t)
	for _, edit := range [][]string{edits[:4], edits[4:]} {
		w.Publish("in", edit...)
		w.Once("load jetstream.`in` where schema='id int, n int' and keyCol='id' as t;" + saveChanges +
			"save append t as jetstream.`keyed` where mode='changes' and keyCol='id';" +
			"save append t as json.`${dir}/json` where mode='changes'; save append t as parquet.`${dir}/parquet` where mode='changes' and keyCol='id';")
	}
	for _, source := range []string{"jetstream.`out`", "jetstream.`keyed`", "json.`${dir}/json`", "parquet.`${dir}/parquet`"} {
		w.Want(w.Once("load "+source+" where keyCol='id' as t; select * from t order by n as u;"), edited)
	}
}

// history has few keys, versions that are out of order or missing, and deletes. Its times rise, if not steadily.
func history(seed uint64, from, to int) (messages []string) {
	random := rand.New(rand.NewPCG(seed, uint64(from)))
	for n := from; n < to; n++ {
		version, op := fmt.Sprint(n/4+random.IntN(20)), "upsert"
		if random.IntN(10) == 0 {
			version = "null"
		}
		if random.IntN(4) == 0 {
			op = "delete"
		}
		messages = append(messages, fmt.Sprintf(`{"_op":%q,"id":%d,"v":%s,"n":%d,"ts":%d}`, op, random.IntN(40), version, n, n+random.IntN(5)))
	}
	return messages
}

func TestAStreamThatCrashesEndsAsBoundedInputDoes(t *testing.T) {
	const retain = "eventTime='ts' and delay='3 seconds' and retain='40 seconds'"
	for seed, options := range []string{"keyCol='id'", "keyCol='id' and versionCol='v'", "keyCol='id' and " + retain, retain} {
		t.Run(options, func(t *testing.T) {
			w := newWorld(t)
			load := "load jetstream.`in` where schema='id int, v int, n int, ts timestamp' and epochUnit='s' and " + options
			for round := range 3 {
				w.Publish("in", history(uint64(seed), 60*round, 60*round+60)...)
				w.Once(load+" as t;"+saveChanges, flowtest.CrashAtRandom(uint64(seed+round), 0.1, 2))
			}
			left := w.Once(load + " and bounded='true' as t;")
			if len(left) < 10 || len(left) > 50 {
				t.Fatalf("%d rows are left", len(left))
			}
			w.Want(w.table("out"), sorted(left))
			w.Want(w.Once(load+" and bounded='true' and onError='reject' as t;"), left)
			w.Want(w.Once(load+" and bounded='true' as t; select * from t order by n as u;"), left)
		})
	}
}

func TestADeletesVersionOutlastsARestart(t *testing.T) {
	w := newWorld(t)
	const script = "load jetstream.`in` where schema='id int, v int' and keyCol='id' and versionCol='v' as t;" + saveChanges
	w.Publish("in", `{"id":1,"v":1}`, `{"id":1,"v":3,"_op":"delete"}`, `{"id":2,"v":5}`, `{"id":3,"v":2,"_op":"delete"}`)
	w.Once(script)
	w.Publish("in", `{"id":1,"v":2}`, `{"id":2,"v":4,"_op":"delete"}`, `{"id":3,"v":2}`)
	w.Once(script)
	w.Want(w.table("out"), []string{`{"id":2,"v":5}`, `{"id":3,"v":2}`})
}

func TestTheLastRowsOfAnInputMoveEventTimeForRetain(t *testing.T) {
	w := newWorld(t)
	stdin := func(r *scheduler.Runner) {
		r.Env.Stdin = strings.NewReader(`{"n":1,"ts":0}` + "\n" + `{"n":2,"ts":60}`)
	}
	w.Want(w.Once("load stdin.`` where schema='n int, ts timestamp' and epochUnit='s' and eventTime='ts' and retain='1 minute' as t; select n from t as u;", stdin), []string{`{"n":2}`})
}

func TestOptionsThatCannotWorkAreRefused(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"id":1}`)
	for options, phrase := range map[string]string{
		"keyCol=' , '":                    "keyCol names no column",
		"keyCol='di'":                     `no column "di"`,
		"keyCol='_op'":                    `no column "_op"`,
		"versionCol='id'":                 "versionCol needs keyCol",
		"keyCol='id' and versionCol='v'":  `no column "v"`,
		"envelope='debezium'":             "envelope needs keyCol",
		"retain='1 day'":                  "retain needs eventTime",
		"retain='0' and eventTime='ts'":   "retain of 0",
		"retain='1 h' and eventTime='id'": "the event time id is a int",
	} {
		for _, bounded := range []string{"true", "false"} {
			w.Fails("load jetstream.`in` where schema='id int, ts timestamp' and bounded='"+bounded+"' and "+options+" as t;", "flow.byzer:1:", phrase)
		}
	}
}

func TestAVersionIsNotComparedAsTextByDefault(t *testing.T) {
	w := newWorld(t)
	w.Write("in.csv", "id,v\n1,9\n1,10\n")
	const load = "load csv.`${dir}/in.csv` where header='true' and keyCol='id' and versionCol='v'"
	w.Fails(load+" as t;", "9 is higher than 10", "inferSchema")
	for _, types := range []string{"inferSchema='true'", "schema='id int, v int'"} {
		w.Want(w.Once(load+" and "+types+" as t;"), []string{`{"id":1,"v":10}`})
	}
}

func TestAConnectionsKeyIsOnlyForItsBuckets(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"id":1}`, `{"id":1}`)
	w.Once("connect nats where keyCol='id' as c; load jetstream.`c:in` as t; save append t as kv.`c:last`; save append t as jetstream.`c:out`;")
	w.Want(w.Read("out"), []string{`{"id":1}`, `{"id":1}`})
}
