package builtin

import (
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/java"
	"github.com/tidemark/tidemark/internal/sql/udf"
	"github.com/tidemark/tidemark/pkg/operator"
)

var regexRules = []rule{
	{"rlike regexp regexp_like(string, string) boolean", regex("regexp_matches($1, $2)")},
	{"regexp_count(string, string) int", regex("len(regexp_extract_all($1, $2))")},
	{"regexp_substr(string, string) string", regex("nullif(regexp_extract($1, $2), '')")},
	{"regexp_instr(string, string, int=0) int", regex("case when regexp_matches($1, $2) then length(regexp_replace($1, '(?:' || $2 || ')(?s:.*)', '')) + 1 else 0 * length($1 || $2) end")},
	{"regexp_extract(string, string, int#=1) string", orBacktracking(func(c *Call) value {
		if c.Args[2].Traits != 0 { // DuckDB's takes only a constant
			return c.Let([]value{c.call("regexp_extract_all", c.Args...)}, func(all ...value) value {
				return c.Unless(all[0], c.Apply("coalesce($1[1], '')", all[0]))
			})
		}
		c.checkGroup(c.pattern())
		return c.template("regexp_extract($1, $2, $3)")
	})},
	{"regexp_extract_all(string, string, int#=1) strings", orBacktracking(func(c *Call) value {
		c.checkGroup(c.pattern())
		return c.template("list_transform(regexp_extract_all($1, $2, $3), lambda _m: coalesce(_m, ''))")
	})},
	{"regexp_replace(string, string, string, integral=1) string", orBacktracking(regexReplace)},
	{"split(string, string, int=-1) strings", orBacktracking(split)},
	{"str_to_map(string, string=',', string=':')", textToMap},
}

// pattern translates the second argument, if it is a constant, and then names its groups.
func (c *Call) pattern() (groups []string) {
	if c.Args[1].Traits != 0 {
		return nil
	}
	if text, ok := c.Evaluate(c.Args[1]); ok {
		translated, names, err := java.Regex(text)
		c.Must(err)
		c.Args[1], groups = expr.Text(translated), names
	}
	return groups
}

func regex(template string) builder {
	return orBacktracking(func(c *Call) value {
		c.pattern()
		return c.template(template)
	})
}

func (c *Call) checkGroup(groups []string) {
	if groups == nil || c.Args[2].Traits != 0 {
		return
	}
	if group := c.ConstantInt(c.Args[2], "group"); group < 0 || group >= len(groups) {
		c.Failf("%s asks for group %d, and the pattern has %d; group 0 is the whole match", c.Name, group, len(groups)-1)
	}
}

func regexReplace(c *Call) value {
	groups := c.pattern()
	if text, isLiteral := c.Args[2].Value(); isLiteral && groups != nil {
		translated, err := java.Replacement(text, groups)
		c.Must(err)
		c.Args[2] = expr.Text(translated)
	} else {
		c.Args[2] = c.Apply(`regexp_replace($1, '(\\\\)|\\(.)', '\1\2', 'g')`, c.Apply(`regexp_replace($1, '(^|[^\\]|\b)\$(\d)', '\1' || chr(1) || '\2', 'g')`, c.Args[2]))
		c.Args[2] = c.Apply(`replace($1, chr(1), '\')`, c.Args[2])
	}
	if position, _ := c.Args[3].Value(); position == "1" {
		return replacingMatches(filling("regexp_replace($1, $2, $3, 'g')"))(c)
	}
	return replacingMatches(filling("left($1, $4 - 1) || regexp_replace(substring($1, $4), $2, $3, 'g')"))(c)
}

func split(c *Call) value {
	c.pattern()
	if _, isLiteral := c.Args[1].Value(); !isLiteral { // DuckDB splits by NULL as by what never occurs
		c.Args[0] = c.ScreenBy("case when $2 is not null then $1 end", c.Args[0], c.Args[1])
	}
	if limit, _ := c.Args[2].Value(); limit == "-1" {
		if pattern, _ := c.Args[1].Value(); pattern != "" && regexp.QuoteMeta(pattern) == pattern {
			return c.template("string_split($1, $2)")
		}
		return c.template("string_split_regex($1, $2)")
	}
	// The last part is the text after the parts before it and their separators.
	return c.template(`invoke(lambda _p: case when $3 <= 0 or len(_p) <= $3 then _p when $3 > 0 then _p[:$3 - 1] || [substring($1, ` +
		`1 + cast(coalesce(list_sum(list_transform(_p[:$3 - 1] || regexp_extract_all($1, $2)[:$3 - 1], lambda _s: length(_s))), 0) as bigint))] end, string_split_regex($1, $2))`)
}

func textToMap(c *Call) value {
	return c.Let(c.Args[2:], func(separator ...value) value {
		if _, isLiteral := separator[0].Value(); !isLiteral {
			c.Args[0] = c.ScreenBy("case when $2 is not null then $1 end", c.Args[0], separator[0])
		}
		entries := c.Transform(c.call("split", c.Args[0], c.Args[1]), func(pair value) value {
			return c.Apply("invoke(lambda _kv: struct_pack(key := _kv[1], value := _kv[2]), $1)", c.call("split", pair, separator[0], expr.Int(2)))
		})
		return c.Apply("map_from_entries($1)", entries).Typed(expr.MapOf(operator.String, operator.String))
	})
}

// orBacktracking leaves a call to RE2, which takes linear time, unless its pattern needs what only the
// backtracking engine of package udf does: looking around, or an empty match right after another match.
func orBacktracking(withRE2 builder) builder {
	return func(c *Call) value {
		pattern, isLiteral := c.Args[1].Value()
		if !isLiteral && c.Args[1].Traits == 0 {
			pattern, _ = c.Evaluate(c.Args[1])
		}
		if !java.LooksAround(pattern) && (!isLiteral || !c.addsEmptyMatches(pattern)) {
			return withRE2(c)
		}
		groups := c.pattern()
		translated, _ := c.Args[1].Value()
		_, err := udf.Compile(translated)
		c.Must(err)
		name := strings.TrimPrefix(c.Name, "regexp_")
		switch name {
		case "rlike", "regexp":
			name = "like"
		case "instr": // its third argument counts only if it is NULL
			if _, isLiteral := c.Args[2].Value(); !isLiteral {
				c.Args[0] = c.ScreenBy("case when $2 is not null then $1 end", c.Args[0], c.Args[2])
			}
			c.Args = c.Args[:2]
		case "extract", "extract_all":
			c.checkGroup(groups)
		case "replace":
			replacement, err := java.Replacement(c.Constant(c.Args[2], "replacement"), groups)
			c.Must(err)
			c.Args[2] = expr.Text(replacement)
			return repeating(2, "length($1) + 1", filling(udf.RegexPrefix+"replace($*)"))(c)
		}
		return c.template(udf.RegexPrefix + name + "($*)")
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
	// Stored flows run a pattern with more groups than this on RE2, and their answers must not change.
	const mostGroups = 9
	translated, groups, err := java.Regex(pattern)
	matches, _ := regexp.MatchString(translated, "")
	return err == nil && matches && len(groups) <= mostGroups && pattern != "" && pattern[0] != '^' && pattern != "$"
}
