package main

import (
	"fmt"
	"path/filepath"
	"sync/atomic"

	"github.com/nats-io/nats.go"
)

func init() {
	register(group{name: "marks", about: "an aggregate over each of 100,000 marks of 10 rows", prepare: manyMarks})
	register(group{name: "large-mark", about: "one mark of 2 GB, grouped by a unique key", prepare: largeMark})
	register(group{name: "variable", about: "the bytes on the bus for a 200-byte value, as a variable and as a column", prepare: variableOrColumn})
}

// parquet stores a query's rows, and returns the statement that loads them as `input`.
func (l *lab) parquet(query string) (load string) {
	path := filepath.Join(l.folder, "input.parquet")
	l.untimed(fmt.Sprintf("%s as input; save overwrite input as parquet.`%s`;", query, path))
	return fmt.Sprintf("load parquet.`%s` as input;\n", path)
}

// scriptJob times a script, and then expects what another prints.
func scriptJob(j job, script, summary, want string) job {
	j.run = func(t *trial) {
		t.time(t.tidemark("run", script))
		check(t.expect(summary, want))
	}
	return j
}

// stored keeps a bounded flow's logs on the group's server, as those of a flow over a stream are.
const stored = `set flowName = "job";` + "\n"

func manyMarks(l *lab) []job {
	marks := l.size(100_000, 2_000)
	load := l.parquet(fmt.Sprintf("select id div 10 as batch, id %% 10 as amount from range(%d)", 10*marks))
	const (
		save    = "save append totals as jetstream.`totals` where create=\"true\" and rowsPerMessage=\"1000\";"
		summary = "load jetstream.`totals` where bounded=\"true\" and schema=\"batch bigint, n bigint, total bigint\" as totals;\n" +
			"select count(*), count(distinct batch), count_if(n = 10 and total = 45) from totals as checked;"
		grouped = "select batch, count(*) as n, sum(amount) as total from input group by batch as totals;\n"
		marked  = "run input as AddWaterMark.`` where by=\"batch\" as marked;\n" +
			"select currentMark() as batch, count(*) as n, sum(amount) as total from marked as totals;\n"
	)
	want := fmt.Sprintf("%d,%[1]d,%[1]d", marks)
	return []job{
		scriptJob(job{name: "group-by", count: marks, unit: "groups"}, load+grouped+save, summary, want),
		scriptJob(job{name: "per-mark", count: marks, unit: "marks", baseline: "group-by"}, stored+load+marked+save, summary, want),
	}
}

// text200 is SQL for 200 characters that depend on a number, and do not repeat.
func text200(number string) string {
	text := ""
	for part := range 7 {
		text += fmt.Sprintf(", md5(concat('%d-', %s))", part, number)
	}
	return "substr(concat(" + text[2:] + "), 1, 200)"
}

func largeMark(l *lab) []job {
	rows := l.size(10_000_000, 50_000)
	load := l.parquet(fmt.Sprintf("select %s as key, 2 as amount from range(%d)", text200("id"), rows))
	const (
		total   = "select key, sum(amount) as total from input group by key as totals;\nsave overwrite totals as parquet.`totals`;"
		summary = "load parquet.`totals` as totals; select count(*), count_if(total = 2 and length(key) = 200) from totals as checked;"
	)
	want := fmt.Sprintf("%d,%[1]d", rows)
	return []job{
		scriptJob(job{name: "no-mark", count: rows, unit: "rows", once: true}, load+total, summary, want),
		scriptJob(job{name: "one-mark", count: rows, unit: "rows", once: true, baseline: "no-mark"},
			stored+load+"run input as AddWaterMark.`` as input;\n"+total, summary, want),
	}
}

// variableOrColumn carries a label for each mark through three services, to the receipt that uses it.
func variableOrColumn(l *lab) []job {
	const rowsPerMark = 1000
	marks := l.size(1000, 20)
	load := l.parquet(fmt.Sprintf("select id div %d as batch, id from range(%d)", rowsPerMark, marks*rowsPerMark))
	labelled := func(name, baseline, attach, read string) job {
		script := stored + load + "run input as AddWaterMark.`` where by=\"batch\" as marked;\n" + attach + " as labelled;\n" +
			"run labelled as SplitDataset.`` where rows=\"500\" as halves;\n" +
			"run halves as SplitDataset.`` where rows=\"250\" as quarters;\n" +
			"select " + read + " as label, min(batch) as batch, count(id) as n from quarters as receipts;\n" +
			"save append receipts as jetstream.`receipts` where create=\"true\";"
		summary := "load jetstream.`receipts` where bounded=\"true\" and schema=\"label string, batch bigint, n bigint\" as receipts;\n" +
			"select count(*), sum(n) from receipts where label = " + text200("batch") + " as checked;"
		return countingBus(scriptJob(job{name: name, baseline: baseline, count: marks * rowsPerMark, unit: "rows"},
			script, summary, fmt.Sprintf("%d,%d", marks, marks*rowsPerMark)))
	}
	return []job{
		labelled("column", "", "select *, "+text200("batch")+" as label from marked", "min(label)"),
		labelled("variable", "column", "run marked as AddWaterMarkVariable.`` where label=\""+text200("batch")+"\"", "getWMV('label')"),
	}
}

// countingBus notes the bytes that a job writes to the services' logs.
func countingBus(j job) job {
	run := j.run
	j.run = func(t *trial) {
		var bytes atomic.Int64
		listener := must(t.js.Conn().Subscribe(logSubjects, func(message *nats.Msg) { bytes.Add(int64(len(message.Data))) }))
		defer func() { _ = listener.Unsubscribe() }()
		check(listener.SetPendingLimits(-1, -1), t.js.Conn().Flush())
		run(t)
		t.note("%s on the bus", megabytes(bytes.Load()))
	}
	return j
}
