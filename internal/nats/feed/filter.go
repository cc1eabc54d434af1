package feed

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

const (
	// maxOtherBytes is how many bytes of other subjects a feed takes in a second, where it could do without.
	maxOtherBytes = 1 << 20
	// keepFilterFor is how long a feed goes back to its filter, if reading without it failed or cost too much.
	keepFilterFor = time.Minute
)

// filterState says whether a feed's consumer filters by subject, or takes the whole stream for the feed to filter.
//
// An unfiltered feed sees the subject of every sequence. So it needs no audit, and other subjects' messages may be
// removed at any time. A feed drops its filter once it has caught up, unless other subjects carry much and the
// stream keeps their messages long enough for an audit.
type filterState struct {
	off bool
	// others is the bytes of other subjects since counted.
	others  int
	counted time.Time
	// keepUntil is the earliest time at which to drop the filter again.
	keepUntil time.Time
}

// removesQuickly says whether a stream's settings may remove a message moments after it was stored.
func removesQuickly(info *jetstream.StreamInfo) bool {
	c := info.Config
	small := c.Discard == jetstream.DiscardOld && (c.MaxMsgs > 0 && c.MaxMsgs < 1_000_000 || c.MaxBytes > 0 && c.MaxBytes < 256<<20)
	return small || c.MaxAge > 0 && c.MaxAge < time.Minute || c.MaxMsgsPerSubject > 0 || c.AllowRollup || c.AllowMsgTTL
}

// AdjustFilter is called between requests. It leaves the feed with an unfiltered consumer, the filtered one that it had, or none.
func (f *Feed) AdjustFilter(ctx context.Context) {
	filter, now := &f.filter, time.Now()
	if len(f.gaps.spans) > 0 { // their audit depends on whether the consumer that passed them had a filter
		return
	}
	if filter.off {
		if elapsed := now.Sub(filter.counted); elapsed >= time.Second {
			if float64(filter.others) > maxOtherBytes*elapsed.Seconds() && !removesQuickly(f.Info) {
				f.Close()
				filter.keepUntil = now.Add(keepFilterFor)
			}
			filter.others, filter.counted = 0, now
		}
		return
	}
	// Where messages are removed quickly a short backlog is read unfiltered too, since it may not last through an audit.
	near := f.Chunk.Pending == 0 || removesQuickly(f.Info) && f.Info.State.LastSeq-min(f.Position.Sequence, f.Info.State.LastSeq) <= pullMessages
	if !f.Shared || f.Durable != "" || f.Position.Last != nil || f.Position.Owed > 0 || !near || now.Before(filter.keepUntil) {
		return
	}
	consumer, err := jsapi.IfPermitted(ctx, f.JS, "CONSUMER.CREATE."+f.Position.Stream+".", func(ctx context.Context) (jetstream.Consumer, error) {
		return readAfter(ctx, f.JS, f.Position, AllSubjects, false)
	})
	var unfiltered *puller
	if err == nil {
		unfiltered, err = newPuller(f.JS, consumer)
	}
	if err != nil {
		filter.keepUntil = now.Add(keepFilterFor)
		if errors.Is(err, nats.ErrPermissionViolation) {
			filter.keepUntil = now.AddDate(1, 0, 0)
		}
		return
	}
	f.Close()
	f.puller, f.filter = unfiltered, filterState{off: true, counted: now}
}
