package keyedload_test

import (
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const debezium = " where keyCol='id' and envelope='debezium'"

func TestChangeEventsGiveTheTable(t *testing.T) {
	w := newWorld(t)
	rounds := [][]string{lines(`
{"before":null,"after":{"id":9,"n":9},"op":"r"}
{"after":{"id":1,"n":1,"doc":"lost"},"op":"c"}`), lines(`
{"op":"t"}
{"schema":null,"payload":{"after":{"id":1,"n":1,"doc":"long"},"op":"c"}}
{"after":{"id":2,"n":2,"_op":"delete"},"op":"c"}
{"after":{"id":3,"n":3,"doc":"three"},"op":"c"}
{"after":{"id":5,"n":5,"doc":"five"},"op":"c"}
{"after":{"id":1,"n":10,"doc":"__debezium_unavailable_value"},"op":"u"}`), lines(`
{"before":{"n":10},"after":{"id":1,"n":11,"doc":"__debezium_unavailable_value"},"op":"u"}
{"op":"m","message":{"prefix":"p"}}
{"before":{"id":5,"n":""},"after":null,"op":"d"}

null
{"schema":null,"payload":null}
{"after":{"id":5,"n":50,"doc":"__debezium_unavailable_value"},"op":"u"}
{"before":{"id":3,"n":3,"doc":"three"},"after":{"id":4,"n":3,"doc":"__debezium_unavailable_value"},"op":"u"}`)}
	const schema = debezium + " and schema='id int, n int, doc string'"
	for i, events := range rounds {
		w.Publish("in", events...)
		w.Write("in/"+string(rune('a'+i))+".json", strings.Join(events, "\n"))
		w.Once("load jetstream.`in`"+schema+" as t;"+saveChanges, flowtest.CrashAtRandom(uint64(i), 0.1, 2))
	}
	want := []string{`{"id":2,"n":2,"doc":null}`, `{"id":1,"n":11,"doc":"long"}`, `{"id":5,"n":50,"doc":null}`, `{"id":4,"n":3,"doc":"three"}`}
	w.Want(w.table("out"), sorted(want))
	w.wantRejected()
	for _, load := range []string{"jetstream.`in`" + debezium + " and bounded='true'", "json.`${dir}/in`" + debezium, "json.`${dir}/in`" + schema + " and onError='reject'"} {
		w.Want(w.Once("load "+load+" as t;"), want)
	}
	w.Want(sorted(w.Once("load json.`${dir}/in`"+schema+" and watch='true' and settle='0' as t;")), sorted(want))
}

func TestABadEventIsRejectedAsItCameAndChangesNothing(t *testing.T) {
	w := newWorld(t)
	bad := []string{
		`{"id":1,"n":2}`, "has no op",
		`{"op":"x"}`, `op is "x"`,
		`{"op":"u","before":{"id":1}}`, "no after",
		`{"op":"d","before":{"n":1}}`, "no before with the key id",
		`{"op":"c","after":"{}"}`, "must be an object",
		`{"op":"u","before":{"id":1},"after":{"id":2,"n":"many"}}`, "does not fit",
		`[{"op":"t"},{"op":"c"}]`, "no after",
		`{"op":"c","after":{"id":}}`, "not valid JSON",
	}
	w.Publish("in", `{"op":"c","after":{"id":1,"n":1}}`)
	for i := 0; i < len(bad); i += 2 {
		w.Publish("in", bad[i])
	}
	w.Publish("in", `{"op":"c","after":{"id":3,"n":3}}`)
	w.Once("load jetstream.`in`" + debezium + " and schema='id int, n int' as t;" + saveChanges)
	w.Want(w.table("out"), []string{`{"id":1,"n":1}`, `{"id":3,"n":3}`})
	w.wantRejected(bad...)

	w.Write("a.json", "null\n"+`{"op":"u","before":{"id":7},"after":{"id":8}}`+"\n"+bad[10]+"\n")
	w.Write("b.json", "null\n"+bad[0])
	w.Fails("load json.`${dir}/a.json`"+debezium+" and schema='id int, n int' as t;", "a.json:3", "many")
	w.Fails("load json.`${dir}/b.json`"+debezium+" as t;", "b.json:2", "has no op")
}

func TestEventsGoWithTimeVersionsAndMetadata(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", lines(`
{"op":"c","after":{"id":1,"v":1,"ts":1767225600000000}}
{"op":"c","after":{"id":2,"v":2,"ts":1767229200000000}}
{"op":"u","after":{"id":2,"v":1,"ts":1767229200000000}}
{"op":"d","before":{"id":3,"v":2}}
{"op":"c","after":{"id":3,"v":1,"ts":1767229200000000}}`)...)
	for _, bounded := range []string{"false", "true"} {
		w.Want(w.Once("load jetstream.`in` where keyCol='_subject,id' and envelope='debezium' and schema='id int, v int, ts timestamp' and metadata='true'"+
			" and versionCol='v' and eventTime='ts' and retain='1 hour' and bounded='"+bounded+"' as t; select id, v, _seq from t as u;"), []string{`{"id":2,"v":2,"_seq":2}`})
	}
}

func TestAnEventsSchemaGivesInferredColumnsTheirTypes(t *testing.T) {
	w := newWorld(t)
	event := `{"schema":{"fields":[{"field":"after","fields":[{"field":"day","name":"io.debezium.time.Date"},{"field":"at","name":"io.debezium.time.MicroTimestamp"},` +
		`{"field":"price","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"12"}}]}]},` +
		`"payload":{"op":"r","after":{"id":1,"day":20454,"at":1500000,"price":"BNI="}}}`
	w.Publish("in", event)
	w.Write("in.json", event)
	for _, source := range []string{"jetstream.`in`", "json.`${dir}/in.json`"} {
		w.Want(w.Once("load "+source+debezium+" as t; select day, at, price, typeof(day) as a, typeof(at) as b, typeof(price) as c from t as u;"),
			[]string{`{"day":"2026-01-01","at":"1970-01-01T00:00:01.5","price":12.34,"a":"date","b":"timestamp_ntz","c":"decimal(12,2)"}`})
	}
}
