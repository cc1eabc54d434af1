package jetstream

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
)

// shortestTTL is the least that a server accepts in Nats-TTL.
const shortestTTL = time.Second

// suspicion is that a source's messages were among those removed from a stream that it shares with others.
// NATS keeps no record of a removed message, so it is cleared by elimination: no setting can have taken one of
// the source's, and some setting has taken others'.
type suspicion struct {
	js       jetstream.JetStream
	info     *jetstream.StreamInfo
	subjects []string
	// first and last are the lowest and the highest sequence that is gone, and before a position before them.
	first, last uint64
	before      position
	// replaced says that the named consumer is not the one that the position was read through.
	replaced bool
}

func (s suspicion) ruledOut(ctx context.Context) (bool, error) {
	config := s.info.Config
	if s.mayHaveAged() || s.mayHaveOverflowed() || s.replaced && config.Retention == jetstream.InterestPolicy {
		return false, nil
	}
	byDesign := hasHolesByDesign(s.info)
	explained := byDesign
	if s.subjectLimit() > 0 || config.AllowRollup {
		ours, others, err := s.displaced(ctx)
		if ours || err != nil {
			return false, err
		}
		explained = explained || others
	}
	if byDesign || !explained && !config.DenyDelete {
		return explained, nil
	}
	return s.notPurged(ctx, explained)
}

// age is the longest that a removed message can have been stored.
func (s suspicion) age() time.Duration {
	return s.info.TimeStamp.Sub(time.Unix(0, cmp.Or(s.before.Since, s.info.Created.UnixNano())))
}

func (s suspicion) atFront() bool { return s.first < s.info.State.FirstSeq }

func (s suspicion) mayHaveAged() bool {
	config := s.info.Config
	return s.atFront() && config.MaxAge > 0 && s.age() >= config.MaxAge || config.AllowMsgTTL && s.age() >= shortestTTL
}

// mayHaveOverflowed says whether enough has been stored since to push the message out.
func (s suspicion) mayHaveOverflowed() bool {
	config, state := s.info.Config, s.info.State
	if !s.atFront() || config.Discard == jetstream.DiscardNew {
		return false
	}
	stored, largest := int64(state.LastSeq-s.first+1), s.js.Conn().MaxPayload()
	if config.MaxMsgSize > 0 {
		largest = int64(config.MaxMsgSize)
	}
	// With one consumer an interest stream keeps only the source's messages, and none after the hole is acknowledged yet.
	// So it would still be full.
	full := config.MaxMsgs > 0 && int64(state.Msgs) >= config.MaxMsgs || config.MaxBytes > 0 && int64(state.Bytes)+largest+messageOverhead > config.MaxBytes
	if config.Retention == jetstream.InterestPolicy && state.Consumers == 1 && !full {
		return false
	}
	// The sizes are not known. But a stream that was full a moment ago is not half empty now.
	mayHaveFilled := stored*(largest+subject.MaxLength) > config.MaxBytes && (s.age() > 2*followWait || int64(state.Bytes) > config.MaxBytes/2)
	return config.MaxMsgs > 0 && stored > config.MaxMsgs || config.MaxBytes > 0 && mayHaveFilled
}

// notPurged looks for messages of the source's from before the first hole, since a purge takes a subject's oldest first too.
// If a setting explains the holes, it is enough that no message is missing which should be there.
func (s suspicion) notPurged(ctx context.Context, explained bool) (bool, error) {
	config := s.info.Config
	if config.DenyPurge && !config.AllowRollup {
		return explained, nil
	}
	kept := 0
	for _, subject := range s.subjects {
		oldest, err := nextSequence(ctx, s.js, config.Name, []string{subject}, 0)
		if err != nil {
			return false, err
		}
		if oldest > 0 && oldest < s.first {
			kept++
		}
	}
	if !explained {
		return kept == len(s.subjects) && !slices.ContainsFunc(s.subjects, subject.HasWildcard), nil
	}
	return kept > 0 || !s.keepsLastRead(), nil
}

// keepsLastRead says that the source has read a message which no setting can have removed since.
func (s suspicion) keepsLastRead() bool {
	config, state, stored := s.info.Config, s.info.State, time.Unix(0, s.before.LastRead)
	aged := config.MaxAge > 0 && s.info.TimeStamp.Sub(stored) >= config.MaxAge-followWait // it was looked for a moment later
	halfFull := config.MaxMsgs > 0 && int64(state.Msgs) > config.MaxMsgs/2 || config.MaxBytes > 0 && int64(state.Bytes) > config.MaxBytes/2
	pushedOut := halfFull && config.Discard == jetstream.DiscardOld && stored.Before(state.FirstTime)
	return s.before.LastRead != 0 && !aged && !pushedOut && !config.AllowMsgTTL
}

// hasHolesByDesign says that a stream lacks sequences where others have acknowledged, or where a mirror has left a subject out.
func hasHolesByDesign(info *jetstream.StreamInfo) bool {
	config := info.Config
	if config.Retention == jetstream.WorkQueuePolicy && (info.State.Consumers > 1 || config.DenyPurge && config.DenyDelete) {
		return true
	}
	return config.Retention == jetstream.InterestPolicy || skipsSequences(config)
}

// skipsSequences says that a stream is a mirror of some subjects, which keeps the sequences of its origin.
func skipsSequences(config jetstream.StreamConfig) bool {
	mirror := config.Mirror
	return mirror != nil && slices.ContainsFunc(transformsOf(mirror), func(t jetstream.SubjectTransformConfig) bool { return t.Source != ">" })
}
