package keyedload_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const watch = "load kv.`b` where schema='n int' and watch='true' and metadata='true' as t;" + saveChanges

type bucket struct {
	jetstream.KeyValue
	w world
}

func (w world) bucket(config jetstream.KeyValueConfig) bucket {
	config.Bucket = "b"
	kv, err := w.Conn.JetStream().CreateKeyValue(w.t.Context(), config)
	w.Check(err)
	return bucket{kv, w}
}

func (b bucket) put(keysAndValues ...string) {
	for i := 0; i < len(keysAndValues); i += 2 {
		_, err := b.PutString(b.w.t.Context(), keysAndValues[i], keysAndValues[i+1])
		b.w.Check(err)
	}
}

// erase leaves no mark.
func (b bucket) erase(key string) {
	stream, err := b.w.Conn.JetStream().Stream(b.w.t.Context(), "KV_b")
	b.w.Check(err)
	b.w.Check(stream.Purge(b.w.t.Context(), jetstream.WithPurgeSubject("$KV.b."+key)))
}

func TestAWatchedBucketIsKeptUpToDate(t *testing.T) {
	w := newWorld(t)
	b := w.bucket(jetstream.KeyValueConfig{LimitMarkerTTL: time.Second})
	b.put("a.1", `{"n":0}`, "a.1", `{"n":1}`, "b", `{"n":2}`, "c", `{"n":3,"_key":"x"}`, "d", `{}`)
	run := w.Start(watch).Ready()
	w.awaitTable(`{"n":1,"_key":"a.1"}`, `{"n":2,"_key":"b"}`, `{"n":3,"_key":"c"}`, `{"n":null,"_key":"d"}`)
	_, err := b.Create(t.Context(), "brief", []byte(`{"n":9}`), jetstream.KeyTTL(time.Second))
	w.Check(err)
	b.put("a.1", `{"n":4}`, "a.1", `{"n":"x"}`, "e", `[{"n":1},{"n":2}]`)
	w.Check(b.Delete(t.Context(), "b"))
	w.Check(b.Purge(t.Context(), "c"))
	b.erase("d")
	w.Eventually("the rejects", func() bool { return len(w.Rejects()) == 2 })
	b.put("a.1", `{"n":5}`)
	w.awaitTable(`{"n":5,"_key":"a.1"}`)
	w.wantRejected(`{"n":"x"}`, "does not fit", `[{"n":1},{"n":2}]`, "holds 2 rows")
	run.Stop()
}

func TestAKeyThatExpiresWithoutAMarkLeaves(t *testing.T) {
	w := newWorld(t)
	b := w.bucket(jetstream.KeyValueConfig{})
	b.put("a", `{"n":1}`)
	w.Start(watch)
	w.awaitTable(`{"n":1,"_key":"a"}`)
	_, err := w.Conn.JetStream().UpdateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "b", TTL: 200 * time.Millisecond})
	w.Check(err)
	w.awaitTable()
}

func TestWhatWentWhileTheFlowWasStoppedLeaves(t *testing.T) {
	w := newWorld(t)
	b := w.bucket(jetstream.KeyValueConfig{})
	check := func(seed uint64) {
		w.Once(watch, flowtest.CrashAtRandom(seed, 0.15, 3))
		w.Want(w.table("out"), sorted(w.Once("load kv.`b` where schema='n int' and metadata='true' as t;")))
	}
	for n := range 10 {
		b.put(fmt.Sprint("k", n), fmt.Sprintf(`{"n":%d}`, n))
	}
	check(1)
	w.Check(b.Delete(t.Context(), "k3"))
	w.Check(b.PurgeDeletes(t.Context(), jetstream.DeleteMarkersOlderThan(-1)))
	b.put("k5", `{"n":50}`, "k5", `{"n":51}`, "new", `{"n":1}`)
	check(2)
	b.erase("k0")
	check(3)
	// The first ten, k3's delete, k5's update, the new key and k0's delete: no row has come twice.
	if changes := len(w.Read("out")); changes != 15 {
		t.Errorf("there are %d changes", changes)
	}
	w.Check(w.Conn.JetStream().DeleteKeyValue(t.Context(), "b"))
	w.bucket(jetstream.KeyValueConfig{}).put("k1", `{"n":7}`)
	check(4)
	w.Want(w.table("out"), []string{`{"n":7,"_key":"k1"}`})
}

func TestABucketsKeyCountsWhereItIsHidden(t *testing.T) {
	w := newWorld(t)
	b := w.bucket(jetstream.KeyValueConfig{})
	const script = "load kv.`b` where watch='true' as t; load kv.`b` where watch='true' and keyCol='id' as u;" +
		saveChanges + "save append u as jetstream.`keyed` where mode='changes';"
	one, two := `{"id":1,"n":1}`, `{"id":1,"n":2}`
	b.put("a", one, "b", one, "c", two)
	w.Once(script)
	w.Want(w.table("out"), []string{one, one, two})
	w.Want(w.table("keyed"), []string{two})
	w.Check(b.Delete(t.Context(), "a"))
	w.Check(b.Delete(t.Context(), "c"))
	w.Once(script)
	w.Want(w.table("out"), []string{one})
	w.Want(w.table("keyed"), []string{one})
	b.put("d", two, "e", "oops")
	w.Want(w.Once("load kv.`b` where keyCol='id' and onError='reject' as t;"), []string{two})
}
