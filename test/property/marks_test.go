package property

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// graph is a random script, and what the model says of each of its tables. All have the columns k and n.
type graph struct {
	dice   *rand.Rand
	files  []string
	script string
	tables []table
	read   map[string]bool
	// want has the messages of each subject.
	want map[string][]string
}

// The files come in one step. The trickle gives the same datasets in many.
const (
	fromFiles   = "load json.`${dir}/in` where schema='k int, n int' and onError='reject'"
	fromTrickle = "load trickle.`` where onError='reject'"
)

func TestRandomGraphsGiveTheRowsOfTheModel(t *testing.T) {
	for variant := range uint64(3) {
		t.Run(fmt.Sprint("graph ", variant), func(t *testing.T) {
			t.Parallel()
			eachSeed(t, func(t *testing.T, seed uint64) {
				g := newGraph(rand.New(rand.NewPCG(seed, variant)))
				t.Log(g.files, "\n", g.script)
				t.Run("parallel, from files", func(t *testing.T) { g.check(t, "parallel", fromFiles) })
				t.Run("serial", func(t *testing.T) { g.check(t, "serial", fromTrickle) })
				t.Run("crashing", func(t *testing.T) {
					g.check(t, []string{"parallel", "parallel", "serial"}[(seed+variant)%3], fromTrickle, flowtest.CrashAtRandom(seed, 0.1, 12))
				})
			})
		})
	}
}

func (g *graph) check(t *testing.T, schedule, load string, options ...flowtest.Option) {
	w := flowtest.New(t)
	for i, content := range g.files {
		w.Write(fmt.Sprintf("in/%02d.json", i), content)
	}
	w.Registry = append(w.Registry, trickleOf(g.tables[0].datasets))
	w.Once(fmt.Sprintf("set flowName = 'flow'; set schedule = %q; %s as t0;\n%s", schedule, load, g.script), options...)
	for subject, want := range g.want {
		if got := w.Read(subject); !slices.Equal(got, want) {
			t.Errorf("%s: %s", subject, flowtest.Difference(got, want))
		}
	}
}

func newGraph(dice *rand.Rand) *graph {
	g := &graph{dice: dice, read: map[string]bool{}, want: map[string][]string{}}
	var files []dataset
	for key := 0; len(files) < 12; {
		var d dataset
		content := ""
		for range 1 + dice.IntN(4) {
			key = (key + dice.IntN(3)/2) % 3
			d.rows = append(d.rows, row{key, dice.IntN(50)})
			content += fmt.Sprintf(`{"k":%d,"n":%d}`+"\n", key, d.rows[len(d.rows)-1].n)
		}
		if dice.IntN(6) == 0 {
			d, content = dataset{failed: true}, content+`{"k":"bad","n":"bad"}`
		}
		files, g.files = append(files, d), append(g.files, content)
	}
	g.tables = []table{{name: "t0", datasets: files}}
	g.add(marked("t1", files), "run t0 as AddWaterMark.``")
	for g.read["t0"] = true; len(g.tables) < 11; {
		g.grow()
	}
	for _, t := range g.tables {
		if !g.read[t.name] {
			g.save(t)
		}
	}
	return g
}

func (g *graph) next() string { return fmt.Sprint("t", len(g.tables)) }

func (g *graph) add(t table, statement string) {
	t.name = g.next()
	g.script, g.tables = g.script+statement+" as "+t.name+";\n", append(g.tables, t)
}

// pick chooses a table that fits, and prefers the newest, so that graphs grow deep.
func (g *graph) pick(fits func(table) bool) table {
	tables := slices.DeleteFunc(slices.Clone(g.tables), func(t table) bool { return !fits(t) })
	return tables[max(g.dice.IntN(len(tables)), g.dice.IntN(len(tables)), g.dice.IntN(len(tables)))]
}

var namesAnother = regexp.MustCompile(`\bt\d`)

// grow adds a statement, now and then inside a process.
func (g *graph) grow() {
	in := g.pick(func(table) bool { return true })
	out, statement := g.anyOperator(in)
	if in.origin != "" && g.dice.IntN(5) < 3 {
		out, statement = g.markOperator(in)
	}
	g.read[in.name] = true
	if namesAnother.MatchString(statement) || g.dice.IntN(4) > 0 {
		g.add(out, strings.ReplaceAll(statement, "$in", in.name))
		return
	}
	g.script += fmt.Sprintf("process p%s(input) where schedule=%q begin %s as result; end;\n",
		g.next(), []string{"serial", "parallel"}[g.dice.IntN(2)], strings.ReplaceAll(statement, "$in", "input"))
	g.add(out, fmt.Sprintf("run %s as p%s.``", in.name, g.next()))
}

