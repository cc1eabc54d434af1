// Package wake lets one goroutine tell another that there is something to do, without waiting for it.
package wake

// Signal wakes one goroutine, now or when it next receives. Notifications that it has yet to receive count as one.
type Signal chan struct{}

// NewSignal makes a signal that has not been notified.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
