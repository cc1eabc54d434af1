package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	// consumerWindow is how many messages a hand-written consumer pulls ahead, and acknowledges at once.
	consumerWindow = 2000
	durable        = "peer"
)

func init() { programs["filter"] = client(filterByHand) }

// consumerJob is the filter as a Go program.
func consumerJob(name string, in input, f filter) job {
	j := in.job("go/"+name, atLeastOnce)
	j.run = func(t *trial) {
		t.time(t.program("filter", t.url, in.subject(), strconv.Itoa(f.percent)))
		check(t.checkPassed(in, f, inAnyOrderWithRepeats))
	}
	return j
}

// filterByHand takes a stream and a percentage. At 100 it writes every field, and else three.
func filterByHand(ctx context.Context, js jetstream.JetStream, arguments []string) {
	percent := must(strconv.Atoi(arguments[1]))
	convert := func(data []byte) ([]byte, error) {
		var e struct {
			briefRow
			Score int `json:"score"`
		}
		if err := json.Unmarshal(data, &e); err != nil || e.Score >= percent {
			return nil, err
		}
		return json.Marshal(e.briefRow)
	}
	if percent == 100 {
		convert = func(data []byte) ([]byte, error) {
			var e wholeRow
			if err := json.Unmarshal(data, &e); err != nil {
				return nil, err
			}
			return json.Marshal(e)
		}
	}
	check(relay(ctx, js, arguments[0], true, convert))
}

// relayed is a message, and the answer to what was published for it, if anything.
type relayed struct {
	message jetstream.Msg
	answer  jetstream.PubAckFuture
}

// relay publishes what convert makes of each message, at least once. With once it ends after those that were there at its start.
func relay(ctx context.Context, js jetstream.JetStream, stream string, once bool, convert func([]byte) ([]byte, error)) error {
	consumer := must(js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{Durable: durable, AckPolicy: jetstream.AckAllPolicy, MaxAckPending: 10 * consumerWindow}))
	messages := must(consumer.Messages(jetstream.PullMaxMessages(2 * consumerWindow)))
	defer messages.Stop()
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, messages.Stop)()
	queue := make(chan relayed, consumerWindow)
	group.Go(func() error { return acknowledge(ctx, queue) })
	group.Go(func() error {
		defer close(queue)
		for left := consumer.CachedInfo().NumPending; !once || left > 0; left-- {
			message, err := messages.Next()
			if err != nil {
				return err
			}
			next := relayed{message: message}
			data, err := convert(message.Data())
			if err == nil && data != nil {
				next.answer, err = js.PublishAsync(output, data, jetstream.WithStallWait(time.Minute))
			}
			if err != nil {
				return err
			}
			select {
			case queue <- next:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return group.Wait()
}

// acknowledge waits for the answers in order, so one acknowledgement can stand for all the messages before it.
func acknowledge(ctx context.Context, queue <-chan relayed) error {
	var last relayed
	count := 0
	for last = range queue {
		if last.answer != nil {
			select {
			case <-last.answer.Ok():
			case err := <-last.answer.Err():
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		count++
		if count%consumerWindow == 0 {
			if err := last.message.Ack(); err != nil {
				return err
			}
		}
	}
	if count%consumerWindow == 0 {
		return nil
	}
	return last.message.DoubleAck(ctx)
}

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

func (b bento) provide(l *lab) {
	fmt.Fprintln(os.Stderr, "building Bento")
	quietly(exec.CommandContext(l.ctx, "go", "build", "-C", inRepository("bench/bento"), "-o", b.path(l)))
}

// bentoJob is timed until Bento has acknowledged every event, as it does not end by itself.
func bentoJob(name string, in input, f filter) job {
	j := in.job("bento/"+name, atLeastOnce)
	j.needs = append(j.needs, bento{})
	j.run = func(t *trial) {
		t.write("bento.yaml", bentoConfig(t.url, in, f))
		var busy time.Duration
		command := t.command(bento{}.path(t.lab), "--config", "bento.yaml")
		command.Env = append(command.Environ(), "GOGC=400") // buys speed with memory
		t.while(command, func() {
			began := time.Now()
			t.await("the last acknowledgement", 30*time.Minute, func() bool {
				consumer, err := t.js.PushConsumer(t.ctx, in.subject(), durable)
				return err == nil && consumer.CachedInfo().AckFloor.Stream == uint64(in.count)
			})
			busy = time.Since(began)
		})
		t.sample.wall = busy
		check(t.checkPassed(in, f, inAnyOrderWithRepeats))
	}
	return j
}