func (g *graph) anyOperator(in table) (table, string) {
	size := 2 + g.dice.IntN(2)
	switch g.dice.IntN(8) {
	case 0:
		return marked(g.next(), in.datasets), "run $in as AddWaterMark.``"
	case 1:
		return marked(g.next(), in.runsOfKeys()), "run $in as AddWaterMark.`` where by='k'"
	case 2:
		return in.split(size - 1), fmt.Sprintf("run $in as SplitDataset.`` where rows='%d'", size-1)
	case 3, 4, 5:
		return in.merge(size), fmt.Sprintf("run $in as MergeDataset.`` where datasets='%d'", size)
	case 6:
		return in, "run $in as " + []string{"DatasetCopy", "StreamCopy"}[size%2] + ".``"
	}
	return in.each(func(d dataset) []row {
		return slices.DeleteFunc(slices.Clone(d.rows), func(r row) bool { return r.n%size == 0 })
	}), fmt.Sprintf("select * from $in where n %% %d <> 0", size)
}

func (g *graph) markOperator(in table) (table, string) {
	whole := in.with(in.byMark())
	switch choice := g.dice.IntN(14); {
	case choice == 0:
		return in.cleared(), "run $in as ClearWaterMark.``"
	case choice == 1 && in.hasVariable:
		out := in.withVariable(func([]row) *int { return nil })
		out.hasVariable = false
		return out, "run $in as ClearWaterMarkVariable.``"
	case choice <= 2:
		return in.withVariable(func(rows []row) *int { return new(sum(rows)) }), "run $in as AddWaterMarkVariable.`` where v='coalesce(sum(n), 0)'"
	case choice == 3:
		return in.withVariable(func(rows []row) *int {
			if len(rows) == 0 {
				return nil
			}
			return &rows[0].n
		}), "run $in as AddWaterMarkVariable.`` where v='n'"
	case choice == 4:
		return whole.each(func(d dataset) []row { return []row{{len(d.rows), sum(d.rows)}} }), "select count(*) as k, coalesce(sum(n), 0) as n from $in"
	case choice == 5:
		return whole.each(func(d dataset) []row {
			return slices.SortedStableFunc(slices.Values(d.rows), func(a, b row) int { return a.k - b.k })[:min(len(d.rows), 2)]
		}), "select * from $in order by k limit 2"
	case choice <= 7:
		// The copy keeps a later filter from being merged into the check.
		return in.failing(func(d dataset) bool { return slices.ContainsFunc(d.rows, func(r row) bool { return r.n%11 == 3 }) }),
			"select * from $in where if(n % 11 = 3, raise_error('no'), true) as checked; run checked as DatasetCopy.``"
	case choice <= 9:
		other := g.pick(func(t table) bool { return t.origin != "" })
		return in.pair(other, func(top, bottom []row) []row {
			return slices.SortedFunc(slices.Values(slices.Concat(top, bottom)), func(a, b row) int { return cmp.Or(a.n-b.n, a.k-b.k) })
		}), "select * from $in union all select * from " + other.name + " order by n, k"
	}
	trigger := g.pick(func(t table) bool { return t.origin == in.origin })
	return in.after(trigger), "run $in as WaitFor.`` where trigger='" + trigger.name + "'"
}

// save publishes a table's rows with their marks, and what the trigger port of that save says.
func (g *graph) save(t table) {
	mark, variable, options := "0", "null", ""
	if t.origin != "" {
		mark = "currentMark()"
		if g.dice.IntN(2) == 0 {
			trigger := g.pick(func(other table) bool { return other.origin == t.origin })
			t, options = t.after(trigger), " and trigger='"+trigger.name+"'"
		}
	}
	if t.hasVariable {
		variable = "getWMV('v')"
	}
	g.script += fmt.Sprintf("select %s as mark, %s as v, k, n from %s as rows; save append rows as jetstream.`rows.%[3]s` where name='saved_%[3]s'%s;\n", mark, variable, t.name, options)
	var rows, marks []string
	for _, d := range t.byMark() {
		value := "null"
		if v := t.marks[d.mark].variable; v != nil {
			value = strconv.Itoa(*v)
		}
		for _, r := range d.rows {
			rows = append(rows, fmt.Sprintf(`{"mark":%d,"v":%s,"k":%d,"n":%d}`, d.mark, value, r.k, r.n))
		}
		marks = append(marks, fmt.Sprintf(`{"mark":%d,"failed":%t,"rows":%d}`, d.mark, d.failed, len(d.rows)))
	}
	if g.want["rows."+t.name] = rows; t.origin != "" {
		g.script += fmt.Sprintf("load trigger.`saved_%s` as port; select mark, status = 'failed' as failed, `rows` from port as marks; save append marks as jetstream.`marks.%[1]s`;\n", t.name)
		g.want["marks."+t.name] = marks
	}
}
