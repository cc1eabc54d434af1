package commitloop

import (
	"context"
	"errors"

	"github.com/tidemark/tidemark/internal/running/engine"
)

// relieve answers an instance that ran out of memory although its operators cut their work into pieces.
// The next one takes its input a commit at a time. If that is not enough either, the default memory
// limit is raised; the result says whether it was, and so whether a new try is worth a fresh count.
func (s *Service) relieve(ctx context.Context, err error) (raised bool) {
	if !errors.Is(err, engine.ErrOutOfMemory) {
		return false
	}
	// Twice as many as the batch that has failed, so that they last if it fails again at its end.
	if wasSmall := s.smallSteps.Swap(2*stepCommits) > 0; !wasSmall && len(s.inputs) > 0 {
		return false
	}
	limit := s.flow.DB.GrowMemory(ctx)
	if limit > 0 {
		s.logger.Info().Msgf("a step needs more memory, so the limit is now %d MB; --memory-limit fixes it", limit>>20)
	}
	return limit > 0
}

// commitsPerStep is the most commits of one input that the next step takes.
func (s *Service) commitsPerStep() int {
	if s.smallSteps.Load() > 0 {
		return 1
	}
	return stepCommits
}
