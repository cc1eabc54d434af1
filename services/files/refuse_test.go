package files_test

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// unstorable is a sink, and a value of its column v that it takes and one that it cannot.
type unstorable struct {
	format, path, options, partition string
	good, bad                        string
	reason                           operator.Reason
	why                              string
}

var unstorables = []unstorable{
	{"parquet", "out", "", "v", "repeat('中', 84)", "repeat('中', 85)", operator.TooLarge, "255 bytes"},
	{"json", "out", "", "v", "repeat('/', 84)", "repeat('/', 85)", operator.TooLarge, "255 bytes"},
	{"csv", "out", "encoding=windows-1252", "", "'é€'", "'a😀'", operator.WrongType, "U+1F600"},
	{"csv", "out.csv", "encoding=GBK", "", "['中']", "['한']", operator.WrongType, "column v"},
	{"excel", "out.xlsx", "", "", "repeat('é', 32767)", "repeat('😀', 16384)", operator.TooLarge, "32767"},
	{"parquet", "out", "", "", "interval 1 day", "-interval 1 day", operator.WrongType, "interval"},
	{"parquet", "out.parquet", "", "", "map([1], [{i: interval 1 second}])", "map([1], [{i: interval 1 microsecond}])", operator.WrongType, "interval"},
	{"parquet", "out", "", "", "1::hugeint", "1::hugeint << 70", operator.WrongType, "range"},
}

func (c unstorable) sink(t *testing.T, env *operator.Env, marks string) *optest.Harness {
	t.Helper()
	schema, err := env.DB.Describe(t.Context(), "select 1 as n, "+c.good+" as v")
	if err != nil {
		t.Fatal(err)
	}
	config := optest.Config{Path: c.path, Mode: operator.Overwrite, Inputs: []operator.Table{{Name: "t", Schema: schema, Marks: marks}}}
	if name, value, ok := strings.Cut(c.options, "="); ok {
		config.Options = map[string]string{name: value}
	}
	config.Prepare = func(_ *operator.Env, node *operator.Node) { node.PartitionBy = strings.Fields(c.partition) }
	return optest.New(t, spec(t, operator.Save, c.format), config)
}

// sum adds up the first column of what was stored.
func (c unstorable) sum() string {
	options, column := "", "n"
	if c.format == "csv" || c.format == "excel" {
		column = "_c0"
	}
	if name, value, ok := strings.Cut(c.options, "="); ok {
		options = fmt.Sprintf("where %s=%q", name, value)
	}
	return fmt.Sprintf("load %s.`%s` %s as t; select sum(int(%s)) as n from t as output;", c.format, c.path, options, column)
}

func TestARowThatCannotBeStoredIsRejectedAlone(t *testing.T) {
	s := start(t)
	for _, c := range unstorables {
		h := c.sink(t, s.Env, "")
		rejects := h.Feed(fmt.Sprintf("from (values (1, %s), (10, %s), (100, %[1]s)) v(n, v)", c.good, c.bad)).Rejects
		h.Crash()
		rejects = append(rejects, h.End().Rejects...)
		if len(rejects) != 1 || rejects[0].Reason != c.reason || !strings.Contains(rejects[0].Err.Error(), c.why) || !strings.Contains(string(rejects[0].Payload), `"n":10,`) {
			t.Errorf("%s: rejected %.300v", c.bad, rejects)
		}
		s.Prints(c.sum(), `{"n":101}`)
	}
}

func TestARowThatCannotBeStoredFailsItsMark(t *testing.T) {
	s := start(t)
	for _, c := range unstorables {
		h := c.sink(t, s.Env, "marks")
		var marks []watermark.Mark
		var rejects int
		for _, out := range []optest.Output{
			h.Feed(fmt.Sprintf("from (values (1, %s), (10, %s)) v(n, v)", c.good, c.bad), mark(1)),
			h.Feed(fmt.Sprintf("select 100 as n, %s as v", c.good), mark(2)),
			h.End(),
		} {
			marks, rejects = append(marks, out.Marks...), rejects+len(out.Rejects)
		}
		if len(marks) != 2 || marks[0].Status != watermark.Failed || marks[1].Status != watermark.OK || rejects != 1 {
			t.Errorf("%s: %d rejects, and the marks %+v", c.bad, rejects, marks)
		}
		s.Prints(c.sum(), `{"n":100}`)
	}
}

func TestRowsHeldUnderAnotherEncodingAreScreenedToo(t *testing.T) {
	start(t)
	h := sinkOf(t, "text", "out", operator.Append, optest.Table("s string"))
	h.Feed("select unnest(['a', '😀', 'b']) as s")
	h.Crash()
	h.Node.Options["encoding"] = "windows-1252"
	if out := after(h, time.Hour); len(out.Rejects) != 1 {
		t.Errorf("rejected %v", out.Rejects)
	}
	wantFiles(t, "a b")
}

