package changing

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sums"
	"github.com/tidemark/tidemark/pkg/operator"
)

// newAccumulator gives one whose values, for a [Pick], are sorted rows.
func newAccumulator(function Function, of operator.Type) sums.Accumulator {
	if function == Pick || function == Last {
		return &picker{function: function}
	}
	return sums.New(sums.Kind(function), of)
}

// picker has the sorted row that is picked. Of those that tie, the one that has been picked stays.
type picker struct {
	function Function
	best     []byte
	// lost says that a copy of best was deleted, so that the next one must be looked up.
	lost bool
	// rival is the first of the least rows that the step has inserted.
	rival []byte
}

func (a *picker) Load(r *packed.Reader) {
	if a.best, a.rival, a.lost = nil, nil, false; len(*r) > 0 {
		a.best = r.Bytes()
	}
}

func (a *picker) Save(to []byte) []byte { return packed.AppendText(to, a.best) }

func (a *picker) Add(sorted []byte, weight int64) {
	switch {
	case weight < 0:
		a.lost = a.lost || bytes.Equal(sorted, a.best)
	case a.beats(sorted, a.rival):
		a.rival = sorted
	}
}

func (a *picker) beats(sorted, other []byte) bool {
	if len(sorted) == 0 || len(other) == 0 || a.function == Last {
		return len(sorted) > 0
	}
	x, _ := splitSorted(sorted)
	y, _ := splitSorted(other)
	return bytes.Compare(x, y) < 0
}

func (a *picker) Result(to []byte) ([]byte, bool) {
	if a.beats(a.rival, a.best) {
		a.best = a.rival
	}
	if len(a.best) == 0 {
		return packed.AppendNull(to), true
	}
	_, value := splitSorted(a.best)
	return append(to, value...), true
}
