package builtin

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/java"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A scan tries a pattern at each position of the text, for what RE2 cannot do in one pass: looking
// around, and an empty match right after another. Its matches _m each have a start, counted from 0,
// and the texts g of the match and its groups.

// mostScanned is how many groups DuckDB can extract, beside the whole match.
const mostScanned = 9

const gaps = `list_transform(range(len(_m) + 1), lambda _k: $1[coalesce(_m[_k].start + length(_m[_k].g[1]), 0) + 1:coalesce(_m[_k + 1].start, length($1))])`

var scanResults = map[string]string{
	"rlike": "len(_m) > 0", "regexp": "len(_m) > 0", "regexp_like": "len(_m) > 0", "regexp_count": "len(_m)",
	"regexp_substr": "nullif(_m[1].g[1], '')", "regexp_instr": "coalesce(_m[1].start + 1, 0)",
	"regexp_extract": "coalesce(_m[1].g[$3 + 1], '')", "regexp_extract_all": "list_transform(_m, lambda _x: _x.g[$3 + 1])",
	"split":          "invoke(lambda _m: " + gaps + ", list_filter(_m, lambda _x: _x.start > 0 or _x.g[1] <> '')[:case when $3 > 0 then $3 - 1 else -1 end])",
	"regexp_replace": "list_aggregate(list_transform(" + gaps + ", lambda _gap, _n: _gap || case when _n > len(_m) then '' else REPLACEMENT end), 'string_agg', '')",
}

// orScanning builds a call as a scan if its pattern needs one.
func orScanning(direct builder) builder {
	return func(c *Call) value {
		pattern, isLiteral := c.Args[1].Value()
		if !isLiteral || !java.LooksAround(pattern) && !c.addsEmptyMatches(pattern) {
			return direct(c)
		}
		branches, groups, err := java.Branches(pattern)
		c.Must(err)
		if len(groups) > mostScanned {
			c.Failf("a pattern that looks around has at most %d groups; write (?:…) for those that are not read", mostScanned-1)
		}
		for _, argument := range c.Args[2:] {
			if _, isLiteral := argument.Value(); !isLiteral {
				c.Args[0] = c.ScreenBy("case when $2 is not null then $1 end", c.Args[0], argument)
			}
		}
		result, first := scanResults[c.Name], "0"
		switch c.Name {
		case "regexp_replace":
			result, first = strings.Replace(result, "REPLACEMENT", c.scanReplacement(groups), 1), "$4 - 1"
		case "regexp_extract", "regexp_extract_all":
			c.checkGroup(groups)
		}
		tries := expr.Map(branches, func(b java.Branch) string { return tryBranch(b, len(groups)) })
		// A position sees the character before it, so that ^ and \b mean what they do in the whole text.
		found := fmt.Sprintf("list_filter(list_transform(range(%s, length($1) + 1), lambda _i: struct_pack(start := _i, "+
			"g := invoke(lambda _rest: coalesce(%s), $1[greatest(_i, 1):]))), lambda _x: _x.g is not null)", first, strings.Join(tries, ", "))
		apart := "invoke(lambda _all: list_reduce(list_transform(_all, lambda _x: [_x]), lambda _a, _b: " +
			"case when _b[1].start < _a[-1].start + length(_a[-1].g[1]) then _a else _a || _b end, _all[:0]), " + found + ")"
		scan := filling("case when $1 is not null then invoke(lambda _m: " + result + ", " + apart + ") end")
		if c.Name == "regexp_replace" {
			return repeating(2, "length($1) + 1", scan)(c)
		}
		return scan(c)
	}
}

// addsEmptyMatches says whether the result may show an empty match that Java finds and RE2 skips.
func (c *Call) addsEmptyMatches(pattern string) bool {
	if c.Name == "regexp_replace" {
		if replacement, _ := c.Args[2].Value(); replacement == "" {
			return false
		}
	} else if c.Name != "split" && c.Name != "regexp_count" && c.Name != "regexp_extract_all" {
		return false
	}
	translated, groups, err := java.Regex(pattern)
	matches, _ := regexp.MatchString(translated, "")
	return err == nil && matches && len(groups) <= mostScanned && pattern != "" && pattern[0] != '^' && pattern != "$"
}

func tryBranch(b java.Branch, groups int) string {
	ahead := func(format, pattern string) string {
		return fmt.Sprintf("case when _i = 0 then %s else %s end",
			fmt.Sprintf(format, operator.Literal(`\A`+pattern)), fmt.Sprintf(format, operator.Literal(`\A(?s:.)`+pattern)))
	}
	var tests, texts []string
	for _, look := range append(b.Looks, java.Look{Pattern: b.Pattern}) {
		test := ahead("regexp_matches(_rest, %s)", look.Pattern)
		if look.Behind {
			test = "regexp_matches($1[:_i], " + operator.Literal(look.Pattern+`\z`) + ")"
		}
		tests = append(tests, fmt.Sprintf("(%s) = %t", test, !look.Negated))
	}
	for group := range groups {
		if group >= b.Groups {
			texts = append(texts, "''")
		} else {
			texts = append(texts, fmt.Sprintf("regexp_extract(_rest, %%[1]s, %d)", group+1))
		}
	}
	return "case when " + strings.Join(tests, " and ") + " then " + ahead("["+strings.Join(texts, ", ")+"]", b.Pattern) + " end"
}

var groupReference = regexp.MustCompile(`\\\d|\\\\|[^\\]+`)

func (c *Call) scanReplacement(groups []string) string {
	translated, err := java.Replacement(c.Constant(c.Args[2], "replacement"), groups)
	c.Must(err)
	return strings.Join(append(expr.Map(groupReference.FindAllString(translated, -1), func(part string) string {
		if part[0] == '\\' && part != `\\` {
			return "_m[_n].g[" + part[1:] + " + 1]"
		}
		return operator.Literal(strings.Replace(part, `\\`, `\`, 1))
	}), "''"), " || ")
}
