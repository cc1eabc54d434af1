package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

const salesRows = 1000

func init() {
	register(group{name: "serve", about: "50 users of one server, who run small cells without a pause", prepare: func(l *lab) []job {
		rounds := l.size(10, 1)
		many := usersJob("50-users", 50, rounds)
		many.baseline = "1-user"
		return []job{usersJob("1-user", 1, 5*rounds), many}
	}})
}

// cellsOf is a user's round of cells, each with a part of its answer that is theirs alone.
func cellsOf(user int) [][2]string {
	return [][2]string{
		{"load csv.`sales.csv` where header=\"true\" and schema=\"shop string, amount int\" as sales;", fmt.Sprintf(`{"shop":"s9","amount":%d}]`, user)},
		{"select shop, sum(amount) as total from sales group by shop as totals;", fmt.Sprintf(`{"shop":"s0","total":%d}`, user*salesRows/10)},
		{"select sum(total) as total from totals where shop <> 's0' as rest;", fmt.Sprintf(`[{"total":%d}]`, user*salesRows*9/10)},
		{"select '${OWNER}' as name as me;", fmt.Sprintf(`[{"name":"user%d"}]`, user)},
	}
}

// usersJob times every cell from a fresh start of the server, the first ones too.
func usersJob(name string, users, rounds int) job {
	return job{name: name, count: users * rounds * len(cellsOf(0)), unit: "cells", run: func(t *trial) {
		t.makeUsers(users)
		var times []time.Duration
		var busy time.Duration
		address := freeport.Address()
		server := t.command(t.tidemarkPath, "serve", "--config", "settings.yaml", "--http", address, "--nats", t.url, "--log-level", "error")
		t.while(server, func() {
			t.awaitReady(address)
			began := time.Now()
			times = runCells("http://"+address, users, rounds)
			busy = time.Since(began)
		})
		t.sample.wall = busy // the processor time has the server's start in it too
		slices.Sort(times)
		t.note("median %d ms, 99th percentile %d ms, slowest %d ms",
			times[len(times)/2].Milliseconds(), times[len(times)*99/100].Milliseconds(), times[len(times)-1].Milliseconds())
	}}
}

func (t *trial) makeUsers(users int) {
	settings := "serve: {homes: .}\nusers:\n"
	for user := range users {
		settings += fmt.Sprintf("  user%d: {token: token%[1]d}\n", user)
		var sales strings.Builder
		sales.WriteString("shop,amount\n")
		for row := range salesRows {
			fmt.Fprintf(&sales, "s%d,%d\n", row%10, user)
		}
		t.write(fmt.Sprintf("user%d/sales.csv", user), sales.String())
	}
	t.write("settings.yaml", settings)
}

// runCells gives the time of each cell, and fails on any error or wrong answer.
func runCells(server string, users, rounds int) []time.Duration {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: users}, Timeout: time.Minute}
	defer client.CloseIdleConnections()
	times := make([][]time.Duration, users)
	var group errgroup.Group
	for user := range users {
		group.Go(func() error {
			for _, cell := range slices.Repeat(cellsOf(user), rounds) {
				began := time.Now()
				response, err := client.PostForm(server+"/run/script", url.Values{"sql": {cell[0]}, "access_token": {fmt.Sprint("token", user)}})
				if err != nil {
					return err
				}
				answer, err := io.ReadAll(response.Body)
				if errors.Join(err, response.Body.Close()) != nil || !strings.Contains(string(answer), cell[1]) {
					return fmt.Errorf("user %d ran %s and got %s: %.300s", user, cell[0], response.Status, answer)
				}
				times[user] = append(times[user], time.Since(began))
			}
			return nil
		})
	}
	check(group.Wait())
	return slices.Concat(times...)
}
