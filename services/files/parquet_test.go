package files_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tidemark/tidemark/internal/sql/thrift"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
	"github.com/tidemark/tidemark/services/files/parquetfile"
)

const inTokyo = `set timeZone = "Asia/Tokyo";`

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

// values prints the column v of a path.
func values(path, options string) string {
	if options != "" {
		options = "where " + options
	}
	return fmt.Sprintf("%s load parquet.`%s` %s as t; select v from t as output;", inTokyo, path, options)
}

func rowsOfV(values ...string) []string {
	rows := make([]string, len(values))
	for i, value := range values {
		rows[i] = `{"v":` + value + "}"
	}
	return rows
}

func saved(path, value string) string {
	return fmt.Sprintf("select %s as v as t; save overwrite t as parquet.`%s`;", value, path)
}

func TestParquetTypesThatDifferWidenExactly(t *testing.T) {
	s := start(t)
	for _, c := range [][4]string{
		{"cast(7 as decimal(38,0))", "19.99", "7.00", "19.99"},
		{"20260131", "cast(0.5 as float)", "20260131.0", "0.5"},
		{"3L", "0.5D", "3.0", "0.5"},
		{"19.99", "0.5D", "19.99", "0.5"},
		{"9007199254740993L", "0.25", "9007199254740993.00", "0.25"},
		{"1Y", "3000000000", "1", "3000000000"},
		{"1", `"a"`, `"1"`, `"a"`},
		{`cast("é" as binary)`, `"a"`, `"é"`, `"a"`},
		{`date"2026-01-02"`, `timestamp"2026-01-02 08:00:00"`, `"2026-01-02T00:00:00+09:00"`, `"2026-01-02T08:00:00+09:00"`},
		{"array(cast(7 as decimal(38,0)), null)", "array(0.125)", "[7.000,null]", "[0.125]"},
		{"map(1, 20260131)", "map(2L, cast(0.5 as float))", `{"1":20260131.0}`, `{"2":0.5}`},
		{"named_struct('a', 1, 'x', array(named_struct('n', 2)))", "named_struct('b', true, 'A', 0.5)",
			`{"a":1.0,"x":[{"n":2}],"b":null}`, `{"a":0.5,"x":null,"b":true}`},
		{"cast(null as struct<a:int>)", "named_struct('a', 0.5D)", "null", `{"a":0.5}`},
	} {
		s.Output(inTokyo + saved("d/a.parquet", c[0]) + saved("d/b.parquet", c[1]))
		s.Prints(values("d", ""), rowsOfV(c[2], c[3])...)
		s.Output(inTokyo + fmt.Sprintf("select %s as v as t; save append t as parquet.`d/a.parquet`;", c[1]))
		s.Prints(values("d/a.parquet", ""), rowsOfV(c[2], c[3])...)
	}
}

func TestParquetValuesThatWouldChangeNameBothFiles(t *testing.T) {
	s := start(t)
	for _, c := range [][2]string{
		{"9007199254740993L", "0.5D"},
		{"0.12345678901234567890123", "0.5D"},
		{"cast('" + strings.Repeat("9", 38) + "' as decimal(38,0))", "0.5"},
		{"array(named_struct('n', 9007199254740993L))", "array(named_struct('n', 0.5D))"},
		{"map(9007199254740993L, 1)", "map(0.5D, 1)"},
		{"unhex('E9')", "'a'"},
		{"true", "2"},
		{"array(1)", "1"},
		{`timestamp_ntz"2026-01-02 08:00:00"`, `timestamp"2026-01-02 08:00:00"`},
	} {
		s.Output(saved("d/a.parquet", c[0]) + saved("d/b.parquet", c[1]))
		s.Fails(values("d", ""), "a.parquet", "b.parquet", "column v")
		before := content(t, "d/a.parquet")
		s.Fails(fmt.Sprintf("select %s as v as t; save append t as parquet.`d/a.parquet`;", c[1]), "a.parquet", "column v", "new rows")
		if content(t, "d/a.parquet") != before {
			t.Errorf("%s: the file has changed", c[0])
		}
	}
}

