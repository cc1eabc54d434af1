package dialect

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/internal/sql/udf"
	"github.com/tidemark/tidemark/pkg/operator"
)

// FromFormat1 takes an expression as a flow of format 1 stored it, and returns the tree that
// [Unguarded] gives for today's translation of the same source.
//
// Format 1 wrote out in SQL what package udf does now. Each such piece is known by the parameters of
// one of its lambdas, which no other translation has there.
//
// It needs the whole expression. The stored condition of a join is not whole: its parts that read one
// side, such as the words of a text to hash, are columns, whose expressions must be put back first.
func FromFormat1(expression sqltree.Node) sqltree.Node {
	expression = expression.Clone()
	expression.Walk(func(n node) bool {
		body, names := n, parameters(at(n, 0))
		isBound := functionName(n) == "invoke" && boundArgument.MatchString(names[0])
		if isBound {
			body = at(n, 0, 0)
		}
		// A long argument that the SQL read many times was bound to a variable first.
		argument := func(e node) node {
			if i := slices.Index(names, bareName(e)); i >= 0 && isBound {
				return at(n, i+1)
			}
			return e
		}
		if call := formerCall(body, argument); call != nil {
			call["alias"] = n["alias"]
			n.Become(call)
		}
		return true
	})
	return expression
}

var boundArgument = regexp.MustCompile("^" + operator.HiddenPrefix + `a\d+$`)

// formerCall is today's call for the SQL of format 1, or nil for any other node.
func formerCall(n node, argument func(node) node) node {
	switch {
	case functionName(n) == "xor" && isLambda(at(n, 0, 1), "c", "b"):
		return sqltree.Call(udf.Prefix+"crc32", argument(at(n, 0, 0, 0, 0, 0)))
	case functionName(n) == "left" && isLambda(at(n, 0, 0, 0, 0, 1), "h", "block"):
		digits, _ := strconv.Atoi(at(n, 1).Literal())
		inHex := argument(at(n, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0))
		return sqltree.Call(udf.Prefix+"sha"+strconv.Itoa(4*digits), at(inHex, 0))
	case functionName(n) == "-" && isLambda(at(n, 0, 0, 0, 0, 1, 0, 0, 0), "h"):
		name := map[string]string{"2147483648": "hash", "9223372036854775808": "xxhash64"}[at(n, 1).Literal()]
		return sqltree.Call(udf.Prefix+name, formerHashables(at(n, 0, 0, 0, 0, 0, 0))...)
	case n.Text("class") == "CASE" && isLambda(at(n, 1, 1, 0), "all") && isLambda(at(n, 1, 0), "m"):
		return formerRegexCall(n, argument)
	}
	return nil
}

// formerHashables converts list_concat(parts…, []), in which each part is a list of values in hexadecimal.
func formerHashables(list node) []node {
	parts := operands(list)
	return expr.Map(parts[:max(len(parts)-1, 0)], formerHashable)
}

func formerHashable(part node) node {
	switch name := functionName(part); {
	case name == "list_concat":
		record := sqltree.Call("struct_pack", formerHashables(part)...)
		for i, field := range record.List("arguments") {
			field["name"], field.Child("expression")["alias"] = strconv.Itoa(i), strconv.Itoa(i)
		}
		return record
	case name == "invoke":
		at(part, 0)["expr"] = formerHashable(at(part, 0, 0))
		return part
	case name == "flatten":
		at(part, 0, 1)["expr"] = formerHashable(at(part, 0, 1, 0, 0))
		return at(part, 0)
	case functionName(at(part, 0)) == "hex":
		return at(part, 0, 0)
	}
	// What is left is a number: so many digits of a cast to BIGINT.
	cast := at(part, 0, 0, 0, 0, 0, 0)
	if t := cast.Child("type_expr"); t != nil && at(part, 0, 0, 0, 1).Literal() == "8" {
		t["type_name"], t["qualified_name"] = "INTEGER", node{"path": []any{"INTEGER"}}
	}
	return cast
}

// formerRegexCall converts a scan, which tried each alternative of a pattern at each position of the
// text. What it made of the matches tells which function it was.
func formerRegexCall(scan node, argument func(node) node) node {
	result, positions := at(scan, 1, 0, 0), at(scan, 1, 1, 1, 0)
	call := func(name string, others ...node) node {
		pattern := sqltree.Constant("STRING", formerPattern(operands(at(positions, 1, 0, 1, 0, 0))))
		return sqltree.Call(udf.RegexPrefix+name, expr.Map(append([]node{at(scan, 0, 0), pattern}, others...), argument)...)
	}
	switch functionName(result) {
	case "len":
		return call("count")
	case "nullif":
		return call("substr")
	case "list_transform":
		return call("extract_all", at(result, 1, 0, 1, 0))
	case "invoke":
		return call("split", at(result, 1, 2, 0, 0))
	case "list_aggregate":
		replacement := formerReplacement(at(result, 0, 1, 0, 1).Child("else_expr"))
		return call("replace", sqltree.Constant("STRING", replacement), at(positions, 0, 0, 0))
	}
	switch {
	case result.Text("class") == "COMPARISON":
		return call("like")
	case at(result, 1).Literal() == "0":
		return call("instr")
	}
	return call("extract", at(result, 0, 1, 0))
}

