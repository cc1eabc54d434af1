package jetstream

import (
	"context"
	"maps"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
)

const (
	// mostListedSubjects is the most subjects that a stream is asked to list whole.
	mostListedSubjects = 10_000
	// mostProbes is the most messages that are asked for, one by one, to settle a question.
	mostProbes = 1000
)

func (s suspicion) subjectLimit() uint64 {
	if s.info.Config.DiscardNewPerSubject {
		return 0
	}
	return uint64(max(s.info.Config.MaxMsgsPerSubject, 0))
}

// displaced says whether the limit for each subject, or a rollup, may have removed one of the source's messages,
// and whether they may have made all the holes by removing others'.
func (s suspicion) displaced(ctx context.Context) (ours, others bool, err error) {
	config := s.info.Config
	if config.AllowRollup && s.atFront() {
		oldest, err := getMessage(ctx, s.js, config.Name, getRequest{From: 1, Next: ">"})
		if err != nil || oldest != nil && oldest.Header.Get(jetstream.MsgRollup) == jetstream.MsgRollupAll {
			return true, false, err
		}
	}
	filters := everything
	if s.info.State.NumSubjects > mostListedSubjects {
		filters, others = s.subjects, true
	}
	own, foreign := map[string]uint64{}, map[string]uint64{}
	for _, filter := range filters {
		info, err := streamDetails(ctx, s.js, config.Name, jetstream.WithSubjectFilter(filter))
		if err != nil {
			return false, false, err
		}
		for literal, count := range info.State.Subjects {
			switch {
			case !s.atLimit(count) && !config.AllowRollup:
			case subject.AnyCovers(s.subjects, literal):
				own[literal] = count
			default:
				foreign[literal] = count
			}
		}
	}
	if err := s.keepWritten(ctx, own); err != nil {
		return false, false, err
	}
	if ours, err = s.mayHaveLost(ctx, own, s.first); ours || others || err != nil {
		return ours, others, err
	}
	others, err = s.mayHaveLost(ctx, foreign, s.last)
	return false, others, err
}

func (s suspicion) atLimit(count uint64) bool {
	return s.subjectLimit() > 0 && count >= s.subjectLimit()
}

// mayHaveLost says whether a sequence may have been displaced from one of some subjects, given with their counts.
// A subject's oldest message goes first, so not from one that still has an earlier message.
func (s suspicion) mayHaveLost(ctx context.Context, counts map[string]uint64, sequence uint64) (bool, error) {
	if len(counts) > mostProbes {
		return true, nil
	}
	for subject, count := range counts {
		oldest, err := getMessage(ctx, s.js, s.info.Config.Name, getRequest{From: 1, Next: subject})
		if err != nil || oldest == nil || oldest.Sequence > sequence && (s.atLimit(count) || oldest.Header.Get(jetstream.MsgRollup) != "") {
			return true, err
		}
	}
	return false, nil
}

// keepWritten narrows the source's subjects to those with a message after the first hole, unless finding
// them takes more requests than it saves. Of a bucket's many keys few are written in any while.
func (s suspicion) keepWritten(ctx context.Context, counts map[string]uint64) error {
	written, requests := map[string]bool{}, min(len(counts), mostProbes)
	for _, filter := range s.subjects {
		for after := s.first; ; {
			if requests--; requests <= 0 {
				return nil
			}
			next, err := getMessage(ctx, s.js, s.info.Config.Name, getRequest{From: after + 1, Next: filter})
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
