// Package crash sends kill -9 to real processes. The test binary stands in for tidemark and for nats-server.
package crash

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
	"github.com/tidemark/tidemark/pkg/cli"
)

const roleVariable = "CRASH_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "tidemark":
		cli.Main()
	case "nats-server":
		port, _ := strconv.Atoi(os.Args[1])
		s := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: os.Args[2]}))
		s.Start()
		s.WaitForShutdown()
	default:
		os.Exit(m.Run())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// lab is a server in a process of its own, and a folder in which tidemark runs.
type lab struct {
	*flowtest.World
	t           *testing.T
	url, store  string
	port        int
	server      *process
	dice        *rand.Rand
	logMessages atomic.Int64
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	l := &lab{t: t, store: t.TempDir(), port: freeport.Port(), dice: rand.New(rand.NewPCG(1, 2))}
	l.url = fmt.Sprint("nats://127.0.0.1:", l.port)
	l.startServer()
	l.World = flowtest.On(t, l.connect())
	must(l.Conn.Core().Subscribe("tidemark.log.>", func(*nats.Msg) { l.logMessages.Add(1) }))
	return l
}

func (l *lab) connect() (conn *bus.Conn) {
	flowtest.Eventually(l.t, "the server", func() bool {
		conn, _ = bus.Connect(l.t.Context(), bus.Options{URL: l.url})
		return conn != nil
	})
	return conn
}

func (l *lab) startServer() {
	l.server = l.start("nats-server", l.store, strconv.Itoa(l.port), l.store)
}

func (l *lab) restartServer() {
	before := l.Conn.Core().Stats().Reconnects
	l.server.kill()
	l.startServer()
	l.Eventually("the server", func() bool { return l.Conn.Core().Stats().Reconnects > before && l.Conn.Core().IsConnected() })
}

func (l *lab) tidemark(arguments ...string) *process {
	return l.start("tidemark", l.Dir, append(arguments, "--nats", l.url)...)
}

// letWork returns in the thick of the commit protocol: after a random number of writes to the logs.
// It returns sooner if there is nothing left to do.
func (l *lab) letWork(p *process, finished func() bool) {
	l.t.Helper()
	goal := l.logMessages.Load() + int64(15+l.dice.IntN(60))
	l.Eventually("writes to the logs", func() bool {
		if p.hasExited() {
			l.t.Fatalf("tidemark has ended by itself:\n%s", p.output())
		}
		return l.logMessages.Load() >= goal || finished()
	})
}

func never() bool { return false }

type process struct {
	*exec.Cmd
	t      *testing.T
	log    string
	exited chan struct{}
}

func (l *lab) start(role, folder string, arguments ...string) *process {
	log := must(os.CreateTemp(l.store, "log"))
	p := &process{Cmd: exec.Command(must(os.Executable()), arguments...), t: l.t, log: log.Name(), exited: make(chan struct{})}
	p.Dir, p.Env, p.Stdout, p.Stderr = folder, append(os.Environ(), roleVariable+"="+role, "TMPDIR="+l.store), log, log
	if err := p.Start(); err != nil {
		l.t.Fatal(err)
	}
	go func() {
		_, _ = p.Wait(), log.Close()
		close(p.exited)
	}()
	l.t.Cleanup(func() {
		if !p.hasExited() && l.t.Failed() {
			l.t.Log(p.output())
		}
		p.kill()
	})
	return p
}

func (p *process) output() string { return string(must(os.ReadFile(p.log))) }

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.exited
}

func (p *process) terminate() {
	p.t.Helper()
	_ = p.Process.Signal(syscall.SIGTERM)
	p.exits(0)
}

// exits waits for the process to end with that code, and returns all that it wrote.
func (p *process) exits(code int) string {
	p.t.Helper()
	flowtest.Eventually(p.t, "the process to end", p.hasExited)
	if p.ProcessState.ExitCode() != code {
		p.t.Fatalf("%q: %s\n%s", p.Args[1:], p.ProcessState, p.output())
	}
	return p.output()
}
