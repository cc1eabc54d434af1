package main

import (
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/tidemark/tidemark/internal/testkit/pgtest"
)

func parquetFlow(in input) flow { return storingFlow(in, "", "parquet.`stored`") }

func postgresFlow(in input) flow {
	f := storingFlow(in, "connect jdbc where url=\"${env."+postgresVariable+"}\" as db;\n", "jdbc.`db.events`")
	check := f.check
	f.extraNeeds = []need{postgres{}}
	f.check = func(t *trial) error {
		checkErr := check(t)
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

func (postgres) provide(l *lab) error {
	l.postgres = &pgtest.Server{Plain: true}
	l.atEnd(l.postgres.Remove)
	if err := l.postgres.Create(); err != nil {
		return err
	}
	user := url.UserPassword("tester", pgtest.Password)
	return os.Setenv(postgresVariable, fmt.Sprintf("postgres://%s@127.0.0.1:%d/postgres?sslmode=disable", user, l.postgres.Port))
}
