package script

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// recorder spells out the statements it is given. Its only queries are conditions that are "true" or "false".
type recorder struct{ lines []string }

func (r *recorder) Execute(statement Statement) error {
	line := ""
	switch s := statement.(type) {
	case *Select:
		line = fmt.Sprintf("%s <- %s", s.As, s.SQL)
	case *Operation:
		line = fmt.Sprintf("%s|%s|%s|%s|%s|%v|%s|%v", s.Verb, s.Mode, s.Table, s.Operator, s.Path, s.Options.Map(), s.As, s.PartitionBy)
	case *Command:
		line = fmt.Sprintf("!%s %q", s.Name, s.Arguments)
	case *Connect:
		line = fmt.Sprintf("%s <- %s %v", s.As, s.Format, s.Options.Map())
	case *Process:
		line = fmt.Sprintf("%s%v %v", s.Name, s.Parameters, s.Options.Map())
	default:
		return nil
	}
	r.lines = append(r.lines, line)
	return nil
}

func (r *recorder) FirstRow(sql Text) ([]Cell, error) {
	r.lines = append(r.lines, "? "+sql.value)
	return []Cell{{"x", fmt.Sprint(strings.Contains(sql.value, "true"))}}, nil
}
func (*recorder) HasCommand(name string) bool { return name == "say" }
func (*recorder) Shell(Text) (string, error)  { return "", ErrLater }
func (*recorder) PassedOver(error)            {}
func (*recorder) Now() time.Time              { return time.Date(2026, 3, 31, 8, 5, 9, 0, time.UTC) }

func record(script string) (string, error) {
	text, err := NewText("s", script)
	if err != nil {
		return "", err
	}
	variables, r := NewVariables(map[string]string{"given": "it's"}), &recorder{}
	if err := variables.Check(text, &recorder{}); err != nil {
		return "", err
	}
	err = variables.Run(text, r, false)
	return strings.Join(r.lines, "\n"), err
}

