package keyed

import (
	"errors"
	"testing"
)

func TestOnlyAPutDeletes(t *testing.T) {
	w := newWorkload(t)
	change := w.table.Add(w)
	change.Row(nil, nil, never)
	change.Delete(nil)
	if change.Commit() == nil || !w.table.Empty() {
		t.Error("the change was committed")
	}
}

func TestAChangeEndsOnce(t *testing.T) {
	w := newWorkload(t)
	change := w.table.Add(w)
	change.Row(nil, nil, never)
	must(t, change.Commit())
	change.Abort()
	change.Row(nil, nil, never)
	if err := change.Commit(); !errors.Is(err, errEnded) {
		t.Errorf("a second Commit gave %v", err)
	}
	var got []string
	must(t, w.table.Scan(collect(&got)))
	if len(got) != 1 || got[0] != "" || len(w.dropped) > 0 {
		t.Errorf("got %q, and %d discarded runs", got, len(w.dropped))
	}
}

func TestAVisitorMayFillAChangeAndReadTheTable(t *testing.T) {
	setLimits(t, tiny)
	w := newWorkload(t)
	w.load(500, 500, func() {})
	change := w.table.Add(w)
	var one Keys
	must(t, w.table.Get(&w.keys, func(outer []byte) error {
		one.Reset()
		one.Add(outer[:8])
		return w.table.Get(&one, func(inner []byte) error {
			change.Row(outer[:8], inner, never)
			return nil
		})
	}))
	must(t, change.Commit())
	var got []string
	must(t, w.table.Scan(collect(&got)))
	if len(got) != 1000 {
		t.Fatalf("got %d rows", len(got))
	}
	for i := 0; i < len(got); i += 2 {
		if got[i] != got[i+1] {
			t.Fatalf("%q is followed by %q", got[i], got[i+1])
		}
	}
}
