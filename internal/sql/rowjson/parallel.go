package rowjson

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
)

// leastShare is the bytes of messages for which another goroutine pays: they take some hundreds of microseconds.
const leastShare = 256 << 10

// scan leaves d.scanner as if it had scanned all the messages itself, but shares a large batch among the cores.
func (d *Decoder) scan(messages []Message) {
	size := 0
	for i := range messages {
		size += len(messages[i].Data)
	}
	shares := min(size/leastShare, len(messages))
	if shares > 1 {
		shares = min(shares, runtime.GOMAXPROCS(0))
	}
	// Which unknown fields are counted, if there are too many, depends on all the messages before.
	// That the last batch had too many says that this one will.
	if shares <= 1 || len(d.scanner.unknown) >= mostUnknownFields || !d.scanInShares(messages, size, shares) {
		d.scanner.scan(messages, 0)
	}
}

// scanInShares gives each scanner a run of messages. It fails if they have too many unknown fields.
func (d *Decoder) scanInShares(messages []Message, size, shares int) bool {
	for len(d.helpers) < shares-1 {
		d.helpers = append(d.helpers, newScanner(d.table, d.epochUnit, d.spool.msgpack))
	}
	helpers, starts := d.helpers[:shares-1], shareStarts(messages, size, shares)
	var working sync.WaitGroup
	defer working.Wait() // also after a panic, since the messages are the caller's
	panics := make(chan string, len(helpers))
	for i, helper := range helpers {
		working.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					panics <- fmt.Sprintf("%v\n%s", cause, debug.Stack())
				}
			}()
			helper.scan(messages[starts[i+1]:starts[i+2]], starts[i+1])
		})
	}
	d.scanner.scan(messages[:starts[1]], 0)
	working.Wait()
	if len(panics) > 0 {
		panic(<-panics) // on the step's goroutine, where it fails one service and not the process
	}
	d.scanner.join(helpers)
	return len(d.scanner.unknown) < mostUnknownFields
}

// shareStarts cuts messages into runs of about the same size. It gives where each begins, and where the last ends.
func shareStarts(messages []Message, size, shares int) []int {
	starts, next, taken := make([]int, shares+1), 0, 0
	for share := 1; share < shares; share++ {
		for ; taken < share*size/shares; next++ {
			taken += len(messages[next].Data)
		}
		starts[share] = next
	}
	starts[shares] = len(messages)
	return starts
}

// join adds what other scanners have made of the messages that follow.
func (s *scanner) join(others []*scanner) {
	columns := make([]*column, len(others))
	for i, c := range s.columns {
		for j, other := range others {
			columns[j] = other.columns[i]
		}
		c.join(columns)
	}
	type name struct{ path, spelled string }
	unknown := map[name]*key{}
	for _, k := range s.unknown {
		unknown[name{k.path, k.spelled}] = k
	}
	for _, other := range others {
		s.messages, s.declined = append(s.messages, other.messages...), append(s.declined, other.declined...)
		for _, k := range other.unknown {
			if same := unknown[name{k.path, k.spelled}]; same != nil {
				same.count += k.count
			} else {
				unknown[name{k.path, k.spelled}], s.unknown = k, append(s.unknown, k)
			}
		}
	}
}
