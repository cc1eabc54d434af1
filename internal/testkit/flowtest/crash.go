package flowtest

import (
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A flow over bounded input would give up on any other error that keeps coming.
var errCrash = fmt.Errorf("crashed on purpose: it %w", operator.ErrUnreachable)

// Point is a named place in a service, between two effects. A crash there ends the service's
// instance, and the next one recovers from the log alone.
type Point struct{ Service, Name string }

func (p Point) String() string { return p.Service + ": " + p.Name }

// Crash calls decide at every point, one call at a time, and crashes where it says so.
func Crash(decide func(Point) bool) Option {
	var mu sync.Mutex
	return func(r *scheduler.Runner) {
		earlier := r.Faults.Crash
		r.Faults.Crash = func(service, name string) (err error) {
			if earlier != nil {
				err = earlier(service, name)
			}
			mu.Lock()
			defer mu.Unlock()
			if decide(Point{service, name}) {
				return errors.Join(err, errCrash)
			}
			return err
		}
	}
}

// CrashAt crashes the nth time, from 1, that a point is reached. An empty Service is any.
func CrashAt(at Point, nth int) Option {
	return Crash(func(p Point) bool {
		if p.Name != at.Name || at.Service != "" && p.Service != at.Service {
			return false
		}
		nth--
		return nth == 0
	})
}

// CrashAtRandom crashes at each point with that chance, and at most that often in all.
// Each service draws from a sequence of its own, so that a seed means much the same in each run.
func CrashAtRandom(seed uint64, chance float64, most int) Option {
	dice := map[string]*rand.Rand{}
	return Crash(func(p Point) bool {
		if dice[p.Service] == nil {
			name := fnv.New64()
			_, _ = name.Write([]byte(p.Service))
			dice[p.Service] = rand.New(rand.NewPCG(seed, name.Sum64()))
		}
		if most == 0 || dice[p.Service].Float64() >= chance {
			return false
		}
		most--
		return true
	})
}

// Recorder counts the points that runs reach.
type Recorder struct {
	mu     sync.Mutex
	counts map[Point]int
}

// Record is the option that feeds the recorder.
func (r *Recorder) Record() Option {
	return Crash(func(p Point) bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.counts == nil {
			r.counts = map[Point]int{}
		}
		r.counts[p]++
		return false
	})
}

// Count is how often a point was reached.
func (r *Recorder) Count(p Point) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[p]
}

// Points lists the points that were reached, sorted.
func (r *Recorder) Points() []Point {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Keys(r.counts), func(a, b Point) int { return strings.Compare(a.String(), b.String()) })
}