func TestADeclaredSchemaAppliesToEachParquetFile(t *testing.T) {
	s := start(t)
	for _, c := range [][5]string{
		{"cast(7 as decimal(38,0))", "19.99", "decimal(12,2)", "7.0", "19.99"},
		{"9007199254740993L", "2D", "bigint", "9007199254740993", "2"},
		{"true", "0.5D", "string", `"true"`, `"0.5"`},
		{"cast('north' as binary)", "array(1)", "string", `"north"`, `"[1]"`},
		{"cast('2026-01-02' as binary)", "date'2026-01-03'", "date", `"2026-01-02"`, `"2026-01-03"`},
		{"'abcd'", "cast('abcd' as binary)", "binary", `"YWJjZA=="`, `"YWJjZA=="`},
		{"map(cast('k' as binary), array(cast('é' as binary)))", "map('j', array(1))", "map<string,array<string>>", `{"k":["é"]}`, `{"j":["1"]}`},
	} {
		s.Output(saved("d/a.parquet", c[0]) + saved("d/b.parquet", c[1]))
		s.Prints(values("d", `schema="v `+c[2]+`"`), rowsOfV(c[3], c[4])...)
	}
}

func TestManyParquetFilesOfAlternatingTypesKeepTheirOrder(t *testing.T) {
	s := start(t)
	var want []string
	for i := range 40 {
		column := leaf("v", pqInt32, le32(int32(i)))
		if i%2 == 1 {
			column = leaf("v", pqInt64, le64(int64(i)))
		}
		s.Write(fmt.Sprintf("d/k=%02d/a.parquet", i), parquet(1, column))
		want = append(want, fmt.Sprint(i))
	}
	s.Prints(values("d", ""), rowsOfV(want...)...)
	s.Prints("select v from t where k = '33' as output;", `{"v":33}`)
}

func TestPartitionValuesAreNotChanged(t *testing.T) {
	s := start(t)
	for i, names := range [][2]string{{"1.1", "1.10"}, {"", "7"}} {
		s.Output(fmt.Sprintf("select explode(array('%s', '%s')) as v, 1 as n as t; save t as parquet.`%d` partitionBy v;", names[0], names[1], i))
		s.Prints(values(fmt.Sprint(i), ""), rowsOfV(`"`+names[0]+`"`, `"`+names[1]+`"`)...)
	}
	s.Output(saved("d/a.parquet", "1") + saved("d/v=2/a.parquet", "0"))
	s.Prints(values("d", ""), rowsOfV("1", "2")...)
	s.Output(saved("d/v=x/a.parquet", "0"))
	s.Fails(values("d", ""), "v=x", "does not fit int")
}

// DuckDB packs with bare LZ4 blocks, so its file needs only the codec's old name to be one of old Arrow's, with a dictionary.
func TestRecodingKeepsDictionariesAndRowGroups(t *testing.T) {
	s := start(t)
	if _, err := s.Env.DB.Exec(t.Context(), "copy (select range as n, ['k' || range % 3] as l from range(5000)) to 't.parquet' (compression lz4, row_group_size 2048)"); err != nil {
		t.Fatal(err)
	}
	file := content(t, "t.parquet")
	at := len(file) - 8 - int(binary.LittleEndian.Uint32([]byte(file[len(file)-8:])))
	footer, _, _ := thrift.Read([]byte(file[at:]))
	each := func(list thrift.Value, change func(thrift.Struct)) thrift.Value {
		items := list.List()
		for i := range items {
			item := items[i].Struct()
			change(item)
			items[i] = item.Value()
		}
		return thrift.List(items...)
	}
	footer[4] = each(footer[4], func(group thrift.Struct) {
		group[1] = each(group[1], func(chunk thrift.Struct) {
			metadata := chunk[3].Struct()
			metadata[4] = thrift.Int32(5)
			chunk[3] = metadata.Value()
		})
	})
	s.Write("t.parquet", file[:at]+string(footer.Encode())+le32(int32(len(footer.Encode())))+"PAR1")
	s.Prints("load parquet.`t.parquet` as t; select sum(n) as n, count_if(l[0] = 'k1') as k from t as output;", `{"n":12497500,"k":1667}`)
}

