package dialect_test

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// survive wants a translation, or a refusal that points into the text and shows none of our own names.
func (w *world) survive(t *testing.T, sql string) {
	defer func() {
		if stopped := recover(); stopped != nil {
			t.Errorf("%q: panic: %v", sql, stopped)
		}
	}()
	_, err := w.translate(t, sql)
	refusal, ok := errors.AsType[*dialect.Error](err)
	if err != nil && (!ok || refusal.Offset < 0 || refusal.Offset > len(sql) || strings.Contains(refusal.Message, "INTERNAL") ||
		strings.Contains(refusal.Message, "__tm_") && !strings.Contains(sql, "__tm_")) {
		t.Errorf("%q: %#v", sql, err)
	}
}

func FuzzTranslate(f *testing.F) {
	w := newWorld(f)
	for i, sql := range sampleQueries(f) {
		if i%10 == 0 {
			f.Add(sql)
		}
	}
	f.Fuzz(w.survive)
}

func FuzzRespell(f *testing.F) {
	for _, sql := range sampleQueries(f) {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		text, err := respell.Query(sql)
		if refusal, ok := errors.AsType[*sqltree.SyntaxError](err); ok && refusal.Offset <= len(sql) {
			return
		}
		must(t, err)
		for i := range len(text.SQL) + 1 {
			if offset, token := text.Origin(i); !strings.HasPrefix(sql[offset:], token) {
				t.Fatalf("%q is not at %d", token, offset)
			}
		}
	})
}

// Whole tokens get further than the fuzzer's bytes do.
func TestQueriesWithATokenChanged(t *testing.T) {
	t.Parallel()
	w, queries, random := newWorld(t), sampleQueries(t), rand.New(rand.NewPCG(*seed, 1))
	token := regexp.MustCompile(`'[^']*'|\w+|\S`)
	pick := func() []string { return token.FindAllString(queries[random.IntN(len(queries))], -1) }
	for range *mutations {
		tokens, others := pick(), pick()
		i := random.IntN(len(tokens))
		other := others[random.IntN(len(others))]
		tokens[i] = []string{"", "null", "''", other, other, other + " " + tokens[i]}[random.IntN(6)]
		w.survive(t, strings.NewReplacer("- >", "->", "| >", "|>", "| |", "||", "< =", "<=", "> =", ">=", " . ", ".").Replace(strings.Join(tokens, " ")))
	}
}

// A plain select is not shown to DuckDB, which must agree with its schema.
func TestPlainSelectsHaveTheirSchema(t *testing.T) {
	t.Parallel()
	w, random := newWorld(t), rand.New(rand.NewPCG(*seed, 3))
	pick := func(words string) string { return strings.Fields(words)[random.IntN(len(strings.Fields(words)))] }
	term := func() string {
		const operands = "i i l l d d 1 1 3000000000 10000000000000000000 m s 'a' b true day ts xs p.x null"
		return "(" + pick(operands) + " " + pick("+ - * = < <=> and") + " " + pick(operands) + ")"
	}
	for range *mutations {
		sql := "select " + []string{term(), term() + " * l", "s, 1, 'a', s, m, ts"}[random.IntN(3)] + " from one where " + []string{"b", "b", term()}[random.IntN(3)]
		if translated, err := w.translate(t, sql); err == nil {
			if schema, err := w.db.Describe(t.Context(), translated.SQL); err != nil || !slices.Equal(schema, translated.Schema) {
				t.Errorf("%s has %v, but DuckDB says %v and %v", sql, translated.Schema, schema, err)
			}
		}
	}
}

// Each function takes or refuses arguments of any type.
func TestFunctionsWithAnyArguments(t *testing.T) {
	t.Parallel()
	w, random := newWorld(t), rand.New(rand.NewPCG(*seed, 2))
	names := dialect.Functions()
	arguments := strings.Fields(`i l d m s b day ts xs kv p ps null '' 'a' 0 -1 999999999 1.5 * '(?=a)b' 'a*' array() map() x->x (x,y)->x x'00' interval'1day'`)
	for range *mutations {
		given := make([]string, random.IntN(4))
		for i := range given {
			given[i] = arguments[random.IntN(len(arguments))]
		}
		w.survive(t, "select "+names[random.IntN(len(names))]+"("+strings.Join(given, ", ")+") from one")
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nested := func(call, inner, rest string, depth int) string {
		return "select " + strings.Repeat(call, depth) + inner + strings.Repeat(rest, depth) + " as x from one"
	}
	for _, line := range []string{
		nested("abs(", "i", ")", 90) + " => 7",
		nested("round(", "d", ", 1)", 30) + " => 2.5",
		nested("cast(cast(", "i", " as string) as int)", 20) + " => 7",
		nested("case ", "i", " when 7 then 7 when 8 then 9 end", 30) + " => 7",
		nested("(", "i", ")", 101) + " => error at (: nests more than 100 deep",
		nested("", "i", " + 1", 300) + " => 307",
		nested("", "i", " + 1", 5000) + " => error at : too long a chain",
		nested("not ", "b", "", 5000) + " => error at : too long a chain",
		nested("", "false", " or i = 7", 1100) + " => true",
		"select i in (0" + strings.Repeat(", 1", 5000) + ") as x from one => false",
		"select count(*) from (select 1" + strings.Repeat(" union all select 1", 99) + ") => 100",
		"select '" + strings.Repeat("x", respell.MaxBytes) + "' => error at select: longer than 4 MB",
		"from one" + strings.Repeat(" |> select i", 101) + " => error at |>: more than 100 pipe operators",
	} {
		if fault := w.check(t, line); fault != "" {
			t.Errorf("%.60s…: %.200s", line, fault)
		}
	}
}
