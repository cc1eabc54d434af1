package expr

import "github.com/tidemark/tidemark/pkg/operator"

// floatText spells a float as Java does: plainly from 0.001 to 10,000,000, and as 1.5E10 outside.
const floatText = `case when $1 = 0 or abs($1) >= 0.001 and abs($1) < 1e7 then cast($1 as varchar) ` +
	`when isnan($1) then 'NaN' when isinf($1) then replace(cast($1 as varchar), 'inf', 'Infinity') ` +
	`else regexp_replace(regexp_replace(regexp_replace(cast($1 as varchar), 'e.*|\.', '', 'g'), '^(-?)0*(\d)(\d*?)0*$', '\1\2.\3'), '\.$', '.0') || ` +
	`'E' || cast(regexp_extract(printf('%.14e', cast(cast($1 as varchar) as double)), 'e(.*)', 1) as integer) end`

// tinyText spells a decimal below 0.000001 as Java does, 1.20E-7, from its plain text.
const tinyText = `case when starts_with(ltrim($1, '-'), '0.000000') then invoke(lambda _d: if($1 like '-%', '-', '') || _d[1] || rtrim('.' || _d[2:], '.') || ` +
	`'E' || (length(_d) - length(ltrim($1, '-')) + 1), regexp_extract($1, '[1-9]\d*$|0$')) else $1 end`

// farYearText spells a year outside 1 to 9999 as ISO 8601 does, from DuckDB's text: 0002-01-31 (BC) is -0001-01-31.
const farYearText = `case when $1 like '____-__-__' or $1 like '____-__-__ __:%' or $1 like '%infinity' then $1 ` +
	`when not contains($1, 'BC') then '+' || $1 else invoke(lambda _y: if(_y > 0, '-', '') || printf('%04d', _y), cast(split_part($1, '-', 1) as integer) - 1) || ` +
	`regexp_replace($1, '^\d+| \(BC\)', '', 'g') end`

// text casts to a string.
func (b *Builder) text(e Expr) Expr {
	switch e.Kind() {
	case Floating:
		return b.Apply(floatText, e)
	case Fixed:
		return b.decimalText(e)
	case Date:
		return b.ScreenBy(farYearText, b.Plain(e, operator.String))
	case Binary:
		return b.Apply("decode($1, 'replace')", e)
	case Timestamp:
		return b.ScreenBy(farYearText, b.Apply("cast(cast($1 as timestamp) as varchar)", e).Typed(operator.String))
	case Interval:
		return b.intervalText(e)
	case Array:
		return b.enclose("[", b.Transform(e, b.member), "]")
	case Mapping:
		return b.enclose("{", b.Transform(b.Entries(e), func(entry Expr) Expr {
			return b.Apply("$1 || ' -> ' || $2", Map(b.Fields(entry), b.member)...).Typed(operator.String)
		}), "}")
	case Record:
		return b.Let([]Expr{e}, func(bound ...Expr) Expr {
			return b.Unless(bound[0], b.Apply("'{' || concat_ws(', ', $*) || '}'", Map(b.Fields(bound[0]), b.member)...).Typed(operator.String))
		})
	default:
	}
	return b.Plain(e, operator.String)
}

func (b *Builder) decimalText(e Expr) Expr {
	precision, scale := Digits(e.Type())
	text := b.Plain(e, operator.String)
	if precision == scale {
		text = b.Apply(`regexp_replace(cast($1 as varchar), '^(-?)\.', '\10.')`, e).Typed(operator.String)
	}
	if scale > 6 {
		return b.ScreenBy(tinyText, text)
	}
	return text
}

func (b *Builder) member(e Expr) Expr {
	return b.Apply("coalesce($1, 'null')", b.Cast(e, operator.String)).Typed(operator.String)
}

func (b *Builder) enclose(opener string, texts Expr, closer string) Expr {
	return b.Apply("$1 || $2 || $3", Text(opener), b.JoinTexts(texts, Text(", ")), Text(closer))
}

// JoinTexts joins the strings of an array that are not NULL.
func (b *Builder) JoinTexts(texts, separator Expr) Expr {
	if separator.isLiteral {
		return b.Apply("case when $1 is not null then coalesce(list_aggregate($1, 'string_agg', $2), '') end", texts, separator).Typed(operator.String)
	}
	return b.Apply("case when $1 is not null then substr(coalesce(list_aggregate(list_transform($1, lambda _x: $2 || _x), 'string_agg', ''), ''), length($2) + 1) end",
		texts, separator).Typed(operator.String)
}
