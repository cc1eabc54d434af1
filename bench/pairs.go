package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// pair is a row that a job on keyed state writes: a key and a number.
type pair struct{ K, N int64 }

// nthKey differs for each n, and follows no order: keys that rise would flatter any sorted store.
func nthKey(n int) int64 { return int64(n) * 2654435761 % (1 << 32) }

// nthKeySQL is nthKey of the column id.
const nthKeySQL = "id * 2654435761 % 4294967296"

// savePairs packs the rows, so that publishing them is not what is measured.
func savePairs(table, subject, options string) string {
	return fmt.Sprintf("save append %s as jetstream.`%s` where rowsPerMessage=\"10000\"%s;\n", table, subject, options)
}

// asUpdates is the option with which a sink takes a running aggregate.
const asUpdates = ` and mode="update"`

// asChanges is the same for any changing table.
const asChanges = ` and mode="changes"`

// publishRows sends the rows that add appends, as lines, in messages of half a megabyte.
func (t *trial) publishRows(subject string, count int, add func(to []byte, n int) []byte) {
	var message []byte
	for n := range count {
		message = append(add(message, n), '\n')
		if len(message) >= 500_000 || n == count-1 {
			must(t.js.Publish(t.ctx, subject, message))
			message = message[:0]
		}
	}
}

// pairReader follows a stream that the timed process writes.
type pairReader struct {
	trial    *trial
	messages jetstream.MessagesContext
	// rest has the lines of the last message that are yet to be read.
	rest []byte
}

func (t *trial) readPairs(stream string) *pairReader {
	messages := must(must(t.js.OrderedConsumer(t.ctx, stream, jetstream.OrderedConsumerConfig{})).Messages(jetstream.PullMaxBytes(8 << 20)))
	t.atEnd(messages.Stop)
	return &pairReader{trial: t, messages: messages}
}

// line waits for the next row.
func (r *pairReader) line() (line []byte) {
	if len(r.rest) == 0 {
		r.trial.await("a row of output", 5*time.Minute, func() bool {
			message, err := r.messages.Next(jetstream.NextMaxWait(time.Second))
			if err == nil {
				r.rest = message.Data()
			}
			return err == nil
		})
	}
	line, r.rest, _ = bytes.Cut(r.rest, []byte("\n"))
	return line
}

func (r *pairReader) next() (p pair) {
	check(json.Unmarshal(r.line(), &p))
	return p
}

// expect waits for as many rows as it is given, and wants those, in any order.
func (r *pairReader) expect(want []pair) {
	got := make([]pair, len(want))
	for i := range got {
		got[i] = r.next()
	}
	check(samePairs(got, want))
}

// expectEnd wants no row to be left in the stream.
func (r *pairReader) expectEnd() {
	if _, err := r.messages.Next(jetstream.NextMaxWait(100 * time.Millisecond)); err == nil || len(r.rest) > 0 {
		check(errors.New("wrong output: there are more rows than expected"))
	}
}

// samePairs sorts two lists of one length, and compares them.
func samePairs(got, want []pair) error {
	inOrder := func(a, b pair) int { return cmp.Or(cmp.Compare(a.K, b.K), cmp.Compare(a.N, b.N)) }
	slices.SortFunc(got, inOrder)
	slices.SortFunc(want, inOrder)
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("wrong output: expected %+v, got %+v", want[i], got[i])
		}
	}
	return nil
}