// formerReplacement converts texts and groups that are joined by ||.
func formerReplacement(n node) string {
	switch n.Text("class") {
	case "FUNCTION":
		return strings.Join(expr.Map(operands(n), formerReplacement), "")
	case "OPERATOR":
		return `\` + at(n, 1, 0).Literal()
	}
	return strings.ReplaceAll(n.Literal(), `\`, `\\`)
}

var leadingFlags = regexp.MustCompile(`^(?:\\A)?\(?\(\?:(\(\?[a-zA-Z-]+\))?`)

// formerPattern puts a pattern together again. Each alternative is a CASE whose conditions are its looks,
// and last of all (()()…core)look, where the look may be missing. Each piece is in (?:flags…).
func formerPattern(alternatives []node) string {
	var flags string
	bare := func(piece string) string { return strings.TrimSuffix(strings.TrimPrefix(piece, "(?:"+flags), ")") }
	// A look's body is in a further (?:…). Without that it is an anchor.
	look := func(opener, piece string) string {
		if body, isLook := strings.CutPrefix(bare(piece), "(?:"); isLook {
			return opener + body
		}
		return bare(piece)
	}
	patternOf := func(condition node) string {
		return at(condition, 0, 1).Literal() + at(condition, 0, 1, 1).Literal()
	}
	var texts []string
	for i, alternative := range alternatives {
		conditions := []node{at(alternative, 0)}
		if conditions[0].Text("class") == "CONJUNCTION" {
			conditions = operands(conditions[0])
		}
		if m := leadingFlags.FindStringSubmatch(patternOf(conditions[0])); i == 0 && m != nil {
			flags = m[1]
		}
		core, after := cutGroup(strings.TrimPrefix(patternOf(conditions[len(conditions)-1]), `\A`))
		for strings.HasPrefix(core, "()") {
			core = core[len("()"):]
		}
		before, after := "", look("(?=", after)
		for _, condition := range conditions[:len(conditions)-1] {
			sign := map[string]string{"true": "=", "false": "!"}[at(condition, 1).Literal()]
			piece, isAhead := strings.CutPrefix(patternOf(condition), `\A`)
			switch trailing, followsCore := strings.CutPrefix(piece, core); {
			case !isAhead:
				before += look("(?<"+sign, strings.TrimSuffix(piece, `\z`))
			case followsCore && trailing != "":
				after += look("(?"+sign, trailing)
			default:
				before += look("(?"+sign, piece)
			}
		}
		texts = append(texts, before+bare(core)+after)
	}
	return flags + strings.Join(texts, "|")
}

// cutGroup splits a pattern that starts with a group into the inside of that, and the rest.
func cutGroup(pattern string) (inside, rest string) {
	for end := 2; end <= len(pattern); end++ {
		if _, err := syntax.Parse(pattern[:end], syntax.Perl); err == nil {
			return pattern[1 : end-1], pattern[end:]
		}
	}
	return pattern, ""
}

// operands is the expressions right below a node. Those of a CASE are its first condition and that one's value.
func operands(n node) []node {
	switch n.Text("class") {
	case "FUNCTION":
		return arguments(n)
	case "LAMBDA":
		return []node{n.Child("expr")}
	case "CAST":
		return []node{n.Child("child")}
	case "COMPARISON":
		return []node{n.Child("left"), n.Child("right")}
	case "CASE":
		first := n.List("case_checks")[0]
		return []node{first.Child("when_expr"), first.Child("then_expr")}
	}
	return n.List("children")
}

// at follows a path of places among operands. It is nil if there is no such node.
func at(n node, path ...int) node {
	for _, place := range path {
		below := operands(n)
		if place >= len(below) {
			return nil
		}
		n = below[place]
	}
	return n
}

// parameters names those of a lambda.
func parameters(n node) []string { return expr.Map(members(n.Child("lhs")), bareName) }

// isLambda says whether a node is a template's lambda whose parameters have these names.
func isLambda(n node, names ...string) bool {
	return slices.EqualFunc(parameters(n), names, func(got, want string) bool { return got == operator.HiddenPrefix+want })
}
