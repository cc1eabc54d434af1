package builtin

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/java"
	"github.com/tidemark/tidemark/pkg/operator"
)

var formatRules = []rule{
	{"format_string printf(string#, any...) string", formatString},
	{"format_number(number, string!#) string", formatByPattern},
	{"format_number(number, int#) string", byteLimit.on(0, sized("$2"), func(c *Call) value {
		if c.Args[1].Traits != 0 {
			return c.template("case when $2 >= 0 then format('{:,.' || $2 || 'f}', cast($1 as double)) end")
		}
		if places := c.ConstantInt(c.Args[1], "scale"); places >= 0 {
			return c.grouped(c.fixedText(c.Args[0], places), 3)
		}
		return c.Cast(expr.Null(), operator.String)
	})},
	{"to_char to_varchar(binary!, string#) string", func(c *Call) value {
		return c.pick(1, "format", map[string]string{"hex": "hex($1)", "base64": "to_base64($1)", "utf-8": "decode($1, 'replace')"})
	}},
	{"to_char to_varchar(number!, string#) string", numberToText},
	{"to_char to_varchar(time!, string)", func(c *Call) value { return c.call("date_format", c.Args...) }},
	{"to_char to_varchar(timestamp, string)", func(c *Call) value { return c.call("date_format", c.Args...) }},
	{"to_number try_to_number(string, string#)", textToNumber},
}

func formatString(c *Call) value {
	directives, err := java.Format(c.Constant(c.Args[0], "format"))
	c.Must(err)
	var parts []value
	widths := 0
	for _, d := range directives {
		widths += d.Width + max(d.Precision, 0)
		if widths > byteLimit.most {
			before, after := byteLimit.complaint(c.Name)
			c.Failf("%s%d%s", before, widths, after)
		}
		parts = append(parts, expr.Text(d.Text))
		if d.Verb == 0 {
			continue
		}
		if d.Argument+1 >= len(c.Args) {
			c.Failf("the format of %s needs at least %d arguments after it", c.Name, d.Argument+1)
		}
		template := "coalesce($1, 'null')"
		if 'A' <= d.Verb && d.Verb <= 'Z' {
			template = "upper(" + template + ")"
		}
		if padding := fmt.Sprintf("repeat(' ', %d - length(%s))", d.Width, template); strings.Contains(d.Flags, "-") {
			template += " || " + padding
		} else if d.Width > 0 {
			template = padding + " || " + template
		}
		text := c.convert(d, c.Args[d.Argument+1])
		if strings.Contains(d.Flags, "(") {
			text = c.ScreenBy(`regexp_replace($1, '^-(.*)', '(\1)')`, text)
		}
		parts = append(parts, c.Apply(template, text))
	}
	return c.Compose(balanced, parts...)
}

// convert is the text of one directive, before it is padded with spaces.
func (c *Call) convert(d java.Directive, e value) value {
	spec := "%" + strings.NewReplacer("-", "", "(", "").Replace(d.Flags)
	if strings.Contains(d.Flags, "0") {
		spec += fmt.Sprint(d.Width)
	}
	switch verb := d.Verb | 0x20; verb {
	case 's':
		e = c.Cast(e, operator.String)
		if d.Precision >= 0 {
			return c.Apply("left($1, $2)", e, expr.Int(d.Precision))
		}
		return e
	case 'b':
		if e.Is(expr.Boolean) {
			return c.Apply("cast(coalesce($1, false) as varchar)", e)
		}
		return c.Apply("cast($1 is not null as varchar)", e)
	case 'c':
		return c.Apply("chr($1)", c.Cast(e, operator.Integer))
	case 'd', 'x', 'o':
		if verb != 'd' && expr.Width(e.Type()) < 64 {
			e = c.Apply("$1 & $2", c.Cast(e, operator.BigInt), expr.Int(1<<expr.Width(e.Type())-1))
		}
		return c.Apply("printf($2, $1)", c.Cast(e, operator.BigInt), expr.Text(spec+string(verb)))
	default:
		if d.Precision < 0 {
			d.Precision = 6
		}
		e = c.Cast(e, operator.Double)
		if verb == 'f' {
			e = c.call("round", e, expr.Int(d.Precision)) // Java rounds half up
		}
		return c.Apply("printf($2, $1)", e, expr.Text(fmt.Sprintf("%s.%d%c", spec, d.Precision, verb)))
	}
}

// fixedText spells a number with so many digits after the point, rounding half to even.
func (c *Call) fixedText(e value, places int) value {
	if precision, scale := expr.Digits(e.Type()); !e.Is(expr.Floating) && precision-scale+places < expr.MaxPrecision {
		return c.Plain(c.Plain(c.Apply("round_even($1, $2)", e, expr.Int(places)), expr.Decimal(expr.MaxPrecision, places)), operator.String)
	}
	return c.Apply(fmt.Sprintf("printf('%%.%df', cast($1 as double))", places), e).Typed(operator.String)
}

// grouped puts a comma between each so many whole digits.
func (c *Call) grouped(text value, size int) value {
	return c.Apply(fmt.Sprintf(`reverse(regexp_replace(reverse(string_split($1, '.')[1]), '(\d{%d})\B', '\1,', 'g')) || regexp_extract($1, '\..*')`, size), text).Typed(operator.String)
}

var decimalPattern = regexp.MustCompile(`^([^#0,.;]*)([#,]*)([0,]*)(?:\.(0*)(#*))?([^#0,.;E]*)$`)

