package feed

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
)

// minTTL is the least that a server accepts in Nats-TTL.
const minTTL = time.Second

// holeCheck decides whether the holes in a stream that a source shares with other subjects can have been its messages.
// NATS keeps no record of a removed message, so that is ruled out by elimination: no setting of the stream can have
// removed one of the source's, and some setting has removed others'.
type holeCheck struct {
	js       jetstream.JetStream
	info     *jetstream.StreamInfo
	subjects []string
	// first and last are the lowest and the highest sequence that is gone, and before a position before them.
	first, last uint64
	before      Position
	// replaced says that the named consumer is not the one that the position was read through.
	replaced bool
}

func (c holeCheck) ruledOut(ctx context.Context) (bool, error) {
	config := c.info.Config
	if c.mayHaveAged() || c.mayHaveOverflowed() || c.replaced && config.Retention == jetstream.InterestPolicy {
		return false, nil
	}
	byDesign := hasHolesByDesign(c.info)
	explained := byDesign
	if c.subjectLimit() > 0 || config.AllowRollup {
		ours, others, err := c.displaced(ctx)
		if ours || err != nil {
			return false, err
		}
		explained = explained || others
	}
	if byDesign || !explained && !config.DenyDelete {
		return explained, nil
	}
	return c.notPurged(ctx, explained)
}

// age is the longest that a removed message can have been stored.
func (c holeCheck) age() time.Duration {
	return c.info.TimeStamp.Sub(time.Unix(0, cmp.Or(c.before.Since, c.info.Created.UnixNano())))
}

func (c holeCheck) atFront() bool { return c.first < c.info.State.FirstSeq }

func (c holeCheck) mayHaveAged() bool {
	config := c.info.Config
	return c.atFront() && config.MaxAge > 0 && c.age() >= config.MaxAge || config.AllowMsgTTL && c.age() >= minTTL
}

// mayHaveOverflowed says whether enough has been stored since to push the message out.
func (c holeCheck) mayHaveOverflowed() bool {
	config, state := c.info.Config, c.info.State
	if !c.atFront() || config.Discard == jetstream.DiscardNew {
		return false
	}
	stored, largest := int64(state.LastSeq-c.first+1), c.js.Conn().MaxPayload()
	if config.MaxMsgSize > 0 {
		largest = int64(config.MaxMsgSize)
	}
	// With one consumer an interest stream keeps only the source's messages, and none after the hole is acknowledged yet.
	// So it would still be full.
	full := config.MaxMsgs > 0 && int64(state.Msgs) >= config.MaxMsgs || config.MaxBytes > 0 && int64(state.Bytes)+largest+MessageOverhead > config.MaxBytes
	if config.Retention == jetstream.InterestPolicy && state.Consumers == 1 && !full {
		return false
	}
	// The sizes are not known. But a stream that was full a moment ago is not half empty now.
	mayHaveFilled := stored*(largest+subject.MaxLength) > config.MaxBytes && (c.age() > 2*FollowWait || int64(state.Bytes) > config.MaxBytes/2)
	return config.MaxMsgs > 0 && stored > config.MaxMsgs || config.MaxBytes > 0 && mayHaveFilled
}

// notPurged looks for messages of the source's from before the first hole, since a purge takes a subject's oldest first too.
// If a setting explains the holes, it is enough that no message is missing which should be there.
func (c holeCheck) notPurged(ctx context.Context, explained bool) (bool, error) {
	config := c.info.Config
	if config.DenyPurge && !config.AllowRollup {
		return explained, nil
	}
	kept := 0
	for _, subject := range c.subjects {
		oldest, err := jsapi.NextSequence(ctx, c.js, config.Name, []string{subject}, 0)
		if err != nil {
			return false, err
		}
		if oldest > 0 && oldest < c.first {
			kept++
		}
	}
	if !explained {
		return kept == len(c.subjects) && !slices.ContainsFunc(c.subjects, subject.HasWildcard), nil
	}
	return kept > 0 || !c.keepsLastRead(), nil
}

// keepsLastRead says that the source has read a message which no setting can have removed since.
func (c holeCheck) keepsLastRead() bool {
	config, state, stored := c.info.Config, c.info.State, time.Unix(0, c.before.LastRead)
	aged := config.MaxAge > 0 && c.info.TimeStamp.Sub(stored) >= config.MaxAge-FollowWait // it was looked for a moment later
	halfFull := config.MaxMsgs > 0 && int64(state.Msgs) > config.MaxMsgs/2 || config.MaxBytes > 0 && int64(state.Bytes) > config.MaxBytes/2
	pushedOut := halfFull && config.Discard == jetstream.DiscardOld && stored.Before(state.FirstTime)
	return c.before.LastRead != 0 && !aged && !pushedOut && !config.AllowMsgTTL
}

