package nexmark_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
	"github.com/tidemark/tidemark/services/nexmark"
)

func TestTheShapeOfTheEvents(t *testing.T) {
	w := flowtest.New(t)
	w.Want(w.Once("connect nexmark where events='100002' and rate='1000' as n;"+
		"load nexmark.`n:person` as person; load nexmark.`n:auction` as auction; load nexmark.`n:bid` as bid;"+`
		select unix_millis(max(dateTime) over (rows unbounded preceding)) - unix_millis(dateTime) as behind from bid as disorder;
		select (select count(distinct id) from person) as persons, (select count(distinct id) from auction) as auctions, (select count(*) from bid) as bids,
		  (select max(behind) between 3500 and 4000 from disorder) as disordered,
		  (select round((unix_millis(max(dateTime)) - unix_millis(min(dateTime))) / 1000) from bid) as seconds,
		  (select count(*) from bid where auction not in (select id from auction) or bidder not in (select id from person)) +
		  (select count(*) from auction where seller not in (select id from person) or expires <= dateTime or reserve <= initialBid) as odd as out`),
		[]string{`{"persons":2001,"auctions":6001,"bids":92000,"disordered":true,"seconds":104.0,"odd":0}`})
}

func TestAStreamHasTheTablesEventsWhateverTheBatchesAndCrashes(t *testing.T) {
	for i, table := range []string{"person", "auction", "bid"} {
		t.Run(table, func(t *testing.T) {
			t.Parallel()
			w := flowtest.New(t)
			load := func(options string) string {
				return fmt.Sprintf("load nexmark.`%s` where events='1003' and %s as t;", table, options)
			}
			want := w.Once(load("seed='7'"))
			w.Once(load("seed='7' and bounded='false' and batchSize='77'")+"save append t as jetstream.`out`", flowtest.CrashAtRandom(uint64(i), 0.1, 8))
			w.Want(w.Read("out"), want)
			if other := w.Once(load("seed='8'")); other[0] == want[0] {
				t.Errorf("two seeds gave %s", want[0])
			}
		})
	}
}

// A stored flow goes on with the events that it began with, also after an upgrade.
func TestEventsStayTheSame(t *testing.T) {
	w := flowtest.New(t)
	w.Want(w.Once("load nexmark.`bid` where events='5' as t"), []string{
		`{"auction":1000,"bidder":1000,"price":293,"channel":"Google","url":"https://auctions.example/f711/2b9c/f834/item.htm?query=1",` +
			`"dateTime":"2019-12-31T23:59:58.818Z","extra":"f7112b9cf8346b02c492d1cde73cf38af7112b9cf8346b02c492d1cde73cf38af7112b"}`,
	})
}

func TestRateIsKeptByTheClock(t *testing.T) {
	h := optest.New(t, nexmark.Specs()[0], optest.Config{
		Path: "bid", Options: map[string]string{"rate": "100"},
		Prepare: func(_ *operator.Env, node *operator.Node) { node.Output.Unbounded = true },
	})
	h.Now = time.Now()
	after := func(pause time.Duration, want int) {
		t.Helper()
		h.Now = h.Now.Add(pause)
		if out := h.Step(optest.Input{}); len(out.Rows) != want || out.End {
			t.Errorf("after %v: got %d rows, want %d; end is %v", pause, len(out.Rows), want, out.End)
		}
	}
	after(0, 0)
	after(time.Second, 92)
	h.Crash()
	after(time.Hour, 0)
	after(time.Second/2, 46)
}

func TestOnceTakesABatchOfAnEndlessStream(t *testing.T) {
	w := flowtest.New(t)
	for range 2 {
		w.Once("load nexmark.`person` where batchSize='50' as t; select id from t as ids; save append ids as jetstream.`out`")
	}
	w.Want(w.Read("out"), []string{`{"id":1000}`, `{"id":1001}`})
}

func TestRefusals(t *testing.T) {
	w := flowtest.New(t)
	w.Fails("load nexmark.`bids` where events='5' as t", "did you mean bid?")
	w.Fails("load nexmark.`bid` where bounded='true' as t", "events=")
	w.Fails("load nexmark.`bid` where events='9223372036854775807' as t", "at most")
}
