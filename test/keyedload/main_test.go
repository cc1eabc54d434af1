// Package keyedload_test runs the loads whose rows replace and delete one another, over every kind of source.
package keyedload_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

type world struct {
	*flowtest.World
	t *testing.T
}

func newWorld(t *testing.T) world {
	t.Parallel()
	return world{flowtest.New(t), t}
}

const saveChanges = " save append t as jetstream.`out` where mode='changes';"

// table adds up the changes on a subject, and gives the rows in the order of their text.
func (w world) table(subject string) (rows []string) {
	w.t.Helper()
	for _, change := range w.Read(subject) {
		if row, inserted := strings.CutPrefix(change, `{"_op":"insert",`); inserted {
			rows = append(rows, "{"+row)
		} else if i := slices.Index(rows, "{"+strings.TrimPrefix(change, `{"_op":"delete",`)); i >= 0 {
			rows = slices.Delete(rows, i, i+1)
		} else {
			w.t.Fatalf("%s deletes a row that is not there", change)
		}
	}
	return sorted(rows)
}

func (w world) awaitTable(rows ...string) {
	w.t.Helper()
	w.Eventually("the table to be "+strings.Join(rows, " "), func() bool { return slices.Equal(w.table("out"), rows) })
}

func sorted(rows []string) []string { return slices.Sorted(slices.Values(rows)) }

// wantRejected takes the payload of each reject, and a phrase of its error.
func (w world) wantRejected(payloadsAndPhrases ...string) {
	w.t.Helper()
	rejects := w.Rejects()
	if 2*len(rejects) != len(payloadsAndPhrases) {
		w.t.Fatalf("the rejects are %q", rejects)
	}
	for i, text := range rejects {
		var reject struct{ Payload, Error string }
		w.Check(json.Unmarshal([]byte(text), &reject))
		if reject.Payload != payloadsAndPhrases[2*i] || !strings.Contains(reject.Error, payloadsAndPhrases[2*i+1]) {
			w.t.Errorf("reject %d is %s, want %q", i, text, payloadsAndPhrases[2*i:2*i+2])
		}
	}
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }
