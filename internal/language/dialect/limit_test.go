package dialect_test

import (
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

func TestAValueOverTheLimitIsAnErrorOfItsRow(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	translated, err := w.translate(t, "select lpad(name, n * 10000000, '0') from pay")
	must(t, err)
	if _, err := w.rows(t, translated); !batch.IsDataError(err) {
		t.Errorf("got %v, which a flow would not reject the row for", err)
	}
}

func TestSmallConstantsAreNotChecked(t *testing.T) {
	t.Parallel()
	translated, err := newWorld(t).translate(t, `select lpad(s, 10, '0'), repeat('-', 80), space(3), sequence(1, 10), array_repeat(i, 3),
		replace(s, 'ab', 'c'), regexp_replace(s, '\\s+', ' '), array_join(array(s), ', '), format_number(d, 2), mask(s), format('{} {}', s, i),
		transform(xs, x -> lpad(x, 5, '0')) from one`)
	must(t, err)
	if strings.Contains(translated.SQL, "error(") {
		t.Errorf("a check in %s", translated.SQL)
	}
}

// Stored state is kept for printed expressions. These are as the first release printed them.
func TestWithoutGuardsExpressionsAreSpelledAsStored(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, c := range []struct{ spark, stored string }{
		{"repeat(s, i)", `repeat(one.s, one.i)`},
		{"lpad(s, i, '0')", `case when '0' = '' then substring(one.s, 1, one.i * cast(one.i > 0 as integer)) else lpad(one.s, one.i, '0') end`},
		{"unhex(replace(replace(s, 'a', 'bb'), 'c', 'dd'))", `try(from_hex(replace(replace(one.s, 'a', 'bb'), 'c', 'dd')))`},
		{"pow(d, d)", `pow(one.d, one.d)`},
		{"cast(ts as long)", `try_cast(floor(epoch(one.ts)) as BIGINT)`},
		{"try(i * 2)", `try(one.i * 2)`},
		{"kv = kv", `one.kv = one.kv`},
		{"string(day)", `cast(one."day" as VARCHAR)`},
		{"split(s, ns)", `string_split_regex(one.s, one.ns)`},
		{"to_date(s, 'd')", `cast(coalesce(cast(try_strptime('1970 ' || one.s, '%Y %-d') as TIMESTAMP)) as DATE)`},
		{"max(nullif(repeat(s, i), ''))", `max(case when repeat(one.s, one.i) = '' then null else repeat(one.s, one.i) end)`},
	} {
		translated, err := w.translate(t, "select "+c.spark+" as x from one")
		must(t, err)
		stored, err := sqltree.Parse(t.Context(), w.db, "select "+c.stored+` as x from "one@1" as one`)
		must(t, err)
		got, err := sqltree.Print(t.Context(), w.db, dialect.Unguarded(translated.Tree))
		must(t, err)
		if want, err := sqltree.Print(t.Context(), w.db, stored); err != nil || got != want {
			t.Errorf("%s:\n got %s\nwant %s (%v)", c.spark, got, want, err)
		}
	}
}
