package changing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// NewUpsert finds a load's key and version, either of which may be left out, among the columns of its messages.
// It also gives the columns of the table.
func NewUpsert(messages operator.Table, key []string, version string) (u Upsert, _ operator.Schema, _ error) {
	table := operator.Table{Name: messages.Name, Schema: messages.Schema}
	if op, ok := table.Schema.Find(zset.OpColumn); ok && key != nil {
		if op.Type != operator.String {
			return u, nil, operator.BadOption(zset.KeyOption, "with keyCol, %s says what a row does, and must be a string; here it is a %s", op.Name, op.Type.Spark())
		}
		u.Op, table.Schema = op.Name, slices.DeleteFunc(slices.Clone(table.Schema), zset.IsOpColumn)
	}
	for _, name := range key {
		column, err := table.Column(name)
		if err != nil {
			return u, nil, &operator.OptionError{Name: zset.KeyOption, Err: err}
		}
		if !slices.Contains(u.Key, column.Name) {
			u.Key = append(u.Key, column.Name)
		}
	}
	if version != "" {
		column, err := table.Column(version)
		if err == nil && !packed.Sortable(column.Type) {
			err = errors.New("a version cannot be of the type " + column.Type.Spark() + "; name a number, a time or a string")
		}
		if err != nil {
			return u, nil, &operator.OptionError{Name: zset.VersionOption, Err: err}
		}
		u.Version = column.Name
	}
	return u, table.Schema, nil
}

// Over bounded input, these two operators in turn give the rows that [Upsert] or [Retain] would have at the end.
// Their nodes have the options of the load. The first goes row by row, so that a flow can reject the rows on which it fails.
const (
	CheckChanges = operator.HiddenPrefix + "checkChanges"
	RowsLeft     = operator.HiddenPrefix + "rowsLeft"
)

// boundedLoad is a load with keyCol or retain whose messages are all there.
type boundedLoad struct {
	Upsert
	options operator.Options
	// messages has the columns of the input, and schema those of the table.
	messages, schema operator.Schema
}

func boundedSpec(name string, query func(boundedLoad, string) operator.Query) *operator.Spec {
	return &operator.Spec{Verb: operator.Run, Name: name, Query: func(_ context.Context, _ *operator.Env, node *operator.Node, inputs []string) (_ operator.Query, err error) {
		l := boundedLoad{options: node.Options, messages: node.Inputs[0].Schema}
		if l.Upsert, l.schema, err = NewUpsert(node.Inputs[0], l.options.List(zset.KeyOption), l.options.Text(zset.VersionOption)); err != nil {
			return operator.Query{}, err
		}
		l.OwnOps, l.For = l.options.Has(zset.EnvelopeOption), l.options.Duration("retain")
		if l.For > 0 {
			column, err := node.Inputs[0].Field(l.options.Text("eventTime"))
			if err == nil && column.Type != operator.Timestamp && column.Type != operator.LocalTimestamp {
				err = fmt.Errorf(`the event time %s is a %s, and retain needs a timestamp; declare it so with schema="%[1]s timestamp, …"`, column.Name, column.Type.Spark())
			}
			if err != nil {
				return operator.Query{}, &operator.OptionError{Name: "eventTime", Err: err}
			}
			l.Time = Micros(column)
		}
		return query(l, inputs[0]), nil
	}}
}

// Micros is SQL for the value of [Retain.Time], over a timestamp column.
func Micros(column operator.Field) string {
	time := column.SQL()
	return fmt.Sprintf("case when isfinite(%s) then %s end", time, scalar.Micros(time))
}

// does is a condition for the rows that say one of some things.
func (l boundedLoad) does(ops ...zset.Op) string {
	if l.Op == "" {
		return "false"
	}
	return zset.IsAnyOf(operator.Ident(l.Op), ops...)
}

func (l boundedLoad) check(rows string) operator.Query {
	var failures string
	if l.Op != "" && !l.OwnOps {
		op := operator.Ident(l.Op)
		failures = fmt.Sprintf(" when %s then error(%s)", zset.IsUnknownOp(op), zset.WhyUnknownOp(op))
	}
	if l.For > 0 {
		failures += fmt.Sprintf(" when %s is null and not %s then error(%s)", l.Time, l.does(zset.Delete, zset.Truncate), operator.Literal(errNoTime.Error()))
	}
	query := "select " + l.messages.List() + " from " + rows
	if failures != "" {
		query += " where case" + failures + " else true end"
	}
	return operator.Query{SQL: query, Schema: l.messages}
}

func (l boundedLoad) left(rows string) operator.Query {
	const number, reached = operator.HiddenPrefix + "number", operator.HiddenPrefix + "reached"
	rows = fmt.Sprintf("(select %s, row_number() over () as %s from %s)", l.messages.List(), number, rows)
	stays := "not " + l.does(zset.Delete)
	if l.For > 0 { // event time is never ahead of the clock
		now := scalar.Micros("now()")
		rows = fmt.Sprintf("(select *, max(case when %[1]s <= %[2]s + %[3]d then least(%[1]s - %[4]d, %[2]s) end) over () as %[5]s from %[6]s)",
			l.Time, now, l.options.Duration("maxAhead").Microseconds(), l.options.Duration("delay").Microseconds(), reached, rows)
		stays += fmt.Sprintf(" and coalesce(%s > %s - %d, true)", l.Time, reached, l.For.Microseconds())
	}
	if l.OwnOps {
		rows = fmt.Sprintf("(select * from %s qualify %s > max(case when %s then %[2]s else 0 end) over ())", rows, number, l.does(zset.Truncate))
	}
	if l.Key != nil {
		key := make([]string, len(l.Key))
		for i, name := range l.Key {
			key[i] = operator.Ident(name)
		}
		byKey := "partition by " + strings.Join(key, ", ")
		soFar := "(" + byKey + " order by " + number + " rows unbounded preceding)"
		if l.Version != "" {
			rows = fmt.Sprintf("(select * from %s qualify coalesce(%s >= max(%[2]s) over %s, true))", rows, operator.Ident(l.Version), soFar)
		}
		rows = fmt.Sprintf("(select *%s from %s qualify row_number() over (%s order by %s desc) = 1)", l.keptValues(soFar), rows, byKey, number)
	}
	return operator.Query{SQL: fmt.Sprintf("select %s from %s where %s order by %s", l.schema.List(), rows, stays, number), Schema: l.schema}
}

// keptValues goes on from a star, and gives each column that a [zset.Keep] names the value that it had before.
func (l boundedLoad) keptValues(soFar string) string {
	if !l.OwnOps {
		return ""
	}
	return " replace (" + l.schema.Join(func(c operator.Column) string {
		name := operator.Ident(c.Name)
		// In a list, a NULL that was given differs from none.
		return fmt.Sprintf("last_value(case when %s then [case when false then %[2]s end] when not %[3]s then [%[2]s] end ignore nulls) over %[4]s[1] as %[2]s",
			l.does(zset.Delete), name, zset.KeepsColumn(operator.Ident(l.Op), c.Name), soFar)
	}) + ")"
}
