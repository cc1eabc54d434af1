package dialect

import (
	"cmp"
	"encoding/hex"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (r *rewriter) constant(literal node) value {
	switch text := literal.Text("text"); literal.Text("kind") {
	case "STRING":
		return expr.Text(text)
	case "INTEGER", "NUMERIC":
		return expr.Number(text)
	case "BOOLEAN":
		return expr.Bool(text == "true")
	case "NULL_LITERAL":
		return expr.Null()
	}
	r.Failf("this kind of constant is not supported")
	return value{}
}

var suffixTypes = map[string]operator.Type{"y": operator.TinyInt, "s": operator.SmallInt, "l": operator.BigInt, "f": operator.Float, "d": operator.Double}

// typedLiteral is a constant with a prefix, such as date'…', or a number with a suffix.
func (r *rewriter) typedLiteral(kind, text string) value {
	if t, ok := suffixTypes[kind]; ok {
		return expr.Literal("cast("+operator.Literal(text)+" as "+string(t)+")", text, t)
	}
	switch kind {
	case "bd":
		return r.decimalLiteral(text)
	case "x":
		if _, err := hex.DecodeString(strings.Repeat("0", len(text)%2) + text); err != nil {
			r.Failf("x'%s' holds more than hexadecimal digits", text)
		}
		return r.Apply("from_hex($1)", expr.Text(text)).Typed(operator.Binary)
	case "interval":
		length, err := expr.ParseLength(text)
		r.Must(err)
		return length.Expr()
	}
	return r.timeLiteral(text, r.typeNamed(kind))
}

// decimalLiteral is a number with the suffix BD. An exponent moves its point, and keeps its digits.
func (r *rewriter) decimalLiteral(text string) value {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	_, fraction, _ := strings.Cut(mantissa, ".")
	shift, err := strconv.Atoi(cmp.Or(exponent, "0"))
	var made value
	if err == nil && max(shift, -shift, len(mantissa)) <= 2*expr.MaxPrecision {
		exact, _ := new(big.Rat).SetString(text)
		digits := exact.FloatString(max(len(fraction)-shift, 0))
		if !strings.Contains(digits, ".") {
			digits += "."
		}
		made = expr.Number(digits)
	}
	if made.Kind() != expr.Fixed {
		r.Failf("%sBD has more than %d digits; without BD it is a double", text, expr.MaxPrecision)
	}
	return made
}

func (r *rewriter) timeLiteral(text string, t operator.Type) value {
	for _, layout := range []string{time.DateOnly, time.DateTime} {
		if parsed, err := time.Parse(layout, text); err == nil && parsed.Format(layout) == text && t != expr.TimeOfDay {
			return r.Plain(expr.Text(text), t)
		}
	}
	made := r.Cast(expr.Text(text), t)
	if _, valid := r.Evaluate(made); !valid {
		r.Failf("%q is not a %s; write it like %s", text, t.Spark(), map[bool]string{true: "08:15:00", false: "2026-01-31 or 2026-01-31 08:15:00"}[t == expr.TimeOfDay])
	}
	if _, err := time.Parse(time.TimeOnly, text); err == nil && t == expr.TimeOfDay {
		return r.Plain(expr.Text(text), t)
	}
	return made
}

func (r *rewriter) cast(n node, s *scope) value {
	e := r.expression(n.Child("child"), s).Declared()
	spelling, byUser := strings.CutPrefix(n.Child("type_expr").Text("type_name"), respell.Mark)
	if !byUser { // the parser's own, as in IS TRUE
		return r.Apply("cast($1 as "+operator.Ident(spelling)+")", e)
	}
	if fields, ok := strings.CutPrefix(strings.ToLower(spelling), "interval "); ok {
		if n.Bool("try_cast") {
			return r.Bind([]value{e}, func(v ...value) value { return r.Try(r.castToInterval(v[0], fields)) })
		}
		return r.castToInterval(e, fields)
	}
	if m := timeType.FindStringSubmatch(spelling); m != nil {
		digits, _ := strconv.Atoi(cmp.Or(m[1], "6"))
		return builtin.CutTime(r.Builder, r.Cast(e, expr.TimeOfDay), digits)
	}
	if n.Bool("try_cast") {
		return r.TryCast(e, r.typeNamed(spelling))
	}
	return r.Cast(e, r.typeNamed(spelling))
}

var timeType = regexp.MustCompile(`(?i)^time(?: \((\d{1,3})\))?(?: without time zone)?$`)

// plainType is a spelling that can hold no query.
var plainType = regexp.MustCompile(`^[\w ]+(\([\d, ]*\))?[\d\[\] ]*$`)

// typeNamed reads a type of Spark's, or else one of DuckDB's.
func (r *rewriter) typeNamed(spelling string) operator.Type {
	t, err := operator.ParseType(spelling)
	if strings.EqualFold(spelling, "void") {
		return operator.Void
	}
	if strings.EqualFold(spelling, "time") {
		return expr.TimeOfDay
	}
	if err != nil && (!plainType.MatchString(spelling) || r.Catch(func() { t = r.Describe("select cast(null as " + strings.ReplaceAll(spelling, "`", `"`) + ")")[0].Type }) != nil) {
		r.Must(err)
	}
	return t
}

// castToInterval casts to such as "day to second": a number counts the last field.
func (r *rewriter) castToInterval(e value, fields string) value {
	span, err := expr.ParseSpan(fields)
	r.Must(err)
	if text, isLiteral := e.Value(); e.Is(expr.Numeric) {
		one, _ := expr.ParseLength("1 " + expr.Span{From: span.To, To: span.To}.String())
		return r.builtin("*", one.Expr(), e).Spanning(span)
	} else if length, err := expr.ParseLength(text + " " + fields); isLiteral && e.Is(expr.String) && err == nil {
		return length.Expr().Spanning(span)
	}
	return r.CastInterval(e, span)
}
