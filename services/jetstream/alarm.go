package jetstream

import (
	"time"

	"github.com/tidemark/tidemark/internal/wake"
)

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
