package builtin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var stringRules = []rule{
	sql("length len char_length character_length(string) int", "length($1)"),
	sql("octet_length(string) int", "strlen($1)"),
	sql("bit_length(string) int", "bit_length($1)"),
	sql("upper ucase(string) string", "upper(replace($1, 'ß', 'SS'))"),
	sql("lower lcase(string) string", "lower($1)"),
	sql("initcap(string) string", "list_aggregate(list_transform(string_split(lower($1), ' '), lambda _w: upper(_w[1]) || _w[2:]), 'string_agg', ' ')"),
	sql("ascii(string) int", "ascii($1)"),
	sql("chr char(long) string", "case when $1 < 0 then '' else chr(cast($1 % 256 as integer)) end"),
	sql("concat() string", "''"),
	{"concat ||(binary!, binary!...) binary", chain},
	{"concat ||(string, string...) string", chain},
	{"concat_ws(string, any...) string", concatWith},
	sql("trim btrim(string) string", "trim($1, ' ')"),
	sql("btrim(string, string) string", "trim($1, $2)"),
	sql("ltrim(string) string", "ltrim($1, ' ')"),
	sql("rtrim(string) string", "rtrim($1, ' ')"),
	{"trim ltrim rtrim(string, string) string", func(c *Call) value { return c.template(c.Name + "($2, $1)") }},
	{"lpad rpad(string, int, string=' ') string", byteLimit.on(0, padding, func(c *Call) value { return c.template(pad(c.Name, "$1", "$2", "$3")) })},
	sql("substr substring(string, int, int=2147483647) string", "substring($1, case when $2 = 0 then 1 else $2 end, case when $3 < 0 then 0 else $3 end)"),
	sql("left(string, int) string", "left($1, case when $2 < 0 then 0 else $2 end)"),
	sql("right(string, int) string", "right($1, case when $2 < 0 then 0 else $2 end)"),
	sql("substring_index(string, string, int) string?", `case when $2 = '' or $3 = 0 then '' else invoke(lambda _p: list_reduce(`+
		`case when $3 > 0 then _p[:$3] else _p[greatest($3, -len(_p)):] end, lambda _a, _b: _a || $2 || _b), string_split($1, $2)) end`),
	sql("overlay(string, string, int, int=-1) string", "left($1, greatest($3 - 1, 0)) || $2 || substring($1, $3 + case when $4 < 0 then length($2) else $4 end)"),
	sql("instr(string, string) int", "instr($1, $2)"),
	sql("locate position(string, string, int=1) int", `case when $3 is null then 0 when $3 < 1 then 0 * instr($2, $1) when $1 = '' then instr($2, $1) `+
		`when instr(substring($2, $3), $1) = 0 then 0 else instr(substring($2, $3), $1) + $3 - 1 end`),
	sql("find_in_set(string, string) int?", "coalesce(list_position(string_split($2, ','), $1), 0)"),
	sql("contains(string, string) boolean", "contains($1, $2)"),
	sql("startswith(string, string) boolean", "starts_with($1, $2)"),
	sql("endswith(string, string) boolean", "ends_with($1, $2)"),
	{"replace(string, string, string='') string", replacing(filling("replace($1, $2, $3)"))},
	sql("translate(string, string, string) string", "translate($1, $2, $3)"),
	{"repeat(string, int) string", byteLimit.on(0, copies, filling("repeat($1, $2)"))},
	{"space(int) string", byteLimit.on(0, sized("$1"), filling("repeat(' ', $1)"))},
	sql("reverse(string) string", "reverse($1)"),
	sql("split_part(string, string, int) string?", `case when $3 = 0 then error('split_part counts from 1, or from -1 at the end') `+
		`else coalesce((case when $2 = '' then [$1] else string_split($1, $2) end)[$3], '') end`),
	{"elt(int, string, string...) string", nth},
	sql("levenshtein(string, string) int", levenshtein),
	sql("levenshtein(string, string, int) int", "invoke(lambda _d: case when _d > $3 then -1 when $3 is not null then _d end, "+levenshtein+")"),
	sql("soundex(string) string", `case when regexp_matches($1, '^[A-Za-z]') then upper($1[1]) || rpad(replace(regexp_replace(`+
		`translate(regexp_replace(upper($1[1]) || translate(upper($1[2:]), 'HW', ''), '[^A-Z]', 'A', 'g'), 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', '01230120022455012623010202'), `+
		`'(1)+|(2)+|(3)+|(4)+|(5)+|(6)+', '\1\2\3\4\5\6', 'g')[2:], '0', ''), 3, '0') else $1 end`),
	{"mask(string, string='X', string='x', string='n', string=NULL) string", masking(`case when $1 = '' then '' else list_aggregate(list_transform(string_split($1, ''), lambda _c: coalesce(case ` +
		`when regexp_matches(_c, '\p{Lu}') then $2 when regexp_matches(_c, '\p{Ll}') then $3 when regexp_matches(_c, '\p{Nd}') then $4 else $5 end, _c)), 'string_agg', '') end`)},
	sql("luhn_check(string) boolean", `case when regexp_full_match($1, '\d+') then list_sum(list_transform(string_split(reverse($1), ''), lambda _d, _i: `+
		`case when _i % 2 = 0 then [0, 2, 4, 6, 8, 1, 3, 5, 7, 9][ascii(_d) - 47] else ascii(_d) - 48 end)) % 10 = 0 when $1 is not null then false end`),
	sql("sentences(string, string='', string='')", `list_filter(list_transform(string_split_regex($1, '[.!?]+(\s+|$)'), `+
		`lambda _s: regexp_extract_all(_s, '[\pL\pN]+([''.-][\pL\pN]+)*')), lambda _s: len(_s) > 0)`),
	sql("quote(string) string", `'''' || replace($1, '''', '\''') || ''''`),
	{"randstr(int, any...) string", elementLimit.on(0, sized("$1"), volatile(`coalesce(list_aggregate(list_transform(range($1), lambda _i: `+
		`'0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ'[cast(floor(random() * 62) as integer) + 1]), 'string_agg', ''), '')`))},
}

