package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func init() {
	register(group{name: "nexmark", about: "the Nexmark scripts over JetStream, as QUERY/EVENTS-A-MESSAGE/SCHEDULE", heavy: true, prepare: prepareNexmark})
}

// nexmarkTables has each table's rows in 50 events, and its columns.
var nexmarkTables = map[string]struct {
	share  int
	schema string
}{
	"person": {1, "id bigint, name string, emailAddress string, creditCard string, city string, state string, dateTime timestamp, extra string"},
	"auction": {3, "id bigint, itemName string, description string, initialBid bigint, reserve bigint, dateTime timestamp, expires timestamp, " +
		"seller bigint, category bigint, extra string"},
	"bid": {46, "auction bigint, bidder bigint, price bigint, channel string, url string, dateTime timestamp, extra string"},
}

// nexmarkTraits is what the benchmark must know of a script beyond its text.
type nexmarkTraits struct {
	// reads names its tables, if it is not just bid.
	reads string
	// key is that of a result whose later rows replace its earlier ones.
	key string
	// end is SQL for the end of a row's window. A stream leaves its last windows open.
	end string
}

var nexmarkScripts = map[string]nexmarkTraits{
	"q3":  {reads: "person+auction"},
	"q4":  {reads: "auction+bid"},
	"q5":  {end: "until"},
	"q6":  {reads: "auction+bid"},
	"q7":  {end: "time_bucket(interval 10 seconds, dateTime) + interval 10 seconds"},
	"q8":  {reads: "person+auction", end: "since + interval 10 seconds"},
	"q9":  {reads: "auction+bid"},
	"q11": {end: "until"},
	"q15": {key: "day"},
	"q16": {key: "channel, day"},
	"q17": {key: "auction, day"},
	"q20": {reads: "auction+bid"},
}

const nexmarkTime = `eventTime="dateTime" and delay="4 seconds"`

// nexmarkStream is a table's rows in JetStream.
type nexmarkStream struct {
	table              string
	events, perMessage int
}

func (s nexmarkStream) subject() string { return fmt.Sprint(s.table, "_", s.perMessage) }

// generated loads the same rows as a bounded table. They span 100 seconds, however many they are.
func (s nexmarkStream) generated() string {
	return fmt.Sprintf("load nexmark.`%s` where events=\"%d\" and rate=\"%d\" and %s as %[1]s;", s.table, s.events, max(1, s.events/100), nexmarkTime)
}

func (s nexmarkStream) stored() string {
	return fmt.Sprintf("load jetstream.`%s` where schema=%q and %s as %s;", s.subject(), nexmarkTables[s.table].schema, nexmarkTime, s.table)
}

func (s nexmarkStream) provide(l *lab) {
	save := fmt.Sprintf("save append %s as jetstream.`%s` where rowsPerMessage=\"%d\";", s.table, s.subject(), s.perMessage)
	l.createStream(s.subject())
	l.untimed(s.generated() + save)
}

// nexmarkQuery is a script with its include spelled out. As a need it is the script's result over bounded tables.
type nexmarkQuery struct {
	nexmarkTraits
	name, text string
	events     int
}

func prepareNexmark(l *lab) (jobs []job) {
	for _, q := range readNexmark(max(1, l.events(fewerEvents)/50) * 50) {
		if limit := q.readLimit(); !slices.ContainsFunc(jobs, func(j job) bool { return j.name == limit.name }) {
			jobs = append(jobs, limit)
		}
		for _, perMessage := range messageSizes {
			for _, schedule := range schedules {
				jobs = append(jobs, q.job(perMessage, schedule))
			}
		}
	}
	return jobs
}

func readNexmark(events int) (queries []nexmarkQuery) {
	folder := inRepository("examples/nexmark")
	included := string(must(os.ReadFile(filepath.Join(folder, "events.byzer"))))
	for _, file := range must(filepath.Glob(filepath.Join(folder, "q*.byzer"))) {
		text := string(must(os.ReadFile(file)))
		name := strings.TrimSuffix(filepath.Base(file), ".byzer")
		q := nexmarkQuery{nexmarkScripts[name], name, strings.Replace(text, "include local.`events.byzer`;", included, 1), events}
		q.reads = cmp.Or(q.reads, "bid")
		queries = append(queries, q)
	}
	number := func(q nexmarkQuery) int { n, _ := strconv.Atoi(q.name[1:]); return n }
	slices.SortFunc(queries, func(a, b nexmarkQuery) int { return number(a) - number(b) })
	return queries
}

