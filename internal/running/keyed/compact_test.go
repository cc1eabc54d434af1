package keyed

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"testing"
)

// scaled is the real thresholds at a 512th, so 60,000 keys stand for 30 million.
var scaled = thresholds{block: 256, io: 4 << 10, inline: 256 << 10, spill: 32 << 10, seal: 32 << 10, part: 48 << 10}

func TestCompactionKeepsUpWithoutALongPause(t *testing.T) {
	setLimits(t, scaled)
	const keys = 60_000
	w, random := newWorkload(t), rand.New(rand.NewPCG(1, 1))
	var before int64
	check := func() {
		if step := w.written - before; step > 4*limits.part {
			t.Fatalf("one step wrote %d bytes", step)
		}
		before = w.written
		if w.table.Sealed > 16 || len(w.table.Changes) > 28 || w.manifestBytes() > 2000 {
			t.Fatalf("%d changes, %d sealed, and a manifest of %d bytes", len(w.table.Changes), w.table.Sealed, w.manifestBytes())
		}
	}
	w.load(keys, 100, check)
	live := w.table.runs().size()
	if w.written > 7*live {
		t.Errorf("it wrote %d bytes to keep %d", w.written, live)
	}
	for range 1000 {
		w.step(100, func(int) int { return random.IntN(keys) })
		check()
	}
	if size := w.table.runs().size(); size > live*3/2 {
		t.Errorf("updates took it from %d bytes to %d", live, size)
	}

	for key := uint64(0); key < keys*19/20; {
		change := w.table.Put(w)
		for range 100 {
			change.Delete(binary.LittleEndian.AppendUint64(nil, key))
			key++
		}
		must(t, change.Commit())
		must(t, w.table.Compact(w))
		w.commit(w.table.Files())
		check()
	}
	if size := w.table.runs().size(); size > live/8 || len(w.table.Snapshot) > 12 {
		t.Errorf("a twentieth of %d bytes is live, but %d are kept, in %d parts", live, size, len(w.table.Snapshot))
	}
}

func TestASmallTableStaysSmall(t *testing.T) {
	w, random := newWorkload(t), rand.New(rand.NewPCG(1, 1))
	w.load(1000, 1000, func() {})
	live := w.table.runs().size()
	for range 1000 {
		w.step(10, func(int) int { return random.IntN(1000) })
		if size := w.table.runs().size(); size > live*21/10 || w.manifestBytes() > 300 || w.paths > 0 {
			t.Fatalf("%d bytes for %d live ones, a manifest of %d, and %d files", size, live, w.manifestBytes(), w.paths)
		}
	}
	change := w.table.Put(w)
	for key := range uint64(1000) {
		change.Delete(binary.LittleEndian.AppendUint64(nil, key))
	}
	must(t, change.Commit())
	must(t, w.table.Compact(w))
	if !w.table.Empty() {
		t.Error("every key is deleted, but the table is not empty")
	}
}

func TestOneKeyWithAllTheRowsIsNotRewrittenAtEachSeal(t *testing.T) {
	setLimits(t, scaled)
	w, rows := newWorkload(t), uint64(0)
	for range 1000 {
		change := w.table.Add(w)
		for range 200 {
			change.Row(nil, binary.LittleEndian.AppendUint64(nil, rows), never)
			rows++
		}
		must(t, change.Commit())
		must(t, w.table.Compact(w))
		w.commit(w.table.Files())
	}
	if live := w.table.runs().size(); w.written > 9*live || len(w.table.Changes) > 24 {
		t.Errorf("it wrote %d bytes to keep %d, and has %d changes", w.written, live, len(w.table.Changes))
	}
	next := uint64(0)
	w.keys.Add(nil)
	must(t, w.table.Get(&w.keys, func(row []byte) error {
		if got := binary.LittleEndian.Uint64(row); got != next {
			t.Fatalf("got row %d, want %d", got, next)
		}
		next++
		return nil
	}))
	if next != rows {
		t.Errorf("got %d rows, want %d", next, rows)
	}
}

func TestAHugeKeyIsStoredOnceWithItsRow(t *testing.T) {
	w, key := newWorkload(t), bytes.Repeat([]byte("key"), 1<<20)
	change := w.table.Put(w)
	change.Row(key, append(key, '!'), never)
	must(t, change.Commit())
	must(t, w.table.Compact(w))
	var got []string
	w.keys.Add(key)
	must(t, w.table.Get(&w.keys, collect(&got)))
	if size := w.table.runs().size(); len(got) != 1 || got[0] != string(key)+"!" || size > int64(len(key))+100 {
		t.Errorf("got %d rows from %d bytes", len(got), size)
	}
}

func TestAQueueGivesUpWhatIsPoppedAndReadsNothingUntilARowIsDue(t *testing.T) {
	setLimits(t, tiny)
	d, queue := newDisk(t), new(Queue)
	defer queue.Close()
	for time := int64(0); time < 10_000; {
		change := queue.Add(d)
		change.Row(nil, []byte("late"), 1e6)
		for range 50 {
			change.Row(nil, []byte("soon"), time)
			time++
		}
		must(t, change.Commit())
		must(t, queue.Compact(d))
	}
	var got []string
	must(t, queue.Pop(d, 10_000, collect(&got)))
	for range 100 {
		must(t, queue.Compact(d))
	}
	if kept := sumBytes(queue); len(got) != 10_000 || kept > 10_000 {
		t.Errorf("popped %d rows, and %d bytes are kept for 200", len(got), kept)
	}
	must(t, queue.Close())
	must(t, os.RemoveAll(d.dir))
	for _, f := range queue.Files() {
		f.Data = nil
	}
	must(t, queue.Pop(d, 1e6-1, collect(&got)))
	if queue.Pop(d, 1e6, collect(&got)) == nil || queue.Empty() {
		t.Error("rows whose runs are gone were popped")
	}
}

func sumBytes(s state) (bytes int64) {
	for _, f := range s.Files() {
		bytes += f.Bytes
	}
	return bytes
}
