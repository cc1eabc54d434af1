package builtin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var encodingRules = []rule{
	sql("hex(string!) string", "hex($1)"),
	sql("hex(binary!) string", "hex($1)"),
	sql("hex(long) string", "hex($1)"),
	sql("unhex(string) binary", "try(from_hex($1))"),
	sql("base64(binary) string", `rtrim(regexp_replace(to_base64($1), '.{76}', '\0' || chr(13) || chr(10), 'g'), chr(13) || chr(10))`),
	sql("unbase64(string) binary", unbase64),
	{"to_binary try_to_binary(string) binary", func(c *Call) value { return c.call("unhex", c.Args...) }},
	{"to_binary try_to_binary(string, string#) binary", func(c *Call) value {
		return c.pick(1, "format", map[string]string{
			"hex": "try(from_hex($1))", "utf-8": "encode($1)", "utf8": "encode($1)",
			"base64": `case when regexp_full_match(regexp_replace($1, '\s', '', 'g'), '(?i)([a-z\d+/]{4})*([a-z\d+/]{2}(==)?|[a-z\d+/]{3}=?)?') then try(` + unbase64 + ") end",
		})
	}},
	{"encode(string, string#) binary", func(c *Call) value {
		return c.pick(1, "charset", map[string]string{
			"utf-8": "encode($1)", "utf8": "encode($1)", "us-ascii": `encode(regexp_replace($1, '[^[:ascii:]]', '?', 'g'))`,
			"iso-8859-1": encodeEach("", "printf('%02x', case when _c < 256 then _c else 63 end)"),
			"utf-16":     encodeEach("feff", utf16Units), "utf-16be": encodeEach("", utf16Units),
			"utf-16le": encodeEach("", "regexp_replace("+utf16Units+`, '(..)(..)', '\2\1', 'g')`),
			"utf-32":   encodeEach("", "printf('%08x', _c)"),
		})
	}},
	{"decode(binary, string#) string", func(c *Call) value {
		const swap = `regexp_replace(hex($1), '(..)(..)', '\2\1', 'g')`
		return c.pick(1, "charset", map[string]string{
			"utf-8": "decode($1, 'replace')", "utf8": "decode($1, 'replace')", "us-ascii": "decode($1, 'replace')",
			"iso-8859-1": decodeUnits("regexp_replace(hex($1), '..', '00\\0', 'g')"), "utf-16be": decodeUnits("hex($1)"), "utf-16le": decodeUnits(swap),
			"utf-32": `try(case when octet_length($1) % 4 = 0 then coalesce(list_aggregate(list_transform(regexp_extract_all(regexp_replace(hex($1), '^0000FEFF', ''), '.{8}'), ` +
				`lambda _h: chr(cast('0x' || _h as integer))), 'string_agg', ''), '') end)`,
			"utf-16": decodeUnits("regexp_replace(case when hex($1) like 'FFFE%' then " + swap + " else hex($1) end, '^FEFF', '')"),
		})
	}},
	sql("is_valid_utf8(binary) boolean?", "try(decode($1)) is not null"),
	sql("make_valid_utf8(binary) string", `coalesce(try(decode($1)), decode(from_hex(list_aggregate(list_transform(regexp_extract_all(hex($1), '`+utf8Start+`'), `+
		`lambda _c: if(try(decode(from_hex(_c))) is null, 'EFBFBD', _c)), 'string_agg', ''))))`),
	sql("validate_utf8(binary) string", "decode($1)"),
	sql("try_validate_utf8(binary) string", "try(decode($1))"),
	sql("url_encode(string) string", "replace(replace(replace(url_encode($1), '%20', '+'), '%2A', '*'), '~', '%7E')"),
	sql("url_decode(string) string", "url_decode(replace($1, '+', ' '))"),
	sql("try_url_decode(string) string", `case when not regexp_matches($1, '%([^[:xdigit:]]|.[^[:xdigit:]]|.?$)') then try(url_decode(replace($1, '+', ' '))) end`),
	{"parse_url try_parse_url(string, string) string", func(c *Call) value { return urlPart(c, c.Args[1]) }},
	{"parse_url try_parse_url(string, string, string) string", func(c *Call) value {
		return c.Apply(`case when $2 = 'QUERY' then regexp_extract_all($1, '(?:&|^)' || $3 || '=([^&]*)', 1)[1] end`, urlPart(c, expr.Text("QUERY")), c.Args[1], c.Args[2])
	}},
}

