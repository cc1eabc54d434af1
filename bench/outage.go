package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

func init() {
	register(group{name: "outage", about: "how long a flow stands idle once NATS has restarted, or has new leaders", prepare: func(*lab) []job {
		return []job{
			outage{name: "restart/own", servers: 1, signal: syscall.SIGKILL}.job(),
			outage{name: "restart/url", servers: 1, signal: syscall.SIGKILL, byURL: true}.job(),
			outage{name: "leader/killed", servers: 3, signal: syscall.SIGKILL}.job(),
			outage{name: "leader/terminated", servers: 3, signal: syscall.SIGTERM}.job(),
		}
	}})
}

// outageScript takes the prefix of its paths.
const outageScript = "load jetstream.`%sin` where schema=\"n bigint\" as events; select 'last' as k, n from events as keyed;" +
	"save append events as jetstream.`%[1]sout`; save append keyed as kv.`%[1]slatest` where keyCol=\"k\";"

// outage ends the leader of a worker's output stream under load. A lone server is started again.
type outage struct {
	name    string
	servers int
	signal  syscall.Signal
	// byURL keeps the flow's logs on another server, which stays up.
	byURL bool
}

// job measures the time from when NATS can serve every stream until a row sent then is in both sinks.
func (o outage) job() job {
	return job{name: o.name, count: 1, unit: "outages", run: func(t *trial) {
		c := t.newCluster(o.servers)
		script, flags := fmt.Sprintf(outageScript, ""), []string{"--nats", strings.Join(c.urls, ","), "--replicas", fmt.Sprint(o.servers)}
		if o.byURL {
			script, flags = fmt.Sprintf("connect nats where url=%q as far;", c.urls[0])+fmt.Sprintf(outageScript, "far:"), nil
		}
		quietly(t.tidemark("submit", script, flags...))
		t.while(t.worker(flags...), func() {
			c.roundTrip()
			stopLoad := c.load()
			defer stopLoad()
			time.Sleep(500 * time.Millisecond)
			ended := time.Now()
			c.endLeader(o.signal)
			t.await("NATS to be back", time.Minute, c.isServing)
			back := time.Now()
			stopLoad()
			c.roundTrip()
			t.figure("NATS is away for %.1f s", back.Sub(ended).Seconds())
			t.figure("the flow for %.2f s more", time.Since(back).Seconds())
			fmt.Fprintf(os.Stderr, "outage/%s: idle for %s\n", o.name, time.Since(back).Round(time.Millisecond)) // the table has only the median
			check(c.checkOutput())
		})
	}}
}

// cluster is NATS servers of a job's own, with the streams of outageScript.
type cluster struct {
	*trial
	urls    []string
	servers []*exec.Cmd
	js      jetstream.JetStream
	// dead is the name of the server that has gone for good.
	dead string
}

func (t *trial) newCluster(size int) *cluster {
	c := &cluster{trial: t}
	var routes []string
	for range size {
		routes = append(routes, "nats://"+freeport.Address())
	}
	for i, route := range routes {
		name := fmt.Sprint("n", i)
		server, url := t.server(filepath.Join(t.dir, name))
		if size > 1 {
			server.Args = append(server.Args, "--name", name, "--cluster_name", "bench", "--cluster", route, "--routes", strings.Join(routes, ","))
		}
		t.background(server)
		c.servers, c.urls = append(c.servers, server), append(c.urls, url)
	}
	conn := must(nats.Connect(strings.Join(c.urls, ","), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1),
		nats.ReconnectWait(10*time.Millisecond), nats.ReconnectJitter(0, 0), nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
	t.atEnd(conn.Close)
	c.js = must(jetstream.New(conn, jetstream.WithDefaultTimeout(250*time.Millisecond)))
	var err error
	waited := poll(t.ctx, "the streams", time.Minute, nil, func() bool {
		ctx, cancel := context.WithTimeout(t.ctx, 3*time.Second)
		defer cancel()
		_, in := c.js.CreateStream(ctx, jetstream.StreamConfig{Name: "in", Replicas: size})
		_, out := c.js.CreateStream(ctx, jetstream.StreamConfig{Name: "out", Replicas: size, AllowAtomicPublish: size > 1})
		_, bucket := c.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "latest", Replicas: size})
		err = errors.Join(in, out, bucket)
		return err == nil
	})
	check(waited, err)
	return c
}

// load sends a thousand rows a second until stop is called. Those that NATS misses are not sent again.
func (c *cluster) load() (stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	var sender sync.WaitGroup
	sender.Go(func() {
		for tick := time.Tick(time.Millisecond); ctx.Err() == nil; <-tick {
			_ = c.js.Conn().Publish("in", []byte(`{"n":0}`))
		}
	})
	return func() { cancel(); sender.Wait() }
}

func (c *cluster) endLeader(signal syscall.Signal) {
	leader := 0
	if len(c.servers) > 1 {
		c.await("the leader's name", time.Minute, func() bool {
			if stream, err := c.js.Stream(c.ctx, "out"); err == nil {
				c.dead = stream.CachedInfo().Cluster.Leader
			}
			return c.dead != ""
		})
		leader = slices.IndexFunc(c.servers, func(s *exec.Cmd) bool { return slices.Contains(s.Args, c.dead) })
	}
	old := c.servers[leader]
	check(old.Process.Signal(signal))
	_ = old.Wait() // it reports the signal
	if c.dead == "" {
		c.background(c.command(old.Path, old.Args[1:]...))
	}
}

// isServing says whether JetStream has a leader to list the streams, and each stream one of its own.
func (c *cluster) isServing() bool {
	names := c.js.StreamNames(c.ctx)
	serving := true
	for name := range names.Name() {
		if serving {
			stream, err := c.js.Stream(c.ctx, name)
			serving = err == nil && (c.dead == "" || !slices.Contains([]string{"", c.dead}, stream.CachedInfo().Cluster.Leader))
		}
	}
	return serving && names.Err() == nil
}

// roundTrip sends a row that has not been sent before, and waits until both sinks have it.
func (c *cluster) roundTrip() {
	field := fmt.Sprintf(`"n":%d}`, time.Now().UnixMicro())
	endsWithIt := func(name, subject string) bool {
		stream, err := c.js.Stream(c.ctx, name)
		if err != nil {
			return false
		}
		last, err := stream.GetLastMsgForSubject(c.ctx, subject)
		return err == nil && strings.HasSuffix(string(last.Data), field)
	}
	c.await("the row to be stored", time.Minute, func() bool {
		_, err := c.js.Publish(c.ctx, "in", []byte("{"+field), jetstream.WithMsgID(field))
		return err == nil
	})
	c.await("the row in both sinks", 2*time.Minute, func() bool {
		return endsWithIt("out", "out") && endsWithIt("KV_latest", "$KV.latest.last")
	})
}

func (c *cluster) checkOutput() error {
	ctx, cancel := context.WithTimeout(c.ctx, time.Minute)
	defer cancel()
	in := must(c.js.Stream(ctx, "in"))
	return (&lab{ctx: ctx, js: c.js}).checkStored("out", int(in.CachedInfo().State.Msgs))
}
