// Package nexmark generates the events of the Nexmark benchmark, an online auction, inside DuckDB.
//
// An event is a function of the seed, the rate and its own number. So any range of events can be made
// at any time, and a source's whole state is how far it has got.
package nexmark

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	usualRate = 10_000
	// mostEvents keeps an event's time, in microseconds, within a bigint.
	mostEvents = 1_000_000_000_000
)

// Specs declares the format nexmark.
func Specs() []*operator.Spec {
	return []*operator.Spec{{
		Verb: operator.Load, Name: "nexmark", Path: "person, auction or bid", PathKind: operator.GeneratedPath, Touches: operator.TouchesNothing,
		Help: "Generates the events of the Nexmark benchmark: persons, auctions and bids as 1:3:46, up to 4 seconds out of order. The same options give the same events.",
		Options: []operator.Option{
			{Name: "events", Kind: operator.Count, Help: "How many events the three tables have together. Without it they never end."},
			{Name: "rate", Kind: operator.Count, Help: "Events in a second of event time, 10000 if left out. A stream that is given a rate keeps to it by the clock too."},
			{Name: "seed", Default: "0", Help: "Any text. Another seed gives other events."},
			{Name: "bounded", Kind: operator.Bool, Help: "With false, a table that has events is a stream all the same, and ends after the last."},
			{Name: "paced", Kind: operator.Bool, Default: "true", Help: "With false, a stream goes as fast as it is read, whatever its rate."},
			{Name: "batchSize", Kind: operator.Count, Default: "50000", Help: "The most events, of all three tables, that a step of a stream covers."},
		},
		Replays: true,
		Unbounded: func(node *operator.Node) bool {
			return !node.Options.Has("events") || node.Options.Has("bounded") && !node.Options.Bool("bounded")
		},
		Plan: plan, Query: query, Source: newSource,
	}}
}

// generator makes the rows of one table.
type generator struct {
	table
	seed         string
	events, rate int64
}

func newGenerator(node *operator.Node) (*generator, error) {
	options := node.Options
	t, ok := tables[strings.ToLower(strings.TrimSpace(node.Path))]
	switch {
	case !ok:
		return nil, fmt.Errorf("nexmark has no table %q; %s", node.Path, operator.Suggest(node.Path, []string{"person", "auction", "bid"}))
	case options.Count("events") > mostEvents:
		return nil, operator.BadOption("events", "events may be at most %d; leave it out for a stream without an end", mostEvents)
	case options.Bool("bounded") && !options.Has("events"):
		return nil, operator.BadOption("bounded", `a bounded table needs an end: add events="1000000"`)
	}
	return &generator{t, options.Text("seed"), cmp.Or(options.Count("events"), mostEvents), cmp.Or(options.Count("rate"), usualRate)}, nil
}

func plan(_ context.Context, _ *operator.Env, node *operator.Node) error {
	g, err := newGenerator(node)
	if err != nil {
		return err
	}
	node.Output.Schema = g.schema()
	node.StateIdentity = operator.StateIdentity{Kind: "generated events"}.
		With("seed", strconv.Quote(node.Options["seed"])).With("rate", cmp.Or(node.Options["rate"], strconv.Itoa(usualRate)))
	return nil
}

func query(_ context.Context, _ *operator.Env, node *operator.Node, _ []string) (operator.Query, error) {
	g, err := newGenerator(node)
	if err != nil {
		return operator.Query{}, err
	}
	return operator.Query{SQL: g.rows(g.numbers(0, g.events), nil), Schema: g.schema()}, nil
}

// tick is how often a paced stream delivers.
const tick = 20 * time.Millisecond

type source struct {
	*generator
	node *operator.Node
	// endless says that no number of events was given.
	endless, paced bool
	// An instance paces itself from its own first step, so it does not rush to make up for an outage.
	began   time.Time
	beganAt int64
	state   struct {
		// Next is the number of the next event.
		Next int64 `msgpack:"next"`
	}
}

func newSource(_ context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	g, err := newGenerator(node)
	if err != nil {
		return nil, operator.Fatal(err)
	}
	paced := node.Output.Unbounded && node.Options.Has("rate") && node.Options.Bool("paced") && !env.Once
	return &source{generator: g, node: node, endless: !node.Options.Has("events"), paced: paced}, nil
}

func (s *source) State() any { return &s.state }

// Ready never receives: the source asks for its steps with WakeAt.
func (s *source) Ready() <-chan struct{} { return nil }

func (s *source) Read(ctx context.Context, step *operator.Step) error {
	if s.began.IsZero() {
		s.began, s.beganAt = step.Now, s.state.Next
	}
	from := s.state.Next
	to := from + max(min(s.node.Options.Count("batchSize"), s.events-from), 0)
	step.WakeAt = step.Now
	if due := float64(s.beganAt) + step.Now.Sub(s.began).Seconds()*float64(s.rate); s.paced && due < float64(to) {
		to, step.WakeAt = max(int64(due), from), step.Now.Add(tick)
	}
	end, err := s.replayEnd(step.Replay)
	if err != nil {
		return err
	}
	to = max(min(to, end), from)
	if s.before(to) > s.before(from) {
		if err := s.emit(ctx, step, from, to); err != nil {
			return err
		}
	}
	s.state.Next, step.Out.End = to, to >= s.events
	step.CaughtUp = step.Out.End || s.endless || s.paced // no events were there before these
	if step.Replay != nil {
		step.CaughtUp, step.Report.Replayed = to >= end, s.before(to)
	}
	if !s.endless || step.Replay != nil {
		step.Report.Lag = max(s.before(end)-s.before(to), 0)
	}
	return nil
}

// replayEnd is the number of the first event that is not to be made: in a rebuild, the stored flow's next. No event was stored before any time.
func (s *source) replayEnd(replay *operator.Replay) (end int64, err error) {
	if replay == nil {
		return s.events, nil
	}
	stored := source{}.state
	if len(replay.Stored) > 0 && replay.Before.IsZero() {
		err = replay.Stored[0].Decode(&stored)
	}
	return min(stored.Next, s.events), err
}

// mostLent is the rows up to which their numbers are lent, since DuckDB plans a query over range at each step.
const mostLent = 2048

func (s *source) emit(ctx context.Context, step *operator.Step, from, to int64) (err error) {
	numbers := s.numbers(from, to)
	if first, end := s.before(from), s.before(to); end-first <= mostLent {
		var data []byte
		for n := first; n < end; n++ {
			data = packed.AppendWhole(data, n)
		}
		if numbers, err = batch.EffectsOf(step).Lend(operator.Schema{{Name: "range", Type: operator.BigInt}}, data); err != nil {
			return err
		}
	}
	_, err = step.Emit(ctx, s.rows(numbers, s.node.Output.Unused))
	return err
}
