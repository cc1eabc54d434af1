package incremental

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/history"
)

const (
	day = int64(24 * time.Hour / time.Microsecond)
	// longestShift is the most that a zone's clocks are put forward or back.
	longestShift = int64(2 * time.Hour / time.Microsecond)
)

// timeline is the ORDER BY of a window function that goes by event time.
type timeline struct {
	by expr
	logical.Column
}

// framing is the frame of such a function.
type framing struct {
	history.Frame
	// varying has the time of each bound whose distance varies, or nil.
	varying [2]expr
	// usualAhead is for [history.Over].
	usualAhead int64
}

// timeOf spells, as an instant, the event time that a value of a timeline tells.
func (p *planner) timeOf(t timeline, value expr) expr {
	if fields, isWindow := t.Type.Fields(); isWindow {
		t.Type = fields[0].Type
	}
	return p.cast(t.Clock.Time(value), t.Type, operator.Timestamp)
}

// frameOf gives the rows that a call reads. ok is false if no constant number of rows, nor length of time, says when they are all there.
func (p *planner) frameOf(call expr, t timeline) (f framing, ok bool) {
	switch name, isPlain := call.Function(), len(call.List("arg_orders")) == 0; {
	case isRanking(call):
		f.Unbounded = true
		return f, isPlain
	case name == "lag" || name == "lead":
		offset := int64(1)
		if ok = true; len(call.Arguments()) > 1 {
			offset, ok = p.whole64(call.Arguments()[1])
		}
		if name == "lag" {
			offset = -offset
		}
		f.Start.Offset, f.End.Offset = offset, offset
		return f, ok && isPlain
	case call.Text("type") != "WINDOW_AGGREGATE" && !strings.HasSuffix(name, "_value"),
		!slices.Contains([]string{"NO_OTHER", "CURRENT_ROW"}, call.Text("exclude_clause")):
		return f, false
	}
	f.Unbounded, f.Range = call.Text("start") == "UNBOUNDED_PRECEDING", strings.HasSuffix(call.Text("end"), "RANGE")
	for side, bound := range []*history.Bound{&f.Start, &f.End} {
		key := [2]string{"start", "end"}[side]
		// A kind is such as CURRENT_ROW_RANGE or EXPR_FOLLOWING_ROWS.
		switch kind, length := call.Text(key), call.Child(key+"_expr"); {
		case side == 0 && f.Unbounded, kind == "CURRENT_ROW_ROWS", kind == "CURRENT_ROW_RANGE":
			ok = true
		case strings.HasSuffix(kind, "ROWS"):
			bound.Offset, ok = p.whole64(length)
			if ok = ok && bound.Offset >= 0; strings.Contains(kind, "PRECEDING") {
				bound.Offset = -bound.Offset
			}
		case strings.HasSuffix(kind, "RANGE"):
			var forZone int64
			bound.Offset, forZone, f.varying[side], ok = p.rangeBound(t, length, strings.Contains(kind, "PRECEDING"), side == 0)
			if side == 1 && bound.Offset > 0 {
				f.usualAhead = bound.Offset - forZone
			}
		default:
			ok = false
		}
		if !ok {
			return f, false
		}
	}
	return f, true
}

// whole64 works out a constant that a [history.Bound] can hold.
func (p *planner) whole64(e expr) (int64, bool) {
	text, _ := p.constant(p.sql("cast($1 as bigint)", e))
	n, err := strconv.ParseInt(text.String, 10, 64)
	return n, err == nil && max(n, -n) <= history.Farthest
}

// rangeBound gives the offset of a bound that is an interval away. If that varies it gives the farthest out,
// with the part of that which allows for a change of the zone's clocks, and spells the bound's time.
func (p *planner) rangeBound(t timeline, length expr, preceding, isStart bool) (offset, forZone int64, varying expr, ok bool) {
	var months, days int64
	parts, _ := p.constant(p.sql("concat_ws(' ', year($1) * 12 + month($1), day($1), epoch_us($1 + to_days(0)))", length))
	// The last has a month as 30 days.
	if _, err := fmt.Sscan(parts.String, &months, &days, &offset); err != nil || min(months, days, offset-(30*months+days)*day) < 0 || offset > history.Farthest/2 {
		return 0, 0, nil, false
	}
	var slack int64
	if months > 0 {
		slack = (months + 2) * day
	}
	if onWallClock := days+months > 0 || t.Type == operator.LocalTimestamp || t.Clock.OnWallClock; onWallClock && offset > 0 && p.zone.String() != time.UTC.String() {
		forZone = 2 * longestShift
		slack += forZone
	}
	shift := "$1 + $2"
	if preceding {
		shift = "$1 - $2"
	}
	if slack > 0 {
		varying = p.timeOf(t, p.sql(shift, t.by, length))
		if preceding == isStart {
			offset += slack
		} else { // towards the row, which it never gets to
			offset = max(offset-slack, 1)
		}
	}
	if preceding {
		offset = -offset
	}
	return offset, forZone, varying, true
}
