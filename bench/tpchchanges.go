package main

import (
	"bufio"
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
	"github.com/tidemark/tidemark/internal/testkit/tpch"
	"github.com/tidemark/tidemark/pkg/operator"
)

func init() {
	register(group{name: "tpch-changes", about: "the CPU time of a step of 100 changes to TPC-H's tables, against DuckDB's for the whole query", heavy: true, prepare: prepareTPCHChanges})
}

type tpchTable struct {
	name    string
	columns operator.Schema
	rows    int
}

// tpchQuery has only the tables that it reads, and of those only the keys and the columns that it names.
type tpchQuery struct {
	text   string
	tables []tpchTable
}

// warmSteps come before those that are measured.
const warmSteps = 3

func (l *lab) tpchDatabase() string { return filepath.Join(l.folder, "tpch.duckdb") }

func prepareTPCHChanges(l *lab) (jobs []job) {
	db := must(duck.Open(duck.Config{}))
	defer func() { check(db.Close()) }()
	suite := must(tpch.Generate(l.ctx, db.DB, float64(l.size(100, 1))/100, l.folder))
	runDuckDB(l.ctx, []string{"attach '" + l.tpchDatabase() + "' as stored;" + suite.EachTable("create table stored.%s as from '%s';")})
	var tables []tpchTable
	for _, name := range slices.Sorted(maps.Keys(tpch.Keys)) {
		from := "from '" + filepath.Join(l.folder, name+".parquet") + "'"
		table := tpchTable{name: name, columns: must(db.Describe(l.ctx, from))}
		check(db.QueryRowContext(l.ctx, "select count(*) "+from).Scan(&table.rows))
		tables = append(tables, table)
	}
	steps := max(1, int(float64(l.size(200, 2))*l.scale))
	var shares []float64
	var total time.Duration
	for i, text := range suite.Queries {
		q := newTPCHQuery(text, tables)
		jobs = append(jobs, job{name: fmt.Sprint("q", i+1), count: steps, unit: "steps", guarantee: exactlyOnce, once: true, run: func(t *trial) {
			shares = append(shares, q.measure(t, steps))
			total += t.sample.wall
		}})
	}
	return append(jobs, job{name: "median", count: steps * len(jobs), unit: "steps", once: true, run: func(t *trial) {
		if shares == nil {
			check(errors.New("it is the median of the queries that have run, and none has"))
		}
		t.sample.wall = total
		t.figure("a step takes %.3f of DuckDB's CPU", median(shares))
		t.note("%d queries", len(shares))
	}})
}

func newTPCHQuery(text string, tables []tpchTable) tpchQuery {
	q, words := tpchQuery{text: text}, regexp.MustCompile(`\w+`).FindAllString(text, -1)
	isNamed := func(c operator.Column) bool { return slices.Contains(words, c.Name) }
	for _, table := range tables {
		if slices.ContainsFunc(table.columns, isNamed) {
			table.columns = slices.DeleteFunc(slices.Clone(table.columns), func(c operator.Column) bool {
				return !isNamed(c) && !slices.Contains(tpch.Keys[table.name], c.Name)
			})
			q.tables = append(q.tables, table)
		}
	}
	return q
}

// spread says how many changes each step has of each table: as many as its share of the rows, on average.
func (q tpchQuery) spread(steps int) (counts [][]int, totals []int) {
	random, rows := rand.New(rand.NewPCG(1, 2)), 0
	for _, table := range q.tables {
		rows += table.rows
	}
	totals = make([]int, len(q.tables))
	for step := range steps {
		counts = append(counts, make([]int, len(q.tables)))
		for range rowsPerStep {
			table, row := 0, random.IntN(rows)
			for ; row >= q.tables[table].rows; table++ {
				row -= q.tables[table].rows
			}
			counts[step][table]++
			totals[table]++
		}
	}
	return counts, totals
}

// publish sends a table's rows. It returns changes of as many different keys, which it also leaves in a file:
// a quarter delete their row, and the others give it the values of another.
func (table tpchTable) publish(t *trial, db *sql.DB, count int) (changes [][]byte) {
	path, key := filepath.Join(t.dir, table.name), tpch.Keys[table.name]
	columns := table.columns.Names()
	for i, name := range columns {
		if !slices.Contains(key, name) {
			columns[i] = fmt.Sprintf("coalesce(lead(%[1]s) over mixed, %[1]s) as %[1]s", name)
		}
	}
	must(db.ExecContext(t.ctx, fmt.Sprintf(`copy (select %[2]s from %[1]s) to '%[3]s.json';
copy (select %[4]s, if(row_number() over mixed %% 4 = 0, 'delete', 'update') as _op
  from (from %[1]s order by hash(%[5]s) limit %[6]d) window mixed as (order by hash(%[5]s))) to '%[3]s-changes.json'`,
		table.name, table.columns.List(), path, strings.Join(columns, ", "), strings.Join(key, ", "), count)))

	file := must(os.Open(path + ".json"))
	defer func() { check(file.Close(), os.Remove(file.Name())) }()
	lines := bufio.NewScanner(file)
	t.createStream(table.name)
	t.publishRows(table.name, table.rows, func(to []byte, _ int) []byte {
		lines.Scan()
		return append(to, lines.Bytes()...)
	})
	check(lines.Err())
	return slices.Collect(bytes.Lines(must(os.ReadFile(path + "-changes.json"))))
}

