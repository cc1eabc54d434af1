package commitloop

import (
	"slices"
	"time"
)

// A small step costs much the same whatever it holds: some tenths of a millisecond for each statement that it runs,
// in its own service and in those after it. So under a trickle a source leaves a gap for each of those
// between its steps, which keeps the flow to under half of a core. Counting, unlike timing, is not thrown by a stall or by more rows.
const (
	gapPerStatement = 2 * time.Millisecond
	longestGap      = 60 * time.Millisecond
)

// pace knows what one step of a service's sources costs the flow's services in this process.
type pace struct {
	// counted is the flow's count of statements at the last step that read rows.
	counted int64
	// statements has how many came between the latest such steps.
	statements [3]int64
}

// read notes a step that has read rows, at that count.
func (p *pace) read(count int64) {
	copy(p.statements[1:], p.statements[:])
	p.statements[0], p.counted = count-p.counted, count
}

// gap goes by the cheapest of those steps, as some close a window or follow a long silence.
func (p *pace) gap() time.Duration {
	return min(time.Duration(slices.Min(p.statements[:]))*gapPerStatement, longestGap)
}
