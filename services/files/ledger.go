package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

const ledgerBuffer = "taken"

// ledger remembers the files that were taken and left where they are. A step stores only its own entries.
type ledger struct {
	*ledgerState
	taken map[string]entry
}

type ledgerState struct {
	// Stored counts the entries in the buffer, outdated ones included.
	Stored int `msgpack:"stored"`
	// Edition is their key. It rises when the buffer is written anew.
	Edition int64 `msgpack:"edition"`
}

type entry struct {
	version
	// digest is that of the file's bytes. It is "" for text that is known by its prefixes.
	digest string
	// read is what has been dealt with, and accepted the same up to any rows that were rejected last.
	read, accepted prefix
	// withheld says that a last line follows, which had no end.
	withheld bool
	// gaps has the pieces of its text that were rejected, so that a retry takes just those, and a rebuild takes each on its own.
	gaps []gap
	// place orders the files by when they were first taken. It is that of their entries in the buffer.
	place int
}

type gap struct{ from, to int64 }

// gapsBefore is for a file that is read again from some length on.
func (e entry) gapsBefore(length int64) []gap {
	return slices.DeleteFunc(slices.Clone(e.gaps), func(g gap) bool { return g.from >= length })
}

// contents spells what is known of a file's content as one word, which is only the digest where there is no more.
func (e entry) contents() string {
	if e.read.digest == "" {
		return e.digest
	}
	word := fmt.Appendf(nil, "%s/%d/%s/%d/%s/%t", e.digest, e.read.length, e.read.digest, e.accepted.length, e.accepted.digest, e.withheld)
	for _, g := range e.gaps {
		word = fmt.Appendf(word, "/%d/%d", g.from, g.to)
	}
	return string(word)
}

func parseEntry(v version, contents string) (e entry, err error) {
	digest, rest, more := strings.Cut(contents, "/")
	e = entry{version: v, digest: digest}
	if !more {
		return e, nil
	}
	fields := strings.NewReader(strings.ReplaceAll(rest, "/", " "))
	_, err = fmt.Fscan(fields, &e.read.length, &e.read.digest, &e.accepted.length, &e.accepted.digest, &e.withheld)
	for err == nil && fields.Len() > 0 {
		var g gap
		_, err = fmt.Fscan(fields, &g.from, &g.to)
		e.gaps = append(e.gaps, g)
	}
	return e, err
}

// readLedger reads a relation of entries, which may be "".
func readLedger(ctx context.Context, step *operator.Step, held string, state *ledgerState) (*ledger, error) {
	l := &ledger{state, map[string]entry{}}
	if held == "" {
		return l, nil
	}
	var path []byte
	var v version
	var contents string
	return l, step.DB.Each(ctx, "select path, size, modified, digest from "+held, []any{&path, &v.Size, &v.Modified, &contents}, func() error {
		e, err := parseEntry(v, contents)
		l.put(string(path), e)
		return err
	})
}

func (l *ledger) put(path string, e entry) {
	e.place = len(l.taken)
	if before, known := l.taken[path]; known {
		e.place = before.place
	}
	l.taken[path] = e
}

func (l *ledger) note(ctx context.Context, step *operator.Step, entries map[string]entry) error {
	if len(entries) == 0 {
		return nil
	}
	// The entries of a rebuild come with their places.
	byPlace := func(a, b string) int { return cmp.Or(entries[a].place-entries[b].place, strings.Compare(a, b)) }
	for _, path := range slices.SortedFunc(maps.Keys(entries), byPlace) {
		l.put(path, entries[path])
	}
	if l.Stored > 2*len(l.taken)+100 {
		step.Release(ledgerBuffer, l.Edition)
		l.Edition++
		l.Stored, entries = 0, l.taken
	}
	l.Stored += len(entries)
	rows := make([]string, 0, len(entries))
	for _, path := range slices.SortedFunc(maps.Keys(entries), func(a, b string) int { return l.taken[a].place - l.taken[b].place }) {
		e := entries[path]
		rows = append(rows, fmt.Sprintf("%x %d %d %s", path, e.Size, e.Modified, e.contents()))
	}
	return step.Hold(ctx, ledgerBuffer, fmt.Sprint(l.Edition), fmt.Sprintf(
		"select unhex(e[1]) as path, e[2]::bigint as size, e[3]::bigint as modified, e[4] as digest from (select split(unnest(split('%s', ',')), ' ') as e)",
		strings.Join(rows, ",")))
}

// digest tells a file whose content changed from one that was only touched. It is "" for one that cannot be read.
func digest(path string) string {
	opened, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = opened.Close() }()
	all := newHasher()
	if _, err := io.Copy(all, opened); err != nil {
		return ""
	}
	return all.prefix().digest
}
