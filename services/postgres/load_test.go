package postgres_test

import (
	"fmt"
	"strings"
	"testing"
)

const everyType = `create type mood as enum ('calm', 'odd "one"');
create domain price as numeric(6,2);
create table t (n int, b boolean, i2 smallint, i8 bigint, f4 real, f8 float8, d numeric(38,10), small numeric(3,3), p price, s text, c char(3), bin bytea,
  day date, at timestamptz, local timestamp, span interval, clock time, id uuid, j jsonb, m mood,
  ints int[], texts text[], times timestamptz[], bins bytea[], moods mood[], amounts numeric(5,2)[]);
insert into t values
(1, true, -32768, 9223372036854775807, 0.1, 0.30000000000000004, 1234567890123456789012345678.0123456789, 0.001, 12.5, E'a\tb\r\n"c",\\N\\ ü😀', 'x', '\x00ff5c',
  '2026-01-31', '2026-01-31 08:00:00.000001+02', '2026-01-31 08:00:00.5', '-1 year -2 mons +3 days -04:05:06.000007', '23:59:59.5',
  'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1, "x\n"]}', 'odd "one"',
  '{1,NULL,3}', array['', 'NULL', null, E'a,"b"\\{\n}'], '{"2026-01-31 08:00:00Z"}', array['\x5c00'::bytea], '{calm}', '{1.50,-0.05}'),
(2, false, 0, -9223372036854775808, 'NaN', '-Infinity', -0.0000000001, -0.5, 0, '', '', '',
  '0044-03-15 BC', '0044-03-15 12:00:00Z BC', '0044-03-15 12:00:00 BC', '100:00:00', '00:00', null, 'null', 'calm', '{}', '{}', '{infinity}', '{}', '{}', '{}'),
(3, null, null, null, 3.4028235e38, 5e-324, null, null, null, '\.', null, null, 'infinity', '-infinity', '12345-01-01', '0', null, null, null, null, null, null, '{"1800-01-01 00:00Z"}', null, null, null);
insert into t (n) values (4)`

func TestEveryTypeComesBackAsItWas(t *testing.T) {
	w := newWorld(t)
	w.sql(everyType + "; create table same (like t); create table flowed (like t, primary key (n))")
	w.run(`set timeZone = "Europe/Amsterdam"; load jdbc.´db.t´ as t; save append t as jdbc.´db.same´; save t as jdbc.´db.made´;
		run t as AddWaterMark.´´ as marked; save append marked as jdbc.´db.flowed´ where idCol="n";`)
	for _, table := range []string{"same", "flowed"} {
		w.Want(w.sql("select t::text from "+table+" t order by n"), w.sql("select t::text from t order by n"))
	}
	const typed = "select row(n, b, i2, i8, f4, f8, d, small, p, s, bin, day, at, local, span, ints, texts, times, bins, amounts)::text from %s order by n"
	w.Want(w.sql(fmt.Sprintf(typed, "made")), w.sql(fmt.Sprintf(typed, "t")))

	w.Want(w.run(`load jdbc.´db.t´ as t; select i8, f8, d, p, s, bin, at, local, ints, texts, m from t where n = 1 as out;`), []string{
		`{"i8":9223372036854775807,"f8":0.30000000000000004,"d":1234567890123456789012345678.0123456789,"p":12.5,"s":"a\tb\r\n\"c\",\\N\\ ü😀","bin":"AP9c",` +
			`"at":"2026-01-31T06:00:00.000001Z","local":"2026-01-31T08:00:00.5","ints":[1,null,3],"texts":["","NULL",null,"a,\"b\"\\{\n}"],"m":"odd \"one\""}`,
	})
}

func TestRowsOfOneColumn(t *testing.T) {
	w := newWorld(t)
	w.sql(`create table t (s text); insert into t values (U&'\FEFF'), (null), (''), ('\N'), (E'\b\f\x0b\\\n\\n\\\\'), (' a '), (repeat('x', 5000000)), ('\.'), (E'\n'), (null), ('#'), ('"')`)
	w.run(`load jdbc.´db.t´ as t; save t as jdbc.´db.u´; select * from t where false as none; save none as jdbc.´db.none´`)
	w.Want(w.sql("select md5(s), s is null from u"), w.sql("select md5(s), s is null from t"))
	w.Want(w.run(`load jdbc.´db.none´ as t; select count(*) as n from t as out`), []string{`{"n":0}`})
}

