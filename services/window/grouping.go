package window

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Names that a [Grouping]'s SQL and its output share with the planner.
const (
	// Column is the output's window.
	Column = "window"
	// SequenceColumn numbers the rows in their order of arrival, over all steps.
	SequenceColumn = operator.HiddenPrefix + "sequence"
)

// Grouping is a GROUP BY over a stream. Its output has the window if there is one, the keys and the values.
//
// What it stores is parts of groups: the rows of one step, aggregated as far as they can be. The parts of
// a group meet when it goes out, or when they are folded. Fixed windows hold them by time, and the others by key.
type Grouping struct {
	// Time is the input's column that windows go by. Without Fixed or Gap the aggregate is a running one.
	Time  string `json:"time,omitempty"`
	Fixed *Fixed `json:"fixed,omitempty"`
	// Gap is the silence that ends a session, in microseconds.
	Gap int64 `json:"gap,omitempty"`
	// Lateness is how long late rows correct a window after its end, in microseconds. With any, the output is changing.
	Lateness int64    `json:"lateness,omitempty"`
	Keys     []string `json:"keys,omitempty"`
	// Kept has the columns that parts keep beside the keys, such as the argument of a distinct count.
	Kept []string `json:"kept,omitempty"`
	// Rows says that some aggregate needs every row, so that parts are not aggregated at all.
	Rows     bool      `json:"rows,omitempty"`
	Partials []Partial `json:"partials,omitempty"`
	// Values has an aggregate over parts for each of the output's last columns.
	Values []string `json:"values,omitempty"`
	// Finished has the same as expressions over the one part of a group, if all values can be.
	Finished []string `json:"finished,omitempty"`
	// Sequenced says that the SQL reads SequenceColumn.
	Sequenced bool `json:"sequenced,omitempty"`
	// Complete has a running aggregate emit all of its groups whenever one changes.
	Complete bool `json:"complete,omitempty"`
}

// Partial is a column of the parts.
type Partial struct {
	Name string `json:"name"`
	// Make aggregates rows, and Merge aggregates parts.
	Make  string `json:"make"`
	Merge string `json:"merge"`
}

// Identity says what kind of groups are stored. The planner adds the keys and the aggregates.
func (g Grouping) Identity(zone *time.Location) operator.StateIdentity {
	switch {
	case g.Fixed != nil:
		return g.Fixed.identity("windows", zone)
	case g.Gap > 0:
		return operator.StateIdentity{Kind: "sessions"}.With("gap", duration(g.Gap))
	}
	return operator.StateIdentity{Kind: "a running aggregate"}
}

// OnePart says that the parts of a group merge into one.
func (g Grouping) OnePart() bool { return !g.Rows && len(g.Kept) == 0 }

// grouper is what the three kinds of aggregate share.
type grouper struct {
	Grouping
	node  *operator.Node
	state struct {
		// Closed is the end up to which windows have gone out.
		Closed int64 `msgpack:"closed"`
		Seen   int64 `msgpack:"seen"`
		Folds  int64 `msgpack:"folds"`
		// Folded is the number of parts that the last fold of fixed windows left.
		Folded int64 `msgpack:"folded"`
		// With a Lateness, Final is the end up to which windows can no longer change, and Sent the number of rows that can.
		Final int64 `msgpack:"final,omitempty"`
		Sent  int64 `msgpack:"sent,omitempty"`
	}
}

func newAggregate(_ context.Context, env *operator.Env, node *operator.Node) (operator.Operator, error) {
	g := &grouper{node: node}
	if err := node.GetSettings(&g.Grouping); err != nil {
		return nil, err
	}
	g.state.Closed = never
	if g.Lateness > 0 {
		g.state.Final = never
	}
	switch {
	case g.Gap > 0:
		return sessionGrouper{g}, nil
	case g.Fixed == nil:
		return &runningGrouper{grouper: g}, nil
	}
	fixed := fixedGrouper{g, panes{*g.Fixed, operator.Ident(g.Time), env.Zone, g.Lateness}}
	if g.Lateness > 0 {
		return &fixedCorrector{fixed}, nil
	}
	return &fixed, nil
}

func (g *grouper) State() any { return &g.state }

func idents(names ...[]string) []string {
	quoted := slices.Concat(names...)
	for i, name := range quoted {
		quoted[i] = operator.Ident(name)
	}
	return quoted
}

func commas(lists ...[]string) string { return strings.Join(slices.Concat(lists...), ", ") }

// sequenced counts a step's rows, and numbers them if need be.
func (g *grouper) sequenced(s *operator.Step, rows string) string {
	if g.Sequenced {
		rows = fmt.Sprintf("(select *, %s + row_number() over () as %s from %s)", operator.Varying(g.state.Seen), SequenceColumn, rows)
	}
	g.state.Seen += s.In[0].Count
	return rows
}

// makeParts is a query that turns rows into parts, which begin with the columns given.
func (g *grouper) makeParts(rows string, columns ...string) string {
	return g.aggregate(rows, columns, func(p Partial) string { return p.Make })
}

// mergeParts is a query with one part for those that agree in the columns given, and in their own.
func (g *grouper) mergeParts(parts string, columns ...string) string {
	return g.aggregate(parts, columns, func(p Partial) string { return p.Merge })
}

