package script

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

var forms = map[string]string{
	"load":     "load format.`path` [where key=\"value\" and …] as table;",
	"select":   "select … as table;",
	"save":     "save [overwrite|append|ignore|errorIfExists] table as format.`path` [where key=\"value\" and …] [partitionBy a, b];",
	"run":      "run table as Operator.`` [where key=\"value\" and …] [as out];",
	"train":    "train table as Algorithm.`path` [where key=\"value\" and …] [as out];",
	"predict":  "predict table as Algorithm.`path` [where key=\"value\" and …] [as out];",
	"register": "register Algorithm.`path` as function [where key=\"value\" and …];",
	"set":      "set name = \"value\" [where type=\"…\"];",
	"connect":  "connect format where key=\"value\" and … as alias;",
	"include":  "include local.`path`;",
	"process":  "process name(input, …) [where schedule=\"serial\"] begin … end;",
}

// include and assignment are the statements that never leave this package.
type (
	include struct {
		start
		source, path Text
	}
	assignment struct {
		start
		name, value Text
		options     Options
	}
)

// parse reads one statement, whatever variables it still holds.
func parse(u unit, in reader) (Statement, error) {
	p := newParser(u.text)
	s := start{p.here(), in}
	keyword := strings.ToLower(p.peek(0))
	p.form = forms[keyword]
	var statement Statement
	switch keyword {
	case "select", "with", "from", "values", "(":
		statement = p.query(s)
	case "load", "save", "run", "train", "predict", "register":
		statement = p.operation(s, operator.Verb(keyword))
	case "set":
		statement = p.assignment(s)
	case "connect":
		statement = p.connect(s)
	case "include":
		statement = p.include(s)
	case "process":
		statement = p.process(s, u.body)
	case "!":
		statement = p.command(s)
	case "create", "insert", "drop", "refresh", "update", "delete":
		p.fail("Tidemark has no %s statement; a table is made by select … as t; and stored by save", keyword)
	default:
		p.fail("no statement begins with %.40q; %s", p.here().quote(p.peek(0)), operator.Suggest(keyword, slices.Sorted(maps.Keys(forms))))
	}
	p.form = ""
	if len(p.tokens) > 0 {
		p.expected(`";"`)
	}
	return statement, p.err
}

func (p *parser) operation(s start, verb operator.Verb) *Operation {
	p.next()
	o := &Operation{start: s, Verb: verb}
	if verb == operator.Save {
		o.Mode = p.mode()
	}
	if verb != operator.Load && verb != operator.Register {
		o.Table = p.name("a table's name")
		p.expect("as")
	}
	o.Operator, o.Path = p.target()
	o.Options = p.options(nil)
	if verb == operator.Save {
		for more := p.take("partitionBy"); more; more = p.take(",") {
			o.PartitionBy = append(o.PartitionBy, p.atom("a column's name").value)
		}
	} else if p.take("as") {
		o.As = p.name("a name")
	} else if verb == operator.Load {
		p.expected(`"as" and a table's name`)
	}
	o.Options = p.options(o.Options)
	return o
}

func (p *parser) mode() operator.SaveMode {
	if strings.EqualFold(p.peek(1), "as") {
		return operator.ErrorIfExists
	}
	for _, mode := range []operator.SaveMode{operator.Overwrite, operator.Append, operator.Ignore, operator.ErrorIfExists} {
		if p.take(string(mode)) {
			return mode
		}
	}
	if strings.EqualFold(p.peek(2), "as") {
		p.expected("a save mode")
	}
	return operator.ErrorIfExists
}

func (p *parser) target() (name, path Text) {
	name = p.name("the name of a format or an operator")
	if !p.take(".") {
		p.expected("a dot and a path in backquotes")
	}
	at := p.here()
	path = p.atom("a path in backquotes")
	if p.sees(".") || p.sees("/") {
		p.failAt(at, "a path stands between backquotes, as in %s.`data/file`", name)
	}
	return name, path
}

func (p *parser) assignment(s start) *assignment {
	p.next()
	a := &assignment{start: s, name: p.key("a variable's name")}
	p.expect("=")
	a.value = p.value()
	a.options = p.options(nil)
	return a
}

