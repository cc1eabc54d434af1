package scheduler_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// guarded is a world whose scripts read and write another server, which asks for a password.
type guarded struct {
	*flowtest.World
	t      *testing.T
	server *flowtest.Server
	far    *flowtest.World
}

func passwordConfig(password string) string {
	return "jetstream: true\nauthorization { users: [{user: admin, password: a}, {user: me, password: " + password + "}] }"
}

func newGuarded(t *testing.T) *guarded {
	g := &guarded{World: newWorld(t), t: t, server: flowtest.NewServer(t, passwordConfig("hunter2"))}
	g.far = connect(t, bus.Options{URL: g.server.ClientURL(), User: "admin", Password: "a"})
	g.far.Publish("in", `{"n":1}`)
	return g
}

func (g *guarded) connect(password string) string {
	return fmt.Sprintf(`set word = "%s"; connect nats where url="%s" and create="true" as far;`, password, strings.Replace(g.server.ClientURL(), "//", "//me:${word}@", 1))
}

func (g *guarded) copies(password, where string) string {
	return g.connect(password) + script(`load jetstream.'far:in' where schema="n int" as t; select n from t `+where+` as u; save append u as jetstream.'far:out';`)
}

// stores says whether any message of the flow's own server holds a text.
func (g *guarded) stores(text string) (found bool) {
	js := g.Conn.JetStream()
	for info := range js.ListStreams(g.t.Context()).Info() {
		stream := must(js.Stream(g.t.Context(), info.Config.Name))
		for sequence := info.State.FirstSeq; sequence <= info.State.LastSeq; sequence++ {
			if message, err := stream.GetMsg(g.t.Context(), sequence); err == nil && bytes.Contains(message.Data, []byte(text)) {
				found = true
			}
		}
	}
	return found
}

// rewrite changes the flow's record as another program could.
func (g *guarded) rewrite(field string, value any) {
	rewriteLast(g.t, g.Conn.FlowLog("flow"), func(fields map[string]any) { fields[field] = value })
}

func TestRunStoresNoPasswordAndTakesANewOne(t *testing.T) {
	g := newGuarded(t)
	g.Once(g.copies("hunter2", ""))
	if g.stores("hunter") {
		t.Fatal("the password is stored")
	}
	// Earlier versions stored it.
	if g.rewrite("plan", must(json.Marshal(g.Plan(g.copies("hunter2", ""))))); !g.stores("hunter2") {
		t.Fatal("a stored password is not found")
	}
	for i, where := range []string{"", "where n > 0"} {
		password := fmt.Sprint("hunter", 3+i)
		g.server.Reconfigure(passwordConfig(password))
		g.far.Publish("in", flowtest.Numbered(i+2, i+2)...)
		g.Once(g.copies(password, where))
		g.Want(g.far.Read("out"), flowtest.Numbered(1, i+2))
		if edited := strings.Contains(g.Log(), "has changed"); g.stores("hunter") || strings.Contains(g.Log(), "hunter") || edited != (where != "") {
			t.Errorf("the password is stored or logged, or counts as an edit:\n%s", g.Log())
		}
	}
}

func TestAServerCanBeEditedOutWithItsPassword(t *testing.T) {
	g := newGuarded(t)
	near := load + script(`save append events as jetstream.'out';`)
	g.Publish("in", `{"n":1}`)
	g.Once(g.connect("hunter2") + near + script(`save append events as jetstream.'far:copy' where name="copy";`))
	g.Publish("in", `{"n":2}`)
	g.Once(near)
	g.Want(g.Read("out"), flowtest.Numbered(1, 2))
}

func TestWorkersGetAPasswordOnlyFromSubmit(t *testing.T) {
	g := newGuarded(t)
	g.Once(g.copies("hunter2", ""))
	g.rewrite("submitted", true)
	stop := g.Work(anything)
	g.Eventually("advice", func() bool { return strings.Contains(g.Log(), "Run or submit the script") })
	stop()
	g.rewrite("submitted", false)

	if change := g.Submit(g.copies("hunter2", "")); change.Edit {
		t.Errorf("got %+v, want no edit", change)
	}
	g.Work(anything)
	g.far.Publish("in", `{"n":2}`)
	g.far.Await("out", 2)
	g.server.Reconfigure(passwordConfig("hunter3"))
	if change := must(g.Editor().Preview(t.Context(), g.Plan(g.copies("hunter3", "")), nil)); change.Fresh != nil || len(change.Kept) != 2 {
		t.Errorf("another password does not keep all state: %+v", change)
	}
}

// A stop stores the record again, from plans that have no passwords. The run must still know the edit for its own.
func TestAStopWhileARunsEditWaitsStoresNoPassword(t *testing.T) {
	g := newGuarded(t)
	g.Once(g.copies("hunter2", ""))
	proceed := make(chan struct{})
	release := sync.OnceFunc(func() { close(proceed) })
	defer release()
	run := g.Start(g.copies("hunter2", "where n > 0"), func(r *scheduler.Runner) {
		r.Faults.Crash = func(string, string) error { <-proceed; return nil }
	})
	g.Eventually("the edit to wait", func() bool { return record(t, g.World).Next != nil })
	stopped := make(chan error, 1)
	go func() { stopped <- flowstore.Stop(t.Context(), g.Conn, "flow") }()
	g.Eventually("the stop to be stored", func() bool { return record(t, g.World).Stop })
	if g.stores("hunter") {
		t.Error("the password is stored")
	}
	release()
	if err := <-stopped; !errors.Is(err, flowstore.ErrUnattended) { // its services may not have begun to answer
		g.Check(err)
	}
	g.Check(run.Wait())
	if stored := record(t, g.World); stored.Next != nil || !stored.Stop {
		t.Errorf("the edit has not taken over and stopped: %+v", stored)
	}
}
