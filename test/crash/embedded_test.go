package crash

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

// machine is a lab whose server is the one that tidemark embeds, with its store on a disk of the test.
type machine struct {
	*lab
	folder, script string
	settings       []string
}

// newMachine runs the copying flow, whose files go to a folder.
func newMachine(t *testing.T, store *disk, folder string, settings ...string) (*machine, *process) {
	l := &lab{t: t, store: t.TempDir(), dice: rand.New(rand.NewPCG(1, 2))}
	address := freeport.Address()
	l.url = "nats://" + address
	m := &machine{lab: l, folder: folder, script: filepath.Join(l.store, "flow.byzer")}
	m.settings = append(settings, "--listen", address, "--data", filepath.Join(store.path, "data"))
	store.check(os.WriteFile(m.script, []byte(copyScript), 0o600))
	run := m.tidemark("run", m.script)
	l.World = flowtest.On(t, l.connect())
	l.Dir = folder
	must(l.Conn.Core().Subscribe("tidemark.log.>", func(*nats.Msg) { l.logMessages.Add(1) }))
	return m, run
}

func (m *machine) tidemark(arguments ...string) *process {
	return m.start("tidemark", m.folder, append(arguments, m.settings...)...)
}

// serve starts a command that embeds the server, and waits until the test's own connection has found that.
func (m *machine) serve(arguments ...string) *process {
	before := m.Conn.Core().Stats().Reconnects
	p := m.tidemark(arguments...)
	m.Eventually("the server", func() bool {
		if p.hasExited() {
			m.t.Fatalf("tidemark has ended by itself:\n%s", p.output())
		}
		return m.Conn.Core().Stats().Reconnects > before && m.Conn.Core().IsConnected()
	})
	return p
}

// publish has the command publish lines, which it sends in batches.
func (m *machine) publish(subject string, lines []string) {
	file := filepath.Join(m.store, "lines")
	m.Check(os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o600))
	m.tidemark("publish", subject, file).exits(0)
}

// finish lets the flow take all that was acknowledged, and checks every sink.
func (m *machine) finish(run *process, count int) {
	m.Await("out", count)
	m.Eventually("the run to start", func() bool { return m.Status().State == "running" })
	run.terminate()
	defer m.serve("worker").terminate()
	m.wantEveryRow(count)
}

func TestAPowerLossLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	// On one disk, the store's syncs would also commit what the sinks have forgotten to.
	store, files := newExt4(t), newExt4(t)
	m, run := newMachine(t, store, files.path)
	stop := m.produce()
	const rounds, lines = 6, 300
	for round := range rounds {
		// The longer rounds get as far as a file of each sink.
		for range 1 + round {
			m.letWork(run, never)
		}
		m.publish("bulk", flowtest.Numbered(round*lines+1, (round+1)*lines))
		run.kill()
		losePower(store, files)
		run = m.serve("run", m.script)
	}
	m.Want(m.Read("bulk"), flowtest.Numbered(1, rounds*lines))
	m.finish(run, stop())
}

// The control shows that the simulation drops what is not synced.
func TestAPowerLossLosesAcknowledgedLinesWithoutSyncing(t *testing.T) {
	t.Parallel()
	store := newExt4(t)
	m, run := newMachine(t, store, t.TempDir(), "--fsync", "interval")
	for attempt := range 5 { // anybody on this machine may call sync
		subject := fmt.Sprint("lines", attempt)
		m.publish(subject, flowtest.Numbered(1, 10))
		run.kill()
		losePower(store)
		if run = m.serve("worker"); len(m.Read(subject)) < 10 {
			return
		}
	}
	t.Error("nothing was lost")
}

func TestAFullDiskEndsTheProcessAndLosesNothing(t *testing.T) {
	t.Parallel()
	store, probes := newTmpfs(t, "64m"), freeport.Address()
	m, run := newMachine(t, store, t.TempDir(), "--http", probes)
	stop := m.produce()
	m.letWork(run, never)
	says := func(p *process, why string) {
		if t.Helper(); !strings.Contains(p.exits(1), why) {
			t.Fatalf("it does not say %q:\n%s", why, p.output())
		}
	}

	free := store.fill(0)
	m.Eventually("a failed write", func() bool { return strings.Contains(run.output(), "ritical write error") })
	if answer, err := http.Get("http://" + probes + "/healthz"); err == nil {
		if body, _ := io.ReadAll(answer.Body); answer.Body.Close() == nil && answer.StatusCode == http.StatusOK {
			t.Errorf("/healthz says %s", body)
		}
	}
	says(run, "no space left on device); make room")
	says(m.tidemark("run", m.script), "is full; make room")
	free()

	// A supervisor may start it again when there is hardly any room, which the server takes for its limit.
	free = store.fill(2 << 20)
	run = m.serve("worker")
	free()
	says(run, "there is more now")

	m.finish(m.serve("run", m.script), stop())
}
