package main

import (
	"encoding/json"
	"fmt"
	"strings"
)

const rejectsSubject = "tidemark.rejected.job"

func init() {
	register(group{name: "rejects", about: "rows that fail in SQL, against the same script over clean rows", prepare: prepareRejects})
}

// failure is an expression that fails on the events whose score is below a number, each in words of its own.
type failure struct {
	name, sql string
	words     func(event) string
}

var failures = []failure{
	{"raised", "if(score < %d, raise_error(concat('order ', id, ' is wrong')), id)", func(e event) string { return fmt.Sprint("order ", e.id, " is wrong") }},
	{"overflow", "(id + 2) * if(score < %d, 4611686018427387904L, 1L) - 2", func(e event) string { return fmt.Sprint("(", e.id+2, " * ") }},
}

func prepareRejects(l *lab) (jobs []job) {
	in := allEvents(l.size(20_000, 2000), 1)
	for _, f := range failures {
		for _, percent := range []int{0, 1, 50} {
			script := in.load("", "events") + "select " + fmt.Sprintf(f.sql, percent) + " as id, shop, amount from events as checked;\n" + saveOutput("checked", "")
			j := flow{in: in, script: script, check: func(t *trial) error { return t.checkRejected(in, f, percent) }}.job(fmt.Sprintf("%s/%d%%", f.name, percent))
			j.limit, j.unit = "", "rows"
			if percent > 0 {
				j.baseline, j.comparesCPU = f.name+"/0%", true
			}
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// checkRejected wants a reject with its own error for each failing event, in order, and as many rows as are left.
func (t *trial) checkRejected(in input, f failure, percent int) error {
	var wanted []string
	for e := range in.passing(percent) {
		wanted = append(wanted, f.words(e))
	}
	if err := t.checkStored(output, in.count-len(wanted)); err != nil || len(wanted) == 0 {
		return err
	}
	stream := must(t.js.StreamNameBySubject(t.ctx, rejectsSubject))
	check(t.checkStored(stream, len(wanted)))
	return readStream(t.ctx, t.js, stream, func(data []byte) error {
		var reject struct{ Error string }
		if err := json.Unmarshal(data, &reject); err != nil || !strings.Contains(reject.Error, wanted[0]) {
			return fmt.Errorf("wrong output: expected a reject that says %q, got %s", wanted[0], data)
		}
		wanted = wanted[1:]
		return nil
	})
}
