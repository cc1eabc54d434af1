package flowtest

import (
	"fmt"
	"regexp"
	"slices"
)

// EverySink has a service of each kind: one that rejects, one that holds rows, one that waits for a trigger, and each sink.
var EverySink = Script(`
load jetstream.'in' where schema="n bigint" as events;
select n, cast(floor((n - 1) / 10) as bigint) as ten from events as tens;
run tens as AddWaterMark.'' where by="ten" as marked;
select n from marked as rows;
select count(*) as n from marked as receipt;
select 'last' as k, n from events as keyed;
save append events as jetstream.'out' where name="subject";
save append events as parquet.'${dir}/plain' where name="plain";
save append keyed as kv.'latest' where keyCol="k" and name="bucket";
save append rows as parquet.'${dir}/marked' where name="store";
save append receipt as jetstream.'receipts' where trigger="store" and name="receipts";`)

var quotedPath, badValue = regexp.MustCompile(`\.'([^']*)'`), regexp.MustCompile(`bad \d+`)

// Script lets a test write backquotes around a path as single quotes.
func Script(text string) string {
	return quotedPath.ReplaceAllString(text, ".`$1`")
}

// Feed publishes for [EverySink] the rows from after one number up to another, and one bad message among them.
func (w *World) Feed(after, upTo int) {
	w.Publish("in", slices.Insert(Numbered(after+1, upTo), 1, fmt.Sprintf(`{"n":"bad %d"}`, upTo))...)
}

// Flaws lists what differs from the result of [EverySink] after that many feeds of that size.
func (w *World) Flaws(feeds, size int) (found []string) {
	rows := feeds * size
	finished := (rows - 1) / 10 // the last mark stays open
	var rejects []string
	for i := range feeds {
		rejects = append(rejects, fmt.Sprintf("bad %d", (i+1)*size))
	}
	rejected, latest := w.Rejects(), w.Read("$KV.latest.last")
	for i, reject := range rejected {
		rejected[i] = badValue.FindString(reject)
	}
	for name, pair := range map[string][2][]string{
		"subject":  {w.Read("out"), Numbered(1, rows)},
		"plain":    {w.Query("from '${dir}/plain/*.parquet'"), Numbered(1, rows)},
		"marked":   {w.Query("from '${dir}/marked/*.parquet'"), Numbered(1, finished*10)},
		"receipts": {w.Read("receipts"), slices.Repeat([]string{`{"n":10}`}, finished)},
		"bucket":   {latest[max(len(latest)-1, 0):], {fmt.Sprintf(`{"k":"last","n":%d}`, rows)}},
		"rejects":  {rejected, rejects},
	} {
		if !slices.Equal(pair[0], pair[1]) {
			found = append(found, name+": "+Difference(pair[0], pair[1]))
		}
	}
	return found
}