var nexmarkLoad = regexp.MustCompile("load nexmark.`generated:(\\w+)` as \\w+;")

// script is the query with other loads.
func (q nexmarkQuery) script(perMessage int, load func(nexmarkStream) string) string {
	return nexmarkLoad.ReplaceAllStringFunc(q.text, func(statement string) string {
		return load(nexmarkStream{nexmarkLoad.FindStringSubmatch(statement)[1], q.events, perMessage})
	})
}

func (q nexmarkQuery) streams(perMessage int) (streams []nexmarkStream) {
	for table := range strings.SplitSeq(q.reads, "+") {
		streams = append(streams, nexmarkStream{table, q.events, perMessage})
	}
	return streams
}

// readLimit counts only the events of the tables that the query reads, as does the query's own rate.
func (q nexmarkQuery) readLimit() job {
	var subjects []string
	var needs []need
	events := 0
	for _, s := range q.streams(1) {
		subjects, needs, events = append(subjects, s.subject()), append(needs, s), events+q.events/50*nexmarkTables[s.table].share
	}
	return readLimit("read-limit/"+q.reads, events, subjects, needs...)
}

func (q nexmarkQuery) job(perMessage int, schedule string) job {
	limit := q.readLimit()
	j := job{name: variantName(q.name, perMessage, schedule), count: limit.count, unit: "events", limit: limit.name, guarantee: exactlyOnce, needs: []need{q}}
	for _, s := range q.streams(perMessage) {
		j.needs = append(j.needs, s)
	}
	script := setting("schedule", schedule) + setting("out", "streamed") + q.script(perMessage, nexmarkStream.stored)
	j.run = func(t *trial) {
		t.time(t.tidemark("run", script, "--once"))
		quietly(t.program("duckdb", q.comparison(t.lab)))
	}
	return j
}

func (q nexmarkQuery) boundedFolder(l *lab) string { return filepath.Join(l.folder, "bounded-"+q.name) }

// provide also stores the event time that each of the query's streams reaches.
func (q nexmarkQuery) provide(l *lab) {
	script := setting("out", q.boundedFolder(l)) + q.script(1, nexmarkStream.generated)
	if q.end != "" {
		for _, s := range q.streams(1) {
			script += fmt.Sprintf("select max(dateTime) - interval 4 seconds as reached from %s as t; save append t as parquet.`${out}/reached`;\n", s.table)
		}
	}
	l.untimed(script)
}

// comparison is DuckDB's SQL that fails unless the stream gave the same rows as the bounded tables.
func (q nexmarkQuery) comparison(l *lab) string {
	rows := func(folder string) string {
		return fmt.Sprintf("from read_parquet('%s/%s/**/*.parquet', hive_types_autocast = false)", folder, q.name)
	}
	got, want := rows("streamed"), rows(q.boundedFolder(l))
	if q.key != "" {
		got += " qualify row_number() over (partition by " + q.key + " order by filename desc, file_row_number desc) = 1"
	}
	if strings.Contains(q.text, `mode="changes"`) {
		got = fmt.Sprintf("select * exclude (_op) %[1]s where _op = 'insert' except all select * exclude (_op) %[1]s where _op = 'delete'", got)
		want = "select * exclude (_op) " + want
	}
	if q.end != "" {
		want += fmt.Sprintf(" where %s <= (select min(reached) from '%s/reached/*.parquet')", q.end, q.boundedFolder(l))
	}
	return fmt.Sprintf(`with got as (%s), want as (%s)
select error(format('wrong output: of {} rows {} are missing, and {} others are there', wanted, missing, extra))
from (select count(*) as wanted from want),
  (select count(*) as missing from (from want except all from got)),
  (select count(*) as extra from (from got except all from want))
where wanted = 0 or missing + extra > 0`, got, want)
}
