package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/pgtest"
)

// filter passes the events whose score is below percent: whole, or three of their columns.
type filter struct {
	percent int
	whole   bool
}

var onePercent, passThrough = filter{percent: 1}, filter{percent: 100, whole: true}

func (f filter) flow(in input) flow {
	query := "select id, shop, amount from events"
	if f.whole {
		query = "select * from events"
	}
	if f.percent < 100 {
		query += fmt.Sprint(" where score < ", f.percent)
	}
	return flow{
		in: in, script: in.load("", "events") + query + " as passed;\n" + saveOutput("passed", ""),
		check: func(t *trial) error { return t.checkPassed(in, f, inOrder) },
	}
}

// joinFlow matches each event with its payment, which one in ten has, in a second stream.
func joinFlow(in input) flow {
	payments := input{count: in.count, percent: 10, perMessage: in.perMessage}
	return flow{
		in: in, extraEvents: payments.countPassing(100), extraNeeds: []need{payments},
		script: in.load(eventTime, "events") + payments.load(eventTime, "payments") +
			"select e.id, e.shop, p.amount from events e join payments p\n" +
			"  on e.id = p.id and p.ts between e.ts and e.ts + interval 10 seconds as paid;\n" + saveOutput("paid", ""),
		check: func(t *trial) error { return t.checkPassed(in, filter{percent: payments.percent}, inAnyOrder) },
	}
}

// stalledJob passes far more than the logs may hold to a stream that is full, and makes room once the flow stands still.
func stalledJob(in input) job {
	half := filter{percent: 50, whole: true}
	j, stalled := in.job("stalled-sink", exactlyOnce), half.flow(in)
	j.once, j.limit = true, ""
	j.run = func(t *trial) {
		config := jetstream.StreamConfig{Name: output, Subjects: []string{output}, MaxMsgs: 1, Discard: jetstream.DiscardNew}
		must(t.js.UpdateStream(t.ctx, config))
		logs, still := t.watchLogs(), time.Duration(t.size(10, 1))*time.Second
		t.during(t.tidemark("run", stalled.script, "--once"), func() {
			stallErr := poll(t.ctx, "the flow to stand still", 5*time.Minute, t.exited, func() bool { return logs.unchangedFor() > still })
			config.MaxMsgs = -1
			_, err := t.js.UpdateStream(t.ctx, config)
			check(stallErr, err)
		})
		t.note("%d%% pass, and the sink stalls for over %s; logs at most %s", half.percent, still, megabytes(logs.peak.Load()))
		check(stalled.check(t))
	}
	return j
}

type briefRow struct {
	ID     int     `json:"id"`
	Shop   string  `json:"shop"`
	Amount float64 `json:"amount"`
}

type wholeRow struct {
	briefRow
	At       time.Time `json:"ts"`
	Customer int64     `json:"customer"`
	Score    int       `json:"score"`
	Status   string    `json:"status"`
	Page     string    `json:"page"`
	Session  string    `json:"session"`
}

// row is what the filter writes for an event.
func (f filter) row(e event) wholeRow {
	brief := briefRow{int(e.id), e.shop, float64(e.cents) / 100}
	if !f.whole {
		return wholeRow{briefRow: brief}
	}
	return wholeRow{brief, e.at, e.customer, e.score, "paid", fmt.Sprint("/checkout/cart/", e.customer), fmt.Sprintf("%016x%016x", e.session[0], e.session[1])}
}

// delivery is how strict a check is about order and repeats.
type delivery int

const (
	inOrder delivery = iota
	inAnyOrder
	inAnyOrderWithRepeats
)

// checkPassed wants the row of each event that the filter passes, and no other.
func (t *trial) checkPassed(in input, f filter, promised delivery) error {
	seen, distinct, previous := make([]bool, in.count), 0, -1
	err := t.eachRow(func(line []byte) error {
		var got wholeRow
		err := json.Unmarshal(line, &got)
		switch e := newEvent(got.ID); {
		case err != nil || got.ID < 0 || got.ID >= in.count || e.score >= f.percent:
			return fmt.Errorf("wrong output: %s should not be there", line)
		case got != f.row(e):
			return fmt.Errorf("wrong output: expected %+v, got %s", f.row(e), line)
		case promised == inOrder && got.ID < previous:
			return fmt.Errorf("wrong output: event %d comes after %d", got.ID, previous)
		case !seen[got.ID]:
			distinct++
		case promised != inAnyOrderWithRepeats:
			return fmt.Errorf("wrong output: event %d is there twice", got.ID)
		}
		seen[got.ID], previous = true, got.ID
		return nil
	})
	if want := in.countPassing(f.percent); err == nil && distinct != want {
		err = fmt.Errorf("wrong output: it has %d of %d events", distinct, want)
	}
	return err
}

func parquetFlow(in input) flow { return storingFlow(in, "", "parquet.`stored`") }

func postgresFlow(in input) flow {
	f := storingFlow(in, "connect jdbc where url=\"${env."+postgresVariable+"}\" as db;\n", "jdbc.`db.events`")
	checkRows := f.check
	f.extraNeeds = []need{postgres{}}
	f.check = func(t *trial) error {
		checkErr := checkRows(t)
		// The checkpoint keeps this run's writes out of the next job's time.
		_, err := t.postgres.Query("postgres", "drop schema public cascade; create schema public; checkpoint")
		return errors.Join(checkErr, err)
	}
	return f
}

// storingFlow saves every column of every event, and checks a sum over each.
func storingFlow(in input, connect, target string) flow {
	return flow{in: in, script: connect + in.load("", "events") + "save append events as " + target + ";\n", check: func(t *trial) error {
		var customers, scores, cents, shops int64
		for e := range in.passing(100) {
			customers, scores, cents, shops = customers+e.customer, scores+int64(e.score), cents+int64(e.cents), shops+int64(len(e.shop))
		}
		return t.expect(connect+"load "+target+" as stored;\n"+
			"select count(*), count(distinct id), count(distinct session), sum(customer), sum(score), sum(cast(round(100 * amount) as bigint)), sum(length(shop)),\n"+
			fmt.Sprintf("  count_if(unix_millis(ts) = %d + id and status = 'paid' and page = concat('/checkout/cart/', customer)) from stored as checked;", newEvent(0).at.UnixMilli()),
			fmt.Sprintf("%d,%[1]d,%[1]d,%d,%d,%d,%d,%[1]d", in.count, customers, scores, cents, shops))
	}}
}

// postgresVariable holds the server's URL, in our environment and so in that of the jobs.
const postgresVariable = "BENCH_POSTGRES"

// postgres is a server of the group's own, with default settings.
type postgres struct{}

func (postgres) provide(l *lab) {
	l.postgres = &pgtest.Server{Plain: true}
	l.atEnd(l.postgres.Remove)
	check(l.postgres.Create())
	user := url.UserPassword("tester", pgtest.Password)
	check(os.Setenv(postgresVariable, fmt.Sprintf("postgres://%s@127.0.0.1:%d/postgres?sslmode=disable", user, l.postgres.Port)))
}
