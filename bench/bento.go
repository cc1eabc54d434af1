package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// bentoConfig has the fastest settings that we found. Its input is a push consumer, as Bento pulls only one message at a time.
func bentoConfig(url string, in input, f filter) string {
	source := fmt.Sprintf("{nats_jetstream: {urls: [%q], subject: %s, durable: %s, max_ack_pending: 8192}}", url, in.subject(), durable)
	processors := ""
	// Whole events need no decoding. Batches would slow them, as the output waits for each message of a batch in turn.
	if !f.whole {
		source = fmt.Sprintf("{batched: {child: %s, policy: {count: 32, period: 10ms}}}", source)
		processors = fmt.Sprintf(`{mapping: 'root = if this.score < %d { {"id": this.id, "shop": this.shop, "amount": this.amount} } else { deleted() }'}`, f.percent)
	}
	return fmt.Sprintf(`http: {enabled: false}
logger: {level: warn}
metrics: {none: {}}
input: %s
pipeline: {threads: -1, processors: [%s]}
output: {nats_jetstream: {urls: [%q], subject: %s, max_in_flight: 1024}}
`, source, processors, url, output)
}

// bento is the binary of the module in bench/bento.
type bento struct{}

func (bento) path(l *lab) string { return filepath.Join(l.folder, "bento") }

func (b bento) provide(l *lab) error {
	fmt.Fprintln(os.Stderr, "building Bento")
	return quietly(exec.CommandContext(l.ctx, "go", "build", "-C", inRepository("bench/bento"), "-o", b.path(l)))
}

// bentoJob is timed until Bento has acknowledged every event, as it does not end by itself.
func bentoJob(name string, in input, f filter) job {
	j := in.job("bento/"+name, atLeastOnce)
	j.needs = append(j.needs, bento{})
	j.run = func(t *trial) error {
		if err := os.WriteFile(filepath.Join(t.dir, "bento.yaml"), []byte(bentoConfig(t.url, in, f)), 0o600); err != nil {
			return err
		}
		var busy time.Duration
		command := t.command(bento{}.path(t.lab), "--config", "bento.yaml")
		command.Env = append(command.Environ(), "GOGC=400") // buys speed with memory
		err := t.while(command, func() error {
			began := time.Now()
			defer func() { busy = time.Since(began) }()
			return t.await("the last acknowledgement", 30*time.Minute, func() bool {
				consumer, err := t.js.PushConsumer(t.ctx, in.subject(), durable)
				return err == nil && consumer.CachedInfo().AckFloor.Stream == uint64(in.count)
			})
		})
		if err != nil {
			return err
		}
		t.sample.wall = busy
		return t.checkPassed(in, f, inAnyOrderWithRepeats)
	}
	return j
}
