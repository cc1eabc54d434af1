package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/tidemark/tidemark/internal/running/monitor"
)

// quietTime is how long work may take, after the last output, before a bar appears.
const quietTime = time.Second

// progress shows on a terminal that long bounded work is going on, and keeps out of other output's way.
type progress struct {
	mu sync.Mutex
	// bar is nil if there is no terminal.
	bar        *progressbar.ProgressBar
	drawn      bool
	lastOutput time.Time
	preview    *preview
	// rebuild is set while one is shown.
	rebuild *monitor.RebuildStatus
}

func newProgress(stderr io.Writer) *progress {
	p := &progress{lastOutput: time.Now()}
	if isTerminal(stderr) {
		p.bar = progressbar.NewOptions(-1, progressbar.OptionSetWriter(stderr), progressbar.OptionSpinnerType(14),
			progressbar.OptionSetElapsedTime(true), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	return p
}

// show draws the bar now and then, until the result is called.
func (p *progress) show(flow func() (rows int64, bounded, running bool)) (hide func()) {
	if p.bar == nil {
		return func() {}
	}
	ticker, done := time.NewTicker(100*time.Millisecond), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				p.draw(flow())
			case <-done:
				return
			}
		}
	}()
	return func() {
		done <- struct{}{}
		ticker.Stop()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.clear()
	}
}

// showRebuild has the bar show a rebuild, or with nil no longer. It says whether there is a bar.
func (p *progress) showRebuild(status *monitor.RebuildStatus) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rebuild = status
	return p.bar != nil
}

func (p *progress) draw(rows int64, bounded, running bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case running && !bounded && p.rebuild == nil || p.preview != nil || time.Since(p.lastOutput) < quietTime:
		p.clear()
		return
	case p.rebuild != nil:
		const width = 20
		filled := int(width * p.rebuild.Read / max(p.rebuild.Read+p.rebuild.Left, 1))
		p.bar.Describe(fmt.Sprintf("rebuilding [%-*s] %.70s", width, strings.Repeat("=", filled), p.rebuild))
	case running:
		p.bar.Describe(fmt.Sprintf("working: %d rows read", rows))
	default:
		p.bar.Describe("working")
	}
	p.drawn = p.bar.Add(1) == nil
}

func (p *progress) clear() {
	if p.drawn {
		p.drawn = p.bar.Clear() != nil
	}
}

// around is a writer that takes the bar and any preview away first, and that several goroutines may use.
func (p *progress) around(w io.Writer) io.Writer { return clearing{p, w} }

type clearing struct {
	progress *progress
	to       io.Writer
}

func (c clearing) Write(text []byte) (int, error) {
	c.progress.mu.Lock()
	c.progress.clear()
	c.progress.lastOutput = time.Now()
	if preview := c.progress.preview; preview != nil && isTerminal(c.to) {
		defer c.progress.mu.Unlock()
		preview.erase()
		if bytes.HasSuffix(text, []byte("\n")) {
			defer preview.draw()
		}
	} else if _, isFile := c.to.(*os.File); isFile && c.progress.bar == nil {
		c.progress.mu.Unlock() // a full pipe on one stream must not hold up the other
	} else {
		defer c.progress.mu.Unlock()
	}
	return c.to.Write(text)
}
