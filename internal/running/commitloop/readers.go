package commitloop

import (
	"cmp"
	"maps"
	"math"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
)

// defaultBudget is how many committed bytes may wait for a reader before their writer pauses.
const defaultBudget = 16 << 20

// readers knows how far the readers of a service's log have committed.
type readers struct {
	links  []*plan.Link
	budget int64
	// close ends the subscription to their receipts.
	close func()

	mu    sync.Mutex
	known map[string]position
}

func (in *instance) watchReaders(known map[string]position) (*readers, error) {
	r := &readers{links: in.outputs, budget: cmp.Or(in.flow.Budget, defaultBudget), known: map[string]position{}, close: func() {}}
	maps.Copy(r.known, known)
	if len(r.links) == 0 {
		return r, nil
	}
	var err error
	r.close, err = in.flow.Logs.Conn.Listen(in.log.ReadersSubject(), func(message *nats.Msg) {
		var got receipt
		if bus.Unmarshal(message.Data, &got) == nil && r.advance(got) {
			in.wake.Notify()
		}
	})
	return r, err
}

func (r *readers) advance(got receipt) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if got.Position.Sequence <= r.known[got.Reader].Sequence {
		return false
	}
	r.known[got.Reader] = got.Position
	return true
}

func (r *readers) positions() map[string]position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.known)
}

// slowest names a reader that is more than the budget behind the end of the log, or gives "".
func (r *readers) slowest(all, triggers position) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, link := range r.links {
		end := all
		if len(link.Rows) == 0 {
			end = triggers
		}
		if end.Bytes-r.known[link.To.Name].Bytes > r.budget {
			return link.To.Name
		}
	}
	return ""
}

// needed is the first sequence that some reader has yet to commit: of the rows, and of the triggers.
func (r *readers) needed(lastTrigger position) (rows, triggers uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rows, triggers = math.MaxUint64, math.MaxUint64
	for _, link := range r.links {
		switch at := r.known[link.To.Name].Sequence; {
		case len(link.Rows) > 0:
			rows = min(rows, at+1)
		case at < lastTrigger.Sequence:
			triggers = min(triggers, at+1)
		}
	}
	return rows, min(rows, triggers)
}

// sendReceipts tells the services that this one reads how far it has committed: all of them, or those
// of whose budget it has read a good part since it last did.
func (in *instance) sendReceipts(all bool) {
	const receiptsPerBudget = 32
	for _, link := range in.inputs {
		reached := in.last.Inputs[link.From.Name].Position
		told, ever := in.receipts[link.From.Name]
		if !all && ever && reached.Bytes-told.Bytes < in.readers.budget/receiptsPerBudget {
			continue
		}
		in.receipts[link.From.Name] = reached
		if message, err := msgpack.Marshal(receipt{Reader: in.Name, Position: reached}); err == nil {
			_ = in.flow.Logs.Conn.Core().Publish(in.flow.Logs.of(link.From).ReadersSubject(), message) // housekeep repeats it
		}
	}
}