func (p *parser) connect(s start) *Connect {
	p.next()
	c := &Connect{start: s, Format: p.name("a format")}
	c.Options = p.options(nil)
	p.expect("as")
	c.As = p.name("an alias")
	return c
}

func (p *parser) include(s start) *include {
	p.next()
	i := &include{start: s}
	i.source, i.path = p.target()
	if !i.source.Is("local") && !i.source.Is("hdfs") && !i.source.Is("project") {
		p.failAt(i.source.At(0), "cannot include from %q: use local, hdfs or project, with the path of a file", i.source)
	}
	return i
}

func (p *parser) process(s start, body *Text) *Process {
	if body == nil {
		p.fail("a process must be written out, with its body: %s", p.form)
		return nil
	}
	p.next()
	process := &Process{start: s, Name: p.name("the name of the process"), body: *body}
	p.expect("(")
	for more := !p.sees(")"); more; more = p.take(",") {
		parameter := p.name("a parameter's name")
		if slices.ContainsFunc(process.Parameters, func(other Text) bool { return other.Is(parameter.value) }) {
			p.failAt(parameter.At(0), "the parameter %s is named twice", parameter)
		}
		process.Parameters = append(process.Parameters, parameter)
	}
	p.expect(")")
	process.Options = p.options(nil)
	return process
}

func (p *parser) command(s start) *Command {
	p.expect("!")
	c := &Command{start: s, Name: p.atom("the name of a command or a macro")}
	for len(p.tokens) > 0 {
		c.Arguments = append(c.Arguments, p.atom("an argument"))
	}
	return c
}

func (p *parser) query(s start) *Select {
	all := p.tokens
	p.checkQuery()
	if p.err != nil {
		return nil
	}
	p.tokens = all[max(0, len(all)-2):]
	if len(all) < 3 || !p.take("as") {
		p.failAt(p.text.At(len(p.text.value)), "a select ends with the name of the table it makes: %s", forms["select"])
		return nil
	}
	return &Select{start: s, SQL: plainSQL(p.text, all[:len(all)-2]), As: p.name("a table's name")}
}

// checkQuery names two mistakes that would reach the user as a puzzling error of SQL.
func (p *parser) checkQuery() {
	plain := p.sees("select") // after from or with, a select may follow an alias
	for i, depth := 1, 0; i < len(p.tokens); i++ {
		switch word := strings.ToLower(p.peek(i)); {
		case word == "(":
			depth++
		case word == ")":
			depth--
		case word == "#" && slices.Contains([]string{"if", "set", "foreach"}, p.peek(i+1)):
			p.failAt(p.text.At(p.tokens[i].start), "Tidemark has no #%s templates; use !if, or a macro", p.peek(i+1))
		case plain && depth == 0 && i > 2 && forms[word] != "" && strings.EqualFold(p.peek(i-2), "as") && p.tokens[i-1].kind != symbol:
			p.failAt(p.text.At(p.tokens[i-1].end), `expected ";" before the next statement, %s`, word)
		}
	}
}

// AsSelect reads text as a select statement, if it ends like one.
func AsSelect(text Text) (*Select, bool) {
	p := newParser(text)
	statement := p.query(start{at: p.here()})
	return statement, p.err == nil
}

// plainSQL leaves out what only scripts have: their rules for comments, and verbatim strings.
func plainSQL(text Text, tokens []token) Text {
	var parts []Text
	from := tokens[0].start
	for i, t := range tokens {
		if i > 0 && strings.Trim(text.value[tokens[i-1].end:t.start], " \t\n") != "" {
			parts = append(parts, text.slice(from, tokens[i-1].end).wrap("", " "))
			from = t.start
		}
		if t.kind == verbatim {
			parts = append(parts, text.slice(from, t.start), unquote(text, t).rewrite(quoteOrEscape, escaped.protect).wrap("'", "'"))
			from = t.end
		}
	}
	return concat(append(parts, text.slice(from, tokens[len(tokens)-1].end))...)
}

// SplitSQL cuts SQL at its semicolons.
func SplitSQL(text Text) ([]Text, error) {
	p := newParser(text)
	var pieces []Text
	for len(p.tokens) > 0 {
		if before := p.tokens; !p.take(";") {
			p.until(";")
			pieces = append(pieces, plainSQL(text, before[:len(before)-len(p.tokens)]))
		}
	}
	return pieces, p.err
}
