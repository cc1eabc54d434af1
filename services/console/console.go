// Package console prints tables on standard output, and reads one from standard input.
package console

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Specs declares the formats console and stdin.
func Specs() []*operator.Spec {
	return []*operator.Spec{{
		Verb: operator.Save, Name: "console",
		Help:    "Prints rows on standard output, in the format of --format. After a crash the last rows may be printed again.",
		Touches: func(*operator.Node) operator.Footprint { return operator.Footprint{Stdout: true} },
		Write:   write, Replaces: true,
		Sink: func(_ context.Context, env *operator.Env, node *operator.Node) (operator.Sink, error) {
			if node.Inputs[0].Whole {
				return &wholeSink{sink: sink{env: env, started: true}, table: node.Inputs[0]}, nil
			}
			return &sink{env: env, format: newFormat(env, node.Inputs[0].Schema, node.Inputs[0].Unbounded)}, nil
		},
	}, {
		Verb: operator.Load, Name: "stdin", StreamSet: true,
		Help:      "Reads lines of JSON from standard input until it ends. It is a stream set: it has one consumer, and is read at most once.",
		Options:   []operator.Option{rowjson.Schema, rowjson.EpochUnit, rowjson.Envelope},
		Touches:   func(*operator.Node) operator.Footprint { return operator.Footprint{Stdin: true} },
		Infers:    rowjson.Infers,
		Unbounded: func(*operator.Node) bool { return true },
		Plan:      planStdin,
		Source:    newStdin,
	}}
}

func write(ctx context.Context, env *operator.Env, node *operator.Node, query string) error {
	out := bufio.NewWriterSize(stdout{env.Stdout}, 64<<10)
	return cmp.Or(writeTable(ctx, env, node.Inputs[0].Schema, "("+query+"\n)", out), out.Flush())
}

// writeTable lays out all rows of a relation.
func writeTable(ctx context.Context, env *operator.Env, schema operator.Schema, relation string, out io.Writer) error {
	format := newFormat(env, schema, false)
	// The header waits for the first rows: they set its widths, and a query that fails prints nothing.
	started := false
	return render(ctx, env.DB, format, relation, func(text []byte) error {
		if !started {
			started, text = true, append(format.header(), text...)
		}
		_, err := out.Write(text)
		return err
	})
}

// stdout makes a failed write final: nobody is reading any more.
type stdout struct{ io.Writer }

func (s stdout) Write(p []byte) (int, error) {
	n, err := s.Writer.Write(p)
	if err != nil {
		return n, operator.Fatal(fmt.Errorf("writing to standard output: %w", err))
	}
	return n, nil
}

// printing keeps the lines of several sinks apart.
var printing sync.Mutex

type sink struct {
	env     *operator.Env
	format  format
	started bool
}

func (s *sink) Prepare(ctx context.Context, step *operator.Step) (operator.Intent, error) {
	if step.In[0].Count == 0 {
		return operator.Intent{}, nil
	}
	out := operator.IntentWriter{TempFile: step.TempFile}
	err := render(ctx, step.DB, s.format, step.In[0].Rows, func(text []byte) error {
		_, err := out.Write(text)
		return err
	})
	intent, failure := out.Finish()
	return intent, cmp.Or(err, failure)
}

func (s *sink) Publish(_ context.Context, intent operator.Intent) error {
	text, err := intent.Open()
	if err != nil {
		return err
	}
	defer func() { _ = text.Close() }()
	printing.Lock()
	defer printing.Unlock()
	out := stdout{s.env.Stdout}
	if !s.started {
		s.started = true
		if _, err := out.Write(s.format.header()); err != nil {
			return err
		}
	}
	_, err = io.Copy(out, text)
	return err
}