// formatByPattern takes a pattern of Java's DecimalFormat, such as #,##0.0#.
func formatByPattern(c *Call) value {
	pattern := cmp.Or(c.Constant(c.Args[1], "pattern"), "#,##0")
	m := decimalPattern.FindStringSubmatch(pattern)
	if m == nil {
		c.Failf("the pattern %q is not supported; write it like #,##0.0#", pattern)
	}
	number, whole := c.Args[0], m[2]+m[3]
	if strings.Contains(m[1]+m[6], "%") {
		number = c.call("*", number, expr.Int(100))
	}
	least := strings.Count(m[3], "0")
	if least == 0 && m[4] == "" {
		least = 1
	}
	return c.Let([]value{number}, func(v ...value) value {
		text := c.Apply(fmt.Sprintf(`repeat('0', %[1]d - length(regexp_extract($1, '^0*(\d*)', 1))) || regexp_replace(regexp_replace(ltrim($1, '0'), '(\.\d{%[2]d}\d*?)0*$', '\1'), '\.$', '')`,
			least, len(m[4])), c.fixedText(c.call("abs", v[0]), len(m[4]+m[5])))
		if comma := strings.LastIndexByte(whole, ','); comma >= 0 {
			text = c.grouped(text, max(len(whole)-comma-1, 1))
		}
		return c.Apply("case when $1 < 0 then '-' else '' end || $2 || $3 || $4", v[0], expr.Text(m[1]), text, expr.Text(m[6]))
	})
}

// numberFormat is a format of to_char and to_number, such as S$9,990.00.
type numberFormat struct {
	before, dollar, whole, point, fraction, after string
}

var numberFormatParts = regexp.MustCompile(`^(S|MI)?(\$?)([09,]*)(\.?)([09]*)(S|MI|PR)?$`)

func (c *Call) numberFormat() (numberFormat, operator.Type) {
	text := c.Constant(c.Args[1], "format")
	m := numberFormatParts.FindStringSubmatch(strings.NewReplacer("G", ",", "D", ".", "L", "$").Replace(strings.ToUpper(text)))
	if m == nil || m[3]+m[5] == "" {
		c.Failf("the number format %q is not valid; write it like S$9,990.00, with 0 or 9 for each digit", text)
	}
	return numberFormat{m[1], m[2], m[3], m[4], m[5], m[6]}, expr.Decimal(len(strings.ReplaceAll(m[3], ",", "")+m[5]), len(m[5]))
}

// numberToText fills the format with #, if the number has too many digits on either side.
func numberToText(c *Call) value {
	f, t := c.numberFormat()
	precision, scale := expr.Digits(t)
	exact := c.Cast(c.Args[0], expr.Decimal(expr.MaxPrecision, min(scale+10, 20)))
	sign := func(kind string) string {
		return map[string]string{"": "''", "S": "if($1 < 0, '-', '+')", "MI": "if($1 < 0, '-', ' ')", "PR": "if($1 < 0, '>', ' ')"}[kind]
	}
	opener := sign(f.before)
	if f.after == "PR" {
		opener = "if($1 < 0, '<', '')"
	}
	// _d is all digits, with zeros in front.
	body, next := "''", 1
	for _, place := range f.whole {
		if place == ',' {
			body += " || ','"
			continue
		}
		body, next = body+fmt.Sprintf(" || _d[%d]", next), next+1
	}
	if !strings.HasPrefix(f.whole, "0") {
		body = fmt.Sprintf(`lpad(regexp_replace(%s, '^[0,]*(\d)', '\1'), %d, ' ')`, body, len(f.whole))
	}
	body += fmt.Sprintf(" || '%s' || _d[%d:]", f.point, next)
	overflow := regexp.MustCompile(`\d`).ReplaceAllString(strings.ReplaceAll(f.whole, ",", " ")+f.point+f.fraction, "#")
	return c.Apply(fmt.Sprintf(`regexp_replace(%s || '%s' || case when try_cast($1 as %s) = $1 then invoke(lambda _d: %s, lpad(ltrim(replace(cast(abs(cast($1 as %[3]s)) as varchar), '.', ''), '0'), %[5]d, '0')) `+
		`when $1 is not null then '%s' end || %s || %s, '^([-+<])( +)', '\2\1')`,
		opener, f.dollar, t, body, precision, overflow, sign(f.after), map[bool]string{true: "if($1 < 0, '', ' ')", false: "''"}[f.after == "PR"]), exact)
}

func textToNumber(c *Call) value {
	f, t := c.numberFormat()
	signs := map[string]string{"S": "[+-]?", "MI": "[+-]?", "PR": ">?"}
	whole := ""
	for _, place := range strings.ReplaceAll(f.whole, "0", "9") {
		whole += string(place)
		if !strings.HasPrefix(f.whole, "0") {
			whole = "(" + whole + ")?"
		}
	}
	pattern := `\s*` + signs[f.before] + map[string]string{"PR": "<?"}[f.after] + regexp.QuoteMeta(f.dollar) + strings.ReplaceAll(whole, "9", `\d`)
	if f.point != "" {
		pattern += fmt.Sprintf(`(\.\d{0,%d})?`, len(f.fraction))
	}
	template := `case when regexp_full_match($1, $2) then try_cast(if(regexp_matches($1, '[-<]'), '-', '') || regexp_replace($1, '[^\d.]', '', 'g') as ` + string(t) + `)`
	if c.Name == "to_number" {
		template += ` when $1 is not null then error('to_number: ' || $1 || ' does not fit the format ' || $3)`
	}
	return c.Apply(template+" end", c.Args[0], expr.Text(pattern+signs[f.after]+`\s*`), c.Args[1]).Typed(t)
}
