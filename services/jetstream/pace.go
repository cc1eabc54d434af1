package jetstream

import (
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/wake"
)

// Under a trickle a step starts paceFactor times a usual step's duration after the one before, within these bounds.
// A small step costs much the same whatever it holds, so this caps the flow's share of a core, and leaves time
// for the services that follow.
const (
	paceFactor = 3
	minGap     = 2 * time.Millisecond
	maxGap     = 10 * time.Millisecond
)

// pace spaces the steps of a source. It is told only of those that take messages. Its zero value is ready.
type pace struct {
	began time.Time
	// running says that the last step has yet to end.
	running bool
	// took has the durations of the latest steps, newest first.
	took [5]time.Duration
	// usual is their median, so that one stall does not hold up the steps after it.
	usual time.Duration
}

func (p *pace) begin(now time.Time) { p.began, p.running = now, true }

func (p *pace) end(now time.Time) {
	if !p.running {
		return
	}
	copy(p.took[1:], p.took[:])
	p.took[0], p.running = now.Sub(p.began), false
	sorted := p.took
	slices.Sort(sorted[:])
	p.usual = sorted[len(sorted)/2]
}

// next is the earliest time for another step. In an idle flow it has passed.
func (p *pace) next() time.Time { return p.began.Add(min(max(paceFactor*p.usual, minGap), maxGap)) }

// alarm asks for a step at the earliest of the times that it has been set to. Its owner's mutex guards it.
type alarm struct {
	ready wake.Signal
	timer *time.Timer
	set   bool
	due   time.Time
}

func newAlarm() alarm { return alarm{ready: wake.NewSignal()} }

func (a *alarm) ringBy(due time.Time) {
	if a.set && !due.Before(a.due) {
		return
	}
	a.set, a.due = true, due
	switch wait := time.Until(due); {
	case wait <= 0:
		a.ready.Notify()
	case a.timer == nil:
		a.timer = time.AfterFunc(wait, a.ready.Notify)
	default:
		a.timer.Reset(wait)
	}
}

func (a *alarm) ring() { a.ringBy(time.Time{}) }

// clear is called as a step takes what there is. A signal that is left over would ask for an empty one.
func (a *alarm) clear() {
	a.set = false
	if a.timer != nil {
		a.timer.Stop()
	}
	select {
	case <-a.ready:
	default:
	}
}
