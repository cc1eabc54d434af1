package engine

import "time"

// spareFor is how long buffers outlast the last step that needed them.
const spareFor = time.Second

// spares lets large steps that follow one another use the same memory. Fresh pages cost more than the copy that fills them.
type spares struct {
	free, taken [][]byte
	lastUse     time.Time
}

// take gives an empty buffer, which lasts until the step is committed.
func (s *spares) take() (buffer []byte) {
	if last := len(s.free) - 1; last >= 0 {
		buffer, s.free = s.free[last][:0], s.free[:last]
	}
	return buffer
}

// keep takes a buffer back, whose content must last until the step is committed.
func (s *spares) keep(buffer []byte) { s.taken = append(s.taken, buffer) }

// mostSpare bounds the buffers, as a step may have many operators.
const mostSpare = 4

func (s *spares) committed(now time.Time) {
	if len(s.taken) > 0 {
		s.free, s.taken, s.lastUse = append(s.free, s.taken[:min(len(s.taken), max(mostSpare-len(s.free), 0))]...), nil, now
	} else if now.Sub(s.lastUse) > spareFor {
		s.free = nil
	}
}