func TestDirectQuery(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t as select generate_series(1, 3) as n")
	direct := func(query, options string) string {
		return "load jdbc.´db.x´ where directQuery='''" + query + "''' " + options + " as q;"
	}
	for query, want := range map[string]string{
		"select sum(n) as total from t;\n":                       `{"total":6}`,
		"select max(n) as n from t -- the last":                  `{"n":3}`,
		"select 1 / 3.0 as third":                                `{"third":0.33333333333333333333}`,
		"select 1e30 + 0.5 as large":                             `{"large":1000000000000000000000000000000.5000000}`,
		"select array[0.5, 1e-19] as few, 1.5::numeric as usual": `{"few":[0.5000000000000000000,0.0000000000000000001],"usual":1.500000000000000000}`,
	} {
		w.Want(w.run(direct(query, "")), []string{want})
	}
	w.Want(w.run(direct(`select 1 as skipped, 'NaN'::numeric as "X", '{"a":[1]}'::jsonb as j, 2.0 as n`, `and schema="n int, x double, j struct<a:array<int>>"`)),
		[]string{`{"n":2,"x":"NaN","j":{"a":[1]}}`})

	w.fails(direct("select 1.5 as n", `and schema="n int"`), "column n holds 1.5", "does not fit int")
	w.fails(direct("select 1e38 + 0.5 as n", ""), "column n holds", "schema=")
	w.fails(direct("select 'NaN'::numeric(5,2) as n", ""), "column n holds NaN")
	w.fails(direct("select '{{a}}'::text[] as a", ""), "several dimensions")
	w.fails(direct("select n from t", `and schema="m int"`), "no column m", "did you mean n")
	w.fails(direct("select n, n from t", ""), "two columns are called n")
	w.fails(direct("select 1; delete from t", ""), "multiple commands")
	w.fails(direct("delete from t", ""), "must be a select")
	w.fails(direct("select nextval('s')", ""), "does not exist")
	w.sql("create sequence s")
	w.fails(direct("select nextval('s')", ""), "read-only")
	w.fails(direct("select pg_sleep(60)", `and queryTimeout="50 milliseconds"`), "queryTimeout")
	w.fails("load jdbc.´db.missing´ as t;", "flow.byzer:2:", `"missing" does not exist`)
}

func TestLookupTableIsRefreshed(t *testing.T) {
	w := newWorld(t)
	w.sql("create table shops (n int, name text); insert into shops values (1, 'old')")
	w.Publish("in", `{"n":1}`)
	w.Start(w.script(`load jetstream.´in´ as t; load jdbc.´db.shops´ where refresh="1 millisecond" as shops;
		select name from t join shops using (n) as named; save append named as jetstream.´out´;`))
	w.Await("out", 1)
	w.sql("update shops set name = 'new'")
	w.Publish("in", `{"n":1}`)
	w.Want(w.Await("out", 2), []string{`{"name":"old"}`, `{"name":"new"}`})
}

func TestPasswordsAreNeverShown(t *testing.T) {
	w := newWorld(t)
	host := fmt.Sprintf("127.0.0.1:%d", w.server.Port)
	load := func(options string) string {
		return "load jdbc.`t` where directQuery='select 1 as n' and\n" + options + "\nas t;"
	}
	for _, url := range []string{
		"postgres://tester:s3cr%2Fet%40%23%3F@" + host + "/postgres",
		"jdbc:postgresql://" + host + "/postgres?user=tester&password=s3cr%2Fet%40%23%3F&reWriteBatchedInserts=true&ssl=false",
	} {
		w.Want(w.Once(load(`url="`+url+`"`)), []string{`{"n":1}`})
	}
	for options, want := range map[string]string{
		`url="postgres://tester:${env.TEST_PASSWORD}@` + host + `/postgres"`:                      "not of the form",
		`url="mysql://tester:${env.TEST_PASSWORD}@` + host + `/postgres"`:                         "PostgreSQL only",
		`url="` + w.url() + `?sslmode=always" and password="${env.TEST_PASSWORD}"`:                "sslmode",
		`url="` + w.url() + `" and user="tester" and password="${env.TEST_PASSWORD}, but not it"`: "authentication failed",
	} {
		_, err := w.Try(load(options))
		if w.WantError(err, want); strings.Contains(err.Error()+w.Log(), "s3cr") {
			t.Errorf("the password is shown: %v", err)
		}
	}
}

func TestATableOfChangesLoadsAsTheRowsThatAreLeft(t *testing.T) {
	w := newWorld(t)
	w.sql("create table log (id int, v int, _op text); insert into log values (1, 2, null), (2, 1, 'insert'), (1, 1, 'delete'), (2, 2, 'delete')")
	w.Want(w.run(`load jdbc.´db.log´ where keyCol="id" and versionCol="v" as t;`), []string{`{"id":1,"v":2}`})
}
