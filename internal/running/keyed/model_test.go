package keyed

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sort"
	"strconv"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/running/segment"
)

var tiny = thresholds{block: 48, io: 200, inline: 700, spill: 2500, seal: 2000, part: 2000}

func setLimits(t testing.TB, to thresholds) {
	before := limits
	limits = to
	t.Cleanup(func() { limits = before })
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// disk is a Storage, and plays the commit loop.
type disk struct {
	t        testing.TB
	dir      string
	paths    int
	failAt   int // the number of a path that cannot be written
	sequence uint64
	stored   map[uint64]segment.File
	dropped  []*segment.File
	written  int64
}

func newDisk(t testing.TB) *disk {
	return &disk{t: t, dir: t.TempDir(), stored: map[uint64]segment.File{}}
}

func (d *disk) Path(int64) string {
	d.paths++
	if d.paths == d.failAt {
		return filepath.Join(d.dir, "missing", "run")
	}
	return filepath.Join(d.dir, strconv.Itoa(d.paths))
}

func (d *disk) Discard(f *segment.File) {
	if slices.Contains(d.dropped, f) {
		d.t.Fatal("a file was discarded twice")
	}
	d.dropped = append(d.dropped, f)
}

// commit ends a step.
func (d *disk) commit(files []*segment.File) {
	for _, f := range d.dropped {
		if _, ok := d.stored[f.First]; f.First != 0 && !ok {
			d.t.Fatal("a file was discarded in two steps")
		}
		delete(d.stored, f.First)
		if f.Path != "" && !strings.Contains(f.Path, "missing") {
			must(d.t, os.Remove(f.Path))
		}
	}
	d.dropped = d.dropped[:0]
	for _, f := range files {
		if f.First == 0 {
			f.First, f.Last = d.sequence+1, d.sequence+1+uint64(f.Bytes>>20)
			d.sequence, d.stored[f.First] = f.Last, *f
			d.written += f.Bytes
		}
	}
}

// audit checks that the listed files are all that the log and the folder have.
func (d *disk) audit(files []*segment.File) {
	d.t.Helper()
	onDisk := 0
	for _, f := range files {
		if _, ok := d.stored[f.First]; !ok {
			d.t.Fatal("a discarded file is listed")
		}
		if (f.Path != "") != (f.Bytes > int64(limits.inline)) {
			d.t.Fatalf("a run of %d bytes has the path %q", f.Bytes, f.Path)
		}
		if f.Path != "" {
			onDisk++
		}
	}
	entries, err := os.ReadDir(d.dir)
	must(d.t, err)
	if len(files) != len(d.stored) || len(entries) != onDisk {
		d.t.Fatalf("%d runs are listed and %d stored; %d files are listed and %d exist", len(files), len(d.stored), onDisk, len(entries))
	}
}

type state interface {
	Files() []*segment.File
	Close() error
}

func decode(manifest []byte, into any) error {
	decoder := msgpack.NewDecoder(bytes.NewReader(manifest))
	decoder.DisallowUnknownFields(true)
	return decoder.Decode(into)
}

// restart recovers the committed state of one value into another.
func (d *disk) restart(from, into state) {
	manifest, err := msgpack.Marshal(from)
	must(d.t, err)
	must(d.t, from.Close())
	must(d.t, decode(manifest, into))
	for _, f := range into.Files() {
		f.Data, f.Path = d.stored[f.First].Data, d.stored[f.First].Path
	}
	if before, after := from.Files(), into.Files(); !reflect.DeepEqual(before, after) {
		d.t.Fatalf("the files were %v, and are %v", before, after)
	}
}

type modelRow struct {
	row     string
	expires int64
}

func collect(rows *[]string) func([]byte) error {
	return func(row []byte) error {
		*rows = append(*rows, string(row))
		return nil
	}
}

// tableModel is what a table should hold. Each row names its key.
type tableModel map[string][]modelRow

func keyOfRow(row string) string {
	key, _, _ := strings.Cut(strings.TrimPrefix(row, "~"), "=")
	return key
}

// expect checks that got is the rows of the keys, with each key's together and in order.
func (m tableModel) expect(t *testing.T, got []string, keys map[string]bool) {
	t.Helper()
	for len(got) > 0 {
		key := keyOfRow(got[0])
		want := m[key]
		if !keys[key] || len(want) == 0 || len(want) > len(got) || !slices.EqualFunc(want, got[:len(want)], func(w modelRow, g string) bool { return w.row == g }) {
			t.Fatalf("key %q has %v, but got %q", key, want, got[:min(len(got), len(want)+1)])
		}
		delete(keys, key)
		got = got[len(want):]
	}
	for key := range keys {
		if len(m[key]) > 0 {
			t.Fatalf("key %q has %v, but got nothing", key, m[key])
		}
	}
}

// collidingKeys returns keys with one hash. XXH64 mixes in 8 bytes at a time by steps that can be undone,
// so for any first half of a key there is a second that leads to the same state.
func collidingKeys(t *testing.T, n int) (keys []string) {
	var p1, p2, p4, p5 uint64 = 0x9e3779b185ebca87, 0xc2b2ae3d27d4eb4f, 0x85ebca77c2b2ae63, 0x27d4eb2f165667c5
	inverse := func(odd uint64) uint64 {
		x := odd
		for range 5 {
			x *= 2 - odd*x
		}
		return x
	}
	for first := uint64(0); len(keys) < n; first++ {
		state := bits.RotateLeft64((p5+16)^(bits.RotateLeft64(first*p2, 31)*p1), 27)
		state = state*p1 + p4
		second := bits.RotateLeft64(state*inverse(p1), -31) * inverse(p2)
		key := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, first), second)
		if !bytes.ContainsAny(key, "~=") {
			keys = append(keys, string(key))
		}
	}
	if xxhash.Sum64String(keys[0]) != xxhash.Sum64String(keys[n-1]) {
		t.Fatal("the keys do not collide")
	}
	return keys
}

