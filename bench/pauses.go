package main

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// storedTimes is when the server stored each of a stream's messages since a time. Unlike the times at which
// a consumer gets them, these take no CPU from the process while it is measured.
func (t *trial) storedTimes(stream string, since time.Time) (times []time.Time) {
	consumer := must(t.js.OrderedConsumer(t.ctx, stream, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &since, HeadersOnly: true,
	}))
	left := consumer.CachedInfo().NumPending
	messages := must(consumer.Messages())
	defer messages.Stop()
	for range left {
		times = append(times, must(must(messages.Next(jetstream.NextMaxWait(time.Minute))).Metadata()).Timestamp)
	}
	return times
}

func (t *trial) lastStored(stream string) time.Time {
	return must(t.js.Stream(t.ctx, stream)).CachedInfo().State.LastTime
}

// longestPause is the longest time without a message that begins in a period. One that outlasts the period counts in full.
func longestPause(times []time.Time, from, to time.Time) (longest time.Duration) {
	last := from
	for _, at := range times {
		if at.After(last) && last.Before(to) {
			longest, last = max(longest, at.Sub(last)), at
		}
	}
	return max(longest, to.Sub(last))
}

// longestDelay takes the times of some events, and of the row of each. It shows a flow that falls behind and yet never pauses.
func longestDelay(events, rows []time.Time) (longest time.Duration) {
	for i, at := range rows {
		longest = max(longest, at.Sub(events[i]))
	}
	return longest
}