func TestOldTimestampsAreInstants(t *testing.T) {
	s := start(t)
	const instant = `"2026-01-02T21:00:00+09:00"`
	old := leaf("v", pqInt96, int96(noon))
	s.Output(saved("d/a.parquet", `timestamp"2026-01-02 12:00:00Z"`))
	s.Write("d/b.parquet", parquet(1, old))
	s.Write("d/c.parquet", parquet(1, leaf("v", pqInt64, le64(noon.UnixMilli())).converted(9)))
	nanoseconds := thrift.Struct{1: thriftBool(true), 2: thrift.Struct{3: thrift.Struct{}.Value()}.Value()}
	s.Write("d/d.parquet", parquet(1, leaf("v", pqInt64, le64(noon.UnixNano()+999)).logical(8, nanoseconds)))
	s.Prints(values("d", ""), rowsOfV(instant, instant, instant, instant)...)
	s.Prints(values("d/b.parquet", `schema="v timestamp_ntz"`), rowsOfV(`"2026-01-02T12:00:00"`)...)
	s.Prints(values("d/d.parquet", `schema="v string"`), rowsOfV(`"2026-01-02T12:00:00.000000999Z"`)...)
	s.Prints(`select timestamp"2026-01-02 12:00:00Z" as v as t;`+"save append t as parquet.`d/b.parquet`;"+values("d/b.parquet", ""), rowsOfV(instant, instant)...)

	clock := thrift.Struct{1: thriftBool(false), 2: thrift.Struct{2: thrift.Struct{}.Value()}.Value()}
	zoneless := thrift.Struct{1: thriftBool(false), 2: thrift.Struct{3: thrift.Struct{}.Value()}.Value()}
	s.Write("pandas.parquet", parquet(1, leaf("v", pqInt64, le64(noon.UnixNano())).logical(8, zoneless)))
	s.Prints("load parquet.`pandas.parquet` as t;"+`select v > timestamp"2026-01-02 11:00:00" and v < timestamp"2026-01-02 13:00:00" as v from t as u;`, rowsOfV("true")...)
	once := []byte{0}
	s.Write("nested.parquet", parquet(1, leaf("n", pqInt32, le32(1)), group("v", required,
		leaf("clock", pqInt64, le64(noon.UnixMicro())).converted(10).logical(8, clock),
		leaf("at", pqInt96, int96(noon)),
		group("l", required, group("list", repeated, old.levels(required, once, []byte{1}))).converted(3),
		group("m", required, group("key_value", repeated,
			leaf("key", pqInt32, le32(1)).levels(required, once, []byte{1}), old.levels(required, once, []byte{1}))).converted(1))))
	s.Prints(values("nested.parquet", ""), fmt.Sprintf(`{"v":{"clock":"2026-01-02T12:00:00","at":%s,"l":[%[1]s],"m":{"1":%[1]s}}}`, instant))
}

func TestSparksOldCalendar(t *testing.T) {
	s := start(t)
	// The first day of the year 1, the last of the Julian calendar, and the day after that.
	days := leaf("d", pqInt32, le32(-719164), le32(-141428), le32(-141427)).converted(6)
	times := leaf("ts", pqInt96, int96(time.Unix(-719164*86400+3600, 0)), int96(time.Unix(-141428*86400, 0)), int96(noon))
	by := func(version string) thrift.Struct {
		return thrift.Struct{5: thrift.List(thrift.Struct{1: thrift.String("org.apache.spark.version"), 2: thrift.String(version)}.Value())}
	}
	s.Write("old.parquet", parquetWith(by("2.4.8"), 3, days, times))
	s.Prints(loadScript("parquet", "old.parquet", ""),
		`{"d":"0001-01-01","ts":"0001-01-01T01:00:00Z"}`, `{"d":"1582-10-04","ts":"1582-10-04T00:00:00Z"}`, `{"d":"1582-10-15","ts":"2026-01-02T12:00:00Z"}`)
	s.Write("new.parquet", parquetWith(by("3.5.1"), 3, days, times))
	s.Prints("load parquet.`new.parquet` as t; select * from t where year(d) = 1582 limit 1 as output;", `{"d":"1582-10-14","ts":"1582-10-14T00:00:00Z"}`)
}

