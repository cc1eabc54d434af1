package files_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/sessiontest"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

// growing is the watched file in/a, and a flow that is restarted before each look at it.
type growing struct {
	*optest.Harness
	s       *sessiontest.Session
	writes  int
	rejects []operator.Reject
}

func watchGrowing(t *testing.T, s *sessiontest.Session, loader *operator.Spec, options ...string) *growing {
	t.Helper()
	given := map[string]string{"watch": "true", "settle": "0", "schema": "n int"}
	for pair := range slices.Chunk(options, 2) {
		given[pair[0]] = pair[1]
	}
	if err := os.RemoveAll("in"); err != nil {
		t.Fatal(err)
	}
	g := &growing{Harness: optest.New(t, loader, optest.Config{Path: "in", Options: given}), s: s}
	g.Now = time.Now()
	return g
}

// becomes gives the first column of the rows that a new content brings.
func (g *growing) becomes(content string) string {
	g.s.Write("in/a", content)
	g.writes++
	_ = os.Chtimes("in/a", time.Time{}, g.Now.Add(time.Duration(g.writes)*time.Millisecond)) // the file system's clock is coarse
	return g.gives(time.Second)
}

func (g *growing) gives(wait time.Duration) string {
	g.Crash()
	out := after(g.Harness, wait)
	g.rejects = append(g.rejects, out.Rejects...)
	var values []string
	for _, row := range out.Rows {
		_, value, _ := strings.Cut(strings.TrimSuffix(row, "}"), ":")
		values = append(values, value)
	}
	return strings.Join(values, " ")
}

