package commitloop_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
)

var update = flag.Bool("update", false, "write "+stepsFile)

const (
	stepsFile                 = "testdata/steps.txt"
	warmUpSteps, countedSteps = 6, 4
	// A step has this many rows of each subject or folder, or a round of 50 Nexmark events. Either spans ten seconds.
	rowsInStep      = 10
	nexmarkSettings = `set rate = "5"; set batchSize = "50"; set out = "${dir}";`
)

const stepsLegend = `What one small step costs a whole flow that has warmed up: the least and the most of several steps.
A flow over bounded input has only one step, which is counted. Each step closes a window, where there are any.

  statements  that DuckDB ran
  planned     those of them that it had to plan
  files       in the scratch folder; a file sink's own are not among them
  records     in the services' logs, each a round trip to NATS
  answers     that the sinks asked NATS for; those of one sink's messages are awaited together

Left out is what goes by the clock, or runs ahead of the step: housekeeping, the commit that an idle sink
defers, a sink's look at its stream's settings once a second, and the pulls of sources and readers.

`

// ownScripts have what no example has.
var ownScripts = [][2]string{
	{"select", loadOf("a") + "select id, amount * 2 as twice from a where amount > 0 as result;" + saveResult},
	{"select, serial", `process whole() where schedule="serial" begin ` + loadOf("a") +
		"select id, amount * 2 as twice from a where amount > 0 as result;" + saveResult + "end; run command as whole.``;"},
	{"Deduplicate", loadOf("a") + "run a as Deduplicate.`` where by=\"id\" and within=\"20 seconds\" as result;" + saveResult},
	{"left stream join", loadOf("a") + loadOf("b") + "select a.id, b.amount from a left join b on a.id = b.id + 5 " +
		"and b.ts between a.ts - interval 5 seconds and a.ts as result;" + saveResult},
	{"tumbling windows", loadOf("a") + "select shop, sum(amount) as total from a group by shop, window(ts, '10 seconds') as result;" + saveResult},
	{"sessions", loadOf("a") + "select shop, count(*) as n from a group by shop, session_window(ts, '2 seconds') as result;" + saveResult},
	{"SQL for each mark", loadOf("a") + "run a as AddWaterMark.`` as marked; run marked as AddWaterMarkVariable.`` where top=\"max(id)\" as named;" +
		"select getWMV('top') as top, shop, count(*) as n from named group by shop as result;" + saveResult},
	{"variables row by row", loadOf("a") + "run a as AddWaterMark.`` as marked; run marked as AddWaterMarkVariable.`` where head=\"id\" as named;" +
		"select id - getWMV('head') as place from named as result;" + saveResult},
	{"marks by a column", loadOf("a") + "select *, id div 10 as ten from a as tens; run tens as AddWaterMark.`` where by=\"ten\" as result;" + saveResult},
	{"split and merge", loadOf("a") + "run a as SplitDataset.`` where rows=\"4\" as pieces; run pieces as MergeDataset.`` where datasets=\"2\" as result;" + saveResult},
}

const saveResult = "save append result as jetstream.`result` where create=\"true\";"

func loadOf(name string) string {
	return fmt.Sprintf("load jetstream.`%s` where schema=\"id bigint, shop string, amount decimal(12,2), ts timestamp\" "+
		"and eventTime=\"ts\" and create=\"true\" as %[1]s;", name)
}