func TestParquetStatisticsHideNoRow(t *testing.T) {
	s := start(t)
	numbers := leaf("x", pqDouble, double(1.5), double(math.NaN()), double(8))
	numbers.statistics = thrift.Struct{5: thrift.String(double(8)), 6: thrift.String(double(1.5))}
	// Old writers compared bytes as signed, which puts é first.
	texts := leaf("s", pqBytes, sized("a"), sized("é"), sized("b")).converted(0)
	texts.statistics = thrift.Struct{1: thrift.String("b"), 2: thrift.String("é")}
	s.Write("t.parquet", parquet(3, numbers, texts, leaf("b", pqBytes, sized("a"), sized("é"), sized("b")).statisticsOf(texts), group("r", required, numbers, texts)))
	for condition, want := range map[string]int{
		"x < 100": 2, "x > 100": 1, "isnan(x)": 1, "r.x < 100": 2, "s = 'a'": 1, "s > 'b'": 1, "r.s = 'é'": 1, "b = cast('é' as binary)": 1, "s in ('a', 'b')": 2,
	} {
		s.Prints("load parquet.`t.parquet` as t; select count(*) as n from t where "+condition+" as output;", fmt.Sprintf(`{"n":%d}`, want))
	}
}

func (f field) statisticsOf(other field) field {
	f.statistics = other.statistics
	return f
}

func lz4Block(plain []byte) []byte {
	block := make([]byte, lz4.CompressBlockBound(len(plain)))
	n, _ := lz4.CompressBlock(plain, block, nil)
	return block[:n]
}

// hadoopLZ4 is two frames, of two blocks and of one.
func hadoopLZ4(plain []byte) (packed []byte) {
	for _, frame := range [][][]byte{{plain[:2], plain[2:5]}, {plain[5:]}} {
		packed = binary.BigEndian.AppendUint32(packed, uint32(len(bytes.Join(frame, nil))))
		for _, block := range frame {
			packed = append(binary.BigEndian.AppendUint32(packed, uint32(len(lz4Block(block)))), lz4Block(block)...)
		}
	}
	return packed
}

