package planner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/join"
)

var errNoBound = errors.New("the condition does not bound the two event times both ways")

// shifted is the operand to which an expression adds a constant interval, or nil.
func shifted(expression logical.Expr) logical.Expr {
	operands, name := expression.Arguments(), expression.Function()
	switch {
	case len(operands) != 2 || name != "+" && name != "-" || logical.WindowOfTime(expression) != nil:
	case sqltree.IsConstant(operands[1]) && operands[1].Contains(sqltree.IsInterval):
		return operands[0]
	case name == "+" && sqltree.IsConstant(operands[0]) && operands[0].Contains(sqltree.IsInterval):
		return operands[1]
	}
	return nil
}

// timeIn finds the time column that an operand shifts by a constant, if it does. side is -1 otherwise.
func timeIn(operand logical.Expr, inputs [2]*vertex) (side int, column operator.Column) {
	for shifted(operand) != nil {
		operand = shifted(operand)
	}
	side, column = inputColumn(operand, inputs)
	if side < 0 || !sqltree.HasName(inputs[side].Output.TimeColumns, column.Name) || column.Type != operator.Timestamp && column.Type != operator.LocalTimestamp {
		return -1, column
	}
	return side, column
}

// boundWindows spells out the bound in each condition that two windows are the same. The sides have been analysed.
func (j *joining) boundWindows() {
	isWindow := func(operand logical.Expr) bool {
		return slices.ContainsFunc(j.sides[:], func(side logical.Node) bool {
			return logical.ClockOf(side, operand).Form == logical.WholeWindow
		})
	}
	for _, term := range j.terms {
		if comparison, operands := term.Comparison(); comparison == "EQUAL" && isWindow(operands[0]) && isWindow(operands[1]) {
			j.terms = append(j.terms, sqltree.Compare(comparison, logical.WindowTime(operands[0]), logical.WindowTime(operands[1])))
		}
	}
}

// findBound works out how far apart the times of two matching rows can be.
func (c *cutter) findBound(ctx context.Context, j *joining, inputs [2]*vertex) error {
	settings := &j.Settings
	settings.Least, settings.Most = math.MinInt64, math.MaxInt64
	// surely is the part of the bound that holds on every day, and others the terms that are no part of it.
	surely := [2]int64{math.MinInt64, math.MaxInt64}
	var others []logical.Expr
	for _, term := range j.terms {
		comparison, operands := term.Comparison()
		kind := strings.TrimSuffix(comparison, "OREQUALTO")
		first, _ := timeIn(operands[0], inputs)
		second, _ := timeIn(operands[1], inputs)
		if first+second != 1 || !slices.Contains([]string{"EQUAL", "LESSTHAN", "GREATERTHAN"}, kind) {
			others = append(others, term)
			continue
		}
		// It says: left + shift[0] is below or above right + shift[1].
		below := (kind == "LESSTHAN") == (first == 0)
		var shifts [2][2]int64
		var times [2]string
		for _, operand := range operands {
			side, column := timeIn(operand, inputs)
			times[side] = column.Name
			if err := c.measureShift(ctx, operand, side, column, &shifts[side]); err != nil {
				return err
			}
		}
		if settings.Times[0] == "" {
			settings.Times = times
		} else if settings.Times != times {
			if others = append(others, term); !tellOneTime(inputs[0], times[0], settings.Times[0]) || !tellOneTime(inputs[1], times[1], settings.Times[1]) {
				continue
			}
		}
		if below || kind == "EQUAL" {
			settings.Least, surely[0] = max(settings.Least, shifts[0][0]-shifts[1][1]), max(surely[0], shifts[0][1]-shifts[1][0])
		}
		if !below || kind == "EQUAL" {
			settings.Most, surely[1] = min(settings.Most, shifts[0][1]-shifts[1][0]), min(surely[1], shifts[0][0]-shifts[1][1])
		}
	}
	if settings.Least == math.MinInt64 || settings.Most == math.MaxInt64 {
		return errNoBound
	}
	readsTime := func(term logical.Expr) bool {
		return term.Contains(func(n sqltree.Node) bool { return slices.Equal(n.Path(), []string{join.Aliases[1], settings.Times[1]}) })
	}
	if j.Kind != "" && j.Kind != join.Full && !slices.ContainsFunc(others, readsTime) {
		settings.Span = max(surely[1]-surely[0]-2, 0) // either end may be left out
	}
	return nil
}

// tellOneTime says that two time columns have the same instants, as a local time and its cast do.
func tellOneTime(v *vertex, a, b string) bool {
	first, _ := v.lineage.Column(a)
	second, _ := v.lineage.Column(b)
	return first.Clock.ID == second.Clock.ID
}

// measureShift finds the least and the most that an operand moves its time by, in microseconds.
// Months, and days in the script's zone, vary in length, so it tries each day of four years.
func (c *cutter) measureShift(ctx context.Context, operand logical.Expr, side int, column operator.Column, shift *[2]int64) error {
	if shifted(operand) == nil {
		return nil
	}
	text, err := c.print(ctx, operand)
	if err != nil {
		return err
	}
	name := operator.Ident(column.Name)
	return c.Env.DB.QueryRowContext(ctx, fmt.Sprintf("select min(__tm_shift), max(__tm_shift) from (select epoch_us((%s)::timestamptz) - epoch_us(%s::timestamptz) as __tm_shift "+
		"from (select make_timestamptz(1704067200000000 + range * 43200000000)::%s as %[2]s from range(2922)) %[4]s)", text, name, column.Type, join.Aliases[side]),
	).Scan(&shift[0], &shift[1])
}