var readings = []struct{ name, script, want string }{
	{"semicolons in strings and comments", "-- a;\nSELECT ';', \"--\" /* ; /* ; */ in/*.csv */ AS T;;", `T <- SELECT ';', "--"`},
	{"a byte-order mark and CRLF", "\ufeffselect 1\r\n, 2 as t;\r\n", "t <- select 1\n, 2"},
	{"line ends of an old Mac", "-- a\rselect 1 as t", "t <- select 1"},
	{"typographic signs in strings and comments", "select '“，', `（` /* ； */ as t", "t <- select '“，', `（`"},
	{"UTF-16", "\xff\xfe!\x00s\x00a\x00y\x00", "!say []"},
	{"verbatim and raw strings in SQL", `select '''a\b's''', r'\', '''' as t`, `t <- select 'a\\b\'s', r'\', ''''`},
	{"options", "load csv.`a``b` options a.b-c='\\t\\d' and `x.0`=-1.5 and n='''\\n''' and N=true as `my t`",
		"load|||csv|a`b|map[N:true a.b-c:\t\\d x.0:-1.5]|my t|[]"},
	{"save", "save Append t as json.`p` where a='1' partitionBy y, `k`; save append as json.`p`",
		"save|append|t|json|p|map[a:1]||[y k]\nsave|errorIfExists|append|json|p|map[]||[]"},
	{"register", "register A.`m` as f where a='1'", "register|||A|m|map[a:1]|f|[]"},
	{"connect", "connect csv where a='1' as c", "c <- csv map[a:1]"},
	{"process", "process p(a, b) where schedule='serial' begin select case when 1 then ${x} end as t; end", "p[a b] map[schedule:serial]"},
	{"arguments as in a shell", `!say -ls in/*.csv a--b "c d" ${given}; -- e`, `!say ["-ls" "in/*.csv" "a--b" "c d" "it's"]`},

	{"variables", `set a="x"; set b='${a}_$a'; select ${b}, "$b $c $5" /* ${no} */ as ${a}1`, `x1 <- select x_x, "x_x $c $5"`},
	{"a value stays inside its string", `set r="\\d"; select '${given}', "${r}" as t`, `t <- select 'it\'s', "\\d"`},
	{"a value is taken when it is set", `set a=1; set b="${a}"; set a=2; select ${b} as t`, "t <- select 1"},
	{"an unset variable waits", `set b="${a}"; set a=2; select ${b} as t`, "t <- select 2"},
	{"defaults", `set given=1 where type="defaultParam"; set n=2 where TYPE="defaultparam"; !say $given $n`, `!say ["it's" "2"]`},
	{"a variable holds statements", `set q="select 1 as a; select 2"; ${q} as b`, "a <- select 1\nb <- select 2"},
	{"dates", `!say $today ${theDayBeforeYesterday} "${date.toString("yyyyMMdd'T'H:mm")}" ${date.minusMonths(1).plusDays(1).toString('MM dd')}`,
		`!say ["2026-03-31" "2026-03-29" "20260331T8:05" "03 01"]`},
	{"the environment stays out of options", "set p='${env.SECRET}'; load a.`${p}` where x='${p}' and y=${env.SECRET} as t; select '${p}' as u",
		"load|||a|hush|map[x:${env.SECRET} y:${env.SECRET}]|t|[]\nu <- select 'hush'"},

	{"macros by position", `set m='''select {}, "{}", {2:7} as {3:t}'''; !m 1 'a"b'`, `t <- select 1, "a\"b", 7`},
	{"counts in a regular expression", `set m='''select "\\d{1}[a-z]{2}", "[x]{0}", {1} as t'''; !m a b`, `t <- select "\\d{1}[a-z]{2}", "[x]a", b`},
	{"macros by name", `set k=1; set m='''select ${k}, ${j} as t; set out="${j}"'''; !m _ -j 2 -k 3; !m _ -j 4; !say $j $out`,
		"t <- select 3, 2\nt <- select 1, 4\n" + `!say ["$j" "4"]`},
	{"a variable hides no command", `set say="x"; !say`, "!say []"},

	{"branches", "!if 'false'; select ${no} as a; include local.`no`; !elif 'true'; !then; select 1 as b; !else; select 2 as c; !fi",
		"? select cast((false) as boolean)\n? select cast((true) as boolean)\nb <- select 1"},
	{"a variable is a number where it meets one", `set a=10; set b=9; !if ''':a > :b and :a != "" and x::int = :given'''; !fi`,
		`? select cast(((10) > (9) and "10" != "" and x::int = "it\'s") as boolean)`},
	{"a condition binds names", `!if '''select true as :x; :x'''; !say $x; !fi`,
		"? select true as `x`\n" + `? select cast(("true") as boolean)` + "\n" + `!say ["true"]`},
}

func TestReading(t *testing.T) {
	t.Setenv("SECRET", "hush")
	for _, test := range readings {
		t.Run(test.name, func(t *testing.T) {
			if got, err := record(test.script); got != test.want || err != nil {
				t.Errorf("got:\n%s\nerror: %v\nwant:\n%s", got, err, test.want)
			}
		})
	}
}

