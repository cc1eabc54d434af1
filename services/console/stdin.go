package console

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/internal/wake"
	"github.com/tidemark/tidemark/pkg/operator"
)

func planStdin(ctx context.Context, env *operator.Env, node *operator.Node) error {
	node.Output.Unbounded, node.Output.StreamSet = true, true
	return rowjson.Plan(ctx, env, node, func(yield func(rowjson.Message, error) bool) {
		if env.Stdin == nil {
			return
		}
		lines, err := linesOf(env.Stdin).sample(ctx)
		for _, line := range lines {
			if !yield(line, nil) {
				return
			}
		}
		if err != nil {
			yield(rowjson.Message{}, err)
		}
	})
}

type stdin struct {
	lines   *lines
	decoder *rowjson.Decoder
	// taken is the last line that a stored step has dealt with.
	taken place
	timed bool
	// listened is when the input has had time to bring what it held at the start.
	listened time.Time
}

func newStdin(_ context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	if env.Stdin == nil {
		return nil, operator.Fatal(fmt.Errorf("table %s reads stdin, and there is none here; start the script with `tidemark run`", node.Name))
	}
	return &stdin{lines: linesOf(env.Stdin), decoder: rowjson.NewDecoder(node, true), timed: node.Output.Timed}, nil
}

func (s *stdin) State() any             { return &s.taken }
func (s *stdin) Ready() <-chan struct{} { return s.lines.ready }

func (s *stdin) Read(ctx context.Context, step *operator.Step) error {
	batch, ended, err := s.lines.after(&s.taken)
	if err != nil {
		return err
	}
	if s.listened.IsZero() {
		s.listened = step.Now.Add(sampleWait)
	}
	early := step.Now.Before(s.listened)
	step.Out.End, step.Out.Quiet, step.CaughtUp = ended, len(batch) == 0 && !early, ended
	if early && !ended {
		step.WakeAt = s.listened
	} else if s.timed {
		step.WakeAt = step.Now.Add(time.Second / 4) // idle must hear of the silence
	}
	return s.decoder.Emit(ctx, step, batch)
}

const (
	longestLine = 64 << 20
	// unreadBudget is how far reading runs ahead of the flow, counting lineOverhead for each line.
	unreadBudget = 4 << 20
	lineOverhead = 100
	// sampleWait is how long a schema waits for more lines after the first, and a source before it first calls its input quiet.
	sampleWait = 200 * time.Millisecond
)

// inputs has the lines of each reader. They outlive a source's instances, since a pipe cannot be read
// again: neither inferring a schema nor restarting a service may lose a line.
var inputs sync.Map

// place is a line of one process's input.
type place struct {
	Input string `msgpack:"input"`
	Line  int64  `msgpack:"line"`
}

// lines reads ahead, and keeps each line until it is known to be stored.
type lines struct {
	id    string
	ready wake.Signal
	// full is closed when the budget is first used up or the input ends.
	full     chan struct{}
	markFull func()

	mutex  sync.Mutex
	room   sync.Cond
	kept   []rowjson.Message
	unread int
	end    error
}

func linesOf(input io.Reader) *lines {
	l := &lines{id: rand.Text(), ready: wake.NewSignal(), full: make(chan struct{})}
	l.room.L, l.markFull = &l.mutex, sync.OnceFunc(func() { close(l.full) })
	if known, ok := inputs.LoadOrStore(input, l); ok {
		return known.(*lines)
	}
	go l.read(input)
	return l
}

func (l *lines) read(input io.Reader) {
	scanner := bufio.NewScanner(input)
	scanner.Buffer(make([]byte, 256<<10), longestLine)
	var block []byte // lines share blocks, to spare an allocation each
	number := int64(1)
	for ; scanner.Scan(); number++ {
		line := scanner.Bytes()
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if len(line) > cap(block)-len(block) {
			block = make([]byte, 0, max(len(line), 64<<10))
		}
		block = append(block, line...)
		l.add(rowjson.Message{Data: block[len(block)-len(line):], Place: "stdin", Position: number, Time: time.Now()})
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		l.end = operator.Fatal(fmt.Errorf("stdin:%d: the line is longer than %d MB; put each row on a line of its own", number, longestLine>>20))
	case err != nil:
		l.end = operator.Fatal(fmt.Errorf("stdin:%d: %w", number, err))
	default:
		l.end = io.EOF
	}
	l.markFull()
	l.ready.Notify()
}

func (l *lines) add(line rowjson.Message) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for l.unread >= unreadBudget {
		l.markFull()
		l.room.Wait()
	}
	l.kept, l.unread = append(l.kept, line), l.unread+len(line.Data)+lineOverhead
	l.ready.Notify()
}

// sample waits for the first lines, and leaves them to be read.
func (l *lines) sample(ctx context.Context) ([]rowjson.Message, error) {
	select {
	case <-l.ready:
		l.ready.Notify()
	case <-l.full:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case <-l.full:
	case <-time.After(sampleWait):
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.kept) == 0 && !errors.Is(l.end, io.EOF) {
		return nil, l.end
	}
	return slices.Clone(l.kept), nil
}

// after forgets the lines up to a stored place, returns the rest, and moves the place past them.
func (l *lines) after(taken *place) (batch []rowjson.Message, ended bool, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if taken.Input != l.id {
		*taken = place{Input: l.id}
	}
	l.kept = slices.DeleteFunc(l.kept, func(line rowjson.Message) bool { return line.Position <= taken.Line })
	l.unread = 0
	l.room.Signal()
	ended = errors.Is(l.end, io.EOF)
	if len(l.kept) == 0 && !ended {
		return nil, false, l.end
	}
	if len(l.kept) > 0 {
		taken.Line = l.kept[len(l.kept)-1].Position
	}
	l.ready.Notify() // one more step finds the input quiet, or meets its error
	return l.kept, ended, nil
}