const (
	unbase64 = `invoke(lambda _t: from_base64(_t || repeat('=', (4 - length(_t) % 4) % 4)), regexp_replace($1, '[^A-Za-z0-9+/]', '', 'g'))`
	// utf8Start matches, in hexadecimal, a character, or as much of one as there is, or else one byte.
	utf8Start  = `(?:C[2-9A-F]|D.)[89AB].|(?:E0[AB].|ED[89].|E[1-9A-CEF][89AB].)(?:[89AB].)?|(?:F0[9AB].|F48.|F[1-3][89AB].)(?:[89AB].){0,2}|..`
	utf16Units = "case when _c < 65536 then printf('%04x', _c) else printf('%04x%04x', 55232 + (_c >> 10), 56320 + (_c & 1023)) end"
)

// encodeEach spells each code point _c in hexadecimal.
func encodeEach(prefix, each string) string {
	return fmt.Sprintf(`from_hex(case when $1 = '' then '' else '%s' || list_aggregate(list_transform(string_split($1, ''), `+
		`lambda _s: invoke(lambda _c: %s, unicode(_s))), 'string_agg', '') end)`, prefix, each)
}

// decodeUnits reads UTF-16 in hexadecimal, as the escapes of a JSON string.
func decodeUnits(hex string) string {
	return `try(json_extract_string('"' || regexp_replace(` + hex + `, '....', '\\u\0', 'g') || '"', '$'))`
}

// pick fills in the template that a constant argument names, ignoring case.
func (c *Call) pick(place int, what string, templates map[string]string) value {
	name := c.Constant(c.Args[place], what)
	template, ok := templates[strings.ToLower(name)]
	if !ok {
		c.Failf("%s has no %s %q; %s", c.Name, what, name, operator.Suggest(name, slices.Sorted(maps.Keys(templates))))
	}
	return c.template(template)
}

// urlParts each match a whole URL, with a group around the part.
var urlParts = [][2]string{
	{"PROTOCOL", `^([A-Za-z][\w+.-]*):`},
	{"AUTHORITY", `^(?:[^:/?#]+:)?//([^/?#]+)`},
	{"USERINFO", `^(?:[^:/?#]+:)?//([^/?#@]*)@`},
	{"HOST", `^(?:[^:/?#]+:)?//(?:[^/?#@]*@)?(\[[^\]]*\]|[A-Za-z0-9.-]+)(?::\d*)?(?:[/?#]|$)`},
	{"PATH", `^(?:[^:/?#]+:)?(?://[^/?#]*)?([^?#]*)`},
	{"FILE", `^(?:[^:/?#]+:)?(?://[^/?#]*)?([^#]*)`},
	{"QUERY", `^[^?#]*\?([^#]*)`},
	{"REF", `#(.*)`},
}

func urlPart(c *Call, part value) value {
	template := `case when regexp_matches($1, '[\s"<>\\^{|}]') then null`
	for _, known := range urlParts {
		if name, isLiteral := part.Value(); !isLiteral || name == known[0] {
			template += fmt.Sprintf(" when $2 = '%s' and regexp_matches($1, '%[2]s') then regexp_extract($1, '%[2]s', 1)", known[0], known[1])
		}
	}
	return c.Apply(template+" else cast(null as varchar) end", c.Args[0], part)
}
