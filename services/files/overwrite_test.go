package files_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/testkit/sessiontest"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
	"github.com/tidemark/tidemark/services/files"
)

// meanwhile does something once, when a save has read its input and has yet to replace anything.
func meanwhile(s *sessiontest.Session, do func()) {
	s.Env.Crash = func(at string) error {
		if at == "files synced" && do != nil {
			do()
			do = nil
		}
		return nil
	}
}

// lake is a flow that writes the folder out, partitioned by k.
type lake struct {
	*optest.Harness
	marks int64
}

func newLake(t *testing.T, format string) *lake {
	t.Helper()
	return &lake{Harness: optest.New(t, spec(t, operator.Save, format), optest.Config{
		Path: "out", Mode: operator.Append, Inputs: []operator.Table{marked("value string, k int")},
		Prepare: func(_ *operator.Env, node *operator.Node) { node.PartitionBy = []string{"k"} },
	})}
}

func (l *lake) row(value string, k int) optest.Input {
	l.marks++
	return markInput(fmt.Sprintf("select '%s' as value, %d as k", value, k), l.marks)
}

func valuesIn(format string) string {
	return "load " + format + ".`out` where schema=\"value string\" as back; select array_join(array_sort(collect_list(value)), '') as v from back as output;"
}

func TestAnOverwriteOfWhatItReadSparesARunningFlow(t *testing.T) {
	for _, format := range []string{"parquet", "csv", "json", "text"} {
		s := start(t)
		flow := newLake(t, format)
		want := ""
		for _, script := range []string{
			"load %s.`out` where schema=\"value string\" as t; save overwrite t as %[1]s.`out` partitionBy k;",
			"load %s.`./out/k=1` where schema=\"value string\" as t; !cache t script; save overwrite t as %[1]s.`out/k=1`;",
			"load %s.`out` where schema=\"value string\" as t; select value from t where k = 2 as t; save overwrite t as %[1]s.`out/k=2`;",
		} {
			flow.Step(flow.row("a", 1))
			meanwhile(s, func() {
				flow.Step(flow.row("b", 1))
				crashAt(flow.Harness, "intent stored")
				if _, err := flow.Try(flow.row("c", 3)); err == nil {
					t.Error("the file was not left staged")
				}
			})
			s.Output(fmt.Sprintf(script, format))
			flow.Step(optest.Input{})
			want = strings.Join(slices.Sorted(slices.Values(strings.Split(want+"abc", ""))), "")
			s.Prints(valuesIn(format), `{"v":"`+want+`"}`)
		}
		if got := entries(t, "out/k=1/*"); len(got) != 4 {
			t.Errorf("%s: one compacted file and three later ones, but there are %v", format, got)
		}
	}
}

func TestAPlainOverwriteReplacesAFlowsRowsAndLetsItGoOn(t *testing.T) {
	s := start(t)
	flow := newLake(t, "csv")
	flow.Step(flow.row("a", 1))
	s.Write("out/notes/old.txt", "?")
	s.Output("select 'x' as value, 2 as k as t; save overwrite t as csv.`out` partitionBy k;")
	flow.Step(flow.row("b", 3))
	s.Prints(valuesIn("csv"), `{"v":"bx"}`)
	if got := entries(t, "out/[^.]*"); !slices.Equal(got, []string{"out/k=2", "out/k=3"}) {
		t.Errorf("there are %v", got)
	}
}

const doubleOut = "load text.`out` as t; select value || value as value from t as t; save overwrite t as text.`out`;"

func TestAnOverwriteThatWasKilledIsFinishedByTheNextLoad(t *testing.T) {
	for _, point := range []string{"file renamed", "old file removed", "stage removed"} {
		s := start(t)
		for _, name := range []string{"1", "2", ".1.crc", "_columns", "upload.part"} {
			s.Write("out/"+name, name)
		}
		s.Env.Crash = func(at string) error {
			if at == point {
				return errors.New(at)
			}
			return nil
		}
		s.Fails(doubleOut, point)
		s.Env.Crash = nil
		s.Prints(valuesIn("text"), `{"v":"1122"}`)
		if got := entries(t, "out/*"); len(got) != 2 || got[1] != "out/upload.part" {
			t.Errorf("after %s there are %v", point, got)
		}
	}
}

func TestAJournalCannotReachOutsideItsFolder(t *testing.T) {
	s := start(t)
	s.Write("mine/file", "1")
	s.Write("out/a", "2")
	if err := os.Symlink("../mine", "out/link"); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"../mine/file", "link/file"} {
		journal, _ := msgpack.Marshal(map[string]any{"stage": ".tidemark-x", "replaced": []string{name}})
		s.Write("out/.tidemark-x.overwrite", string(journal))
		s.Fails(valuesIn("text"), "outside its folder")
		content(t, "mine/file")
	}
}