func (table tpchTable) schema() string { return strings.Join(table.columns.Spark(), ", ") }

// againCPU is the least CPU time of some runs of the query over DuckDB's own tables, which are in memory after the first.
func (q tpchQuery) againCPU(t *trial, db *sql.DB) time.Duration {
	taken := func() time.Duration {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	var runs []time.Duration
	for range 3 {
		before := taken()
		must(db.ExecContext(t.ctx, q.text))
		runs = append(runs, taken()-before)
	}
	return slices.Min(runs)
}

// measure gives the CPU time of a step as a share of DuckDB's. Not every step has output, so the changes of each are sent
// once the flow has logged a step. What the process takes while it waits is counted too.
func (q tpchQuery) measure(t *trial, steps int) float64 {
	db := must(sql.Open("duckdb", t.tpchDatabase()+"?access_mode=read_only"))
	t.atEnd(func() { _ = db.Close() }) // for a job that gives up
	again := q.againCPU(t, db)
	counts, totals := q.spread(warmSteps + steps)
	script, changes := setting("schedule", "serial"), make([][][]byte, len(q.tables))
	for i, table := range q.tables {
		changes[i] = table.publish(t, db, totals[i])
		script += fmt.Sprintf("load jetstream.`%s` where schema=%q and keyCol=%q as %[1]s;\n", table.name, table.schema(), strings.Join(tpch.Keys[table.name], ","))
	}
	check(db.Close())

	address, began := freeport.Address(), time.Now()
	measured := stretch{process: t.tidemark("run", script+q.text+" as result;\n"+savePairs("result", output, asChanges), "--http", address)}
	var taken int
	t.while(measured.process, func() {
		t.awaitReady(address)
		t.awaitQuietFor(measured.process, 500*time.Millisecond)
		t.note("loaded in %.0f s", time.Since(began).Seconds())
		logged := must(t.js.Conn().SubscribeSync(logSubjects))
		defer func() { check(logged.Unsubscribe()) }()
		for step, ofTables := range counts {
			if step == warmSteps {
				taken = -stepsTaken(address)
				measured.begin()
			}
			for waiting, _, _ := logged.Pending(); waiting > 0; waiting-- {
				must(logged.NextMsg(time.Second))
			}
			for i, count := range ofTables {
				if count > 0 {
					must(t.js.PublishAsync(q.tables[i].name, bytes.Join(changes[i][:count], nil)))
					changes[i] = changes[i][count:]
				}
			}
			<-t.js.PublishAsyncComplete()
			for kind := ""; kind != string(bus.Commit) && kind != string(bus.Intent); {
				kind = filepath.Ext(must(logged.NextMsg(time.Minute)).Subject)[1:]
			}
		}
		t.awaitQuietFor(measured.process, 100*time.Millisecond)
		measured.end()
		taken += stepsTaken(address)
	})
	t.count(measured)
	q.checkOutput(t)
	// Changes on several subjects may take several steps, which count as one. Where two lots have met in one step, that counts.
	step := measured.cpu.Seconds() / float64(min(steps, taken))
	t.figure("a step takes %.3f of DuckDB's CPU", step/again.Seconds())
	t.figure("%.1f ms", step*1000)
	t.figure("against %.0f ms", again.Seconds()*1000)
	return step / again.Seconds()
}

// checkOutput wants the changes to add up to the query's rows over files, with the same changes made.
func (q tpchQuery) checkOutput(t *trial) {
	const wanted = "wanted"
	script := ""
	for _, table := range q.tables {
		script += fmt.Sprintf("load parquet.`%[2]s` as loaded;\nload json.`%[1]s-changes.json` where schema=\"%[3]s, _op string\" as changed;\n"+
			"select %[4]s from loaded left anti join changed using (%[5]s) union all select %[4]s from changed where _op <> 'delete' as %[1]s;\n",
			table.name, filepath.Join(t.folder, table.name+".parquet"), table.schema(), strings.Join(table.columns.Names(), ", "), strings.Join(tpch.Keys[table.name], ", "))
	}
	t.createStream(wanted)
	quietly(t.tidemark("run", script+q.text+" as result;\n"+savePairs("result", wanted, asChanges)))
	if got, want := t.tableOf(output), t.tableOf(wanted); !maps.Equal(got, want) {
		check(fmt.Errorf("wrong output: its %d rows are not the %d that the query gives over files", len(got), len(want)))
	}
}

// tableOf adds up the changes in a stream, and gives the number of copies of each row.
func (t *trial) tableOf(name string) map[string]int {
	stream, rows := must(t.js.Stream(t.ctx, name)), map[string]int{}
	for sequence := range stream.CachedInfo().State.LastSeq {
		for line := range strings.Lines(string(must(stream.GetMsg(t.ctx, sequence+1)).Data)) {
			op, row, _ := strings.Cut(strings.TrimSpace(line), ",")
			if rows[row]++; strings.Contains(op, "delete") {
				rows[row] -= 2
			}
			if rows[row] == 0 {
				delete(rows, row)
			}
		}
	}
	return rows
}

// stepsTaken is the number that a process with one service has stored.
func stepsTaken(address string) int {
	return int(metric(address, "tidemark_step_duration_seconds_count"))
}