func TestAWatchedFileThatGrowsGivesOnlyItsNewRows(t *testing.T) {
	s := start(t)
	header := []string{"header", "true"}
	utf16 := func(text string) string { return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00" }
	for name, c := range map[string]struct {
		format  string
		options []string
		// history has each content, which is added to the last if it starts with +, and then what it gives.
		history []string
		rejects int
	}{
		"header":        {"csv", header, []string{"x,n\n", "", "+a,1\n", "1", "+b,2\r\nc,3\r", "2 3", "+\nd,4\n", "4"}, 0},
		"title":         {"csv", []string{"header", "true", "skipFirstNLines", "1"}, []string{"Stock\n\nn;\"x\ny\"\n1;a\n", "1", "+2;b\n", "2"}, 0},
		"sep line":      {"csv", nil, []string{"sep=:\n1:a\n", "1", "+2:b\n", "2"}, 0},
		"separator":     {"csv", []string{"schema", "s string, n int"}, []string{"a;1\n", `"a","n":1`, "+b,c;2\n", `"b,c","n":2`}, 0},
		"width":         {"csv", []string{"schema", "n int, s string"}, []string{"1,\n", `1,"s":null`, "+2\n", "", "+3,a,b\n", "", "+\n", "", "+4,a\n", `4,"s":"a"`}, 2},
		"padded":        {"csv", []string{"schema", "s string", "header", "true"}, []string{"n, s\n1, a\n2, b\n", `"a" "b"`, "+3,c\n4,d\n5, e\n", `"c" "d" "e"`}, 0},
		"JSON":          {"json", nil, []string{"{\"n\":1}\n", "1", "+{\"n\":2}", "2", "+{\"n\":3}\n{\"n\":", "3", "+4}\n", "4", "+{\n\"n\": 5\n}", "5"}, 0},
		"text":          {"text", []string{"schema", "value string"}, []string{"a\n", `"a"`, "+\na\n", `"" "a"`}, 0},
		"encoded":       {"text", []string{"schema", "value string", "encoding", "GBK"}, []string{"\xd6\xd0\n", `"中"`, "+\xce", "", "+\xc4\n", `"文"`}, 0},
		"UTF-16":        {"csv", header, []string{utf16("n\n1\n"), "1", utf16("n\n1\n2\n"), "2"}, 0},
		"gzip":          {"csv", header, []string{gzipped("n\n1\n"), "1", gzipped("n\n1\n2\n"), "2", "+" + gzipped("3\n")[:15], "", "+" + gzipped("3\n")[15:], "3"}, 1},
		"half a line":   {"csv", header, []string{"n\n1\n", "1", "+2\n3", "2", "+0", "", "+0\n", "300"}, 0},
		"never ended":   {"csv", header, []string{"n", "", "+\n1\n", "1", "n\n2", "2", "+\n3", "3", "+\n4", "4"}, 0},
		"ended late":    {"csv", nil, []string{"1\n2", "1 2", "+0\n", "20"}, 0},
		"cut short":     {"json", nil, []string{"{\"n\":1}\n{\"n\"", "", "+:2}\n{\n", "1 2", "+\"n\":3}\n", "3"}, 1},
		"open quote":    {"csv", nil, []string{"1,a\n", "1", "+2,a\n3,\"b\n", "2", "+c\"\n", "3"}, 0},
		"stray quote":   {"csv", nil, []string{"1,a\n", "1", "+2,\"b\n", "", "+" + strings.Repeat("3,c\n", 1000), ""}, 1},
		"replaced":      {"csv", header, []string{"n\n1\n", "1", "n\n2\n1\n", "2 1", "n\n2\n", "2", "", "", "n\n2\n", "2"}, 0},
		"a bad row":     {"csv", header, []string{"n\n1\n", "1", "+2\nx\n", "", "+3\n", "3"}, 1},
		"mended":        {"csv", header, []string{"n\n1\n", "1", "+2\nx\n", "", "n\n1\n2\n3\n", "2 3"}, 1},
		"an array":      {"json", nil, []string{`[{"n":1}]`, "1", `[{"n":1}, {"n":1}]`, "1", `[{"n":1}, {"n":1}, {"n":"x"}]`, "", `[{"n":1}, {"n":1}, {"n":3}]`, "3", `[{"n":2}, {"n":1}, {"n":3}]`, "2 1 3"}, 1},
		"only a header": {"csv", header, []string{"n\n", "", "n\n", "", "+\n", "", "+1\n", "1"}, 0},
	} {
		g, content := watchGrowing(t, s, spec(t, operator.Load, c.format), c.options...), ""
		for step := range slices.Chunk(c.history, 2) {
			if added, ok := strings.CutPrefix(step[0], "+"); ok {
				content += added
			} else {
				content = step[0]
			}
			if got := g.becomes(content); got != step[1] {
				t.Errorf("%s: %q gave %q, want %q", name, content, got, step[1])
			}
		}
		if len(g.rejects) != c.rejects {
			t.Errorf("%s: rejected %v", name, g.rejects)
		}
	}
}

func TestAFileThatIsWrittenAnewWithMoreRowsGivesOnlyThose(t *testing.T) {
	s := start(t)
	for format, extension := range map[string]string{"parquet": ".parquet", "excel": ".xlsx"} {
		g := watchGrowing(t, s, spec(t, operator.Load, format))
		for _, step := range [][2]string{{"1, 2", "1 2 1 2"}, {"1, 2, 2, 3", "2 3 2 3"}, {"1, 2", "1 2 1 2"}} {
			s.Output(fmt.Sprintf("select explode(array(%s)) as n as t; save overwrite t as %s.`t%s`;", step[0], format, extension))
			s.Write("in/b", content(t, "t"+extension))
			if got := g.becomes(content(t, "t"+extension)); got != step[1] {
				t.Errorf("%s of %s gave %q", format, step[0], got)
			}
		}
	}
}

func TestAFileCutAnywhereGivesEachRowOnce(t *testing.T) {
	s := start(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range [][2]string{
		{"csv", "%d,\"é,%[1]d\"\r\n"}, {"csv", "%d,\"a\r\n\r\n\"\"b\n\"\n"},
		{"json", "{\"s\":{\"é\":1},\"n\":%d}\n"}, {"json", "{\n \"s\": [\n  {}\n ],\r\n \"n\": %d\n}\n\n"},
	} {
		format, spelling := c[0], c[1]
		content, want := fmt.Sprintf(spelling, 100), []string{"100"}
		g := watchGrowing(t, s, spec(t, operator.Load, format))
		got, end := []string{g.becomes(content)}, len(content)
		for n := 101; n < 110; n++ {
			content, want = content+fmt.Sprintf(spelling, n), append(want, fmt.Sprint(n))
		}
		for end < len(content) {
			end = min(end+1+random.IntN(30), len(content))
			got = append(got, strings.Fields(g.becomes(content[:end]))...)
		}
		if !slices.Equal(got, want) || g.rejects != nil {
			t.Errorf("%s gave %v, and rejected %v", format, got, g.rejects)
		}
	}
}

func TestALastLineIsTakenOnceItsFileHasRested(t *testing.T) {
	g := watchGrowing(t, start(t), spec(t, operator.Load, "csv"))
	g.becomes("1\n")
	g.becomes("1\n2")
	if out := after(g.Harness, time.Minute); out.Rows != nil || !strings.Contains(out.Report.Waiting, "last line of in/a") {
		t.Errorf("after a minute: %+v", out)
	}
	if got := g.gives(5*time.Minute) + "|" + g.gives(time.Hour); got != "2|" {
		t.Errorf("later: %q", got)
	}
}

func TestANewFileThatIsStillOpenKeepsItsHalfLine(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a file is open for writing")
	}
	s := start(t)
	for _, c := range [][4]string{{"n\n1\n2", "1", "n\n1\n20\n", "20"}, {"x,", "", "x,n\na,1\n", "1"}} {
		g := watchGrowing(t, s, spec(t, operator.Load, "csv"), "header", "true")
		s.Write("in/a", "")
		writer, err := os.OpenFile("in/a", os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		if first, then := g.becomes(c[0]), g.becomes(c[2]); first != c[1] || then != c[3] || g.rejects != nil {
			t.Errorf("%q gave %q, then %q, and rejected %v", c[0], first, then, g.rejects)
		}
		_ = writer.Close()
	}
}

func TestNewRowsKeepTheirFileAndLine(t *testing.T) {
	g := watchGrowing(t, start(t), spec(t, operator.Load, "csv"), "header", "true", "metadata", "true")
	g.becomes("n\n1\n2\n")
	if got := g.becomes("n\n1\n2\n3\n"); got != `3,"streamName":"a"` {
		t.Errorf("got %s", got)
	}
	g.becomes("n\n1\n2\n3\n4\nx\n")
	if len(g.rejects) != 1 {
		t.Fatalf("rejected %v", g.rejects)
	}
	if r := g.rejects[0]; r.Origin != (operator.Origin{File: "in/a", Line: 6}) || !strings.HasPrefix(r.Err.Error(), "in/a:6") || string(r.Payload) != "n\n4\nx\n" {
		t.Errorf("rejected %+v", r)
	}
}

// bytesLedger stores what a watched folder did before it knew of growth: each file's size and the digest of its bytes.
type bytesLedger struct {
	operator.Source
	content string
}

func (b bytesLedger) Read(ctx context.Context, step *operator.Step) error {
	sum := sha256.Sum256([]byte(b.content))
	return step.Hold(ctx, "taken", "0", fmt.Sprintf("select 'in/a'::blob as path, %d::bigint as size, 1::bigint as modified, '%x' as digest", len(b.content), sum[:16]))
}

func TestALedgerOfBytesGoesOn(t *testing.T) {
	s := start(t)
	for _, c := range [][3]string{
		{"n\n1\n", "n\n1\n", ""}, {"\ufeffn\n1", "\ufeffn\n1\n2\n", "2"}, {"n\n1\n", "n\n2\n3\n", "2 3"}, {gzipped("n\n1\n"), gzipped("n\n1\n") + gzipped("2\n"), "2"},
	} {
		loader := *spec(t, operator.Load, "csv")
		today := loader.Source
		loader.Source = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
			source, err := today(ctx, env, node)
			return bytesLedger{source, c[0]}, err
		}
		g := watchGrowing(t, s, &loader, "header", "true")
		g.gives(0)
		if loader.Source = today; g.becomes(c[1]) != c[2] {
			t.Errorf("%q after %q does not give %q", c[1], c[0], c[2])
		}
	}
}