// levenshtein counts characters. DuckDB counts bytes, so other text is first spelled in an alphabet of one byte each.
var levenshtein = strings.ReplaceAll(`case when strlen($1 || $2) = length($1 || $2) then levenshtein($1, $2) else `+
	`invoke(lambda _from: levenshtein(translate($1, _from, ASCII), translate($2, _from, ASCII)), list_aggregate(list_distinct(string_split($1 || $2, '')), 'string_agg', '')) end`,
	"ASCII", "list_aggregate(list_transform(range(1, length(_from) + 1), lambda _i: chr(cast(_i as integer))), 'string_agg', '')")

// chain is NULL if any part is, where DuckDB's concat skips it.
func chain(c *Call) value {
	return c.Compose(balanced, c.Args...)
}

// balanced joins with || in a tree of little depth.
func balanced(parts []string) string {
	if len(parts) == 1 {
		return parts[0]
	}
	return "(" + balanced(parts[:len(parts)/2]) + " || " + balanced(parts[len(parts)/2:]) + ")"
}

func concatWith(c *Call) value {
	parts := c.Args[1:]
	if !slices.ContainsFunc(parts, func(e value) bool { return e.Is(expr.Array) }) {
		texts := expr.Map(c.Args, func(e value) value { return c.Cast(e, operator.String) })
		return c.Apply("concat_ws($*, null)", texts...)
	}
	lists := expr.Map(parts, func(e value) value {
		if e.Is(expr.Array) {
			return c.Cast(e, operator.String+"[]")
		}
		return c.Apply("list_value($1)", c.Cast(e, operator.String))
	})
	c.Args = []value{c.Apply("list_concat($*, [])", lists...).Typed(operator.String + "[]"), c.Args[0]}
	return joinArray(c)
}

func masking(template string) builder {
	build := filling(template)
	for place := 1; place <= 4; place++ {
		build = repeating(place, "length($1)", build)
	}
	return build
}

func pad(name, text, length, filler string) string {
	return fmt.Sprintf("case when %[4]s = '' then substring(%[2]s, 1, %[3]s * cast(%[3]s > 0 as integer)) else %[1]s(%[2]s, %[3]s, %[4]s) end", name, text, length, filler)
}

func nth(c *Call) value {
	return c.Apply("case when $1 > 0 then $2[$1] end", c.Args[0], c.Apply("list_value($*)", c.Args[1:]...))
}

// Bytes are worked on as hexadecimal text, which DuckDB has the functions for.
var binaryRules = []rule{
	sql("length len char_length character_length octet_length(binary!) int", "octet_length($1)"),
	sql("bit_length(binary!) int", "8 * octet_length($1)"),
	{"lpad rpad(binary!, int) binary", byteLimit.on(0, sized("$2"), padBytes)},
	{"lpad rpad(binary!, int, binary!) binary", byteLimit.on(0, sized("$2"), padBytes)},
	sql("substr substring(binary!, int, int=2147483647) binary?", "from_hex(substring(hex($1), case when $2 < 0 then 2 * $2 else greatest(2 * $2 - 1, 1) end, 2 * least(greatest($3, 0), 1000000000)))"),
	{"left(binary!, int) binary?", func(c *Call) value { return c.call("substr", c.Args[0], expr.Int(1), c.Args[1]) }},
	sql("overlay(binary!, binary!, int, int=-1) binary", "from_hex(left(hex($1), 2 * greatest($3 - 1, 0)) || hex($2) || "+
		"substring(hex($1), 2 * ($3 + case when $4 < 0 then octet_length($2) else $4 end) - 1))"),
	sql("contains(binary!, binary!) boolean", "regexp_matches(hex($1), '^(?:..)*' || hex($2))"),
	sql("startswith(binary!, binary!) boolean", "starts_with(hex($1), hex($2))"),
	sql("endswith(binary!, binary!) boolean", "ends_with(hex($1), hex($2))"),
	{"elt(int, binary!, binary!...) binary", nth},
}

func padBytes(c *Call) value {
	filler := "'00'"
	if len(c.Args) == 3 {
		filler = "hex($3)"
	}
	return c.template("from_hex(" + pad(c.Name, "hex($1)", "(2 * $2)", filler) + ")")
}
