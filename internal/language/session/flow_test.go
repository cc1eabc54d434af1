package session_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/testkit/sessiontest"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files"
)

// handedOver notes each flow: its part, its name, each save's path and trigger, and whether the folder "now" exists yet.
type handedOver struct {
	session.Flows
	notes []string
	last  *catalog.Flow
}

func (h *handedOver) Run(_ context.Context, flow *catalog.Flow, _ *catalog.Compiler) error {
	note := fmt.Sprint(flow.Part, " ", flow.Name, ":")
	for _, save := range flow.Saves {
		if note += " " + save.Spec.Name + "." + save.Node.Path; save.Trigger != nil {
			note += "<" + save.Trigger.Name + save.Trigger.Node.Path
		}
	}
	if _, err := os.Stat("now"); err == nil {
		note += " after now"
	}
	h.notes, h.last = append(h.notes, note), flow
	return nil
}

func startWithFlows(t *testing.T) (*sessiontest.Session, *handedOver) {
	t.Helper()
	flows := &handedOver{}
	registry := append(files.Specs(), &operator.Spec{Verb: operator.Run, Name: "Mark"}, &operator.Spec{Verb: operator.Run, Name: "WaitFor"},
		&operator.Spec{Verb: operator.Load, Name: "trigger", PathKind: operator.TriggerPath})
	s := sessiontest.New(t, session.Config{Registry: registry, Flows: flows})
	s.Output("select 1 as n as t; run t as Mark.`` as m; load stdin.`` as live; !emptyTable")
	return s, flows
}

func TestWhenFlowsStart(t *testing.T) {
	for _, test := range []struct{ name, script, want string }{
		{"together at the end", "save m as json.`a`; select * from m as u; save live as json.`b`; select * from u as out",
			"0 s: json.a json.b console."},
		{"bounded ones before other work", "set streamName='x'; save m as json.`a`; save live as json.`b`; save t as json.`now`",
			"1 x: json.a; 0 x: json.b after now"},
		{"a condition on variables is no work", "save m as json.`a`; !if '1 == 1'; save m as json.`b`; !fi", "0 s: json.a json.b"},
		{"before their files are read", "save m as json.`a`; load json.`a/*` as a; run a as Mark.`` as out", "1 s: json.a; 0 s: console."},
		{"a load that rejects", "load json.`in` where onError='reject' as a; save a as json.`b`", "0 s: json.b"},
		{"a trigger that has fired", "save t as json.`a` where name='a'; save t as json.`b` where trigger='A'", ""},
		{"a trigger that comes later", "save m as json.`a` where trigger='z'; save t as json.`now`; save m as json.`b` where name='z'",
			"0 s: json.a<zb json.b after now"},
		{"a trigger from the caller", "process p(x) begin save x as json.`a` where trigger='z'; end; run m as p.``; save m as json.`b` where name='z'",
			"0 s: json.a<zb json.b"},
		{"the trigger of a stream", "load trigger.`live` as fired; save fired as json.`a`; save t as json.`now`", "0 s: json.a after now"},
		{"a cycle", "save m as json.`a` where name='a' and trigger='b'; save m as json.`b` where name='b' and trigger='a'; save t as json.`now`",
			"1 s: json.a<bb json.b<aa"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s, flows := startWithFlows(t)
			s.Output(test.script)
			if got := strings.Join(flows.notes, "; "); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestWhatAFlowCannotDo(t *testing.T) {
	s, flows := startWithFlows(t)
	s.Fails("save m as json.`a` where name='store';\nsave m as json.`b` where trigger='stor'", "s.byzer:2:26:", "did you mean store")
	s.Fails("set n = `select * from live` where type='sql'", "never ends")
	s.Fails("!cache live", "never ends")
	if flows.notes != nil {
		t.Errorf("ran %v", flows.notes)
	}
}

func TestOptionsOfTheStatement(t *testing.T) {
	s, flows := startWithFlows(t)
	s.Output("set parallelism=3; process p(x) where schedule='serial' begin select * from x as y; end;" +
		"load stdin.`` where onError='FAIL' as a; register WaterMarkInPlace.`a` as _ where eventTimeCol='ts' and delayThreshold='5';" +
		"run a as p.`` where trigger='m' as b; save b as console.`` where mode='Update' and checkpointLocation='x' and name='out'")
	save := flows.last.Saves[0]
	called := save.Inputs[0]
	wait := called.Inputs[0]
	timed := wait.Inputs[0]
	got := []string{
		fmt.Sprint(flows.last.Parallelism, " ", save.Name, save.Node.Options), fmt.Sprint(called.Process.Call, called.Process.Serial, called.Process.Result == called),
		wait.Spec.Name + " " + wait.Trigger.Name, fmt.Sprint(*timed.Time), fmt.Sprint(timed.Inputs[0].OnError, timed.Inputs[0].Node.Options),
	}
	if want := []string{"3 outmap[mode:update]", "btrue true", "WaitFor m", "{ts 5s 1h0m0s 0s 0s}", "failmap[]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