func (g *grouper) aggregate(relation string, columns []string, spell func(Partial) string) string {
	list := slices.Concat(columns, idents(g.Keys, g.Kept))
	if g.Rows {
		return "select " + commas(list) + " from " + relation
	}
	if len(list) == 0 {
		list = []string{"true as __tm_all"} // so that no rows make no part
	}
	places := make([]string, len(list))
	for i := range list {
		places[i] = fmt.Sprint(i + 1)
	}
	for _, partial := range g.Partials {
		list = append(list, spell(partial)+" as "+operator.Ident(partial.Name))
	}
	return "select " + commas(list) + " from " + relation + " group by " + commas(places)
}

// parts names the buffer of the parts of fixed windows, and in format 1 of all. Each fold moves them to the other of two.
func (g *grouper) parts() string { return partBuffers[g.state.Folds%2] }

var partBuffers = [2]string{"parts 0", "parts 1"}

// values is the select list of the keys, and of the Values or the Finished.
func (g *grouper) values(expressions []string) []string {
	list, columns := idents(g.Keys), g.node.Output.Schema
	for i, value := range expressions {
		list = append(list, value+" as "+operator.Ident(columns[len(columns)-len(g.Values)+i].Name))
	}
	return list
}

// emitGroups emits a row for each window and key of some parts, in that order. by names the columns
// that tell windows apart.
func (g *grouper) emitGroups(ctx context.Context, s *operator.Step, parts, window string, by ...string) error {
	return g.finishGroups(ctx, s, parts, window, by, func(query string) error { return batch.EmitDataset(ctx, s, query) })
}

// finishGroups runs a query of the rows of [grouper.emitGroups]. A group whose aggregate fails is rejected, and its neighbours go on.
// Groups that do not fit in memory together are run in pieces.
func (g *grouper) finishGroups(ctx context.Context, s *operator.Step, parts, window string, by []string, run func(query string) error) error {
	var lead []string
	groups, arrival := commas(by, idents(g.Keys)), ""
	if window != "" {
		// A window arrives downstream at its last instant, whatever closed it.
		lead = []string{window + " as " + operator.Ident(Column)}
		end := operator.Ident(Column) + `."end"`
		last := scalar.Micros(end) + " - 1"
		if g.node.Output.Schema[0].Type == Struct(operator.LocalTimestamp) {
			// An end at which the clocks go back counts as the second of two instants, an hour after the window's last.
			last = fmt.Sprintf("least(%s, %s)", last, scalar.Micros("("+end+" - to_microseconds(1))"))
		}
		arrival = fmt.Sprintf(", make_timestamptz(%s) as %s", last, operator.TimeColumn)
	}
	clauses := " group by " + groups + " order by " + groups
	if groups == "" {
		groups, clauses = "true", ""
	}
	emit := func(parts string) error {
		return run("select *" + arrival + " from (select " + commas(lead, g.values(g.Values), by) + " from " + parts + clauses + ")")
	}
	if err := emit(parts); !batch.Divisible(err) {
		return err
	}
	table, count := s.TempTable(), 0
	if _, err := s.DB.Exec(ctx, fmt.Sprintf("create table %s as select *, dense_rank() over (order by %s) - 1 as __tm_group from %s", table, groups, parts)); err != nil {
		return err
	}
	if err := s.DB.QueryRowContext(ctx, "select coalesce(max(__tm_group), 0) + 1 from "+table).Scan(&count); err != nil {
		return err
	}
	between := func(first, end int) string {
		return fmt.Sprintf("(from %s where __tm_group between %d and %d)", table, first, end-1)
	}
	return batch.Bisect(0, count,
		func(first, end int) error { return emit(between(first, end)) },
		func(group int, why error) error {
			if batch.IsOutOfMemory(why) {
				return why // a reject could not carry the group's rows, so it waits for more memory
			}
			which := "select " + commas(lead, idents(g.Keys), []string{"__tm_group"}) + " from " + between(group, group+1) + " limit 1"
			return s.RejectRows(ctx, which, operator.FailedSQL, why)
		})
}

// freshParts gives relations of the parts of a step's rows, and their number. It rejects a row that cannot make one.
func (g *grouper) freshParts(ctx context.Context, s *operator.Step, rows string, makeParts func(rows string) string) (pieces []string, total int64, err error) {
	_, err = s.Sift(ctx, g.sequenced(s, rows), operator.Work{Query: makeParts, Run: func(query string) error {
		piece, count, err := s.Materialize(ctx, query)
		if err == nil && count > 0 {
			pieces, total = append(pieces, piece), total+count
		}
		return err
	}})
	return pieces, total, err
}

// byKeysOf is the rows of a relation whose keys another has, with a semi join, or has not, with an anti join.
func (g *grouper) byKeysOf(relation, join, other string) string {
	condition := "true"
	for _, key := range idents(g.Keys) {
		condition += fmt.Sprintf(" and __tm_a.%[1]s is not distinct from __tm_b.%[1]s", key)
	}
	return fmt.Sprintf("(select __tm_a.* from %s __tm_a %s join %s __tm_b on %s)", relation, join, other, condition)
}
