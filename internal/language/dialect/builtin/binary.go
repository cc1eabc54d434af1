package builtin

import "github.com/tidemark/tidemark/internal/language/dialect/expr"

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