func TestABoundedSaveNamesWhatItCannotStore(t *testing.T) {
	s := start(t)
	for script, want := range map[string][]string{
		"select repeat('中', 85) as v, 1 as n as t; save t as csv.`out` partitionBy v;":                               {"value of v", "255 bytes"},
		"select repeat('x', 250) v, v a, v b, v c, v d, 1 as n as t; save t as csv.`out` partitionBy v, a, b, c, d;": {"1024 bytes"},
		"select explode(array('é', '😀')) as v as t; save t as text.`out` where encoding='windows-1252';":             {"row 2", "column v", "U+1F600"},
		"select 1 as `名` as t; save t as csv.`out` where encoding='windows-1252' and header='true';":                 {"the header", "名"},
		"select interval 1 microsecond as v as t; save t as parquet.`out`;":                                          {"column v", "millisecond"},
		"select repeat('x', 32768) as v as t; save t as excel.`out/t.xlsx`;":                                         {"A1", "32767"},
	} {
		s.Fails(script, want...)
		if left := entries(t, "*"); left != nil {
			t.Errorf("%s left %v", script, left)
		}
	}
	s.Output("select repeat('x', id * 300) as v, id from range(2) r(id) as t; select * from t where id * id = 0 as t; save t as csv.`out` partitionBy v;")
}

func TestEveryPartitionValueComesBack(t *testing.T) {
	s := start(t)
	long := strings.Repeat("中", 29)
	s.Output(`select posexplode(array("__HIVE_DEFAULT_PARTITION__", null, "", "..", "../..", " ", concat("a", chr(0)), "A", "a", "%41", "` + long + `")) as (n, k) as t;` +
		"select *, k as `.dot` from t as t;")
	for _, format := range []string{"parquet", "json"} {
		s.Prints("save t as "+format+".`"+format+"` partitionBy k, `.dot`; load "+format+".`"+format+"` as back;"+
			"select count(*) as n from t join back using (n) where t.k <=> back.k and t.k <=> back.`.dot` as output;", `{"n":11}`)
	}
	if got := entries(t, "parquet/k="+long+"/*/part-*-0.parquet"); len(got) != 1 || len(entries(t, "*")) != 2 || len(entries(t, "parquet/*")) != 11 {
		t.Errorf("wrote %q", entries(t, "*/*"))
	}
}

func wantBlocked(t *testing.T, h *optest.Harness, in optest.Input, waitsFor string) error {
	t.Helper()
	_, err := h.Try(in)
	if operator.IsFatal(err) || !strings.Contains(operator.BlockedBy(err), waitsFor) {
		t.Fatalf("waits for %q: %v", operator.BlockedBy(err), err)
	}
	return err
}

func move(t *testing.T, from, to string) {
	t.Helper()
	if err := os.Rename(from, to); err != nil {
		t.Fatal(err)
	}
}

func TestSinkWaitsForItsFolder(t *testing.T) {
	s := start(t)
	s.Write("out", "")
	h := sinkOf(t, "csv", "out/below", operator.Append, marked("n int"))
	_ = wantBlocked(t, h, markInput("select 1 as n", 1), "writable")
	move(t, "out", "aside")

	h = sinkOf(t, "csv", "out", operator.Append, marked("n int"))
	h.Feed("select 1 as n", mark(1))
	move(t, "out", "unmounted")
	if err := wantBlocked(t, h, markInput("select 2 as n", 2), "mounted"); !strings.Contains(err.Error(), "twice") {
		t.Errorf("the advice does not say what reset repeats: %v", err)
	}
	move(t, "unmounted", "out")
	h.Feed("select 2 as n", mark(2))
	wantFiles(t, "1|2")
}

func TestSinkStopsForAFileThatItCannotAddTo(t *testing.T) {
	s := start(t)
	s.Write("t.csv", "other\n1\n")
	s.Output("select 9007199254740993L as n as t; save t as parquet.`t.parquet`; save t as excel.`t.xlsx`;")
	table := optest.Table("n double")
	table.Unbounded = false
	for format, config := range map[string]optest.Config{
		"csv": {Path: "t.csv", Options: map[string]string{"header": "true"}}, "parquet": {Path: "t.parquet"}, "excel": {Path: "t.xlsx"},
	} {
		config.Mode, config.Inputs = operator.Append, []operator.Table{table}
		h := optest.New(t, spec(t, operator.Save, format), config)
		h.Feed("select 0.5::double as n")
		if _, err := h.Try(optest.Input{Batches: []operator.Batch{{Progress: operator.Progress{End: true}}}}); !operator.IsFatal(err) || !strings.Contains(err.Error(), config.Path) {
			t.Errorf("%s: %v", format, err)
		}
	}
}

// A limit on the size of files fails DuckDB's writes as a full disk does.
func TestSinkWaitsForSpace(t *testing.T) {
	s := start(t)
	var usual syscall.Rlimit
	limitTo := func(size uint64) {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: usual.Max}); err != nil {
			t.Fatal(err)
		}
	}
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual); err != nil {
		t.Fatal(err)
	}
	signal.Ignore(syscall.SIGXFSZ)
	defer limitTo(usual.Cur)
	h := sinkOf(t, "text", "out", operator.Append, marked("s string"))
	rows := markInput("select repeat('x', 1000) as s from range(10000)", 1)
	limitTo(5 << 20)
	_ = wantBlocked(t, h, rows, "space")
	limitTo(usual.Cur)
	h.Step(rows)
	s.Prints("load text.`out` as t; select count(*) as n from t as output;", `{"n":10000}`)
}
