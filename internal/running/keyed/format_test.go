package keyed

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/running/segment"
)

// sample is a table and a queue with every kind of entry, and their runs.
type sample struct {
	Table Table    `msgpack:"table"`
	Queue Queue    `msgpack:"queue"`
	Runs  [][]byte `msgpack:"runs"`
}

var sampleKeys = []string{"", "a", "b", "c", "d", "e", "a key of more than fifteen bytes"}

func (s *sample) files() []*segment.File { return append(s.Table.Files(), s.Queue.Files()...) }

func storedSample(t testing.TB) []byte {
	stored, err := os.ReadFile("testdata/version1.msgpack")
	must(t, err)
	return stored
}

func openSample(stored []byte) (*sample, error) {
	s := new(sample)
	if err := decode(stored, s); err != nil {
		return nil, err
	}
	for i, f := range s.files() {
		if i < len(s.Runs) {
			f.Data = s.Runs[i]
		}
	}
	return s, nil
}

// nowhere is a Storage for runs that are all inline.
type nowhere struct{}

func (nowhere) Path(int64) string     { return "" }
func (nowhere) Discard(*segment.File) {}

// read reads all of a sample in every way.
func (s *sample) read() (got, scanned, popped []string, err error) {
	var keys Keys
	for _, key := range sampleKeys {
		keys.Add([]byte(key))
	}
	err = errors.Join(s.Table.Get(&keys, collect(&got)), s.Table.Scan(collect(&scanned)),
		s.Queue.Pop(nowhere{}, 5, collect(&popped)), s.Queue.Compact(nowhere{}), s.Queue.Pop(nowhere{}, math.MaxInt64, collect(&popped)))
	return got, scanned, popped, err
}

func TestVersion1Opens(t *testing.T) {
	s, err := openSample(storedSample(t))
	must(t, err)
	got, scanned, popped, err := s.read()
	must(t, err)
	if !slices.Equal(got, scanned) {
		t.Errorf("Get gave %q, and Scan %q", got, scanned)
	}
	slices.Sort(got)
	want := []string{"", "a key of more than fifteen bytes, and its row", "a1", "a2", "a3", "c2", "e at 20", strings.Repeat("x", 200)}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if want := []string{"at -1", "at 7", "at 7 too", "at the end"}; !slices.Equal(popped, want) {
		t.Errorf("popped %q, want %q", popped, want)
	}
}

func TestGroupsNeverChange(t *testing.T) {
	// The top ten bits of the XXH64 of nothing, 0xef46db3751d8e999, and of "a", 0xd24ec4f1a98c6e5b.
	if empty, a := Group(nil), Group([]byte("a")); empty != 0xef4>>2 || a != 0xd24>>2 {
		t.Errorf("got %d and %d", empty, a)
	}
}

func TestAnyDamageToARunIsAnError(t *testing.T) {
	stored, path := storedSample(t), filepath.Join(t.TempDir(), "run")
	whole, err := openSample(stored)
	must(t, err)
	for i, data := range whole.Runs {
		try := func(what string, data []byte, inFile bool) {
			s, _ := openSample(stored)
			defer s.Table.Close()
			defer s.Queue.Close()
			f := s.files()[i]
			f.Data = data
			if inFile {
				must(t, os.WriteFile(path, data, 0o600))
				f.Data, f.Path = nil, path
			}
			// A popped block is never read again, so all rows are made due once more.
			for _, r := range s.Queue.Runs {
				r.floor = math.MinInt64
			}
			if _, _, _, err := s.read(); !errors.Is(err, ErrDamaged) {
				t.Fatalf("run %d, %s: got %v", i, what, err)
			}
		}
		for at := range data {
			flipped := bytes.Clone(data)
			flipped[at] ^= 1 << (at % 8)
			try(fmt.Sprint("flipped at ", at), flipped, at%16 == 0)
			try(fmt.Sprint("cut at ", at), data[:at], at%64 == 0)
		}
	}
}

func TestANewerVersionIsRefused(t *testing.T) {
	s, err := openSample(storedSample(t))
	must(t, err)
	data := s.Runs[0]
	data[len(data)-checksumBytes-1]++
	fixChecksums(data)
	_, _, _, ofRun := s.read()
	manifest, err := msgpack.Marshal(map[string][]byte{"changes": {version + 1}})
	must(t, err)
	for _, err := range []error{ofRun, decode(manifest, new(Table))} {
		if err == nil || !strings.Contains(err.Error(), "has version 2") {
			t.Errorf("got %v", err)
		}
	}
}

// fixChecksums lets a changed run get past its checksums, as far as it can be made out.
func fixChecksums(b []byte) {
	if len(b) < footerBytes {
		return
	}
	le, footerAt := binary.LittleEndian, len(b)-footerBytes
	footer := b[footerAt:]
	blocks, lines := int(le.Uint32(footer[8:])), int(le.Uint32(footer[12:]))
	if indexAt := footerAt - blocks*indexBytes - lines*lineBytes; indexAt >= 0 {
		r := reader{index: b[indexAt:]}
		for block := range blocks {
			if from, to := r.start(block), r.end(block); 0 <= from && from < to && to-from >= checksumBytes && to <= int64(indexAt) {
				le.PutUint32(b[to-checksumBytes:], checksum(b[from:to-checksumBytes]))
			}
		}
		le.PutUint32(footer[16:], checksum(b[indexAt:footerAt]))
	}
	le.PutUint32(footer[footerBytes-checksumBytes:], checksum(footer[:footerBytes-checksumBytes]))
}

// exercise does everything with a sample that may be damaged. Nothing may come of it but rows, or the error for damage.
func exercise(t *testing.T, s *sample) {
	_, before, _, err := s.read()
	s.Table.Expire(nowhere{}, math.MinInt64)
	change := s.Table.Add(nowhere{})
	change.Row([]byte("z"), make([]byte, 2000), never)
	must(t, change.Commit())
	if s.Table.Compact(nowhere{}) != nil || err != nil {
		return
	}
	if _, after, _, err := s.read(); err != nil && !errors.Is(err, ErrDamaged) {
		t.Errorf("it had %q, and after compaction %q: %v", before, after, err)
	}
}

func FuzzARun(f *testing.F) {
	stored := storedSample(f)
	whole, err := openSample(stored)
	must(f, err)
	for i, data := range whole.Runs {
		f.Add(uint8(i), data)
	}
	f.Fuzz(func(t *testing.T, i uint8, data []byte) {
		s, _ := openSample(stored)
		file := s.files()[int(i)%len(s.Runs)]
		file.Data, file.Bytes = bytes.Clone(data), int64(len(data))
		fixChecksums(file.Data)
		exercise(t, s)
	})
}

func FuzzAManifest(f *testing.F) {
	stored := storedSample(f)
	whole, err := openSample(stored)
	must(f, err)
	changes, _ := whole.Table.Changes.MarshalBinary()
	snapshot, _ := whole.Table.Snapshot.MarshalBinary()
	queue, _ := whole.Queue.Runs.MarshalBinary()
	f.Add(changes, snapshot, queue, whole.Table.Sealed)
	f.Fuzz(func(t *testing.T, changes, snapshot, queue []byte, sealed int) {
		s := &sample{Table: Table{Sealed: sealed}}
		if errors.Join(s.Table.Changes.UnmarshalBinary(changes), s.Table.Snapshot.UnmarshalBinary(snapshot), s.Queue.Runs.UnmarshalBinary(queue)) != nil {
			return
		}
		for i, f := range s.files() {
			f.Data = whole.Runs[i%len(whole.Runs)]
		}
		exercise(t, s)
	})
}
