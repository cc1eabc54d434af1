// Package window has the operators that work out event time, and those that group rows by it or
// by key. The planner makes them of a script's selects and options, and hands them finished SQL.
package window

import (
	"math"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// The operators. A script cannot name them.
const (
	// EventTime has a [Clock] as its settings.
	EventTime = operator.HiddenPrefix + "event time"
	// Aggregate has a [Grouping].
	Aggregate = operator.HiddenPrefix + "aggregate"
	// Marks is AddWaterMark with a window.
	Marks = operator.HiddenPrefix + "AddWaterMark"
	// Gather has a [Gathering].
	Gather = operator.HiddenPrefix + "gather"
)

// Specs declares the operators.
func Specs() []*operator.Spec {
	return []*operator.Spec{
		{Verb: operator.Run, Name: EventTime, Operator: newClock},
		{Verb: operator.Run, Name: Aggregate, Operator: newAggregate},
		{Verb: operator.Run, Name: Marks, Operator: newMarker, Plan: planMarks},
		{Verb: operator.Run, Name: Gather, Operator: newGatherer},
	}
}

// never is before every time, with room to subtract from it.
const never = math.MinInt64 / 2

// ownDatasets keeps the input's datasets and marks from going on.
func ownDatasets(s *operator.Step) { s.Out.Datasets, s.Out.Marks = nil, nil }

func waitsFor(eventTime time.Time) string {
	if eventTime.IsZero() {
		return "events: its input has no event time yet"
	}
	return "events that move event time past " + eventTime.UTC().Format(time.RFC3339Nano)
}
