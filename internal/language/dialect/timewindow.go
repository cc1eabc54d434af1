package dialect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
	windows "github.com/tidemark/tidemark/services/window"
)

// window(…) and session_window(…) move into a subquery of the select's source, as one struct column
// of that name with the fields start and end. The select then groups by that column.

// StreamWindow names a function of a [Scope] over streams. A grouped select's window is then a call
// of it with the time and three constants: size, slide and offset, or a session's gap and two zeros.
// If it gives "", that window is spelled out as it is over files.
const StreamWindow = operator.HiddenPrefix + "window"

func (r *rewriter) isTimeWindow(n node) bool {
	name := functionName(n)
	return (name == "window" || name == "session_window") && r.names.Functions[name] == nil
}

// timeWindowCall is the one window of a select, if it has one.
func (r *rewriter) timeWindowCall(selection node) (call node) {
	for _, n := range within(slices.Concat(selection.List("group_expressions"), selection.List("select_list"))...) {
		if !r.isTimeWindow(n) {
			continue
		}
		if call != nil && !strings.EqualFold(r.pretty(call), r.pretty(n)) {
			r.enter(n)
			r.Failf("a select can have only one window, and this one has %s already", r.pretty(call))
		}
		call = n
	}
	return call
}

// timeWindow applies the select's WHERE, drops rows without a time, and adds the window as the last column.
func (r *rewriter) timeWindow(call, selection node, from source, s *scope) source {
	defer r.enter(call)()
	name, given := functionName(call), r.arguments(call, s)
	r.Site.Name = name
	if len(given) < 2 || len(given) > 4 || name == "session_window" && len(given) > 2 {
		r.Failf(`write window(time, "1 minute"[, slide[, offset]]) or session_window(time, "30 seconds")`)
	}
	time := r.eventTime(given[0])
	condition := r.optional(selection.Child("where_clause"), s)
	where := " where " + time.SQL + " is not null" + clause(" and ", condition)
	var left value
	if (len(s.keys) > 0 || groupsByAll(selection)) && r.names.Functions[StreamWindow] != nil {
		left = r.streamWindow(name, time, given[1:])
	}
	switch {
	case left.SQL != "":
		from = r.extend(from, clause(" where ", condition), column{name: name, value: left})
	case name == "window":
		from = r.extend(from, where, column{name: name, value: r.fixedWindow(time, r.fixed(time, given[1:]))})
	default:
		from = r.sessions(selection, from, where, time, given[1], s)
	}
	for i, c := range from.columns[:len(from.columns)-1] {
		from.columns[i].shadowed = c.shadowed || strings.EqualFold(c.name, name)
	}
	return from
}

func (r *rewriter) eventTime(e value) value {
	switch {
	case e.Is(expr.Record):
		return r.builtin("window_time", e)
	case e.Is(expr.Timestamp):
		return e
	case !e.Is(expr.Date | expr.String | expr.Void):
		r.Failf("the time of %s is %s; make a timestamp of it, as with timestamp_seconds", r.Site.Name, e.Type().Spark())
	}
	return r.Cast(e, operator.Timestamp)
}

// micros reads a duration.
func (r *rewriter) micros(e value) int64 {
	length, err := expr.ParseLength(r.Constant(e, "duration"))
	r.Must(err)
	if length.Months != 0 {
		r.Failf("a window cannot be measured in months or years, whose lengths vary; group by date_trunc instead")
	}
	return length.Micros
}

// fixed reads a window's size, slide and offset.
func (r *rewriter) fixed(time value, durations []value) windows.Fixed {
	lengths := expr.Map(durations, r.micros)
	f := windows.Fixed{Size: lengths[0], Slide: lengths[min(1, len(lengths)-1)], Offset: append(lengths, 0, 0)[2], Type: time.Type()}
	r.Must(f.Check())
	return f
}

