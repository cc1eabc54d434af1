package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func init() {
	programs["count"] = client(countMessages)
	programs["publish"] = client(publishLines)
}

// readLimit is a consumer that only counts the messages of streams that have one event in each.
func readLimit(name string, events int, subjects []string, needs ...need) job {
	return job{name: name, count: events, unit: "events", limit: name, needs: needs, run: func(t *trial) {
		out := t.time(t.program("count", append([]string{t.url}, subjects...)...))
		if out != fmt.Sprintln(events) {
			check(fmt.Errorf("counted %s of %d", out, events))
		}
	}}
}

// readLimit is that of the same events at one a message.
func (in input) readLimit() job {
	in.perMessage = 1
	return readLimit(fmt.Sprint("read-limit/", in.count), in.count, []string{in.subject()}, in)
}

func countMessages(ctx context.Context, js jetstream.JetStream, streams []string) {
	count := 0
	for _, stream := range streams {
		check(readStream(ctx, js, stream, func([]byte) error { count++; return nil }))
	}
	fmt.Println(count)
}

// payloads is a file of an input's events, so that a publisher has only to read them.
type payloads input

func (p payloads) path(l *lab) string { return filepath.Join(l.folder, input(p).subject()+".json") }

func (p payloads) provide(l *lab) {
	file := must(os.Create(p.path(l)))
	lines := bufio.NewWriter(file)
	for e := range input(p).passing(100) {
		_, _ = lines.Write(append(e.appendJSON(lines.AvailableBuffer()), '\n')) // Flush has the error
	}
	check(lines.Flush(), file.Close())
}

// publishLimit only publishes the events, one a message: bare, or with the headers that make the sink exactly once.
func publishLimit(in input, headers bool) job {
	j := in.job("publish-limit/bare", "")
	if headers {
		j.name, j.baseline = "publish-limit/headers", j.name
	}
	j.needs = []need{payloads(in)}
	j.run = func(t *trial) {
		prefix := ""
		if headers {
			prefix = t.sinkIDPrefix()
		}
		t.time(t.program("publish", t.url, payloads(in).path(t.lab), prefix))
		check(t.checkStored(output, in.count))
	}
	return j
}

// sinkIDPrefix runs a flow of two rows to see how the sink begins its ids.
func (t *trial) sinkIDPrefix() string {
	t.untimed(stored + "select id from range(2) as t; run t as AddWaterMark.`` as passed;\n" + saveOutput("passed", ""))
	stream := must(t.js.Stream(t.ctx, output))
	second := must(stream.GetMsg(t.ctx, 2))
	prefix := strings.TrimRight(second.Header.Get(jetstream.MsgIDHeader), "0123456789")
	if prefix == "" {
		check(fmt.Errorf("the sink's headers have no id to imitate: %v", second.Header))
	}
	check(t.js.DeleteStream(t.ctx, output))
	t.createStream(output)
	return prefix
}

// publishLines takes a file, and the prefix of the messages' ids if they have any.
func publishLines(ctx context.Context, js jetstream.JetStream, arguments []string) {
	file := must(os.Open(arguments[0]))
	defer func() { _ = file.Close() }()
	lines, prefix, number := bufio.NewScanner(bufio.NewReaderSize(file, 1<<20)), arguments[1], 0
	lines.Scan()
	publishAll(ctx, js.Conn(), output, answerEvery, func(message *nats.Msg) bool {
		message.Data = append(message.Data[:0], lines.Bytes()...)
		if prefix != "" {
			if number > 0 {
				message.Header[jetstream.ExpectedLastMsgIDHeader] = message.Header[jetstream.MsgIDHeader]
			}
			message.Header.Set(jetstream.MsgIDHeader, prefix+strconv.Itoa(number))
		}
		number++
		return lines.Scan()
	})
	check(lines.Err())
}
