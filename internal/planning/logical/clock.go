package logical

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Clock says how a column follows its table's event time. The zero value is for one that does not.
type Clock struct {
	// ID is the same for the columns of a table that tell one instant, as a window and its start do.
	ID   int
	Form Form
	// Fields leads to the time inside a Nested column.
	Fields []string
	// OfWindow says that the instant is the last of a window. Size is that window's length in microseconds, if it is a fixed one.
	OfWindow bool
	Size     int64
	// OnWallClock says that the bounds are instants, and the length is counted on the wall clock, so that it varies with daylight saving.
	OnWallClock bool
}

// Form is the way in which a column tells an instant.
type Form int

// The forms. Event time applies to an Instant as it is, and to a WholeWindow by its last instant.
const (
	Instant Form = iota + 1
	Nested
	WholeWindow
	WindowStart
	WindowEnd
)

// TimeColumn is the column's entry in [operator.Table.TimeColumns], or "".
func (c Column) TimeColumn() string {
	if c.Clock.Form == 0 || c.Clock.Form == WindowStart || c.Clock.Form == WindowEnd {
		return ""
	}
	return strings.Join(append([]string{c.Name}, c.Clock.Fields...), ".")
}

// Time spells the instant that a value of this form tells, as a time of the same type. It rises with the value.
func (c Clock) Time(value Expr) Expr {
	micros := func(n int64) Expr {
		return sqltree.Call("to_microseconds", sqltree.Constant("INTEGER", strconv.FormatInt(n, 10)))
	}
	switch value = value.Named(""); {
	case c.Form == WholeWindow:
		return WindowTime(value)
	case c.Form == WindowStart && c.OnWallClock:
		inZone := func(time Expr) Expr {
			return sqltree.Call("timezone", sqltree.Call("current_setting", sqltree.Constant("STRING", "TimeZone")), time)
		}
		return sqltree.Call("-", inZone(sqltree.Call("+", inZone(value), micros(c.Size))), micros(1))
	case c.Form == WindowStart:
		return sqltree.Call("+", value, micros(c.Size-1))
	case c.Form == WindowEnd:
		return sqltree.Call("-", value, micros(1))
	}
	return value
}

// ClockOf follows an expression over a node that has been analysed.
func ClockOf(n Node, expression Expr) Clock {
	return (&scope{columns: PropertiesOf(n).Columns}).clock(expression)
}

// WindowAmong finds the first of some keys that tells the windows apart which the rows of an analysed node are, or gives nil.
func WindowAmong(n Node, keys []Expr) (Expr, Clock) {
	for _, key := range keys {
		if clock := ClockOf(n, key); clock.OfWindow && PropertiesOf(n).Change == AppendOnly {
			return key, clock
		}
	}
	return nil, Clock{}
}

func (s *scope) clock(expression Expr) Clock {
	if read, whole := s.resolve(expression); whole {
		return read[0].Clock
	}
	if window := WindowOfTime(expression); window != nil {
		if c := s.clock(window); c.Form == WholeWindow {
			c.Form = Instant
			return c
		}
	}
	if strings.EqualFold(expression.Child("type_expr").Text("type_name"), string(operator.Timestamp)) { // event time is that of a local time, too
		if c := s.clock(expression.Child("child")); c.Form == Instant {
			return c
		}
	}
	if arguments := expression.Arguments(); expression.Function() == "struct_extract" {
		return s.clock(arguments[0]).field(arguments[1].Literal())
	}
	return Clock{}
}

func (c Clock) field(name string) Clock {
	switch {
	case c.Form == Nested && strings.EqualFold(c.Fields[0], name):
		if c.Fields = c.Fields[1:]; len(c.Fields) == 0 {
			c.Form, c.Fields = Instant, nil
		}
	case c.Form == WholeWindow && strings.EqualFold(name, "start") && c.Size > 0: // a session may have begun at any time
		c.Form = WindowStart
	case c.Form == WholeWindow && strings.EqualFold(name, "end"):
		c.Form = WindowEnd
	default:
		return Clock{}
	}
	return c
}

// clocks gives new IDs where those of two tables meet.
type clocks [][2]int

func (all *clocks) renumbered(c Clock, by int) Clock {
	if c.Form == 0 {
		return c
	}
	pair := [2]int{c.ID, by}
	*all = union(*all, [][2]int{pair})
	c.ID = slices.Index(*all, pair) + 1
	return c
}

// united is the clock of a column that has the values of two.
func (all *clocks) united(a, b Clock) Clock {
	sameWindows := a.Size == b.Size && a.OnWallClock == b.OnWallClock
	if a.Form != b.Form || !slices.Equal(a.Fields, b.Fields) || a.Form == WindowStart && !sameWindows {
		return Clock{}
	}
	if a.OfWindow = a.OfWindow && b.OfWindow; !sameWindows {
		a.Size = 0
	}
	return all.renumbered(a, b.ID)
}

func timeless(columns []Column) []Column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].Clock = Clock{}
	}
	return columns
}

// NameOfTime is what rejects call a time: the path of a column or of a field in one, or else "time".
func NameOfTime(expression Expr) string {
	if arguments := expression.Arguments(); expression.Function() == "struct_extract" {
		return NameOfTime(arguments[0]) + "." + arguments[1].Literal()
	}
	return cmp.Or(expression.ColumnName(), "time")
}
