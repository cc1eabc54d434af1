package scheduler_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

// connect makes a world on somebody's server, where the streams and the bucket of flowtest.EverySink exist.
func connect(t *testing.T, options bus.Options) *flowtest.World {
	w := flowtest.On(t, must(bus.Connect(t.Context(), options)))
	js := w.Conn.JetStream()
	for _, name := range []string{"in", "out", "receipts"} {
		must(js.CreateStream(t.Context(), jetstream.StreamConfig{
			Name: name, Replicas: options.Replicas, MaxBytes: options.StreamBytes, AllowAtomicPublish: name == "out",
		}))
	}
	must(js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "latest", Replicas: options.Replicas, MaxBytes: options.StreamBytes}))
	return w
}

func runEverySink(w *flowtest.World, between func()) {
	const size = 25
	w.Submit(flowtest.EverySink)
	w.Work(anything)
	for i := range 2 {
		w.Feed(i*size, (i+1)*size)
		if w.Await("out", (i+1)*size); i == 0 {
			between()
		}
	}
	w.Check(flowstore.Stop(context.Background(), w.Conn, "flow"))
	w.Want(w.Flaws(2, size), nil)
}

func TestThreeReplicasOutliveAServer(t *testing.T) {
	t.Parallel()
	servers := flowtest.NewCluster(t)
	w := connect(t, bus.Options{URL: servers[0].ClientURL(), Replicas: 3})
	runEverySink(w, func() {
		if replicas := streamOf(w, "tidemark.log.flow.events.>").CachedInfo().Config.Replicas; replicas != 3 {
			t.Errorf("a log has %d replicas", replicas)
		}
		servers[0].Shutdown()
		w.Eventually("new leaders", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), bus.LeaseRenewal)
			defer cancel()
			ledAnew := func(name string) bool {
				stream, err := w.Conn.JetStream().Stream(ctx, name)
				return err == nil && !slices.Contains([]string{"", "n0"}, stream.CachedInfo().Cluster.Leader)
			}
			_, err := w.Conn.JetStream().AccountInfo(ctx)
			return err == nil && ledAnew("in") && ledAnew("out")
		})
	})
}

func TestADomainBehindALeafNode(t *testing.T) {
	t.Parallel()
	port := freeport.Port()
	flowtest.NewServer(t, fmt.Sprintf("jetstream { domain: hub }\nleafnodes { listen: 127.0.0.1:%d }", port))
	leaf := flowtest.NewServer(t, fmt.Sprintf("jetstream { domain: edge }\nleafnodes { remotes: [{url: \"nats://127.0.0.1:%d\"}] }", port))
	options := bus.Options{URL: leaf.ClientURL(), Domain: "hub"}
	flowtest.Eventually(t, "the hub", func() bool {
		conn, err := bus.Connect(t.Context(), options)
		return err == nil && conn.Close() == nil
	})
	runEverySink(connect(t, options), func() {})
}

func account(limits string) string {
	return "jetstream: true\naccounts { A { jetstream { " + limits + " }, users: [{user: u}] } }\nno_auth_user: u"
}

func TestAnAccountThatDemandsSizes(t *testing.T) {
	t.Parallel()
	s := flowtest.NewServer(t, account("max_bytes_required: true, max_mem: 0, max_file: 100MB"))
	runEverySink(connect(t, bus.Options{URL: s.ClientURL(), StreamBytes: 1 << 20}), func() {})
}

// noisy turns each small message into 64 kB that do not compress, and passes them through two logs.
var noisy = load + script(`
select n, concat_ws('', transform(sequence(1, 2000), i -> md5(concat(n, '-', i)))) as noise from events as noisy;
run noisy as Hook.'' as hooked;
select n from hooked where length(noise) > 0 as slim;
run slim as Hook.'' as last;
save append last as jetstream.'out' where name="out";`)

