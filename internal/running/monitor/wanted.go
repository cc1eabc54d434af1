package monitor

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark/tidemark/internal/planning/plan"
)

const (
	// retiredFor is how long a process goes on saying that a flow is no longer wanted.
	retiredFor = 10 * time.Minute
	// longestLinger is how long a run may wait for a scrape before it exits.
	longestLinger = 20 * time.Second
)

// Wanted tells Prometheus which services should be running. A series that has gone cannot say whether its
// process died or was done, so the alert rules remember each service until they are told that it is not wanted.
type Wanted struct {
	*prometheus.GaugeVec

	mu sync.Mutex
	// timers has the flows that are retired.
	timers map[string]*time.Timer
	// scraped is the time of the last scrape, and interval the time between the last two.
	scraped  time.Time
	interval time.Duration
}

func newWanted() *Wanted {
	return &Wanted{
		GaugeVec: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tidemark_service_wanted", Help: "1 for a service that should be running; 0, without a service, for a flow that was stopped, reset or has ended.",
		}, []string{"flow", "service"}),
		timers: map[string]*time.Timer{},
	}
}

// Collect also notes when scrapes come.
func (w *Wanted) Collect(metrics chan<- prometheus.Metric) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if !w.scraped.IsZero() {
		w.interval = now.Sub(w.scraped)
	}
	w.scraped = now
	w.GaugeVec.Collect(metrics)
}

// Want reports the services of a plan, and no others of its flow.
func (w *Wanted) Want(p *plan.Plan) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.clear(p.Name)
	for _, service := range p.Services {
		w.WithLabelValues(p.Name, service.Name).Set(1)
	}
}

// Retire reports for a while that none of a flow's services is wanted.
func (w *Wanted) Retire(flow string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.clear(flow)
	w.WithLabelValues(flow, "").Set(0)
	var timer *time.Timer
	timer = time.AfterFunc(retiredFor, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.timers[flow] == timer {
			w.clear(flow)
		}
	})
	w.timers[flow] = timer
}

// Leave reports nothing of a flow.
func (w *Wanted) Leave(flow string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.clear(flow)
}

func (w *Wanted) clear(flow string) {
	if timer := w.timers[flow]; timer != nil {
		timer.Stop()
		delete(w.timers, flow)
	}
	w.DeletePartialMatch(prometheus.Labels{"flow": flow})
}

// AwaitScrape waits for the next scrape, if scrapes come regularly and one is due soon.
func (w *Wanted) AwaitScrape(aborted func() bool) {
	const poll = 50 * time.Millisecond
	lastScrape := func() (time.Time, time.Duration) {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.scraped, w.interval
	}
	last, interval := lastScrape()
	deadline := last.Add(interval + interval/4)
	for interval > 0 && time.Until(deadline) > 0 && time.Until(deadline) < longestLinger && !aborted() {
		latest, _ := lastScrape()
		time.Sleep(poll) // also for the answer to be sent
		if latest.After(last) {
			return
		}
	}
}