func TestATableAgreesWithAMap(t *testing.T) {
	setLimits(t, tiny)
	mostParts, mostSealed, colliding := 0, 0, collidingKeys(t, 3)
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, d := rand.New(rand.NewPCG(seed, 1)), newDisk(t)
			table, model := new(Table), tableModel{}
			keySpace, forever := []int{6, 60, 1500}[seed%3], seed%4 < 2
			randomKey := func() string {
				n := random.IntN(keySpace)
				if n == 0 || random.IntN(40) == 0 {
					return ""
				}
				if n < 4 || random.IntN(20) == 0 {
					return colliding[n%len(colliding)]
				}
				return strconv.Itoa(n) + strings.Repeat("k", []int{0, 0, 0, 0, 0, 12, 13, 150}[n%8])
			}
			var keys Keys
			for step := range int64(250) {
				failing := random.IntN(15) == 0
				if d.failAt = 0; failing {
					d.failAt = d.paths + 1 + random.IntN(3)
				}
				tolerate := func(err error) {
					if !failing || !errors.Is(err, os.ErrNotExist) {
						must(t, err)
					}
				}

				put, given := random.IntN(3) > 0, tableModel{}
				start := table.Add
				if put {
					start = table.Put
				}
				change := start(d)
				for i := range random.IntN([]int{3, 20, 20, 40, 250}[random.IntN(5)]) {
					key := randomKey()
					if put && random.IntN(5) == 0 {
						change.Delete([]byte(key))
						given[key] = slices.Clip(given[key])
						continue
					}
					row := modelRow{fmt.Sprintf("%s%s=%d.%d", "~"[:random.IntN(2)], key, step, i), step - 110 + random.Int64N(80)}
					if random.IntN(50) == 0 {
						row.row += strings.Repeat("r", random.IntN(400))
					}
					if forever && random.IntN(2) == 0 {
						row.expires = never
					}
					change.Row([]byte(key), []byte(row.row), row.expires)
					given[key] = append(given[key], row)
				}
				if random.IntN(12) == 0 {
					change.Abort()
				} else if err := change.Commit(); err != nil {
					tolerate(err)
				} else {
					for key, rows := range given {
						if put {
							delete(model, key)
						}
						model[key] = append(model[key], rows...)
					}
				}

				if random.IntN(4) == 0 {
					upTo := step - 120 + random.Int64N(30)
					if random.IntN(15) == 0 {
						upTo += 80
					}
					before, _ := msgpack.Marshal(table)
					changed := table.Expire(d, upTo)
					if after, _ := msgpack.Marshal(table); changed == bytes.Equal(before, after) {
						t.Fatalf("Expire reported %v", changed)
					}
					for key, rows := range model {
						model[key] = slices.DeleteFunc(rows, func(r modelRow) bool { return r.expires <= upTo })
					}
				}
				if random.IntN(8) > 0 {
					tolerate(table.Compact(d))
				}
				d.commit(table.Files())
				d.audit(table.Files())
				mostParts, mostSealed = max(mostParts, len(table.Snapshot)), max(mostSealed, table.Sealed)
				if random.IntN(10) == 0 {
					recovered := new(Table)
					d.restart(table, recovered)
					table = recovered
				}

				var got []string
				asked := map[string]bool{}
				keys.Reset()
				for range random.IntN([]int{5, 50, 900}[random.IntN(3)]) {
					key := randomKey()
					keys.Add([]byte(key))
					asked[key] = true
				}
				must(t, table.Get(&keys, collect(&got)))
				model.expect(t, got, asked)
				if step%8 == 0 {
					got, asked = nil, map[string]bool{}
					for key := range model {
						asked[key] = true
					}
					must(t, table.Scan(collect(&got)))
					model.expect(t, got, asked)
				}
			}
			if forever {
				table.Expire(d, math.MaxInt64)
			} else {
				table.Expire(d, 250)
			}
			if !table.Empty() {
				t.Error("all has expired, but the table is not empty")
			}
			d.commit(table.Files())
			d.audit(nil)
		})
	}
	if mostParts < 10 || mostSealed < 5 {
		t.Errorf("the histories reached only %d parts and %d sealed runs", mostParts, mostSealed)
	}
}

