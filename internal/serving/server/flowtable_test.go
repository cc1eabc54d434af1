package server_test

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

// threeUsers grants carol one flow of bob's, and one without an owner.
const threeUsers = "users: {alice: {token: alice-token}, bob: {token: bob-token}, carol: {token: carol-token, flows: ['@bob/stock', shared]}}\n"

// stockFlow keeps the messages of USER.in as a changing table of that name.
func stockFlow(user, flow, table string) string {
	return fmt.Sprintf(`set flowName = "%[2]s"; load jetstream.´%[1]s.in´ where schema="item string, n int" and keyCol="item" as %[3]s;
save append %[3]s as kv.´%[1]s_%[2]s´ where keyCol="item";`, user, flow, table)
}

// gives runs a script until its answer is the one wanted.
func (c client) gives(script, want string) {
	c.t.Helper()
	var got answer
	defer func() { c.t.Helper(); got.is(want) }()
	eventually(c.t, want, func() bool { got = c.run(script); return got.body == want })
}

func TestFlowTablesGoWithTheFlow(t *testing.T) {
	t.Parallel()
	s := serve(t, threeUsers)
	alice, bob, carol := s.as("alice"), s.as("bob"), s.as("carol")
	const bobs = `[{"item":"` + secret + `","n":1}]`
	bob.run(stockFlow("bob", "stock", "shelf")).is(`[]`)
	s.command(`{"item": "`+secret+`", "n": 1}`+"\n"+secret, "publish", "bob.in")
	bob.gives("load flow.´stock.shelf´ as t;", bobs)
	bob.run("load flow.´stock.none´ as t;").has(500, "there are: shelf")
	carol.run("load flow.´@bob/stock.shelf´ as t;").is(bobs)
	carol.do("GET", "/api/flow", "name", "@bob/stock").has(200, `"tables":["shelf"]`).lacks("mayRetry")
	carol.do("GET", "/api/flow/table", "name", "@bob/stock", "table", "shelf").has(200, `"rows":[["`+secret+`","1"]]`)

	lookup := func(user, path string) string {
		return fmt.Sprintf(`set flowName = "look"; load flow.´%s´ as known; load jetstream.´%s.asks´ where schema="n int" as asks;
select item from asks join known using (n) as found; save append found as jetstream.´%[2]s.found´;`, path, user)
	}
	// A flow that is another's must get the very answer of one that is not there.
	for _, script := range []string{"load flow.´§.shelf´ as t;", "load flow.´§.none´ as t;", "load flow.´../§.shelf´ as t;", lookup("alice", "§.shelf")} {
		there := alice.run(strings.ReplaceAll(script, "§", "@bob/stock")).has(500, "you have no flow").lacks(secret, "there are")
		missing := alice.run(strings.ReplaceAll(script, "§", "@bob/stick")).lacks("stock")
		if strings.ReplaceAll(missing.body, "stick", "stock") != there.body {
			t.Errorf("the answers differ:\n%s\n%s", there.body, missing.body)
		}
	}
	alice.run("load flow.´stock.shelf´ as t;").has(500, "you have no flow stock").lacks("bob")
	alice.do("GET", "/api/flow/table", "name", "@alice/none", "table", "shelf").has(200, "you have no flow").lacks("bob")

	// A rebuild rejects the bad message once more, under a name of its own.
	bob.run(stockFlow("bob", "stock", "shelf"), "rebuild", "true").is(`[]`)
	rebuilds := s.printed(`see: tidemark rejected (@bob/stock~rebuild-\w+)`)
	subject := "tidemark.rejected." + strings.ReplaceAll(url.QueryEscape(rebuilds), "~", "%7E")
	load := func(subject string) string { return `load jetstream.´` + subject + `´ where bounded="true" as t;` }
	eventually(t, "the rebuild's reject", func() bool { return strings.Contains(bob.run(load(subject)).body, secret) })
	for _, subject := range []string{subject, regexp.MustCompile(`\w+$`).ReplaceAllString(subject, "none")} {
		alice.run(load(subject)).has(500, "not yours").lacks(secret)
	}
	alice.do("GET", "/api/flow/rejects", "name", rebuilds).has(404, "no flow")

	// The console means the flow that it shows, where load flow prefers one's own.
	s.command("", "submit", s.write("shared.byzer", quoted(stockFlow("bob", "shared", "shelf"))))
	carol.run(stockFlow("carol", "shared", "mine")).is(`[]`)
	carol.run("load flow.´shared.mine´ as t;").is(`[]`)
	carol.do("GET", "/api/flow/table", "name", "shared", "table", "shelf").has(200, `"columns"`).lacks("error")
	for _, name := range []string{"shared", "@bob/stock"} {
		carol.do("POST", "/api/flow/retry", "name", name).has(403, "owner")
	}

	// A submitted flow reads its lookup with the grants that its owner has at each start.
	carol.run(lookup("carol", "@bob/stock.shelf")).is(`[]`)
	s.command(`{"n": 1}`, "publish", "carol.asks")
	carol.run(`load jetstream.´carol.found´ where schema="item string" as t;`, "outputSize", "1", "timeout", "50000").has(200, secret)
	s.stop()
	s = serveIn(t, s.folder, strings.Replace(threeUsers, "'@bob/stock', ", "", 1))
	s.command(`{"n": 1}`, "publish", "carol.asks")
	s.as("carol").until("you have no flow @bob/stock", "/api/flow", "name", "@carol/look")
}

func TestATableThatLooksItselfUp(t *testing.T) {
	t.Parallel()
	s := serve(t, twoUsers)
	alice := s.as("alice")
	joined := func(lookup string) string {
		return stockFlow("alice", "stock", "shelf") + lookup + `select s.item, s.n from shelf s left join old o on o.item = s.item as joined;
save append joined as kv.´alice_joined´ where keyCol="item";`
	}
	alice.run(joined("select 'a' as item, 1 as n as old;")).is(`[]`)
	s.command(`{"item": "a", "n": 1}`, "publish", "alice.in")
	alice.gives("load flow.´stock.joined´ as t;", `[{"item":"a","n":1}]`)
	alice.run(joined("load flow.´stock.joined´ as old;")).is(`[]`)
	alice.settles("@alice/stock")
	alice.run("load flow.´stock.joined´ as t;").has(500, "looked up in a circle")
}
