package expr

import (
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// IntervalMonths and IntervalMicros are templates for the two parts of an interval.
const (
	IntervalMonths = "(year($1) * 12 + month($1))"
	IntervalMicros = "(epoch_us($1) - epoch_us(to_months(cast(" + IntervalMonths + " as integer))))"
)

// Count is an interval in months if it is of years and months, and else in microseconds.
func (b *Builder) Count(e Expr) Expr {
	if e.Span.Monthly() {
		return b.Apply(IntervalMonths, e).Typed(operator.BigInt)
	}
	return b.Apply("epoch_us($1)", e).Typed(operator.BigInt)
}

// Counted is the interval of a span that has such a count. Whole days are kept as days, as in a literal.
func (b *Builder) Counted(count Expr, span Span) Expr {
	template := "to_days(cast($1 // 86400000000 as integer)) + to_microseconds($1 % 86400000000)"
	if span.Monthly() {
		template = "to_months(cast($1 as integer))"
	}
	return b.Apply(template, count).Typed(operator.Interval).Spanning(span)
}

// CastInterval casts text or an interval to the interval type of a span.
func (b *Builder) CastInterval(e Expr, span Span) Expr {
	switch {
	case span.To == 0:
		return b.Cast(e, operator.Interval).Spanning(span)
	case e.Is(String):
		return b.Let([]Expr{e}, func(text ...Expr) Expr {
			inWords := b.CastInterval(b.Cast(text[0], operator.Interval), span)
			return b.Apply("coalesce($1, $2)", b.readInterval(text[0], span), inWords).Like(inWords)
		})
	case e.Span.To != 0 && e.Span.Monthly() != span.Monthly():
		b.Failf("cannot cast interval %s to interval %s, as a month has no fixed length", e.Span, span)
	}
	made := b.Cast(e, operator.Interval)
	if !e.Is(Interval) || span.To == Second || e.Span.To != 0 && e.Span.To <= span.To {
		return made.Spanning(span)
	}
	return b.Screen(made.Spanning(span), func(v ...Expr) Expr {
		return b.Counted(b.Apply(fmt.Sprintf("$1 // %d * %[1]d", unitSizes[span.To]), b.Count(v[0])), span)
	})
}

// laterFields match each field of an interval's text where another stands before it.
var laterFields = []string{Month: `-(0?\d|1[01])`, Hour: `\s+([01]?\d|2[0-3])`, Minute: `:([0-5]?\d)`, Second: `:([0-5]?\d)`}

// readInterval reads such as -1 02:03, or INTERVAL '-1 02:03' DAY TO MINUTE.
func (b *Builder) readInterval(text Expr, span Span) Expr {
	pattern, names, sum := `(\d{1,18})`, "'outer', 'inner'", "0"
	for unit := span.From; unit <= span.To; unit++ {
		if unit > span.From {
			pattern += laterFields[unit]
		}
		names += ", '" + unitNames[unit] + "'"
		sum += fmt.Sprintf(` + cast(_f."%s" as hugeint) * %d`, unitNames[unit], unitSizes[unit])
	}
	if span.To == Second {
		pattern, names, sum = pattern+`(?:\.(\d{1,9}))?`, names+", 'fraction'", sum+" + cast(rpad(_f.fraction, 6, '0') as integer)"
	}
	pattern = `(?i)^\s*(?:interval\s+([+-]?)\s*')?([+-]?)\s*` + pattern + `\s*(?:'\s*` + strings.ReplaceAll(span.String(), " ", `\s+`) + `)?\s*$`
	whole := map[bool]string{true: "integer", false: "bigint"}[span.Monthly()]
	count := b.Apply(`invoke(lambda _f: try(cast(if((_f."outer" = '-') = (_f."inner" = '-'), 1, -1) * (`+sum+") as "+whole+")), regexp_extract($1, $2, ["+names+"]))", text, Text(pattern))
	return b.Counted(count, span)
}

// wordsToInterval reads such as "interval 2 days - 4 hours".
func (b *Builder) wordsToInterval(text Expr) Expr {
	plain := b.ScreenBy(`case when regexp_matches($1, '[a-zA-Z:]') then `+
		`regexp_replace(regexp_replace($1, '(?i)^\s*interval\s', ''), '(^|[a-zA-Z])\s*(?:\+|(-))\s*([\d.])', '\1 \2\3', 'g') end`, text)
	return b.to("try_cast($1 as TYPE)", plain, operator.Interval)
}

// intervalUnits counts an interval in its last field.
func (b *Builder) intervalUnits(e Expr) Expr {
	switch {
	case e.Span.Monthly():
		return b.Apply(fmt.Sprintf("%s // %d", IntervalMonths, unitSizes[e.Span.To]), e).Typed(operator.BigInt)
	case e.Span.To == 0, e.Span.To == Second:
		return b.Apply("epoch_us($1) * 0.000001", e)
	}
	return b.Apply(fmt.Sprintf("epoch_us($1) // %d", unitSizes[e.Span.To]), e).Typed(operator.BigInt)
}

// intervalText spells an interval as its literal: INTERVAL '1 02:00' DAY TO MINUTE.
func (b *Builder) intervalText(e Expr) Expr {
	if e.Span.To == 0 {
		return b.Apply(`coalesce(nullif(regexp_replace(printf(' %d years %d months %d days %d hours %d minutes %s seconds', year($1), month($1), day($1), hour($1), minute($1), `+
			`regexp_replace(cast(microsecond($1) * 0.000001 as varchar), '\.?0*$', '')), ' 0 \w+', '', 'g')[2:], ''), case when $1 is not null then '0 seconds' end)`, e)
	}
	template := "'INTERVAL ''' || case when $1 < 0 then '-' else '' end"
	for unit := e.Span.From; unit <= e.Span.To; unit++ {
		count, format := "abs($1)", "%02d"
		if unit <= Day {
			format = "%d"
		}
		if unit > e.Span.From {
			count, format = fmt.Sprintf("abs($1) %% %d", unitSizes[unit-1]), []string{Month: "-", Hour: " ", Minute: ":", Second: ":"}[unit]+format
		}
		template += fmt.Sprintf(" || printf('%s', %s // %d)", format, count, unitSizes[unit])
	}
	if e.Span.To == Second {
		template += " || rtrim(rtrim(printf('.%06d', abs($1) % 1000000), '0'), '.')"
	}
	return b.Apply(template+" || ''' "+strings.ToUpper(e.Span.String())+"'", b.Count(e))
}