// hasHolesByDesign says that a stream lacks sequences where others have acknowledged, or where a mirror has left a subject out.
func hasHolesByDesign(info *jetstream.StreamInfo) bool {
	config := info.Config
	if config.Retention == jetstream.WorkQueuePolicy && (info.State.Consumers > 1 || config.DenyPurge && config.DenyDelete) {
		return true
	}
	return config.Retention == jetstream.InterestPolicy || jsapi.SkipsSequences(config)
}

const (
	// maxListedSubjects is the most subjects that a stream is asked to list whole.
	maxListedSubjects = 10_000
	// maxProbes is the most messages that are asked for, one by one, to settle a question.
	maxProbes = 1000
)

func (c holeCheck) subjectLimit() uint64 {
	if c.info.Config.DiscardNewPerSubject {
		return 0
	}
	return uint64(max(c.info.Config.MaxMsgsPerSubject, 0))
}

// displaced says whether the limit for each subject, or a rollup, may have removed one of the source's messages,
// and whether they may have made all the holes by removing others'.
func (c holeCheck) displaced(ctx context.Context) (ours, others bool, err error) {
	config := c.info.Config
	if config.AllowRollup && c.atFront() {
		oldest, err := jsapi.GetMessage(ctx, c.js, config.Name, jsapi.GetRequest{From: 1, Next: ">"})
		if err != nil || oldest != nil && oldest.Header.Get(jetstream.MsgRollup) == jetstream.MsgRollupAll {
			return true, false, err
		}
	}
	filters := AllSubjects
	if c.info.State.NumSubjects > maxListedSubjects {
		filters, others = c.subjects, true
	}
	own, foreign := map[string]uint64{}, map[string]uint64{}
	for _, filter := range filters {
		info, err := jsapi.StreamDetails(ctx, c.js, config.Name, jetstream.WithSubjectFilter(filter))
		if err != nil {
			return false, false, err
		}
		for literal, count := range info.State.Subjects {
			switch {
			case !c.atLimit(count) && !config.AllowRollup:
			case subject.AnyCovers(c.subjects, literal):
				own[literal] = count
			default:
				foreign[literal] = count
			}
		}
	}
	if err := c.keepWritten(ctx, own); err != nil {
		return false, false, err
	}
	if ours, err = c.mayHaveLost(ctx, own, c.first); ours || others || err != nil {
		return ours, others, err
	}
	others, err = c.mayHaveLost(ctx, foreign, c.last)
	return false, others, err
}

func (c holeCheck) atLimit(count uint64) bool {
	return c.subjectLimit() > 0 && count >= c.subjectLimit()
}

// mayHaveLost says whether a sequence may have been displaced from one of some subjects, given with their counts.
// A subject's oldest message goes first, so not from one that still has an earlier message.
func (c holeCheck) mayHaveLost(ctx context.Context, counts map[string]uint64, sequence uint64) (bool, error) {
	if len(counts) > maxProbes {
		return true, nil
	}
	for subject, count := range counts {
		oldest, err := jsapi.GetMessage(ctx, c.js, c.info.Config.Name, jsapi.GetRequest{From: 1, Next: subject})
		if err != nil || oldest == nil || oldest.Sequence > sequence && (c.atLimit(count) || oldest.Header.Get(jetstream.MsgRollup) != "") {
			return true, err
		}
	}
	return false, nil
}

// keepWritten narrows the source's subjects to those with a message after the first hole, unless finding
// them takes more requests than it saves. Of a bucket's many keys few are written in any while.
func (c holeCheck) keepWritten(ctx context.Context, counts map[string]uint64) error {
	written, requests := map[string]bool{}, min(len(counts), maxProbes)
	for _, filter := range c.subjects {
		for after := c.first; ; {
			requests--
			if requests <= 0 {
				return nil
			}
			next, err := jsapi.GetMessage(ctx, c.js, c.info.Config.Name, jsapi.GetRequest{From: after + 1, Next: filter})
			if err != nil {
				return err
			}
			if next == nil {
				break
			}
			written[next.Subject], after = true, next.Sequence
		}
	}
	maps.DeleteFunc(counts, func(subject string, _ uint64) bool { return !written[subject] })
	return nil
}
