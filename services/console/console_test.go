package console_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
	"github.com/tidemark/tidemark/services/console"
)

func spec(verb operator.Verb, name string) *operator.Spec {
	found, _ := operator.Registry(console.Specs()).Find(verb, name)
	return found
}

func printer(t *testing.T, format string, out io.Writer) *optest.Harness {
	return optest.New(t, spec(operator.Save, "console"), optest.Config{
		Inputs:  []operator.Table{optest.Table("n int, s string")},
		Prepare: func(env *operator.Env, _ *operator.Node) { env.PrintFormat, env.Stdout = format, out },
	})
}

func TestFormats(t *testing.T) {
	const query = `from (values (E'a,"b"\n\x1b', 1), ('你好', 200), ('', null)) t(s, n)`
	for format, want := range map[string]string{
		"json": `{"s":"a,\"b\"\n\u001B","n":1}` + "\n" + `{"s":"你好","n":200}` + "\n" + `{"s":"","n":null}` + "\n",
		"csv":  "s,n\n\"a,\"\"b\"\"\n\x1b\",1\n你好,200\n\"\",\n",
		"table": `s               n
-----------  ----
a,"b"\n\x1b     1
你好          200
             NULL
`,
	} {
		var out strings.Builder
		h := printer(t, format, &out)
		h.Node.Inputs[0] = optest.Table("s string, n int")
		if err := spec(operator.Save, "console").Write(t.Context(), h.Env, h.Node, query); err != nil || out.String() != want {
			t.Errorf("%s: got %v and\n%s", format, err, out.String())
		}
	}
}

func TestAFlowPrintsItsHeaderOnce(t *testing.T) {
	var out strings.Builder
	h := printer(t, "table", &out)
	h.Feed("select 1 as n, 'a' as s")
	h.Feed("select range::int as n, 'b' as s from range(50000)")
	const start = "         n  s\n----------  ----------\n         1  a\n         0  b\n"
	if got := out.String(); !strings.HasPrefix(got, start) || !strings.HasSuffix(got, "     49999  b\n") || strings.Count(got, "\n") != 50003 {
		t.Errorf("got\n%.200s", got)
	}
}

func TestEachWholeTableIsLaidOutAnewEvenWithoutRows(t *testing.T) {
	for format, want := range map[string]string{"table": "  n\n---\n100\n\nn\n-\n\nn\n-\n1\n", "csv": "n\n100\n\nn\n\nn\n1\n", "json": "{\"n\":100}\n\n{\"n\":1}\n"} {
		var out strings.Builder
		table := optest.Table("n int")
		table.Whole = true
		h := optest.New(t, spec(operator.Save, "console"), optest.Config{
			Inputs:  []operator.Table{table},
			Prepare: func(env *operator.Env, _ *operator.Node) { env.PrintFormat, env.Stdout = format, &out },
		})
		h.Feed("select 100 as n")
		h.Step(optest.Input{Stopping: true})
		h.Feed("select 0 as n where false")
		h.Feed("select 1 as n")
		if out.String() != want {
			t.Errorf("%s: got\n%s", format, out.String())
		}
	}
}

func TestAClosedPipeIsFatal(t *testing.T) {
	reader, writer := io.Pipe()
	_ = reader.Close()
	_, err := printer(t, "json", writer).Try(optest.Input{Batches: []operator.Batch{{Rows: "select 1 as n, 'a' as s"}}})
	if !operator.IsFatal(err) {
		t.Errorf("got %v", err)
	}
}

func stdin(t *testing.T, input io.Reader, options map[string]string) (*optest.Harness, error) {
	return optest.Plan(t, spec(operator.Load, "stdin"), optest.Config{
		Options: options, Prepare: func(env *operator.Env, _ *operator.Node) { env.Stdin = input },
	})
}

func TestStdinLosesNothingToInferenceOrRestarts(t *testing.T) {
	var input strings.Builder
	var want, got []string
	for n := range 100 {
		fmt.Fprintf(&input, "{\"n\": %d%s}\r\n", n, strings.Repeat(" ", 100_000))
		want = append(want, fmt.Sprintf(`{"n":%d}`, n))
	}
	h, err := stdin(t, strings.NewReader(input.String()+"\n{\"n\": 1.5}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	var out optest.Output
	var rejects []operator.Reject
	for !out.End {
		h.Crash()
		h.Env.Crash = func(string) error { return errors.New("crash") }
		if _, err := h.Try(optest.Input{}); err == nil {
			t.Fatal("it did not crash")
		}
		h.Env.Crash = nil
		out = h.Read()
		got, rejects = append(got, out.Rows...), append(rejects, out.Rejects...)
	}
	if !slices.Equal(got, want) || len(rejects) != 1 || rejects[0].Origin != (operator.Origin{File: "stdin", Line: 102}) {
		t.Errorf("got %q and %+v", got, rejects)
	}
}

func TestStdinDeliversLinesAsTheyCome(t *testing.T) {
	reader, writer := io.Pipe()
	defer func() { _ = writer.Close() }()
	go func() { _, _ = io.WriteString(writer, "{\"n\": 1}\n") }()
	h, err := stdin(t, reader, nil)
	if err != nil {
		t.Fatal(err)
	}
	if out := h.Read(); !slices.Equal(out.Rows, []string{`{"n":1}`}) || out.End || out.CaughtUp {
		t.Errorf("got %+v", out)
	}
}

func TestEmptyStdinAsksForASchema(t *testing.T) {
	if _, err := stdin(t, strings.NewReader(""), nil); err == nil || !strings.Contains(err.Error(), "schema=") {
		t.Errorf("got %v", err)
	}
}
