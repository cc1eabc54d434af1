package server_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// totalsFlow sums by a key. To edit that takes a rebuild.
func totalsFlow(load, key string) string {
	return fmt.Sprintf(`set flowName = "totals"; load %s as sales;
select %s as k, sum(n) as total from sales group by 1 as totals; save append totals as kv.´alice_totals´ where keyCol="k";`, load, key)
}

const readTotals = "load flow.´totals.totals´ as t; select string_agg(concat(k, '=', total), ' ' order by k) as v from t as sums;"

func totals(text string) string { return `[{"v":"` + text + `"}]` }

// settles waits until no edit or rebuild of a flow is left, and gives the flow as the console gets it.
func (c client) settles(name string) (flow answer) {
	c.t.Helper()
	eventually(c.t, "the takeover", func() bool {
		flow = c.do("GET", "/api/flow", "name", name)
		return !strings.Contains(flow.body, `"rebuild":`) && !strings.Contains(flow.body, "editPending")
	})
	return flow
}

func TestRebuildAndRetryOverHTTP(t *testing.T) {
	t.Parallel()
	s := serve(t, twoUsers)
	alice := s.as("alice")
	const sales, name = `jetstream.´alice.sales´ where schema="shop string, item string, n int"`, "@alice/totals"
	withLog := func(key string) string {
		return totalsFlow(sales, key) + "save append sales as jetstream.´alice.log´;"
	}
	const logged = `load jetstream.´alice.log´ where bounded="true" and schema="n bigint" as t; select count(*) as n from t as c;`
	alice.run(withLog("shop")).is(`[]`)
	s.command(`{"shop": "a", "item": "x", "n": 1}`+"\n"+`{"shop": "a", "item": "y", "n": 2}`, "publish", "alice.sales")
	alice.gives(readTotals, totals("a=3"))

	for want, parameters := range map[string][]string{
		"emitFrom and partial go with it": {"partial", "true"}, "true or false": {"rebuild", "please"},
		"emitFrom: soon: expected a time": {"rebuild", "true", "emitFrom", "soon"},
	} {
		alice.run(withLog("item"), parameters...).has(400, want)
		alice.do("POST", "/api/run", parameters...).has(400, want)
	}
	alice.run(withLog("item")).has(500, "as a rebuild (rebuild=true)").lacks("--rebuild", "reset")
	alice.do("POST", "/api/run", "sql", quoted(withLog("item"))).has(200, `"needs":"rebuild"`)
	alice.do("POST", "/api/run", "sql", quoted(withLog("item")), "rebuild", "true", "emitFrom", "1h").has(200, `"rebuild":true,"corrected":[`)
	alice.settles(name).lacks("editRefused")
	alice.gives(readTotals, totals("x=1 y=2"))
	alice.gives(logged, `[{"n":4}]`)
	alice.run(withLog("shop")).has(500, "rebuild=true") // the parameter has held for one script

	s.command(`{"shop": "a", "item": "x", "n": 3000000000}`+"\nnot JSON", "publish", "alice.sales")
	alice.until("not JSON", "/api/flow/rejects", "name", name)
	alice.run(strings.Replace(withLog("item"), "n int", "n bigint", 1)).is(`[]`)
	alice.settles(name).has(200, `"mayRetry":true`)
	retry := func(pairs ...string) answer {
		return alice.do("POST", "/api/flow/retry", append(pairs, "name", name)...)
	}
	retry("reason", "none").has(400, "one of [decode")
	retry("dryRun", "true").has(200, `"reason":"type","count":1`).has(200, `"reason":"decode","count":1`)
	retry("reason", "type").is(`[{"table":"sales","reason":"type","count":1}]`)
	retry("reason", "type").is(`[]`)
	alice.gives(readTotals, totals("x=3000000001 y=2"))

	// A retry trusts the rejects, so no script may write one.
	const rejects = "´tidemark.rejected.%40alice%2Ftotals´"
	for _, format := range []string{"jetstream.", "nats."} {
		alice.run("save append command as "+format+rejects+";").has(500, "cannot publish")
	}
}

func TestARebuildStaysInTheSandbox(t *testing.T) {
	t.Parallel()
	s := serve(t, twoUsers)
	alice := s.as("alice")
	const sales, name = `csv.´/inbox´ where watch="true" and settle="0" and schema="shop string, item string, n int"`, "@alice/totals"
	first, outside := s.write("users/alice/inbox/1.csv", "a,x,1\n"), s.write("users/bob/1.csv", "a,"+secret+",1\n")
	s.write("users/alice/inbox/2.csv", "a,y,2\n")
	alice.run(totalsFlow(sales, "shop")).is(`[]`)
	alice.gives(readTotals, totals("a=3"))
	alice.run(totalsFlow(`jetstream.´bob.sales´ where schema="item string, n int"`, "item"), "rebuild", "true").has(500, "not yours")

	// Only the sandbox leads from /inbox to her files, so these totals are those of a rebuild inside it.
	alice.run(totalsFlow(sales, "item"), "rebuild", "true").is(`[]`)
	alice.gives(readTotals, totals("x=1 y=2"))

	must(t, os.Remove(first))
	alice.run(totalsFlow(sales, "shop"), "rebuild", "true").is(`[]`)
	alice.settles(name).has(200, `"needs":"partial"`).has(200, "the first of them /inbox/1.csv").has(200, "partial=true").lacks(s.folder, "--partial")
	alice.run(totalsFlow(sales, "shop"), "rebuild", "true", "partial", "true").is(`[]`)
	alice.gives(readTotals, totals("a=2"))

	alice.do("POST", "/api/flow/stop", "name", name).is("")
	must(t, os.Symlink(outside, first))
	alice.run(totalsFlow(sales, "item"), "rebuild", "true", "partial", "true").has(500, "leads outside your folder").lacks(secret)
}
