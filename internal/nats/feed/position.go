package feed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// maxLeaderLag is how long a stream's leader may be behind a position before its last messages count as lost.
const maxLeaderLag = 10 * time.Second

// Position is a place in one life of a stream: all of a source's messages up to Sequence have been read.
// Its times are the server's, in nanoseconds, or 0 if they are not known.
type Position struct {
	Stream   string `msgpack:"stream"`
	Identity int64  `msgpack:"identity"`
	Sequence uint64 `msgpack:"sequence"`
	// Last is where reading ends, if it does.
	Last *uint64 `msgpack:"last,omitempty"`

	// Horizon is where the stream ended at the first start, and Owed is how many of the source's messages
	// up to there have yet to come. That part has holes which are no loss, so it is checked by the count.
	Horizon uint64 `msgpack:"horizon,omitempty"`
	Owed    uint64 `msgpack:"owed,omitempty"`
	// Since is a time before which no message after Sequence was stored.
	Since int64 `msgpack:"since,omitempty"`
	// LastRead is when the latest of the source's messages up to Sequence was stored.
	LastRead int64 `msgpack:"lastRead,omitempty"`
	// Consumer is when the named consumer was created, as of the last time that nothing waited in it.
	Consumer int64 `msgpack:"consumer,omitempty"`
}

// StartAt is the position just after a sequence of a stream.
func StartAt(info *jetstream.StreamInfo, sequence uint64) Position {
	since := info.Created
	switch {
	case sequence >= info.State.LastSeq:
		since = info.TimeStamp
	case sequence+1 >= info.State.FirstSeq && info.State.Msgs > 0:
		since = info.State.FirstTime
	}
	return Position{Stream: info.Config.Name, Identity: jsapi.Identity(info), Sequence: sequence, Since: since.UnixNano()}
}

func (p Position) Until(last uint64) Position {
	p.Last = &last
	return p
}

func (p Position) Finished() bool { return p.Last != nil && p.Sequence >= *p.Last }

// AwaitLeader gives a replicated stream's info once that has reached a position. A consumer on another replica
// runs ahead of a busy leader, and a new leader may have yet to store what the old one had.
func AwaitLeader(ctx context.Context, js jetstream.JetStream, p Position, info *jetstream.StreamInfo) (_ *jetstream.StreamInfo, err error) {
	behind := func() bool {
		return info.Config.Replicas > 1 && jsapi.Identity(info) == p.Identity && info.State.LastSeq < p.Sequence
	}
	for deadline := time.Now().Add(maxLeaderLag); behind() && time.Now().Before(deadline); {
		time.Sleep(auditInterval)
		if info, err = jsapi.StreamInfo(ctx, js, p.Stream); err != nil {
			return nil, err
		}
	}
	if behind() && info.Cluster != nil && info.Cluster.Leader == "" {
		return nil, jsapi.Classify("stream "+p.Stream, errors.New("it has no leader"))
	}
	return info, nil
}

// Check fails if the stream is not the one that the position was taken in.
func (p *Position) Check(js jetstream.JetStream, info *jetstream.StreamInfo) error {
	if !p.isIn(info, !jsapi.AtLeast(js.Conn().ConnectedServerVersion(), jsapi.KeepsCreationTime)) {
		return Loss{What: fmt.Sprintf("stream %s was deleted and recreated after it was read up to sequence %d", p.Stream, p.Sequence)}
	}
	if info.State.LastSeq < p.Sequence {
		return Loss{What: fmt.Sprintf("stream %s was read up to sequence %d, but has lost messages and now ends at %d", p.Stream, p.Sequence, info.State.LastSeq)}
	}
	p.Identity = jsapi.Identity(info)
	return nil
}

// isIn goes by the stream's messages where its time of creation has changed. That time drifts on older
// servers, which replace it with the time of a restart when the stream is updated.
func (p Position) isIn(info *jetstream.StreamInfo, drifts bool) bool {
	state := info.State
	if jsapi.Identity(info) == p.Identity {
		return true
	}
	if state.Msgs > 0 && (p.Since == 0 && state.FirstTime.Before(info.Created) || !state.FirstTime.After(time.Unix(0, p.Since))) {
		return true // a new stream has no message as old as that
	}
	// Nothing that was read is left to go by. But a new stream would have had to grow past the position, and drop all before it.
	return drifts && max(state.FirstSeq, 1) > p.Sequence
}
