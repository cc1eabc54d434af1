package commitloop

import (
	"context"
	"time"
)

// Stepper is an instance whose commit loop a test turns by hand.
type Stepper struct{ in *instance }

// Recover starts an instance, and does not run its loop. Close it once ctx has ended.
func (s *Service) Recover(ctx context.Context) (Stepper, error) {
	in := s.newInstance()
	return Stepper{in}, in.recover(ctx)
}

func (s Stepper) Turn(ctx context.Context) (due time.Time, err error) {
	_, due, err = s.in.turn(ctx)
	return due, err
}

// Step is a turn without housekeeping and without a deferred commit. It gives the number of rows that came in.
func (s Stepper) Step(ctx context.Context) (rows int64, err error) {
	before := s.in.rowsIn
	err = s.in.step(ctx)
	return s.in.rowsIn - before, err
}

// HasHeard says whether all that a writer has committed for this service has reached it.
func (s Stepper) HasHeard(writer Stepper) bool {
	for _, f := range s.in.followers {
		end := writer.in.position
		if len(f.link.Rows) == 0 {
			end = writer.in.triggerPosition
		}
		f.mu.Lock()
		reached := f.reached.Position
		f.mu.Unlock()
		if f.link.From.Name == writer.in.Name && reached.Sequence < end.Sequence {
			return false
		}
	}
	return true
}

// Wait is how the loop waits after a step, without its alarm and its wake-ups.
func (s Stepper) Wait(ctx context.Context) error { return s.in.engine.Wait(ctx, true, nil) }

// Woken receives when the loop would be woken.
func (s Stepper) Woken() <-chan struct{} { return s.in.wake }

// Gathering says whether the first input has commits that wait for more.
func (s Stepper) Gathering() bool { return !s.in.followers[0].gatheringUntil().IsZero() }

// Offered is the number of commits of the first input that the next step would take.
func (s Stepper) Offered() int64 {
	if waiting := s.in.followers[0].lag(); !s.Gathering() {
		return waiting
	}
	return 0
}

// ReadUpToDate says whether every reader is known to have committed all of the log.
func (s Stepper) ReadUpToDate() bool {
	rows, _ := s.in.readers.needed(s.in.triggerPosition)
	return rows > s.in.position.Sequence
}

func (s Stepper) Close() { s.in.close() }
