package property

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const orderSchema = `schema="id int, cid int, amount decimal(8,2), price double, note string, tags array<string>, at timestamp"`

// addUp gives the rows that some changes leave, sorted.
func addUp(t *testing.T, changes []string) (rows []string) {
	t.Helper()
	for _, change := range changes {
		if row, ok := strings.CutPrefix(change, `{"_op":"insert",`); ok {
			rows = append(rows, "{"+row)
		} else if i := slices.Index(rows, "{"+strings.TrimPrefix(change, `{"_op":"delete",`)); i >= 0 {
			rows = slices.Delete(rows, i, i+1)
		} else {
			t.Errorf("a change deletes a row that is not there: %s", change)
		}
	}
	slices.Sort(rows)
	return rows
}

func TestEverySelectGivesTheRowsOfAFile(t *testing.T) {
	text, err := os.ReadFile("testdata/selects.sql")
	if err != nil {
		t.Fatal(err)
	}
	selects := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || strings.HasPrefix(line, "--") })
	eachSeed(t, func(t *testing.T, seed uint64) {
		w, h := flowtest.New(t), &history{dice: rand.New(rand.NewPCG(seed, 16))}
		loads := "load %[1]s.`%[2]so` where " + orderSchema + ` and keyCol="id" as o;` + "load %[1]s.`%[2]sc` where " + `schema="id int, name string" and keyCol="id" as c;` +
			"load %[1]s.`%[2]se` where " + orderSchema + " as e; select * from values (1, 'one'), (2, 'two'), (7, 'seven') v(id, label) as d;\n"
		stream, file := `set schedule = "serial";`+fmt.Sprintf(loads, "jetstream", ""), fmt.Sprintf(loads, "json", "${dir}/")
		for i, sql := range selects {
			sql = fmt.Sprintf("select * from (%s\n) as q%d;", sql, i)
			stream += fmt.Sprintf("%s save append q%d as jetstream.`out.%[2]d` where mode=\"changes\";\n", sql, i)
			file += fmt.Sprintf("%s save overwrite q%d as json.`${dir}/%[2]d.json`;\n", sql, i)
		}
		w.Publish("out.*")
		messages := map[string][]string{}
		for round := range 2 {
			for _, source := range []string{"o", "c", "e"} {
				batch := h.orders(source, round)
				w.Publish(source, batch...)
				messages[source] = append(messages[source], batch...)
				w.Write(source, strings.Join(messages[source], "\n"))
			}
			w.Once(stream)
		}
		w.Once(file)
		w.Want(w.Rejects(), nil)
		whole := map[string]bool{}
		for _, node := range w.Plan(stream).Nodes {
			whole[node.Name] = whole[node.Name] || node.Cost.Does == "select"
		}
		for i, sql := range selects {
			saved, err := os.ReadFile(fmt.Sprint(w.Dir, "/", i, ".json"))
			w.Check(err)
			want := slices.Sorted(strings.FieldsFuncSeq(string(saved), func(r rune) bool { return r == '\n' }))
			if got := addUp(t, w.Read(fmt.Sprint("out.", i))); !slices.Equal(got, want) {
				t.Errorf("%s\n%s", sql, flowtest.Difference(got, want))
			}
			if needs := whole[fmt.Sprint("q", i)]; needs != strings.HasSuffix(sql, "whole") {
				t.Errorf("%s\nneeds the last resort: %v", sql, needs)
			}
		}
	})
}

// orders makes some messages of a source.
func (h *history) orders(source string, round int) (messages []string) {
	for i := range 12 {
		id := h.dice.IntN(12)
		switch {
		case source == "e":
			id = 12*round + i
		case h.dice.IntN(5) == 0:
			messages = append(messages, fmt.Sprintf(`{"id":%d,"_op":"delete"}`, id))
			continue
		case source == "c":
			messages = append(messages, fmt.Sprintf(`{"id":%d,"name":"n%d"}`, id%5, h.dice.IntN(1000)))
			continue
		}
		messages = append(messages, fmt.Sprintf(`{"id":%d,"cid":%s,"amount":%s,"price":%d.5,"note":%s,"tags":%s,"at":"2026-01-01T0%d:%02d:%02dZ"}`,
			id, h.value("1", "1", "2", "3", "null"), h.value("10.50", "12", "25", "30.25", "null"), 100*id, h.value(`"a"`, `"b"`, `"B"`, "null"),
			h.value(`["x"]`, `["x","y"]`, `[]`, `[null]`, "null"), h.dice.IntN(4), h.dice.IntN(60), 12*round+i))
	}
	return messages
}