var mistakes = []struct{ script, place, phrase string }{
	{"select 1 as t;\n selec 1 as u", "s:2:2", "did you mean select"},
	{"select '你好' as t; load csv as u", "s:1:28", "load format.`path`"},
	{"select * from t;", "s:1:16", "name of the table"},
	{"load a.`b` as t\nselect 1 as u", "s:2:1", `expected ";"`},
	{"load a.`b` where x='1', y='2' as t", "s:1:23", `"and" between`},
	{"save overwite t as a.`b`", "s:1:6", "save mode"},
	{"set a = “x”", "s:1:9", "typographic"},
	{"select 1 as a，2 as b as t", "s:1:14", "type ,"},
	{"select 1 as t；\nselect 2 as u", "s:1:14", "type ;"},
	{"select 1 as t\nsave t as a.`b`", "s:1:14", `expected ";"`},
	{"select #if($a) 1 #end as t", "s:1:8", "no #if"},
	{"load csv.a.csv as t", "s:1:10", "backquotes"},
	{"insert into t values (1)", "s:1:1", "save"},
	{"include lib.`x` where alias='y'", "s:1:9", "use local"},
	{"select 'a as t;", "s:1:8", "never closed"},
	{"/* a", "s:1:1", "never closed"},
	{"select '\xb3\xc7' as t", "s:1:9", "UTF-8"},
	{"set day=1;\nselect \"${dya}\" as t", "s:2:9", "did you mean day"},
	{"select '${env.UNSET_HERE}' as t", "s:1:9", "UNSET_HERE"},
	{"set a=1 where tipe='sql'", "s:1:15", "did you mean type"},
	{"!say ${date.toString('Q')}", "s:1:6", "unknown field Q"},
	{"set m='''select {1} as t''';\n!m a", "s:2:1", "needs a value for {1}"},
	{"set m='''select {0} as t''';\n!m a b", "s:2:6", "no {1}"},
	{"set m='''\n  load {0}''';\n!m a", "s:2:8", "in the macro !m, from s:3:1"},
	{"!if 'true'; select 1 as t", "s:1:1", "never closed"},
	{"!if 'true'; !else; !elif 'true'; !fi", "s:1:20", "cannot follow"},
	{"!fi", "s:1:1", "no !if"},
	{"!if 'false'; lod x; !fi", "s:1:14", "did you mean load"},
	{"set a=`x` where type='shell'; load csv where b='${a}'", "s:1:40", "path"},
	{"process p(a) begin lod x; end", "s:1:20", "did you mean load"},
	{"process p(a) begin select 1 as t;", "s:1:1", "never closed"},
	{"process p(a) begin include local.`none`; end", "s:1:35", "no such file"},
	{"include http.`x`", "s:1:9", "local"},

	{"set m='!m'; !m", "s:1:8", "more than 100 deep"},
	{"set a='${a}'; !say ${a}", "s:1:8", "more than 100 deep"},
	{strings.Repeat("!if 'true';", 200), "s:1:1112", "more than 100 deep"},
	{"set a='" + strings.Repeat("x", 1<<20) + "';" + strings.Repeat("\nset a='$a$a';", 20), "s:8:10", "64 MB"},
}

func TestMistakes(t *testing.T) {
	for _, test := range mistakes {
		_, err := record(test.script)
		if err == nil || !strings.HasPrefix(err.Error(), test.place+": ") || !strings.Contains(err.Error(), test.phrase) {
			t.Errorf("%.80s\ngot: %v\nwant %s and %q", test.script, err, test.place, test.phrase)
		}
	}
}

func TestMacrosThatMultiplyAreRefused(t *testing.T) {
	script := "set m0='';"
	for i := range 40 {
		script += fmt.Sprintf("set m%d='!m%d;!m%d';", i+1, i, i)
	}
	if _, err := record(script + "!m40"); err == nil || !strings.Contains(err.Error(), "expands to more than") {
		t.Errorf("got %v", err)
	}
}

func TestIncludes(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(
		os.Mkdir("lib", 0o777),
		os.WriteFile("lib/a", []byte("include hdfs.`${next}`"), 0o666),
		os.WriteFile("lib/good", []byte("\ufeffselect 1 as t\r\n"), 0o666),
		os.WriteFile("lib/where", []byte("!say ${scriptDir}"), 0o666),
		os.WriteFile("lib/bad", []byte("\n\tselect 1 as 't'"), 0o666),
	); err != nil {
		t.Fatal(err)
	}
	if got, err := record("set next=good; include local.`lib/a`"); got != "t <- select 1" {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := record("include local.`lib/where`"); !strings.HasSuffix(got, `/lib"]`) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := record("set next='../lib/a'; include local.`lib/a`"); err == nil || !strings.Contains(err.Error(), "includes itself") {
		t.Errorf("got %v", err)
	}
	_, err := record("set next=bad; include local.`lib/a`")
	want := `lib/bad:2:14: expected a table's name, found "'t'"; write: select … as table;
  	select 1 as 't'
  	            ^
  in the include of bad, from lib/a:1:1
  in the include of lib/a, from s:1:15`
	if err == nil || err.Error() != want {
		t.Errorf("got:\n%v\nwant:\n%s", err, want)
	}
}

// FuzzScript wants any text to be read, or refused at a place that can be shown.
func FuzzScript(f *testing.F) {
	for _, test := range readings {
		f.Add(test.script)
	}
	for _, test := range mistakes {
		f.Add(test.script[:min(len(test.script), 200)])
	}
	f.Fuzz(func(t *testing.T, script string) {
		if strings.Contains(strings.ToLower(script), "include") {
			t.Skip("it would read this machine's files")
		}
		_, err := record(script)
		if placed, ok := errors.AsType[*Error](err); err != nil && (!ok || placed.At.file == nil || err.Error() == "") {
			t.Errorf("an error without a place: %v", err)
		}
	})
}
