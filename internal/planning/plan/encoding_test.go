package plan_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/planning/planner"
	"github.com/tidemark/tidemark/internal/running/launch"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// The sample has a script for each kind of state, with the plan that format 1 stored for it. Never write it again.
// finished matches a setting that spells the stored values once more.
var finished = regexp.MustCompile(`,"finished":\["([^"\\]|\\.|",")*"\]`)

func TestEachIdentityOfFormat1FitsItsScriptToday(t *testing.T) {
	w := flowtest.New(t)
	w.Publish("a")
	w.Publish("b")
	samples, err := os.ReadFile("testdata/format1.jsonl")
	w.Check(err)
	for line := range bytes.Lines(samples) {
		var sample struct {
			Script string
			Plan   json.RawMessage
		}
		w.Check(json.Unmarshal(line, &sample))
		stored, err := plan.Decode(sample.Plan)
		w.Check(err)
		today := planAfter(t, w, stored, sample.Script)
		succession, err := edit.Inherit(stored, today, w.Registry)
		if err != nil {
			t.Errorf("%s\n%v", sample.Script, err)
			continue
		}
		stateful := 0
		for _, node := range stored.Nodes {
			if node.StateIdentity.IsZero() {
				continue
			}
			heir := append(succession.Heirs(node), nil)[0]
			if stateful++; heir == nil || heir.ID != node.ID {
				t.Errorf("%s\n%s loses its state, which was for %s", sample.Script, node.ID, node.StateIdentity)
			} else if !bytes.Equal(node.Settings, finished.ReplaceAll(heir.Settings, nil)) && !strings.Contains(string(node.Settings), `"sql"`) {
				t.Errorf("%s\n%s stored its state by %s\nand would read it by %s", sample.Script, node.ID, node.Settings, heir.Settings)
			}
		}
		if want := bytes.Count(sample.Plan, []byte(`"keeps":`)); stateful != want || want == 0 {
			t.Errorf("%s\nhas %d identities, want %d", sample.Script, stateful, want)
		}

		encoded, err := stored.Encode()
		w.Check(err)
		again, err := plan.Decode(encoded)
		if w.Check(err); bytes.Contains(encoded, []byte(`"keeps"`)) || !edit.SameWork(stored, again) {
			t.Errorf("%s\nis not migrated once and for all: %s", sample.Script, encoded)
		}
		if other := strings.Replace(sample.Script, "% 16", "% 32", 1); other != sample.Script {
			if _, err := edit.Inherit(stored, planAfter(t, w, stored, other), w.Registry); err == nil {
				t.Error("an edit of a key that format 1 spelled otherwise is taken for none")
			}
		}
	}
}

func TestASentenceOfAUsersOperatorBecomesItsKind(t *testing.T) {
	p, err := plan.Decode([]byte(`{"nodes":[{"operator":"Number","keeps":"the keys shop string"}]}`))
	if err != nil || p.Nodes[0].StateIdentity.Kind != "the keys shop string" || p.Nodes[0].StateIdentity.Traits != nil {
		t.Fatal(p, err)
	}
}

func TestAPlanWithAnUnknownFieldIsRefused(t *testing.T) {
	for _, stored := range []string{`{"name":"f","retain":1}`, `{"nodes":[{"id":"t","retain":1}]}`, `{"nodes":[{"output":{"retain":1}}]}`} {
		if _, err := plan.Decode([]byte(stored)); err == nil || !strings.Contains(err.Error(), "retain") {
			t.Errorf("%s: %v", stored, err)
		}
	}
}

// successor plans a script's flow as an edit of a stored one.
type successor struct {
	launch.Flows
	stored, planned *plan.Plan
}

func (s *successor) Run(ctx context.Context, flow *catalog.Flow, compiler *catalog.Compiler) (err error) {
	s.planned, err = planner.Planner{Env: s.Env, Registry: s.Registry, Compiler: compiler}.Build(ctx, flow, s.stored)
	return err
}

func planAfter(t *testing.T, w *flowtest.World, stored *plan.Plan, script string) *plan.Plan {
	db, err := duck.Open(duck.Config{})
	w.Check(err)
	defer db.Close()
	env := db.Env()
	env.Connect = func(_ context.Context, kind string) (any, error) { return w.Conn, nil }
	s := &successor{Flows: launch.Flows{Env: env, Registry: w.Registry}, stored: stored}
	w.Check(session.New(session.Config{Env: env, Registry: w.Registry, Flows: s}).Run(t.Context(), "flow.byzer", script))
	return s.planned
}