// otherWriters has a column v of two rows in each way that DuckDB alone refuses or misreads.
func otherWriters() map[string]struct {
	column field
	want   []string
} {
	packed := func(f field, codec int, pack func([]byte) []byte) field {
		f.codec, f.pack = codec, pack
		return f
	}
	split := func(f field, secondVersion bool) field {
		f.encoding, f.secondVersion = 9, secondVersion
		return f
	}
	zstdWriter, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	numbers := leaf("v", pqInt32, le32(1), le32(-1))
	prices := leaf("v", pqFixed, "\x00\x00\x04", "\x01\xe2\x8f").decimal(6, 2) // 0x0004e2 and 0x00018f
	price := leaf("v", pqFixed, "\x00\x04\xe2").decimal(6, 2).levels(optional, nil, []byte{0, 1})
	each := leaf("x", pqInt32, le32(1), le32(2)).levels(required, []byte{0, 0}, []byte{1, 1})
	structs := []string{`[{"x":1}]`, `[{"x":2}]`}
	return map[string]struct {
		column field
		want   []string
	}{
		"Hadoop's LZ4":     {packed(numbers, 5, hadoopLZ4), []string{"1", "-1"}},
		"old Arrow's LZ4":  {packed(numbers, 5, lz4Block), []string{"1", "-1"}},
		"split":            {split(prices, false), []string{"12.5", "3.99"}},
		"split, snappy":    {packed(split(price, false), 1, func(b []byte) []byte { return snappy.Encode(nil, b) }), []string{"null", "12.5"}},
		"split, gzip":      {packed(split(price, true), 2, func(b []byte) []byte { return []byte(gzipped(string(b))) }), []string{"null", "12.5"}},
		"split, zstd":      {packed(split(prices, true), 6, func(b []byte) []byte { return zstdWriter.EncodeAll(b, nil) }), []string{"12.5", "3.99"}},
		"split in a list":  {packed(split(prices, false), 7, lz4Block).levels(repeated, []byte{0, 1, 0}, []byte{1, 1, 0}), []string{"[12.5,3.99]", "[]"}},
		"split half float": {split(leaf("v", pqFixed, "\x00\x00", "\x3e\xc0").logical(15, nil), false), []string{"1.5", "-2.0"}},
		"logical decimal":  {numbers.logical(5, thrift.Struct{1: thrift.Int32(2), 2: thrift.Int32(9)}), []string{"0.01", "-0.01"}},
		"logical date":     {numbers.logical(6, nil), []string{`"1970-01-02"`, `"1969-12-31"`}},
		"logical unsigned": {numbers.logical(10, thrift.Struct{1: thriftByte(32), 2: thriftBool(false)}), []string{"1", "4294967295"}},
		"logical string":   {leaf("v", pqBytes, sized("a"), sized("é")).logical(1, nil), []string{`"a"`, `"é"`}},
		"BSON":             {leaf("v", pqBytes, sized("abc"), sized("")).converted(20), []string{`"YWJj"`, `""`}},
		"Avro's list":      {group("v", required, group("array", repeated, each)).converted(3), structs},
		"Thrift's list":    {group("v", required, group("v_tuple", repeated, each)).converted(3), structs},
		"Protobuf's list":  {group("v", repeated, each), structs},
		"Hive's list":      {group("v", required, group("bag", repeated, each)).converted(3), []string{"[1]", "[2]"}},
		"old list of lists": {
			group("v", required, group("array", repeated, each.levels(repeated, []byte{0, 0}, []byte{2, 2})).converted(3)).converted(3), []string{"[[1]]", "[[2]]"},
		},
		"map without values": {group("v", required, group("key_value", repeated, each)).converted(1), []string{"[1]", "[2]"}},
		"old map":            {group("v", required, group("map", repeated, each, each.with(thrift.Struct{4: thrift.String("y")}))).converted(2), []string{`{"1":1}`, `{"2":2}`}},
	}
}

func TestParquetAsOthersWriteIt(t *testing.T) {
	s := start(t)
	for name, c := range otherWriters() {
		s.Write(name, parquet(2, leaf("before", pqInt32, le32(1), le32(2)), c.column, leaf("after", pqInt32, le32(3), le32(4))))
		s.Prints(values(name, ""), rowsOfV(c.want...)...)
		s.Prints("select sum(before * after) as n from t as output;", `{"n":11}`)
	}
	s.Write("unsigned", parquet(1, leaf("a", pqInt32, le32(200)).converted(11), leaf("b", pqInt64, le64(-1)).converted(14)))
	s.Prints("load parquet.`unsigned` as t; select a - a - a as a, b from t as output;", `{"a":-200,"b":18446744073709551615}`)
}

func TestParquetThatIsRefusedByName(t *testing.T) {
	s := start(t)
	lzo := leaf("v", pqInt32, le32(1))
	lzo.codec = 3
	wide := leaf("v", pqBytes, sized("\x07\xcf")).decimal(40, 2)
	for want, content := range map[string]string{
		"LZO":       parquet(1, lzo),
		"encrypted": "PARE" + le32(0) + le32(0) + "PARE",
		"40 digits": parquet(1, leaf("n", pqInt32, le32(1)), group("v", required, wide)),
		"UTF8":      parquet(1, leaf("v", pqBytes, sized("\xe9")).converted(0)),
	} {
		s.Write("t.parquet", content)
		s.Fails(values("t.parquet", ""), "t.parquet", want)
	}
	s.Write("t.parquet", parquet(1, leaf("n", pqInt32, le32(1)), wide))
	s.Prints("load parquet.`t.parquet` as t; select n from t as output;", `{"n":1}`)
	s.Fails(values("t.parquet", `schema="v decimal(38,2)"`), "40 digits")
	s.Prints(values("t.parquet", `schema="v double"`), `{"v":19.99}`)
	s.Fails("select 1 as n as t; save append t as parquet.`t.parquet`;", "40 digits")
}