// fixedWindow is the window of a time, or with a shorter slide one row for each.
func (r *rewriter) fixedWindow(time value, f windows.Fixed) value {
	latest := f.Latest(f.Count("$1"))
	if f.Slide == f.Size {
		return r.Apply("invoke(lambda _s: "+f.Window("_s")+", "+latest+")", time).Typed(windowType(time))
	}
	starts := fmt.Sprintf("range(%s, %s - %d, -%d)[:-:-1]", latest, f.Count("$1"), f.Size, f.Slide)
	return r.unnest(r.Apply("list_transform("+starts+", lambda _s: "+f.Window("_s")+")", time).Typed(windowType(time) + "[]"))
}

// streamWindow leaves a window to the planner, unless that declines it.
func (r *rewriter) streamWindow(name string, time value, durations []value) value {
	var f windows.Fixed
	switch {
	case name == "window":
		f = r.fixed(time, durations)
	case durations[0].Traits != 0:
		r.Failf(`over a stream a session's gap must be a constant, such as "30 seconds"`)
	default:
		f.Size = r.micros(durations[0])
	}
	if f.Size <= 0 {
		r.Failf("a session's gap must be more than zero")
	}
	call, err := r.names.Functions[StreamWindow]([]string{time.SQL, fmt.Sprintf("'%d', '%d', '%d'", f.Size, f.Slide, f.Offset)})
	r.Must(err)
	if call == "" {
		return value{}
	}
	return expr.New("cast("+call+" as "+string(windowType(time))+")", windowType(time), expr.Variable)
}

func windowType(time value) operator.Type { return windows.Struct(time.Type()) }

// sessions finds each row's session among the rows with the same other keys. A row that comes
// just as a session ends extends it.
func (r *rewriter) sessions(selection node, from source, where string, time, gap value, s *scope) source {
	if gap.Traits == 0 {
		gap = expr.Length{Micros: r.micros(gap)}.Expr()
	}
	end := r.Apply("$1 + to_microseconds(epoch_us(try_cast($2 as interval)))", time, gap).Like(time)
	keys := append(r.sessionKeys(selection, s), expr.Int(1))
	width := len(from.columns)
	helper := func(name string, e value) column { return column{name: "__tm_" + name, value: e, shadowed: true} }
	from = r.extend(from, where+" and "+end.SQL+" > "+time.SQL, helper("time", time), helper("end", end), helper("key", r.Apply("row($*)", keys...)),
		helper("place", expr.New("row_number() over ()", operator.BigInt, expr.Variable)))
	// add computes a column from those helpers, which are $1, $2 and so on.
	add := func(name, template string, t operator.Type) {
		helpers := expr.Map(from.columns[width:], func(c column) string { return c.value.SQL })
		from = r.extend(from, "", column{name: name, value: expr.New(expr.Fill(template, helpers), t, expr.Variable)})
	}
	add("__tm_opens", "coalesce($1 > max($2) over (partition by $3 order by $1 asc rows between unbounded preceding and 1 preceding), true)", operator.Boolean)
	add("__tm_start", "max(case when $5 then $1 end) over (partition by $3 order by $1 asc)", time.Type())
	add("session_window", `struct_pack("start" := $6, "end" := max($2) over (partition by $3, $6))`, windowType(time))
	// Aggregates such as first and collect_list see the rows as they came, as on a stream.
	from = r.extend(from, " order by "+from.columns[width+3].value.SQL)
	from.columns = slices.Delete(from.columns, width, len(from.columns)-1)
	return from
}

// sessionKeys is the keys of GROUP BY other than the window.
func (r *rewriter) sessionKeys(selection node, s *scope) (keys []value) {
	items := selection.List("select_list")
	for _, key := range s.keys {
		for i, item := range items {
			path := key.Path()
			if key.Literal() == fmt.Sprint(i+1) ||
				len(path) == 1 && strings.EqualFold(path[0], item.Alias()) && len(s.matching("", path[0])) == 0 {
				key = item
				break
			}
		}
		if !r.isTimeWindow(key) {
			keys = append(keys, r.Key(r.expression(key, s)))
		}
	}
	return keys
}
