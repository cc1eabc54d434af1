package sources_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

const (
	oldestProgram = "nats-server-2.10"
	installOldest = "go install github.com/nats-io/nats-server/v2@v2.10.27, and put it on the PATH as " + oldestProgram
)

// oldest is the oldest NATS that Tidemark works with, as a program of its own.
type oldest struct {
	*flowtest.World
	t       *testing.T
	command []string
	process *exec.Cmd
}

func startOldest(t *testing.T) *oldest {
	program, err := exec.LookPath(oldestProgram)
	if err != nil && os.Getenv("TIDEMARK_CI") == "1" {
		t.Fatal(installOldest)
	} else if err != nil {
		t.Skip(installOldest)
	}
	t.Parallel()
	port := fmt.Sprint(freeport.Port())
	o := &oldest{t: t, command: []string{program, "-js", "-a", "127.0.0.1", "-p", port, "-sd", t.TempDir()}}
	o.start()
	t.Cleanup(o.stop)
	var conn *bus.Conn
	flowtest.Eventually(t, "the server", func() bool {
		conn, err = bus.Connect(t.Context(), bus.Options{URL: "nats://127.0.0.1:" + port})
		return err == nil
	})
	t.Cleanup(func() { _ = conn.Close() })
	if version := conn.Core().ConnectedServerVersion(); !strings.HasPrefix(version, "2.10.") {
		t.Fatalf("%s is NATS %s", program, version)
	}
	o.World = flowtest.On(t, conn)
	return o
}

func (o *oldest) start() {
	o.process = exec.CommandContext(context.Background(), o.command[0], o.command[1:]...)
	if err := o.process.Start(); err != nil {
		o.t.Fatal(err)
	}
}

func (o *oldest) stop() {
	_ = o.process.Process.Signal(os.Interrupt)
	_ = o.process.Wait()
}

func (o *oldest) restart() {
	before := o.Conn.Core().ConnectedServerId()
	o.stop()
	o.start()
	o.Eventually("the restart", func() bool {
		id := o.Conn.Core().ConnectedServerId()
		return id != "" && id != before
	})
}

func TestAnUpdatedStreamIsNotTakenForANewOneOnTheOldestServer(t *testing.T) {
	o := startOldest(t)
	ctx, js := t.Context(), o.Conn.JetStream()
	configs := []jetstream.StreamConfig{{Name: "in", Subjects: []string{"in.>"}}, {Name: "out", Subjects: []string{"out"}}}
	for _, config := range configs {
		create(o.World, config)
	}
	flow := script(`load jetstream.'in.a,in.b' where schema="n bigint" as t; save append t as jetstream.'out';`)
	o.Publish("in.a", flowtest.Numbered(1, 2)...)
	o.Once(flow)
	for round, purge := range []bool{false, true} {
		before := must(js.Stream(ctx, "in"))
		if purge { // so that no message tells its age
			o.Check(before.Purge(ctx))
		}
		o.restart()
		for _, config := range configs {
			config.Description = fmt.Sprint("round ", round)
			must(js.UpdateStream(ctx, config))
		}
		o.restart()
		if must(js.Stream(ctx, "in")).CachedInfo().Created.Equal(before.CachedInfo().Created) {
			t.Fatal("the stream's time of creation has not drifted, so this tests nothing")
		}
		o.Publish("in.b", flowtest.Numbered(3+round, 3+round)...)
		o.Once(flow)
		o.Want(o.Read("out"), flowtest.Numbered(1, 3+round))
	}

	o.Check(js.DeleteStream(ctx, "in"))
	create(o.World, configs[0])
	o.Publish("in.a", flowtest.Numbered(1, 9)...)
	_, err := o.Try(flow)
	o.WantError(err, "recreated")
}

func TestWindowsOnTheOldestServer(t *testing.T) { windowsOverTwoBacklogs(startOldest(t).World) }

func TestBucketsAndLossesOnTheOldestServer(t *testing.T) {
	o := startOldest(t)
	create(o.World, jetstream.StreamConfig{Name: "in", Subjects: []string{"in.>"}, MaxMsgsPerSubject: 3})
	flow := script(`load jetstream.'in.a' where schema="n bigint" as t; save append t as kv.'seen' where keyCol="n" and create="true";`)
	for n := range 2 {
		o.Publish("in.b", flowtest.Numbered(1, 9)...)
		o.Publish("in.a", flowtest.Numbered(n, n)...)
		o.Once(flow)
	}
	o.Want(o.Once(script(`load kv.'seen' as seen; select n from seen order by n as output;`)), flowtest.Numbered(0, 1))
	o.Publish("in.a", flowtest.Numbered(2, 9)...)
	_, err := o.Try(flow)
	o.WantError(err, "may have lost")
	_, err = o.Try(script(`set flowName = "jobs"; load jetstream.'in.a' where schema="n bigint" and consumer="c" as t; save append t as kv.'seen' where keyCol="n";`))
	o.WantError(err, "needs NATS 2.14", "2.10.")
}