func TestAWatchedParquetFileIsNotRoundedToTheKeptTypes(t *testing.T) {
	s := start(t)
	s.Output(saved("in/a.parquet", "0.5D"))
	h := optest.New(t, spec(t, operator.Load, "parquet"), optest.Config{Path: "in", Options: map[string]string{"watch": "true", "settle": "0"}})
	s.Output(saved("in/b.parquet", "9007199254740993L") + saved("in/c.parquet", "3L"))
	out := h.Step(optest.Input{})
	if wantRows(t, out, `{"v":0.5}`, `{"v":3.0}`); len(out.Rejects) != 1 || out.Rejects[0].Origin.File != "in/b.parquet" {
		t.Errorf("rejected %+v", out.Rejects)
	}
}

// A flow that looks rows up in a file is stored with the file's types, and asks for its query again.
func TestParquetKeepsTheTypesOfAStoredPlan(t *testing.T) {
	s := start(t)
	s.Write("t.parquet", parquet(1, leaf("a", pqInt32, le32(7)).converted(13), leaf("b", pqInt32, le32(8))))
	planned := operator.Schema{{Name: "a", Type: "UINTEGER"}, {Name: "b", Type: operator.BigInt}}
	query, err := spec(t, operator.Load, "parquet").Query(t.Context(), s.Env, &operator.Node{Path: "t.parquet", Output: operator.Table{Schema: planned}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := s.Env.DB.Describe(t.Context(), query.SQL); err != nil || fmt.Sprint(got, query.Schema) != fmt.Sprint(planned, planned) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTableFormatsAreRefused(t *testing.T) {
	s := start(t)
	for format, sign := range map[string]string{"delta": "_delta_log/0.json", "hudi": ".hoodie/hoodie.properties", "iceberg": "metadata/v1.metadata.json"} {
		root := "lake/" + format[:1]
		s.Output(saved(root+"/data/k=1/a.parquet", "1"))
		config := optest.Config{Path: root + "/data", Options: map[string]string{"watch": "true", "schema": "v int"}}
		h := optest.New(t, spec(t, operator.Load, "parquet"), config)
		s.Write(root+"/"+sign, "{}")
		for _, path := range []string{root, root + "/data/k=1", root + "/*/*/*.parquet", "lake/[" + format[:1] + "]/data"} {
			s.Fails(values(path, ""), "format "+format)
		}
		s.Prints(values(root+"/data/k=1/a.parquet", ""), `{"v":1}`)
		for _, target := range []string{"parquet.`" + root + "`", "csv.`" + root + "/new/deeper`", "parquet.`" + root + "/b.parquet`"} {
			s.Fails("save append t as "+target+";", "format "+format)
		}
		if _, err := h.Try(optest.Input{}); !operator.IsFatal(err) || !strings.Contains(err.Error(), "format "+format) {
			t.Errorf("a running flow: %v", err)
		}
		if _, err := optest.Plan(t, spec(t, operator.Load, "parquet"), config); err == nil {
			t.Errorf("a flow was planned on %s", root)
		}
	}
}

func FuzzParquetFooter(f *testing.F) {
	for _, c := range otherWriters() {
		f.Add([]byte(parquet(2, c.column)))
	}
	f.Fuzz(checkRecoding)
}

func checkRecoding(t *testing.T, file []byte) {
	footer, err := parquetfile.ReadFooter(bytes.NewReader(file), int64(len(file)))
	var recoded bytes.Buffer
	if err != nil || footer.Recode(&recoded, bytes.NewReader(file)) != nil {
		return
	}
	if _, err := parquetfile.ReadFooter(bytes.NewReader(recoded.Bytes()), int64(recoded.Len())); err != nil {
		t.Errorf("the copy of %q cannot be read: %v", file, err)
	}
}

func TestDamagedParquetDoesNotPanic(t *testing.T) {
	random, kinds := rand.New(rand.NewPCG(1, 2)), otherWriters()
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		whole := parquet(2, kinds[name].column)
		for range 500 {
			file := []byte(whole)
			for range 1 + random.IntN(3) {
				file[random.IntN(len(file))] = byte(random.UintN(256))
			}
			checkRecoding(t, file)
		}
	}
}
