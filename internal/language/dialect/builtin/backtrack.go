package builtin

import (
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/java"
	"github.com/tidemark/tidemark/internal/sql/udf"
)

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
