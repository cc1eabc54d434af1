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
	// A feed that has given up being wide stays narrow for this long.
	keepFilterFor = time.Minute
)

// filterState is whether a feed takes the messages of other subjects too, and drops them.
//
// A wide feed sees whose each sequence was. So it needs no audit, and others' messages may go as soon as they like.
// A feed is wide once it has caught up, unless others send much and the stream keeps that long enough for an audit.
type filterState struct {
	off bool
	// others is the bytes of other subjects since counted.
	others  int
	counted time.Time
	// keepUntil is when being wide is next tried.
	keepUntil time.Time
}

// removesQuickly says whether a stream's settings may remove a message moments after it was stored.
func removesQuickly(info *jetstream.StreamInfo) bool {
	c := info.Config
	small := c.Discard == jetstream.DiscardOld && (c.MaxMsgs > 0 && c.MaxMsgs < 1_000_000 || c.MaxBytes > 0 && c.MaxBytes < 256<<20)
	return small || c.MaxAge > 0 && c.MaxAge < time.Minute || c.MaxMsgsPerSubject > 0 || c.AllowRollup || c.AllowMsgTTL
}

// AdjustFilter is called between requests. It leaves the feed with a wide consumer, the narrow one that it had, or none.
func (f *Feed) AdjustFilter(ctx context.Context) {
	w, now := &f.filter, time.Now()
	if len(f.gaps.spans) > 0 { // they are audited at the width at which they were passed
		return
	}
	if w.off {
		if elapsed := now.Sub(w.counted); elapsed >= time.Second {
			if float64(w.others) > maxOtherBytes*elapsed.Seconds() && !removesQuickly(f.Info) {
				f.Close()
				w.keepUntil = now.Add(keepFilterFor)
			}
			w.others, w.counted = 0, now
		}
		return
	}
	// On a hasty stream a short backlog is read wide too, since it may not last through an audit.
	near := f.Chunk.Pending == 0 || removesQuickly(f.Info) && f.Info.State.LastSeq-min(f.Position.Sequence, f.Info.State.LastSeq) <= pullMessages
	if !f.Shared || f.Durable != "" || f.Position.Last != nil || f.Position.Owed > 0 || !near || now.Before(w.keepUntil) {
		return
	}
	consumer, err := jsapi.IfPermitted(ctx, f.JS, "CONSUMER.CREATE."+f.Position.Stream+".", func(ctx context.Context) (jetstream.Consumer, error) {
		return readAfter(ctx, f.JS, f.Position, AllSubjects, false)
	})
	var wide *puller
	if err == nil {
		wide, err = newPuller(f.JS, consumer)
	}
	if err != nil {
		if w.keepUntil = now.Add(keepFilterFor); errors.Is(err, nats.ErrPermissionViolation) {
			w.keepUntil = now.AddDate(1, 0, 0)
		}
		return
	}
	f.Close()
	f.puller, f.filter = wide, filterState{off: true, counted: now}
}
