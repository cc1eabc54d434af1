package main

import (
	"bufio"
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// metric adds up the series of a process that begin with some text. It gives 0 if that does not answer.
func metric(address, series string) (sum float64) {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return 0
	}
	defer func() { _ = response.Body.Close() }()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, series) {
			value, _ := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			sum += value
		}
	}
	return sum
}

// watchState follows the most bytes of state that the services of a process have had, until the trial ends.
func (t *trial) watchState(address string) (peak *atomic.Int64) {
	peak = &atomic.Int64{}
	ctx, stop := context.WithCancel(t.ctx)
	t.atEnd(stop)
	go func() {
		for ticks := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-ticks {
			peak.Store(max(peak.Load(), int64(metric(address, "tidemark_state_bytes{"))))
		}
	}()
	return peak
}
