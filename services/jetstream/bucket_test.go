package jetstream_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

func (b *bus) bucket(name string) []string {
	rows := must(query(must(b.plan(operator.Load, "kv", optest.Config{Path: name})), b.t))
	slices.Sort(rows)
	return rows
}

func TestABucketKeepsTheLatestRowOfAnyKey(t *testing.T) {
	b := newBus(t)
	bucket := must(b.js.CreateKeyValue(t.Context(), api.KeyValueConfig{Bucket: "totals", History: 5}))
	h := b.save("kv", "totals", "k string, n int", options{"keyCol": "k"})
	h.Feed(`from (values ('a.b', 1), ('', 2), (null, 3), ('=null', 4), ('é *.', 5), ('a.b', 6), ('gone', 7)) t(k, n)`)
	h.Feed(`select '' as k, range::int as n from range(2500)`)
	check(bucket.Delete(t.Context(), "gone"))
	want(t, b.bucket("totals"), `{"k":"","n":2499}`, `{"k":"=null","n":4}`, `{"k":"a.b","n":6}`, `{"k":"é *.","n":5}`, `{"k":null,"n":3}`)
	want(t, []string{string(must(bucket.Get(t.Context(), "a.b")).Value())}, `{"k":"a.b","n":6}`)
}

func TestAZombieCannotWriteBackAnOldValue(t *testing.T) {
	b := newBus(t)
	with := options{"keyCol": "k, j", "create": "true"}
	zombie := b.save("kv", "totals", "k string, j int, n int", with)
	crashAt(zombie, "intent stored")
	_, err := zombie.Try(rowsOf(`from (values ('a', 1, 1), ('a', 2, 1)) t(k, j, n)`))
	wantError(t, err, "crash")
	b.save("kv", "totals", "k string, j int, n int", with).Feed(`select 'a' as k, 1 as j, 2 as n`)
	zombie.Step(optest.Input{})
	want(t, b.bucket("totals"), `{"k":"a","j":1,"n":2}`, `{"k":"a","j":2,"n":1}`)
}

func TestABucketIsLoadedWholeWhileItsKeysAreRewritten(t *testing.T) {
	b := newBus(t)
	const keys = 20_000
	must(b.js.CreateKeyValue(t.Context(), api.KeyValueConfig{Bucket: "shops", Storage: api.MemoryStorage}))
	put := func(key int) {
		check(b.js.Conn().Publish(fmt.Sprint("$KV.shops.k", key), fmt.Appendf(nil, `{"n":%d}`, key)))
	}
	for key := range keys {
		put(key)
	}
	stream := must(b.js.Stream(t.Context(), "KV_shops"))
	b.awaitCount(stream, keys)
	writing, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for random := rand.New(rand.NewPCG(1, 1)); writing.Err() == nil; time.Sleep(time.Millisecond) {
			for range 5 {
				put(random.IntN(keys))
				put(0)
			}
		}
	})
	h := must(b.plan(operator.Load, "kv", optest.Config{Path: "shops", Options: declared}))
	for range 3 {
		rows := must(query(h, t))
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(rows)))); distinct != keys || len(rows) != keys {
			t.Fatalf("got %d rows, with %d keys", len(rows), distinct)
		}
	}
}

func TestAZombieCanNeitherBringBackADeletedKeyNorDeleteANewOne(t *testing.T) {
	b := newBus(t)
	start := func() *optest.Harness {
		table := operator.Table{Name: "t", Schema: must(operator.ParseSchema("k string, n int")), Unbounded: true, Changing: true}
		return must(b.plan(operator.Save, "kv", optest.Config{Path: "totals", Options: options{"keyCol": "k", "create": "true"}, Inputs: []operator.Table{table}}))
	}
	changes := func(values string) string {
		return "from (values " + values + ") t(k, n, " + operator.WeightColumn + ")"
	}
	zombie := start()
	crashAt(zombie, "intent stored")
	_, err := zombie.Try(rowsOf(changes("('a', 1, 1), ('b', 1, -1)")))
	wantError(t, err, "crash")
	start().Feed(changes("('a', 1, -1), ('b', 2, 1), ('c', 1, 1), ('c', 1, -1), ('d', 1, -1), ('d', 2, 1), (null, 1, 1), (repeat('k', 100000), 1, -1)"))
	zombie.Step(optest.Input{})
	want(t, b.bucket("totals"), `{"k":"b","n":2}`, `{"k":"d","n":2}`, `{"k":null,"n":1}`)
}
