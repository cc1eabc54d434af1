package files_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/testkit/sessiontest"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files"
)

func start(t *testing.T) *sessiontest.Session {
	t.Helper()
	return sessiontest.New(t, session.Config{Registry: files.Specs()})
}

func spec(t *testing.T, verb operator.Verb, name string) *operator.Spec {
	t.Helper()
	found, err := operator.Registry(files.Specs()).Find(verb, name)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func loadScript(format, path, options string) string {
	if options != "" {
		options = "where " + options
	}
	return fmt.Sprintf("load %s.`%s` %s as output;", format, path, options)
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	s := start(t)
	for name, c := range map[string]struct{ content, options string }{
		"clean":                 {content: "town,n\nÅs,1\nMo,2\n"},
		"no last line end":      {content: "town,n\nÅs,1\nMo,2"},
		"byte-order mark":       {content: "\ufeff\"town\",n\r\nÅs,1\r\nMo,2\r\n"},
		"mixed line ends":       {content: "town,n\r\nÅs,1\nMo,2\r"},
		"old Mac":               {content: "town,n\rÅs,1\rMo,2\r"},
		"blank rows":            {content: "\n,\ntown,n\n\nÅs,1\n  \n,\nMo,2\n,,,\n\n"},
		"semicolons":            {content: "town;n\nÅs;1\nMo;2\n"},
		"tabs":                  {content: "town\tn\nÅs\t1\nMo\t2\n"},
		"sep line":              {content: "sep=:\ntown:n\nÅs:1\nMo:2\n"},
		"long separator":        {"town<|>n\nÅs<|>1\nMo<|>2\n", `sep="<|>"`},
		"trailing separators":   {content: "town,n,\nÅs,1,\nMo,2\n"},
		"trailing in rows only": {content: "town,n\nÅs,1,\nMo,2,\"\"\n"},
		"spaces":                {content: " town , n\n \"Ås\" , 1\nMo, 2 \n"},
		"single quotes":         {"'town','n'\n'Ås',1\nMo,2\n", `quote="'"`},
		"gzip without its name": {content: gzipped("town,n\nÅs,1\nMo,2\n")},
		"gzip and blank rows":   {content: gzipped("town,n\n,\nÅs,1\nMo,2\n")},
		"UTF-16":                {content: "\xff\xfe" + strings.Join(strings.Split("town\tn\n", ""), "\x00") + "\x00\xc5\x00" + strings.Join(strings.Split("s\t1\nMo\t2", ""), "\x00") + "\x00"},
		"Latin-1":               {"town,n\n\xc5s,1\nMo,2\n", `encoding="ISO-8859-1"`},
		"comments":              {"# stock, \"all\n#\ntown;n\nÅs;1\n# more\nMo;2\n", `comment="#" and mode="failfast"`},
		"padded cells":          {"town,n\n  Ås\t,1\n Mo ,2\n", `ignoreLeadingWhiteSpace="true" and ignoreTrailingWhiteSpace="true"`},
		"a title with a quote":  {"5\" disks\n\ntown,n\nÅs,1\nMo,2\n", `skipFirstNLines="1"`},
	} {
		s.Write(name, c.content)
		options := strings.TrimSuffix(`header="true" and inferSchema="true" and `+c.options, " and ")
		s.Prints(loadScript("csv", name, options), `{"town":"Ås","n":1}`, `{"town":"Mo","n":2}`)
	}
}

func TestCSVCells(t *testing.T) {
	s := start(t)
	for _, c := range []struct{ content, options, want string }{
		{"a,A,,b\n1,2,3,4\n", `header="true"`, `{"a0":"1","A1":"2","_c2":"3","b":"4"}`},
		{"1,\"x\r\n\r\n,\r\ny\"\n", ``, `{"_c0":"1","_c1":"x\r\n\r\n,\r\ny"}`},
		{`"a\"b\\",c:\d`, `escape="\\"`, `{"_c0":"a\"b\\","_c1":"c:\\d"}`},
		{`"a,b"`, `quote=""`, `{"_c0":"\"a","_c1":"b\""}`},
		{"a;1,5\nb;2,5\n", `schema="k string, x double" and decimal=","`, `{"k":"a","x":1.5}` + "\n" + `{"k":"b","x":2.5}`},
		{"1\u00a0234,5;1\u202f000\n", `decimal="," and thousands=" " and inferSchema="true"`, `{"_c0":1234.5,"_c1":1000}`},
		{"1,5\n", `decimal="," and inferSchema="true"`, `{"_c0":1.5}`},
		{"a,\"1,5\"\n", `decimal="," and inferSchema="true"`, `{"_c0":"a","_c1":1.5}`},
		{"a,,c\nx,y,z\nx,y,z\n", `header="true" and schema="_c1 string"`, `{"_c1":"y"}` + "\n" + `{"_c1":"y"}`},
		{"a,,c\nx,y,z\n1,,\n", `header="true" and skipFirstNLines="0" and schema="a string"`, `{"a":"x"}` + "\n" + `{"a":"1"}`},
		{"1,a;b;c\n", ``, `{"_c0":"1","_c1":"a;b;c"}`},
		{"n\n\n1\n\n\"\"\n", `header="true"`, `{"n":"1"}` + "\n" + `{"n":null}`},
		{"n,s\nNA,NA\n", `header="true" and nullValue="NA" and schema="S string, n int"`, `{"S":null,"n":null}`},
		{"x\n1.234,5\n", `header="true" and sep=";" and decimal="," and thousands="." and inferSchema="true"`, `{"x":1234.5}`},
		{"3 Feb 2026 01:05 PM\n", `schema="at timestamp" and timestampFormat="d MMM yyyy hh:mm a"`, `{"at":"2026-02-03T13:05:00Z"}`},
		{"2026-02-03T10:00+02:00,2026-02-03 10:00:00 -0130\n", `inferSchema="true"`, `{"_c0":"2026-02-03T08:00:00Z","_c1":"2026-02-03T11:30:00Z"}`},
		{"20260203\n", `inferSchema="true" and dateFormat="yyyyMMdd"`, `{"_c0":"2026-02-03"}`},
		{"01/02/2026\n13/02/2026\n", `inferSchema="true"`, `{"_c0":"2026-02-01"}` + "\n" + `{"_c0":"2026-02-13"}`},
		{"\"[1,2]\",7.0,1.50\n", `schema="a array<int>, n int, d decimal(2,1)"`, `{"a":[1,2],"n":7,"d":1.5}`},
		{"a,b\n", `header="true" and inferSchema="true"`, ``},
		{"", `header="true"`, ``},
		{strings.Repeat("x", 3<<20) + ",1\n", `schema="s string"`, `{"s":"` + strings.Repeat("x", 3<<20) + `"}`},
	} {
		s.Write("t.csv", c.content)
		s.Prints(loadScript("csv", "t.csv", c.options), c.want)
	}
}

func TestInferredTypes(t *testing.T) {
	s := start(t)
	for values, want := range map[string]string{
		"1|-2": "int", "1|3000000000": "bigint", "1|99999999999999999999": "decimal(38,0)", "1|2.5|1e-3|NaN": "double",
		"007|1": "string", "+4930|1": "string", "12E3|1": "string", "9007199254740993|0.5": "string", "TRUE|false": "boolean",
		"2026-01-31": "date", "2026-01-31|2026-01-31 08:00": "timestamp", "2026-02-31": "string", "1|x": "string", "1.2.3": "string",
		"12/31/2026 8:00": "timestamp", "13/01/2026|01/13/2026": "string", "0.5|1e999": "string",
	} {
		s.Write("t.csv", strings.ReplaceAll(values, "|", "\n"))
		s.Prints("load csv.`t.csv` where inferSchema=\"true\" as t; !desc t; !lastCommand named d; select data_type from d as output;", `{"data_type":"`+want+`"}`)
	}
}

func TestBadCSVNamesTheLineAndTheOption(t *testing.T) {
	s := start(t)
	for _, c := range []struct {
		content, options string
		want             []string
	}{
		{"a,b\n\"x\ny\",1\n\nz,1.5\n", `schema="a string, b int"`, []string{"t.csv:5", "column b", `"1.5"`}},
		{"a\n1.234\n", `schema="a decimal(5,2)"`, []string{"t.csv:2", "decimal(5,2)"}},
		{"a\n300\n", `schema="a tinyint"`, []string{"t.csv:2"}},
		{"a\n2026-01-01 10:00\n", `schema="a date"`, []string{"t.csv:2"}},
		{"a\n01/02/26\n", `schema="a date" and dateFormat="dd/MM/yyyy"`, []string{"t.csv:2", `dateFormat="dd/MM/yy"`}},
		{"a\n03.04.2026\n", `inferSchema="true"`, []string{"t.csv:2", `dateFormat="dd.MM.yyyy"`}},
		{"a;b\n1;2\n2;2,5\n", `inferSchema="true"`, []string{"t.csv:3", `decimal=","`}},
		{"a;b\n1;1.234\n", `decimal="," and schema="b double"`, []string{"t.csv:2", "thousands"}},
		{"a,b\n1,2\n3\n", `inferSchema="false"`, []string{"t.csv:3", "2 cells"}},
		{"a,b\n1,\"2\n3,4\n", `inferSchema="false"`, []string{"t.csv:2", "never closed"}},
		{"a,b\n1,\"x\\\"y\"\n", `inferSchema="false"`, []string{"t.csv:2", "escape"}},
		{"a,b\n1,2\n3,\xe9\n", `schema="a int"`, []string{"t.csv:3", "encoding"}},
		{"a,b\n1,\x81\x20\n", `encoding="GBK"`, []string{"t.csv:2", "encoding"}},
		{"Stock\n\na,b\n1,2\n", `inferSchema="false"`, []string{"t.csv:3", `skipFirstNLines="2"`}},
		{"Stock,,\na,b,c\n1,2,3\n", `inferSchema="false"`, []string{"t.csv:1", "skipFirstNLines"}},
		{"Stock\na;b\n1;2\n", `inferSchema="false"`, []string{"t.csv:1", "skipFirstNLines"}},
		{"Shop,,Sales,\nid,name,n,sum\n1,a,2,3\n", `inferSchema="false"`, []string{"t.csv:1", "skipFirstNLines"}},
		{"a\n3/1/2026 2:05 PM\n", `schema="a timestamp"`, []string{"t.csv:2", `"MM/dd/yyyy h:mm a"`}},
		{"a\n2026-02-30\n", `schema="a date"`, []string{"t.csv:2", "no such day"}},
		{"\x00a\x00\n\x001", `encoding="UTF-16"`, []string{"t.csv", "UTF-16BE"}},
		{"\x28\xb5\x2f\xfd", `inferSchema="false"`, []string{"t.csv", "zstd"}},
		{"x,y\n1,2\n", `schema="a int"`, []string{"t.csv", "none of the columns"}},
		{gzipped(strings.Repeat("a,b\n", 99))[:20], `inferSchema="false"`, []string{"t.csv", "cut short"}},
		{"a\n", `dateFormat="yyyy-mm-dd"`, []string{"the month is MM"}},
		{"a\n", `encoding="klingon"`, []string{"klingon", "GBK"}},
	} {
		s.Write("t.csv", c.content)
		s.Fails(loadScript("csv", "t.csv", `header="true" and `+c.options), c.want...)
	}
}

func TestOnlyUsedColumnsAreChecked(t *testing.T) {
	s := start(t)
	s.Write("t.csv", "1,x\n")
	s.Write("t.json", `{"a": 1, "b": "x"}`)
	for _, format := range []string{"csv", "json"} {
		load := fmt.Sprintf("load %s.`t.%[1]s` where schema=\"a int, b int\" as t;", format)
		s.Prints(load+"select a from t as output;", `{"a":1}`)
		s.Fails(load+"select count(*) from t where b > 0 as output;", "t."+format+":1", "column b")
	}
}

func TestJSONAsPeopleSaveIt(t *testing.T) {
	s := start(t)
	for name, content := range map[string]string{
		"lines":           "{\"a\":1}\r\n\r\n{\"A\":2,\"b\":[\"é\"]}",
		"array":           "\n [{\"a\":1},\n{\"a\":2,\"b\":[\"é\"]}\n]\n",
		"indented":        "{\n \"a\": 1\n}\n{\n \"a\": 2, \"b\": [\"\\u00e9\"]\n}\n",
		"byte-order mark": "\ufeff[{\"a\":1},{\"a\":2,\"b\":[\"é\"]}]",
		"gzip":            gzipped(`{"a":1} {"a":2,"b":["é"]}`),
	} {
		s.Write(name, content)
		s.Prints(loadScript("json", name, ""), `{"a":1,"b":null}`, `{"a":2,"b":["é"]}`)
	}
	s.Prints("set d = '''{\"at\": 1000}'''; load jsonStr.`d` where schema=\"at timestamp\" and epochUnit=\"ms\" as output;", `{"at":"1970-01-01T00:00:01Z"}`)
	s.Prints("set d = '''\na,b\n1,2\n'''; load csvStr.`d` where header=\"true\" as output;", `{"a":"1","b":"2"}`)
}

func TestJSONOfAVariableMayHaveCommasAfterItsLines(t *testing.T) {
	s := start(t)
	s.Prints("set d = '''\n{\"a\": 1},\n{\"a\": 2}\n{\"a\": 3}, \n'''; load jsonStr.`d` as output;", `{"a":1}`, `{"a":2}`, `{"a":3}`)
	s.Prints("set d = '''[\n{\"a\": 1},\n{\"a\": 2}]'''; load jsonStr.`d` as output;", `{"a":1}`, `{"a":2}`)
}

func TestJSONDatesInAPattern(t *testing.T) {
	s := start(t)
	s.Write("t.json", `{"d": "01.02.2026"} {"d": "2026-03-04"}`)
	s.Fails(loadScript("json", "t.json", `schema="d date"`), "t.json:1", `dateFormat="dd.MM.yyyy"`)
	s.Prints(loadScript("json", "t.json", `schema="d date" and dateFormat="dd.MM.yyyy"`), `{"d":"2026-02-01"}`, `{"d":"2026-03-04"}`)
}

func TestAStrayValueAmongNumbersIsLogged(t *testing.T) {
	s := start(t)
	var log bytes.Buffer
	s.Env.Log = zerolog.New(&log)
	s.Write("t.csv", "n,zip\n1,10115\n2,20095\nn/a,01067\n")
	s.Output(loadScript("csv", "t.csv", `header="true" and inferSchema="true"`))
	if got := log.String(); !strings.Contains(got, "column n of t.csv") || !strings.Contains(got, "n/a") || strings.Contains(got, "zip") {
		t.Errorf("logged %s", got)
	}
}

func TestBadJSONNamesTheLine(t *testing.T) {
	s := start(t)
	for content, want := range map[string][]string{
		"{\"a\":1}\r\n\r{\"a\":1.5}\r":          {"t.json:3", "column a"},
		"{\"a\":1}\n\n{\"a\":1.5}\n":            {"t.json:3", "column a"},
		"[\n{\"a\":1},\n{\n\"a\":\"x\"}\n]":     {"t.json:3", "column a"},
		"{\"a\":1}\n{\"a\":\n":                  {"t.json:2", "not valid JSON"},
		"{\"a\":1}\n{\"a\":2\n{\"a\":3}\n":      {"t.json:2", "not valid JSON"},
		"{\"a\":1}\n[1]\n":                      {"t.json:2", "expected an object"},
		"{\"a\":1}\nnull\n":                     {"t.json:2", "expected an object"},
		"[{\"a\":1}]\n[{\"a\":2}]\n":            {"t.json:2", "more follows"},
		"[{\"a\":1},\n{\"a\":2}\n":              {"t.json:3", "never closed"},
		"{\"a\":1}\n{\"a\":2,\"b\":\"\xe9\"}\n": {"t.json:2", "encoding"},
	} {
		s.Write("t.json", content)
		s.Fails(loadScript("json", "t.json", `schema="a int"`), want...)
	}
}

func TestTextKeepsEveryLine(t *testing.T) {
	s := start(t)
	s.Write("t.log", "\ufeff\"a\", b\r\n\n \t\nlast")
	s.Prints(loadScript("text", "t.log", ""), `{"value":"\"a\", b"}`, `{"value":""}`, `{"value":" \t"}`, `{"value":"last"}`)
}

func TestFoldersAndGlobs(t *testing.T) {
	s := start(t)
	const in = `it's [a] *?\ {x,y}`
	for name, content := range map[string]string{
		"a[1].csv": "n\n1\n", "a1.csv": "N,m\n2,x\n", "b.dat": "m;n\ny;3\n", "empty.csv": "", "old/c.csv": "n\n4\n",
		".hidden": "?", "_SUCCESS": "?", "~$a.csv": "?", "d.csv.part": "?", "e.TMP": "?",
	} {
		s.Write(in+"/"+name, content)
	}
	names := func(path, options string) string {
		return fmt.Sprintf("load csv.`%s` where header=\"true\" and metadata=\"true\" %s as t; select string_agg(streamName || n, ' ') as s from t as output;", path, options)
	}
	s.Prints(names(in, ""), `{"s":"a1.csv2 a[1].csv1 b.dat3"}`)
	s.Prints(names(in+"/a[1].csv", ""), `{"s":"a[1].csv1"}`)
	s.Prints(names(in+"/*.csv", ""), `{"s":"a1.csv2 a[1].csv1"}`)
	s.Prints(names("*/{b,a1}.*", ""), `{"s":"a1.csv2 b.dat3"}`)
	s.Prints(names("**/c.csv", ""), `{"s":"c.csv4"}`)
	s.Prints(names(in, `and recursiveFileLookup="true"`), `{"s":"a1.csv2 a[1].csv1 b.dat3 c.csv4"}`)
	s.Fails(names(".", ""), "recursiveFileLookup")
	s.Fails(names("nothing/*.csv", ""), "no file at nothing/*.csv")
	s.Fails(names("~/x", ""), "${HOME}/x")
	s.Fails(names("s3://bucket/x", ""), "s3://")
}

func TestParquetTypesAreNotRounded(t *testing.T) {
	s := start(t)
	s.Output("select 1 as a, 1.5 as b, 7 as file_index as t; save t as parquet.`p/1.parquet`; select 'x' as c, cast(2 as bigint) as A as t; save t as parquet.`p/2.parquet`;")
	s.Prints(loadScript("parquet", "p", `metadata="true"`),
		`{"a":1,"b":1.5,"file_index":7,"c":null,"streamName":"1.parquet"}`, `{"a":2,"b":null,"file_index":null,"c":"x","streamName":"2.parquet"}`)
	s.Prints(loadScript("parquet", "p", `schema="a string, b double"`), `{"a":"1","b":1.5}`, `{"a":"2","b":null}`)
	s.Fails(loadScript("parquet", "p", `schema="b int"`), "1.parquet", "row 1", "column b")
	s.Write("p/3.parquet", "PAR1 is how it starts and ends: PAR1")
	s.Fails(loadScript("parquet", "p", ""), "3.parquet", "damaged")
	s.Write("p/3.parquet", "PAR1 and no more")
	s.Fails(loadScript("parquet", "p", ""), "3.parquet", "cut short")
}
