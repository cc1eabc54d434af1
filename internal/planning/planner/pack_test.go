package planner_test

import (
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// wantServices compares the nodes of each service of a script's plan. A bar stands between two services.
func wantServices(t *testing.T, w *flowtest.World, script, want string) {
	t.Helper()
	var services []string
	for _, service := range w.Plan(script).Services {
		services = append(services, strings.Join(service.Nodes, " "))
	}
	if got := strings.Join(services, " | "); got != want {
		t.Errorf("%s\n got %s\nwant %s", script, got, want)
	}
}

func TestAWriterRoutesRowsToPartitions(t *testing.T) {
	w := world(t)
	const (
		count   = " select k, count(*) as n from u group by window(ts, '1 minute'), k as out;"
		alsoA   = " save append a as jetstream.`all`;"
		routing = "out_keys out_part1_rows out_part2_rows"
		rest    = "out_part1 | out_part2 | out_gathered out | save_out"
	)
	for script, want := range map[string]string{
		"select * from a where n > 0 as u;" + count + save:                                        "a a_time " + routing + " | " + rest,
		"select * from a where n > 0 as u;" + alsoA + count + save:                                "a a_time " + routing + " | save_a | " + rest,
		"run a as Deduplicate.`` where by='n' as u;" + count + save:                               "a a_time | u " + routing + " | " + rest,
		"select 1 as n as one; select a.* from a join one using (n) as u;" + alsoA + count + save: "a a_time | save_a | " + routing + " | " + rest,
		"select a.n from a join b on a.k = b.k and a.ts = b.ts as out;" + save: "a a_time " + routing +
			" | b b_time out_keys#2 out_part1_rows#2 out_part2_rows#2 | " + rest,
	} {
		wantServices(t, w, "set parallelism = 2;"+loads+script, want)
	}
}

func TestWhichSavesRunInTheSerialService(t *testing.T) {
	w := world(t)
	const serial = "set schedule = 'serial';"
	const load = "load jetstream.`a` where schema='n int' as out;"
	for script, want := range map[string]string{
		load + save:          "out | save_out",
		serial + load + save: "out save_out",
		serial + load + save + "save append out as jetstream.`more` where name='more';":       "out | save_out | more",
		serial + "load nats.`live` where schema='n int' as t; select n from t as out;" + save: "t out | save_out",
		serial + "load stdin.`` where schema='n int' as out;" + save:                          "out | save_out",
		load + "process p(t) where schedule='serial' begin select n + 1 as n from t as u; save append u as jetstream.`out`; end;" +
			"run out as p.``;": "out | p/u p/save_u",
	} {
		wantServices(t, w, script, want)
	}
}