func TestAQueueAgreesWithASortedList(t *testing.T) {
	setLimits(t, tiny)
	stop := errors.New("stop")
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, d := rand.New(rand.NewPCG(seed, 2)), newDisk(t)
			queue, horizon := new(Queue), []int64{3, 40, 400}[seed%3]
			var model []modelRow
			pop := func(upTo int64) {
				sort.SliceStable(model, func(i, j int) bool { return model[i].expires < model[j].expires })
				var got, want []string
				for ; len(model) > 0 && model[0].expires <= upTo; model = model[1:] {
					want = append(want, model[0].row)
				}
				if left := random.IntN(2*len(want) + 1); left < len(want) {
					err := queue.Pop(d, upTo, func([]byte) error {
						if left--; left < 0 {
							return stop
						}
						return nil
					})
					if !errors.Is(err, stop) {
						t.Fatalf("got %v", err)
					}
				}
				must(t, queue.Pop(d, upTo, collect(&got)))
				if !slices.Equal(got, want) || queue.Empty() != (len(model) == 0) {
					t.Fatalf("up to %d: got %q, want %q; %d rows are left", upTo, got, want, len(model))
				}
			}
			for step := range int64(250) {
				change := queue.Add(d)
				var given []modelRow
				for i := range random.IntN([]int{3, 20, 20, 200}[random.IntN(4)]) {
					row := modelRow{fmt.Sprint(step, i), step - 105 + random.Int64N(horizon+5)}
					if n := random.IntN(200); n < 3 {
						row = []modelRow{{row.row, math.MinInt64}, {row.row, math.MaxInt64}, {"", row.expires}}[n]
					}
					change.Row(nil, []byte(row.row), row.expires)
					given = append(given, row)
				}
				if random.IntN(12) == 0 {
					change.Abort()
				} else {
					must(t, change.Commit())
					model = append(model, given...)
				}
				if random.IntN(2) == 0 {
					pop(step - 100 - random.Int64N(5))
				}
				must(t, queue.Compact(d))
				d.commit(queue.Files())
				d.audit(queue.Files())
				if random.IntN(10) == 0 {
					recovered := new(Queue)
					d.restart(queue, recovered)
					queue = recovered
				}
			}
			pop(math.MaxInt64)
			d.commit(queue.Files())
			d.audit(nil)
		})
	}
}