func TestAFileThatChangedAfterItWasReadIsNotReplaced(t *testing.T) {
	s := start(t)
	for _, script := range []string{
		doubleOut, "load text.`out/a.txt` as t; save overwrite t as text.`out/a.txt`;", "select 'x' as t; save append t as text.`out/a.txt`;",
	} {
		s.Write("out/a.txt", "1\n")
		meanwhile(s, func() { s.Write("out/a.txt", "1\n2\n") })
		s.Fails(script, "a.txt", "nothing was replaced")
		if s.Prints(valuesIn("text"), `{"v":"12"}`); len(entries(t, "out/*")) != 1 {
			t.Errorf("there are %v", entries(t, "out/*"))
		}
	}
}

func TestAnOverwriteReplacesAllOfAFolderThatItDidNotRead(t *testing.T) {
	s := start(t)
	s.Write("out/a", "1")
	s.Write("out/sum/old", "2")
	s.Output("load text.`out` as t; save overwrite t as text.`out/sum`;")
	s.Prints(loadScript("text", "out/sum", ""), `{"value":"1"}`)
	if err := os.RemoveAll("out/sum"); err != nil {
		t.Fatal(err)
	}
	s.Prints("!cache t script; save overwrite t as text.`out`; save overwrite t as text.`out`;"+valuesIn("text"), `{"v":"1"}`)
}

// plannedSaves notes the saves that a script leaves to a flow.
type plannedSaves struct {
	session.Flows
	saves []*catalog.Definition
}

func (p *plannedSaves) Run(_ context.Context, flow *catalog.Flow, _ *catalog.Compiler) error {
	p.saves = flow.Saves
	return nil
}

func TestAFlowKnowsThatItOverwritesItsInput(t *testing.T) {
	flows := &plannedSaves{}
	s := sessiontest.New(t, session.Config{Registry: files.Specs(), Flows: flows})
	for target, want := range map[string]bool{"overwrite t as csv.`./in`": true, "overwrite t as csv.`in2`": false, "append t as csv.`in`": false} {
		s.Output("load csv.`in/*.csv` where onError=\"reject\" as t; save " + target + ";")
		if len(flows.saves) != 1 || flows.saves[0].Node.Rereads != want {
			t.Errorf("save %s: %+v", target, flows.saves)
		}
	}
}

func TestAFlowReplacesItsOwnInputOnlyAtTheEnd(t *testing.T) {
	for _, disturbed := range []bool{false, true} {
		s := start(t)
		s.Write("out/a", "1")
		table := marked("n int")
		table.Unbounded = false
		h := optest.New(t, spec(t, operator.Save, "csv"), optest.Config{
			Path: "out", Mode: operator.Overwrite, Inputs: []operator.Table{table},
			Prepare: func(_ *operator.Env, node *operator.Node) { node.Rereads = true },
		})
		h.Feed("select 2 as n", mark(1))
		wantFiles(t, "1")
		want := "2"
		if disturbed {
			s.Write("out/b", "3")
			want = "1|3"
		}
		if _, err := h.Try(optest.Input{Batches: []operator.Batch{{Progress: operator.Progress{End: true}}}}); operator.IsFatal(err) != disturbed {
			t.Errorf("disturbed=%t: %v", disturbed, err)
		}
		wantFiles(t, want)
	}
}

func TestTwoOverwritesOfTheSameFilesRepeatNoRow(t *testing.T) {
	for _, killed := range []bool{false, true} {
		first, second := start(t), start(t)
		second.Write("out/a", "1")
		halfway, refused, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
		first.Env.Crash = func(at string) error {
			if at != "file renamed" {
				return nil
			}
			if close(halfway); killed {
				return errors.New(at)
			}
			select { // the second must wait its turn, and so cannot end by then
			case <-refused:
			case <-time.After(200 * time.Millisecond):
			}
			return nil
		}
		meanwhile(second, func() {
			go func() {
				defer close(done)
				if killed {
					first.Fails(doubleOut, "file renamed")
				} else {
					first.Output(doubleOut)
				}
			}()
			<-halfway
		})
		second.Fails(doubleOut, "nothing was replaced")
		close(refused)
		<-done
		second.Prints(valuesIn("text"), `{"v":"11"}`)
	}
}

func TestAnAppendSparesAFileThatWasCreatedMeanwhile(t *testing.T) {
	s := start(t)
	meanwhile(s, func() { s.Write("out/a.txt", "1\n") })
	s.Fails("select 'x' as t; save append t as text.`out/a.txt`;", "a.txt", "nothing was added")
	s.Prints(valuesIn("text"), `{"v":"1"}`)
}

func TestAParquetFileThatIsRemovedIsNotCalledDamaged(t *testing.T) {
	s := start(t)
	s.Output("select 1 as n as t; save overwrite t as parquet.`t.parquet`;")
	node := &operator.Node{Path: "t.parquet", Options: operator.Options{}}
	query, err := spec(t, operator.Load, "parquet").Query(t.Context(), s.Env, node, nil)
	if err = errors.Join(err, os.Remove("t.parquet")); err != nil {
		t.Fatal(err)
	}
	_, err = s.Env.DB.Exec(t.Context(), query.SQL)
	if err = query.Explain(t.Context(), err); !strings.Contains(fmt.Sprint(err), "t.parquet: the file was removed") {
		t.Errorf("got %v", err)
	}
}
