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
	return operator.Query{SQL: g.rows(0, g.events, nil), Schema: g.schema()}, nil
}
