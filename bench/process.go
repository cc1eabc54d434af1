package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

const processRows = 1000

var processInput = allEvents(processRows, processRows)

func init() {
	register(group{name: "process", about: "a process of 300 operators, in both schedules", prepare: func(l *lab) []job {
		operators := l.size(300, 12)
		serial := processJob("serial", operators)
		serial.baseline = "parallel"
		processInput.provide(l)
		return []job{processJob("parallel", operators), serial}
	}})
}

// processScript has no two selects in a row, as those would be one operator. Each adds 1 to hops.
func processScript(schedule string, operators int) string {
	var script strings.Builder
	fmt.Fprintf(&script, "process chain(t0) where schedule=%q begin\n  run t0 as AddWaterMark.`` as t1;\n", schedule)
	for n := 2; n <= operators; n++ {
		statement := "select id, hops + 1 as hops from t%d as t%d;"
		switch n % 4 {
		case 1:
			statement = "run t%d as SplitDataset.`` where rows=\"500\" as t%d;"
		case 3:
			statement = "run t%d as AddWaterMarkVariable.`` where least=\"min(id)\" as t%d;"
		}
		fmt.Fprintf(&script, "  "+statement+"\n", n-1, n)
	}
	return script.String() + "end;\n" +
		processInput.load("", "events") +
		"select id, 0 as hops from events as start;\n" +
		"run start as chain.`` as finish;\n" +
		saveOutput("finish", "")
}

func processJob(schedule string, operators int) job {
	script := processScript(schedule, operators)
	return job{name: schedule, count: operators, unit: "operators", run: func(t *trial) {
		check(t.checkExplained(script, schedule, operators))
		address, began := freeport.Address(), time.Now()
		t.while(t.tidemark("run", script, "--http", address), func() {
			t.awaitReady(address)
			t.note("ready after %.1f s", time.Since(began).Seconds())
			t.awaitMessages(output, processRows)
			t.note("rows through after %.1f s", time.Since(began).Seconds())
		})
		check(t.expect("load jetstream.`"+output+"` where bounded=\"true\" and schema=\"id bigint, hops int\" as finish;\n"+
			"select count(*), count(distinct id), min(hops), max(hops) from finish as checked;",
			fmt.Sprintf("%d,%[1]d,%d,%[2]d", processRows, operators/2)))
	}}
}

// checkExplained wants every operator listed: each in a service of its own, or all in one.
func (t *trial) checkExplained(script, schedule string, operators int) error {
	out, err := t.tidemark("explain", script, "--format", "json").CombinedOutput()
	var explained struct {
		Services []struct{ Operators []json.RawMessage }
	}
	if err != nil || json.Unmarshal(out, &explained) != nil {
		return fmt.Errorf("explain printed: %s", out)
	}
	sizes := []int{0}
	for _, service := range explained.Services {
		sizes = append(sizes, len(service.Operators))
	}
	services := len(explained.Services)
	t.note("%d services", services)
	if schedule == "serial" && slices.Max(sizes) < operators || schedule != "serial" && services < operators {
		return fmt.Errorf("explain lists services of %v operators", sizes[1:])
	}
	return nil
}
