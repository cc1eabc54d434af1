package shell

import (
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/language/script"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/services"
)

func TestWhereAnEntryEnds(t *testing.T) {
	for entry, want := range map[string]progress{
		"\n": blank, "-- a;\n": blank, ";\n": blank,
		"select 1\n": partial, "select ';\n": partial, "select 1; /* a;\n": partial, "select 1; select\n": partial,
		"!if '''true''';\n": partial, "process p(t) begin select 1 as u;\n": partial, "set a = '''x;\n": partial,
		"select 1; -- a\n": whole, "!fs -ls in/*.csv;\n": whole, "!if '''true''';\n!fi;\n": whole,
		"!fi;\n": whole, "select “a”;\n": whole,
	} {
		if got := progressOf(entry); got != want {
			t.Errorf("%q is %d, want %d", entry, got, want)
		}
	}
}

func TestWhichEntriesHoldASecret(t *testing.T) {
	for entry, want := range map[string]bool{
		`connect jdbc where password="x" as db;`: true, `connect nats where url="nats://me:x@host" as n;`: true,
		`connect jdbc where password="${env.P}" as db;`: false, `connect nats where url="nats://me:${env.P}@host:1" as n;`: false,
	} {
		if (script.Mask(entry) != entry) != want {
			t.Errorf("%s: want %v", entry, want)
		}
	}
}

func newShell(t testing.TB) *Shell {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	s := &Shell{Env: db.Env(), Registry: services.All()}
	s.Session = session.New(session.Config{Env: s.Env, Registry: s.Registry})
	if err := s.Session.Run(t.Context(), fileName, "select 1 as `net price`, 2 as `net tax`, 3 as Shop, 4 as shelf as sales; !emptyTable;"); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestChoices(t *testing.T) {
	s := newShell(t)
	for before, want := range map[string][]string{
		"select 1 as t; sa":                         {"save"},
		"save ov":                                   {"overwrite"},
		"save append sales as jet":                  {"jetstream"},
		"save sales as kv.`a;b` where key":          {`keyCol="`},
		"load csv.`x` where sep=';' and onError=\"": {`fail"`, `reject"`},
		"load csv.`sa":                              nil,
		"select 'sa":                                nil,
		"from sales\nwhere SH":                      {"SHop", "SHelf"},
		"from sales where net":                      {"`net price`", "`net tax`"},
		"from sales where `net t":                   {"`net tax`"},
		"select date_form":                          {"date_format"},
	} {
		if _, got := s.complete(t.Context(), before, ""); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", before, got, want)
		}
	}
}

func FuzzTyping(f *testing.F) {
	s := newShell(f)
	for _, seed := range []string{"from sales where `n", "save a as csv.`x` where sep=\"", "!if '''1''';", "select 1; -- a;\n", "run as "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		progressOf(typed)
		asScript(typed)
		if word, _ := s.complete(t.Context(), typed, ""); len(word) > len(typed) || typed[len(typed)-len(word):] != word {
			t.Errorf("%q does not end in %q", typed, word)
		}
	})
}
