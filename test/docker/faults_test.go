package docker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// A fault does its harm and says what that was. It returns what mends it, or nil.
type fault func(*chaos) (what string, mend []string)

// A round is a killed worker, a paused one and a large fault, all at once: one after another they would take too long.
type round struct {
	large fault
	// A rebuild starts, or is waited for, before the faults.
	startsRebuild, endsRebuild bool
}

var leaderFaults = []fault{killLeader, restartLeader, cutOffLeader}

const faultsInRound, roundsInCycle = 3, 4

// schedule goes in cycles: the faults of a leader, in a new order each time, and then a rescale.
// A rebuild goes on through the former for as long as it takes, and so needs no round of its own.
func schedule(dice *rand.Rand, count int) (rounds []round) {
	for len(rounds) < count {
		first := len(rounds)
		for _, i := range dice.Perm(len(leaderFaults)) {
			rounds = append(rounds, round{large: leaderFaults[i]})
		}
		rounds[first].startsRebuild = true
		rounds = append(rounds, round{large: rescale, endsRebuild: true})
	}
	return rounds[:count]
}

// play returns once the flow has got on in spite of a round's faults, and they are mended.
func (c *chaos) play(r round) string {
	c.dice.Shuffle(len(c.workers), func(i, j int) { c.workers[i], c.workers[j] = c.workers[j], c.workers[i] })
	killed, paused := c.workers[0], c.workers[1]
	if r.endsRebuild {
		c.awaitVersion()
	}
	c.leader, c.stream = c.findLeader()
	if r.startsRebuild {
		c.startRebuild()
	}
	docker(c.t, "kill", c.ids[killed])
	defer docker(c.t, "start", c.ids[killed])
	docker(c.t, "pause", c.ids[paused])
	defer docker(c.t, "unpause", c.ids[paused])
	what, mend := r.large(c)
	if c.awaitProgress(); mend != nil {
		docker(c.t, mend...)
	}
	return fmt.Sprintf("killed %s, paused %s, %s", killed, paused, what)
}

func killLeader(c *chaos) (string, []string) {
	docker(c.t, "kill", c.ids[c.leader])
	return fmt.Sprintf("killed %s, the leader of %s", c.leader, c.stream), []string{"start", c.ids[c.leader]}
}

func restartLeader(c *chaos) (string, []string) {
	docker(c.t, "restart", "-t", "2", c.ids[c.leader])
	return fmt.Sprintf("restarted %s, the leader of %s", c.leader, c.stream), nil
}

func cutOffLeader(c *chaos) (string, []string) {
	network, id := c.network(), c.ids[c.leader]
	docker(c.t, "network", "disconnect", network, id)
	return fmt.Sprintf("cut off %s, the leader of %s", c.leader, c.stream), []string{"network", "connect", "--alias", c.leader, network, id}
}

// findLeader picks a stream, be it a log, the leases, the source or the sink, and finds the server that leads it.
// It waits until that stream has all its copies, so that a fault does not hit a cluster that is still a server short.
// So must every new stream, once: a rebuild may have made it while a server was away.
func (c *chaos) findLeader() (server, stream string) {
	pick := c.dice.Float64()
	eventually(c.t, "a stream with a leader", func(ctx context.Context) error {
		var streams []*jetstream.StreamInfo
		list := c.js.ListStreams(ctx)
		for info := range list.Info() {
			streams = append(streams, info)
		}
		if list.Err() != nil || len(streams) == 0 {
			return fmt.Errorf("no streams: %w", list.Err())
		}
		slices.SortFunc(streams, func(a, b *jetstream.StreamInfo) int { return strings.Compare(a.Config.Name, b.Config.Name) })
		info := streams[int(pick*float64(len(streams)))]
		var lacking error
		for _, s := range streams {
			check(c.t, expect(s.Config.Replicas, 3))
			if hasAllCopies(s.Cluster) {
				c.copied[s.Config.Name] = true
			} else if !c.copied[s.Config.Name] || s == info {
				lacking = fmt.Errorf("%s lacks a server", s.Config.Name)
			}
		}
		if lacking != nil {
			return lacking
		}
		server, stream = info.Cluster.Leader, info.Config.Name
		return nil
	})
	return server, stream
}

func hasAllCopies(cluster *jetstream.ClusterInfo) bool {
	return cluster != nil && cluster.Leader != "" && !slices.ContainsFunc(cluster.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current || p.Offline })
}