func TestAFullQuotaPausesTheFlow(t *testing.T) {
	t.Parallel()
	w := connect(t, bus.Options{URL: flowtest.NewServer(t, account("max_file: 8MB")).ClientURL()})
	addHook(w, func(context.Context) error { return nil })
	js := w.Conn.JetStream()
	ballast := must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ballast"}))
	w.Submit(noisy)
	w.Work(anything)
	w.Publish("in", flowtest.Numbered(1, 2)...)
	w.Await("out", 2)
	for must(js.AccountInfo(t.Context())).Store < 7<<20 {
		must(js.Publish(t.Context(), "ballast", make([]byte, 100_000)))
	}
	w.Publish("in", "["+strings.Join(flowtest.Numbered(3, 40), ",")+"]")
	awaitService(w, "events", monitor.Restarting, "room on NATS")
	w.Eventually("the message", func() bool { return strings.Contains(w.Log(), "NATS has no room") })
	w.Check(ballast.Purge(t.Context()))
	w.Want(w.Await("out", 40), flowtest.Numbered(1, 40))
}

func TestTooFewStreamsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	w := connect(t, bus.Options{URL: flowtest.NewServer(t, account("max_streams: 8")).ClientURL()})
	w.Fails(flowtest.EverySink, "maximum number of streams", "raise the limits")
	w.Publish("in", `{"n":1}`)
	w.Once(copyAll)
	w.Want(w.Read("out"), flowtest.Numbered(1, 1))
}

// The permissions are those in the manual: none may be missing, and none may go unused.
func TestTheLeastPermissions(t *testing.T) {
	t.Parallel()
	manual := string(must(os.ReadFile("../../../docs/operations.md")))
	permissions := regexp.MustCompile("(?s)\n(permissions \\{.*?)```").FindStringSubmatch(manual)[1]
	permissions = strings.NewReplacer("revenue.minute", "out").Replace(permissions)
	s := flowtest.NewServer(t, "jetstream: true\nauthorization { users: [{user: admin, password: a}, {user: worker, password: w\n"+permissions+"}] }")
	admin := connect(t, bus.Options{URL: s.ClientURL(), User: "admin", Password: "a"})
	refusals := zerolog.New(zerolog.NewTestWriter(t)).Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { t.Fail() }))
	w := flowtest.On(t, must(bus.Connect(t.Context(), bus.Options{URL: s.ClientURL(), User: "worker", Password: "w", Log: refusals})))
	version := func(columns string) string {
		return load + script(`run events as AddWaterMark.'' where by="n" as marked; select `+columns+` from marked as kept; save append kept as jetstream.'out';`)
	}
	admin.Feed(0, 3)
	seen := make(chan *nats.Msg, 1<<16)
	must(admin.Conn.Core().ChanSubscribe(">", seen))
	asked := must(admin.Conn.Core().SubscribeSync("$JS.API.CONSUMER.INFO.>"))
	w.Check(admin.Conn.Core().Flush())

	w.Submit(version("n"))
	stop := w.Work(anything, flowtest.CrashAt(flowtest.Point{Service: "marked", Name: "files stored"}, 1))
	w.Await("out", 2)
	must(asked.NextMsg(flowtest.Patience)) // a source asks once it has been idle for a while
	w.Submit(version("n + 0 as n"))
	w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	must(flowstore.List(t.Context(), w.Conn))
	stop()
	w.Check(flowstore.Reset(t.Context(), w.Conn, "flow"))
	w.Check(admin.Conn.Core().Flush())

	used := map[string]bool{}
	for len(seen) > 0 {
		used[(<-seen).Subject] = true
	}
	for _, quoted := range regexp.MustCompile(`"(.*?)"`).FindAllStringSubmatch(permissions, -1) {
		needed := false
		for subject := range used {
			needed = needed || server.SubjectsCollide(quoted[1], subject)
		}
		if !needed {
			t.Errorf("nothing needs the permission for %s", quoted[1])
		}
	}
	w.Want(admin.Read("out"), flowtest.Numbered(1, 2))
}

func TestASourceStartsAgainWhenTheConnectionDrops(t *testing.T) {
	t.Parallel()
	w := connect(t, bus.Options{URL: flowtest.NewServer(t, "jetstream: true").ClientURL()})
	var recorder flowtest.Recorder
	w.Start(copyAll, recorder.Record()).Ready()
	w.Check(w.Conn.Core().ForceReconnect())
	w.Eventually("a second claim", func() bool { return recorder.Count(flowtest.Point{Service: "events", Name: "claimed"}) > 1 })
	w.Publish("in", `{"n":1}`)
	w.Want(w.Await("out", 1), flowtest.Numbered(1, 1))
}
