package transform_test

import (
	"testing"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/testkit/sessiontest"
	"github.com/tidemark/tidemark/services/transform"
)

func start(t *testing.T) *sessiontest.Session {
	t.Helper()
	return sessiontest.New(t, session.Config{Registry: transform.Specs()})
}

func TestJSONExpand(t *testing.T) {
	s := start(t)
	s.Output(`select * from (values ('{"z": 1, "a.b/c": {"d": [1]}}', 1), (null, 2), ('{"it\'s": null, "z": "x"}', 3), ('', 4)) v(doc, id) as t`)
	s.Prints("run t as JsonExpandExt.`` where inputCol='DOC' as wide",
		`{"id":1,"a.b/c":"{\"d\":[1]}","it's":null,"z":"1"}`, `{"id":2,"a.b/c":null,"it's":null,"z":null}`,
		`{"id":3,"a.b/c":null,"it's":null,"z":"x"}`, `{"id":4,"a.b/c":null,"it's":null,"z":null}`)
	s.Prints("run t as JsonExpandExt.`` where inputCol='doc' and keys='a.b/c' as one; run one as JsonExpandExt.`` where inputCol='a.b/c' as two;"+
		"select * from two where id = 1 as out", `{"id":1,"d":"[1]"}`)
	s.Prints(`select '{"n": 1, "m": [2.5]}' as doc as t;`+"run t as JsonExpandExt.`` where inputCol='doc' and structColumn='true'", `{"doc":{"n":1,"m":[2.5]}}`)

	expand := " as doc, 1 as id as t; run t as JsonExpandExt.`` where inputCol='doc'"
	s.Fails(`select '{"a": '`+expand, "no JSON object", `{"a":`)
	s.Fails(`select '{"ID": 2}'`+expand, `"ID"`, "keys=")
	s.Fails(`select '{}'`+expand, "no keys")
	s.Fails("run t as JsonExpandExt.`` where inputCol='dok'", "s.byzer:1:33:", "did you mean doc")
}

func TestRateSampler(t *testing.T) {
	s := start(t)
	s.Output("select id, case when id < 10 then 1 else 0 end as label from range(110) r(id) as t; train t as RateSampler.`` where sampleRate='0.7,0.3' as dealt")
	s.Prints("select label, __split__, count(*) as n from dealt group by all order by all as out",
		`{"label":0,"__split__":0,"n":70}`, `{"label":0,"__split__":1,"n":30}`, `{"label":1,"__split__":0,"n":7}`, `{"label":1,"__split__":1,"n":3}`)
	s.Prints("select id from dealt limit 2 as out", `{"id":0}`, `{"id":1}`)

	const held = "select id from dealt where __split__ = 1 as out"
	first := s.Output(held)
	if again := s.Output(held); again != first {
		t.Error("the same rows were dealt otherwise the second time")
	}
	if other := s.Output("run t as RateSampler.`` where sampleRate='0.7,0.3' and seed='1' as dealt;" + held); other == first {
		t.Error("another seed dealt the same")
	}
	s.Fails("run t as RateSampler.`` where sampleRate='0.5,0.2'", "add up to 1")
}

func TestSyntaxAnalyze(t *testing.T) {
	s := start(t)
	s.Prints("run command as SyntaxAnalyzeExt.`` where sql='''with c as (select extract(year from d) from `first`)"+
		` select "from x" from c join second on true where 1 in (select 1 from FIRST) as out;'''`, `{"tableName":"first"}`, `{"tableName":"second"}`)
	s.Prints("run command as SyntaxAnalyzeExt.`` where sql='select 1'")
	s.Fails("run command as SyntaxAnalyzeExt.`` where sql='select from where'", "s.byzer:1:")
}

func TestRepartitionKeepsTheRows(t *testing.T) {
	start(t).Prints("select id from range(2) r(id) as t; run t as TableRepartition.`` where partitionNum='5' as u", `{"id":0}`, `{"id":1}`)
}
