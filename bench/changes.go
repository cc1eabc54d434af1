package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

const (
	// A row's value ends in its number, so no two are equal, and a leader says which row it is.
	numberBits = 24
	// maxGroups stays the same at any size, so a maximum is among a hundred times as many rows in the larger table.
	maxGroups = 300
	leaders   = 100
	// leadersPerStep is how many of a step's changes hit a row that the result shows.
	leadersPerStep = 10
	// absent is the value of a row that has been deleted.
	absent = -1
)

func init() {
	register(group{name: "changes", about: "the CPU time of a step of 100 updates and deletes, as QUERY/ROWS", prepare: func(l *lab) (jobs []job) {
		for _, q := range changingQueries {
			jobs = append(jobs, l.atTwoSizes(q.job)...)
		}
		return jobs
	}})
}

// changingQuery is a select of pairs over the keyed table t.
type changingQuery struct {
	name, sql string
	// result is what it gives for the rows with these values.
	result func(values []int64) []pair
	// picks says that the result is a few of the rows, whose values it has as N.
	picks bool
}

var changingQueries = []changingQuery{
	{name: "top", picks: true, sql: fmt.Sprint("select k, v as n from t order by v desc limit ", leaders), result: func(values []int64) (rows []pair) {
		for _, v := range slices.Sorted(slices.Values(values))[len(values)-leaders:] {
			rows = append(rows, pair{nthKey(numberOf(v)), v})
		}
		return rows
	}},
	{name: "left-join", sql: "select a.v as k, coalesce(b.v, -1) as n from t a left join t b on a.parent = b.k", result: func(values []int64) (rows []pair) {
		for n, v := range values {
			if v != absent {
				rows = append(rows, pair{v, values[n/2]})
			}
		}
		return rows
	}},
	{name: "max", picks: true, sql: "select g as k, max(v) as n from t group by g", result: func(values []int64) []pair {
		rows := make([]pair, maxGroups)
		for n, v := range values {
			rows[n%maxGroups] = pair{int64(n % maxGroups), max(rows[n%maxGroups].N, v)}
		}
		return slices.DeleteFunc(rows, func(row pair) bool { return row.N == 0 })
	}},
}

func numberOf(value int64) int { return int(value % (1 << numberBits)) }

// keyedTable makes up the changes of t, and knows its rows.
type keyedTable struct {
	values []int64
	random *rand.Rand
}

func (k *keyedTable) update(to []byte, n int) []byte {
	k.values[n] = (1+k.random.Int64N(1<<30))<<numberBits | int64(n)
	return fmt.Appendf(to, `{"k":%d,"parent":%d,"g":%d,"v":%d}`, nthKey(n), nthKey(n/2), n%maxGroups, k.values[n])
}

// change deletes a row or gives it another value. One that was deleted comes back, so most are there at any time.
func (k *keyedTable) change(to []byte, n int) []byte {
	if k.values[n] == absent || k.random.IntN(4) > 0 {
		return k.update(to, n)
	}
	k.values[n] = absent
	return fmt.Appendf(to, `{"k":%d,"_op":"delete"}`, nthKey(n))
}

// replica is the table that the output's changes add up to.
type replica struct {
	*pairReader
	rows map[pair]bool
}

// applyMessage waits for the next message.
func (r replica) applyMessage() {
	for more := true; more; more = len(r.rest) > 0 {
		var change struct {
			pair
			Op string `json:"_op"`
		}
		check(json.Unmarshal(r.line(), &change))
		if isInsert := change.Op == "insert"; isInsert == r.rows[change.pair] {
			check(fmt.Errorf("wrong output: %+v does not fit the rows before it", change))
		} else if isInsert {
			r.rows[change.pair] = true
		} else {
			delete(r.rows, change.pair)
		}
	}
}

func (r replica) is(want []pair) bool {
	return len(want) == len(r.rows) && !slices.ContainsFunc(want, func(row pair) bool { return !r.rows[row] })
}

func (q changingQuery) script() string {
	return setting("schedule", "serial") +
		"load jetstream.`" + liveSubject + "` where schema=\"k bigint, parent bigint, g bigint, v bigint\" and keyCol=\"k\" as t;\n" +
		q.sql + " as result;\n" + savePairs("result", output, asChanges)
}

func (q changingQuery) job(rows, steps int) job {
	return job{name: fmt.Sprint(q.name, "/", rows), count: steps, unit: "steps", guarantee: exactlyOnce, once: true, run: func(t *trial) {
		table := &keyedTable{make([]int64, rows), rand.New(rand.NewPCG(1, 2))}
		t.createStream(liveSubject)
		t.publishRows(liveSubject, rows, table.update)
		measured := stretch{process: t.tidemark("run", q.script())}
		t.while(measured.process, func() {
			out := replica{t.readPairs(output), map[pair]bool{}}
			for want := q.result(table.values); !out.is(want); {
				out.applyMessage()
			}
			take := func(steps int) {
				for range steps {
					q.publishStep(t, table, out)
					out.applyMessage()
				}
			}
			t.awaitQuiet(measured.process) // the result may be whole before the last row is in
			t.timeSteps(&measured, steps, take)
			if out.expectEnd(); !out.is(q.result(table.values)) {
				check(errors.New("wrong output: the changes do not add up to the query's result"))
			}
		})
		t.countSteps(measured, steps)
	}}
}

// publishStep sends one message of changes, which is sure to change the result.
func (q changingQuery) publishStep(t *trial, table *keyedTable, out replica) {
	var shown []pair
	if q.picks {
		shown = slices.SortedFunc(maps.Keys(out.rows), func(a, b pair) int { return cmp.Compare(a.N, b.N) })
	}
	t.publishRows(liveSubject, rowsPerStep, func(to []byte, i int) []byte {
		if q.picks && i < leadersPerStep {
			return table.change(to, numberOf(shown[table.random.IntN(len(shown))].N))
		}
		return table.change(to, table.random.IntN(len(table.values)))
	})
}