// After a change that is meant, run: go test ./internal/running/commitloop -run WhatAStepCosts -update
// With -v it shows the statements of each service that plans.
func TestWhatAStepCosts(t *testing.T) {
	scripts := append(exampleScripts(t), ownScripts...)
	lines := make([]string, len(scripts))
	t.Run("of", func(t *testing.T) {
		for i, script := range scripts {
			t.Run(script[0], func(t *testing.T) {
				t.Parallel()
				lines[i] = script[0] + "\t" + newMeter(t, script[1]).measure()
			})
		}
	})
	if slices.Contains(lines, "") { // some have failed, or were not asked for
		return
	}
	var got strings.Builder
	got.WriteString(stepsLegend)
	table := tabwriter.NewWriter(&got, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(table, "flow\tservices\tstatements\tplanned\tfiles\trecords\tanswers\tservices that plan\n%s\n", strings.Join(lines, "\n"))
	_ = table.Flush() // a builder takes all
	if *update {
		if err := os.WriteFile(stepsFile, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, _ := os.ReadFile(stepsFile); got.String() != string(want) {
		t.Errorf("the cost of a step has changed; if that is meant, run with -update and read the diff: %s",
			flowtest.Difference(strings.Split(got.String(), "\n"), strings.Split(string(want), "\n")))
	}
}

// exampleScripts gives the name and the text of each example, with the folders that it writes moved into the test's.
func exampleScripts(t *testing.T) (scripts [][2]string) {
	root, _ := filepath.Abs("../../../examples")
	beside, _ := filepath.Glob(root + "/*.byzer")
	within, _ := filepath.Glob(root + "/*/*.byzer")
	for _, path := range append(beside, within...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		moved := strings.NewReplacer("${scriptDir}", filepath.Dir(path), "include local.`", nexmarkSettings+"include local.`"+filepath.Dir(path)+"/",
			"`lake/", "`${dir}/lake/", "`inbox/", "`${dir}/inbox/", `Dir="`, `Dir="${dir}/`).Replace(string(text))
		if name := strings.TrimSuffix(filepath.Base(path), ".byzer"); name != "events" {
			scripts = append(scripts, [2]string{name, moved})
		}
	}
	return scripts
}

// numberer is the operator that examples/numbering adds, which no test can import.
type numberer struct{ last int64 }

func (n *numberer) State() any { return &n.last }

func (n *numberer) Step(ctx context.Context, s *operator.Step) error {
	rows, err := s.Emit(ctx, fmt.Sprintf("select *, %s + row_number() over (order by %s) as invoice from %s order by %[2]s",
		operator.Varying(n.last), operator.RowColumn, s.In[0].Rows))
	n.last += rows
	return err
}

var number = &operator.Spec{
	Verb: operator.Run, Name: "Number", Options: []operator.Option{{Name: "column"}},
	Plan: func(_ context.Context, _ *operator.Env, node *operator.Node) error {
		node.Output.Schema = append(node.Output.Schema, operator.Column{Name: "invoice", Type: operator.BigInt})
		return nil
	},
	Operator: func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) {
		return &numberer{}, nil
	},
}

// The columns of a cost.
const (
	statements = iota
	planned
	files
	records
	answers
	costColumns
)

type cost [costColumns]int64

// meter steps the services of a flow one after the other, each once all of its input is there, so nothing depends on time.
type meter struct {
	*flowtest.World
	t        *testing.T
	flow     *commitloop.Flow
	steppers []commitloop.Stepper
	elapsed  atomic.Int64
	prepared map[string]bool
	// sent has a copy of what the flow sends to its logs and its sinks' streams. It is nil during the warm-up.
	sent chan *nats.Msg
	// planners names the services that have planned since.
	planners []string
}

func newMeter(t *testing.T, script string) *meter {
	m := &meter{World: flowtest.New(t), t: t, prepared: map[string]bool{}}
	m.Registry = append(m.Registry, number)
	m.Check(os.Mkdir(filepath.Join(m.Dir, "inbox"), 0o750))
	m.flow = openFlow(t, m.World, script, func() time.Time { return epoch.Add(time.Duration(m.elapsed.Load())) })
	_, err := m.flow.DB.Exec(t.Context(), "call enable_logging('QueryLog', storage = 'memory')")
	m.Check(err)
	for i := range m.flow.Plan.Services {
		m.steppers = append(m.steppers, recoverService(t, m.flow, i))
	}
	return m
}

// measure gives the flow's line of the table.
func (m *meter) measure() string {
	warmUp, counted := warmUpSteps, countedSteps
	if m.flow.Plan.Bounded() {
		warmUp, counted = 0, 1
	}
	for step := range warmUp {
		m.stepFlow(step)
	}
	m.listen()
	var columns [costColumns][]int64
	for step := range counted {
		for i, n := range m.stepFlow(warmUp + step) {
			columns[i] = append(columns[i], n)
		}
	}
	line := fmt.Sprint(len(m.steppers))
	for _, counts := range columns {
		line += fmt.Sprint("\t", slices.Min(counts))
		if slices.Max(counts) > slices.Min(counts) {
			line += fmt.Sprint("-", slices.Max(counts))
		}
	}
	if slices.Sort(m.planners); len(m.planners) == 0 {
		return line + "\t-"
	}
	return line + "\t" + strings.Join(slices.Compact(m.planners), ", ")
}

// listen ends the warm-up, and has NATS copy what the flow sends.
func (m *meter) listen() {
	m.takeStatements()
	subjects := []string{"tidemark.log.>"}
	for _, node := range m.flow.Plan.Nodes {
		if node.IsSink() && node.Operator == "jetstream" {
			stream, err := m.Conn.JetStream().StreamNameBySubject(m.t.Context(), node.Path)
			m.Check(err)
			subjects = append(subjects, node.Path, "$JS.API.*.*.*."+stream, "$JS.API.DIRECT.GET."+stream, "$JS.API.*.*."+stream+".>")
		}
	}
	m.sent = make(chan *nats.Msg, 1000)
	for _, subject := range subjects {
		_, err := m.Conn.Core().ChanSubscribe(subject, m.sent)
		m.Check(err)
	}
}

// stepFlow feeds each source, and takes those rows through the flow.
func (m *meter) stepFlow(step int) (total cost) {
	paths := m.flow.DB.Scratch.Paths()
	for i, service := range m.flow.Plan.Services {
		for _, writer := range m.steppers[:i] {
			m.Eventually("the input of "+service.Name, func() bool { return m.steppers[i].HasHeard(writer) })
		}
		var spent cost
		if source := m.flow.Plan.Node(service.Nodes[0]); !source.IsSource() {
			spent, _ = m.stepService(i)
		} else {
			m.feed(source, step)
			m.Eventually("the rows of "+service.Name, func() (read bool) {
				if source.Operator == "csv" {
					m.elapsed.Add(int64(time.Second)) // the file settles
				}
				spent, read = m.stepService(i)
				return read
			})
		}
		for column, n := range spent {
			total[column] += n
		}
	}
	total[files] = m.flow.DB.Scratch.Paths() - paths // a reader fetches files between its steps
	return total
}

// feed gives a source the rows of a step as one message or file, so that they come together.
func (m *meter) feed(source *plan.Node, step int) {
	objects, csv := "", "id,shop,amount\n"
	for id := step * rowsInStep; id < (step+1)*rowsInStep; id++ {
		shop := []string{"north", "south", "east"}[id%3]
		objects += fmt.Sprintf(`{"id":%d,"shop":%q,"amount":%d,"ts":%q,"meta":{"vehicle":%[2]q,"ts":%[4]q}}`+"\n",
			id, shop, 95+id%7, time.Unix(int64(id), 0).UTC().Format(time.RFC3339))
		csv += fmt.Sprintf("%d,%s,1.50\n", id, shop)
	}
	switch source.Operator {
	case "jetstream":
		m.Publish(strings.Replace(source.Path, ">", "new", 1), objects)
	case "csv":
		m.Write(fmt.Sprintf("inbox/%02d.csv", step), csv)
	}
}

// stepService takes one step, and says whether that had rows.
func (m *meter) stepService(i int) (spent cost, hadRows bool) {
	db, name := m.flow.DB, m.flow.Plan.Services[i].Name
	plans, reuses := db.Plans(), db.Reuses()
	rows, err := m.steppers[i].Step(m.t.Context())
	if m.Check(err); m.sent == nil {
		return spent, rows > 0
	}
	ran := m.takeStatements()
	spent[statements] = int64(len(ran))
	for _, statement := range ran {
		// Only over rows in memory does DuckDB keep a plan.
		if !strings.Contains(statement, operator.HiddenPrefix+"rows_") {
			spent[planned]++
		}
	}
	if db.Plans() > plans { // and some of those were planned too
		spent[planned] = spent[statements] - (db.Reuses() - reuses)
	}
	if spent[planned] > 0 {
		m.planners = append(m.planners, name)
		m.t.Logf("%s planned %d of:\n%s", name, spent[planned], strings.Join(ran, ";\n"))
	}
	m.Check(m.Conn.Core().FlushTimeout(flowtest.Patience))
	for len(m.sent) > 0 {
		switch message := <-m.sent; {
		case message.Reply == "":
		case strings.HasPrefix(message.Subject, "tidemark.log."):
			spent[records]++
		default:
			spent[answers]++
		}
	}
	return spent, rows > 0
}

// takeStatements empties DuckDB's log. A session's switch of the optimizer is no work of a step's.
func (m *meter) takeStatements() (ran []string) {
	var statement string
	const query = "select message from duckdb_logs where not regexp_matches(message, 'duckdb_logs|^set session')"
	m.Check(m.flow.DB.Each(m.t.Context(), query, []any{&statement}, func() error {
		// A statement is logged when it is prepared too, and only one with parameters stays prepared.
		isRun := m.prepared[statement]
		if m.prepared[statement] = !isRun || strings.Contains(statement, "$1"); isRun {
			ran = append(ran, statement)
		}
		return nil
	}))
	_, err := m.flow.DB.Exec(m.t.Context(), "call truncate_duckdb_logs()")
	m.Check(err)
	return ran
}
