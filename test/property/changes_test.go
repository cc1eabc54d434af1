package property

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// Two sources are keyed and one is append-only. Each message also has a row with a negative id and its own number,
// so the flow can say in every step how far it has read. That tells the test which files to compare with.
var sources = []string{"a", "b", "e"}

const sourceSchema = `schema="id int, k int, v int, s string, f double"`

type history struct {
	dice *rand.Rand
	// tables has, for each source, its rows after each number of messages.
	tables map[string][][]string
	ids    map[string][]int
}

func (h *history) value(values ...string) string { return values[h.dice.IntN(len(values))] }

// message makes the next of a source.
func (h *history) message(source string) string {
	rows, number := slices.Clone(h.tables[source][len(h.tables[source])-1]), len(h.tables[source])
	changes := []string{fmt.Sprintf(`{"id":-1,"k":%d}`, number)}
	for range 1 + h.dice.IntN(6) {
		id := h.dice.IntN(9)
		if i := slices.Index(h.ids[source], id); i >= 0 && source != "e" {
			rows, h.ids[source] = slices.Delete(rows, i, i+1), slices.Delete(h.ids[source], i, i+1)
		}
		if source != "e" && h.dice.IntN(4) == 0 {
			changes = append(changes, fmt.Sprintf(`{"id":%d,"_op":"delete"}`, id))
			continue
		}
		row := fmt.Sprintf(`{"id":%d,"k":%s,"v":%s,"s":%s,"f":%s}`, id, h.value("0", "1", "1", "2", "null"), h.value("-1", "1", "2", "2", "3", "4", "null"),
			h.value(`"a"`, `"a"`, `"b"`, `""`, "null"), h.value("0.25", "-1.5", "1", "2", "2", "null"))
		changes, rows, h.ids[source] = append(changes, row), append(rows, row), append(h.ids[source], id)
	}
	h.tables[source] = append(h.tables[source], rows)
	return "[" + strings.Join(changes, ",") + "]"
}

const queriesInAFlow = 3

func TestChangesAddUpToTheRowsOfAFile(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		dice := rand.New(rand.NewPCG(seed, 15))
		q := &querying{dice: dice, tables: []string{"a", "a", "b", "b", "e"}}
		var results []string
		for i := range queriesInAFlow {
			results = append(results, fmt.Sprintf("select %d as query, cast(k as double) as k, cast(v as double) as v, s, f from %s", i, q.define(q.query(dice.IntN(3)))))
		}
		queries := strings.Join(q.statements, "\n") + "\n" + strings.Join(results, " union all ") + " as results;\n"
		script := q.one("", "", `set schedule = "serial";`, "set parallelism = 2;") + "\n"
		for _, source := range sources {
			key := map[bool]string{true: ` and keyCol="id"`}[source != "e"]
			script += fmt.Sprintf("load jetstream.`%[1]s` where %s%s as %[1]s_all; select k, v, s, f from %[1]s_all where id >= 0 as %[1]s;\n", source, sourceSchema, key)
		}
		script += queries + `select * from results union all select -1, (select max(k) from a_all where id < 0), (select max(k) from b_all where id < 0),
			null, (select max(k) from e_all where id < 0) as out;` + "\nsave append out as jetstream.`out` where mode=\"changes\" and create=\"true\";"
		defer func() {
			if t.Failed() {
				t.Log(script)
			}
		}()
		w, h := flowtest.New(t), &history{dice: dice, tables: map[string][][]string{}, ids: map[string][]int{}}
		for _, source := range sources {
			h.tables[source] = [][]string{nil}
			w.Publish(source)
		}
		for _, node := range w.Plan(script).Nodes {
			if node.Cost.Does == "select" {
				t.Errorf("%s has needed the last resort", node.ID)
			}
		}
		h.play(w, script, seed)
		h.check(t, w, queries)
	})
}

// play publishes messages in random batches to a flow that crashes, and that is killed once.
func (h *history) play(w *flowtest.World, script string, seed uint64) {
	for run := range uint64(2) {
		running := w.Start(script, flowtest.CrashAtRandom(seed+run, 0.03, 3)).Ready()
		for round := range 4 {
			before := len(w.Read("out"))
			for range 1 + h.dice.IntN(3) {
				source := h.value(sources...)
				w.Publish(source, h.message(source))
			}
			if round < 3 {
				w.Eventually("a step", func() bool { return running.Ended() || len(w.Read("out")) > before })
			}
		}
		if running.Ended() {
			w.Check(running.Wait())
		}
		_ = running.Kill()
	}
	w.Once(script)
	w.Want(w.Rejects(), nil)
}

// check adds the changes up, and compares the sum after each step with the same queries over files.
func (h *history) check(t *testing.T, w *flowtest.World, queries string) {
	type row struct {
		Query   int
		K, V, F *float64
		S       *string
	}
	spell := func(line string) (op, text string, r row) {
		var change struct {
			Op string `json:"_op"`
			row
		}
		w.Check(json.Unmarshal([]byte(line), &change))
		for _, number := range []*float64{change.K, change.V, change.F} {
			if number != nil {
				*number += 0 // of 0 and -0, which are equal, SQL may show either
			}
		}
		encoded, _ := json.Marshal(change.row)
		return change.Op, string(encoded), change.row
	}
	table, read, lines := map[string]int{}, [3]int{}, w.Read("out")
	var sums []map[string]int
	var script string
	for i, line := range lines {
		op, text, r := spell(line)
		switch {
		case r.Query < 0:
			for source, number := range []*float64{r.K, r.V, r.F} {
				if op == "insert" && number != nil {
					read[source] = int(*number)
				}
			}
		case op == "insert":
			table[text]++
		case table[text] == 0:
			t.Fatalf("change %d deletes a row that is not there: %s", i, line)
		default:
			if table[text]--; table[text] == 0 {
				delete(table, text)
			}
		}
		// A step's deletes come first, and each step deletes the row that says how far the one before had read.
		if op == "delete" || i+1 < len(lines) && !strings.Contains(lines[i+1], `"delete"`) {
			continue
		}
		for place, source := range sources {
			file := fmt.Sprint(source, read[place], ".json")
			w.Write(file, strings.Join(append(h.tables[source][read[place]], `{"id":-1}`), "\n"))
			script += fmt.Sprintf("load json.`${dir}/%s` where %s as all_rows; select k, v, s, f from all_rows where id >= 0 as %s;\n", file, sourceSchema, source)
		}
		script += queries + "select -1 as query as last; save append results as console.``; save append last as console.``;\n"
		sums = append(sums, maps.Clone(table))
	}
	for place, source := range sources {
		if read[place] != len(h.tables[source])-1 {
			t.Fatalf("the flow has read %d messages of %s, which has %d", read[place], source, len(h.tables[source])-1)
		}
	}
	step, want := 0, map[string]int{}
	for _, line := range w.Once(script) {
		if _, text, r := spell(line); r.Query >= 0 {
			want[text]++
			continue
		}
		if !maps.Equal(sums[step], want) {
			t.Fatalf("after step %d the changes add up to\n%v\nand the files give\n%v", step, sums[step], want)
		}
		step, want = step+1, map[string]int{}
	}
	if step != len(sums) {
		t.Fatalf("%d of %d steps were compared", step, len(sums))
	}
}
