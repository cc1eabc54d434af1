package planner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/join"
)

var errNoBound = errors.New("a join of two streams would keep every row for ever unless on bounds their times both ways. " +
	"If rows that match are never far apart, declare eventTime on both loads, and compare those columns, or window_time(window) after a window, " +
	"as in: and b.ts between a.ts and a.ts + interval 10 minutes. Rows further apart then do not match. " + overStoredRows)

// shifted is the operand to which an expression adds a constant interval, or nil.
func shifted(expression sqltree.Node) sqltree.Node {
	operands, name := argumentsOf(expression), expression.Text("function_name")
	switch {
	case len(operands) != 2 || name != "+" && name != "-" || windowOfTime(expression) != nil:
	case isConstant(operands[1]) && operands[1].Contains(isInterval):
		return operands[0]
	case name == "+" && isConstant(operands[0]) && operands[0].Contains(isInterval):
		return operands[1]
	}
	return nil
}

func isInterval(n sqltree.Node) bool {
	return strings.HasPrefix(n.Text("function_name"), "to_") || strings.EqualFold(n.Text("id"), "interval") || strings.EqualFold(n.Text("type_name"), "interval")
}

// timeIn finds the time column that an operand shifts by a constant, if it does. side is -1 otherwise.
func timeIn(operand sqltree.Node, inputs [2]*vertex) (side int, column operator.Column) {
	for shifted(operand) != nil {
		operand = shifted(operand)
	}
	path := operand.Texts("column_names")
	if len(path) != 2 {
		return -1, column
	}
	side = slices.Index(join.Aliases[:], path[0])
	column, _ = inputs[side].Output.Schema.Find(path[1])
	if !hasName(inputs[side].Output.TimeColumns, path[1]) || column.Type != operator.Timestamp && column.Type != operator.LocalTimestamp {
		return -1, column
	}
	return side, column
}

// windowTimes spells out the bound in each condition that two windows are the same.
func (c *cutter) windowTimes(terms []sqltree.Node) (bounds []sqltree.Node) {
	isWindow := func(operand sqltree.Node) bool {
		for _, v := range c.vertices {
			column, _ := v.Output.Schema.Find(columnName(operand))
			if _, isStruct := column.Type.Fields(); isStruct && hasName(v.Output.TimeColumns, column.Name) {
				return true
			}
		}
		return false
	}
	call := func(name string, arguments ...sqltree.Node) sqltree.Node {
		for i, argument := range arguments {
			arguments[i] = sqltree.Node{"name": "", "expression": argument}
		}
		return sqltree.Node{
			"class": "FUNCTION", "type": "FUNCTION", "function_name": name, "qualified_name": sqltree.Node{"path": []any{name}},
			"is_operator": name == "-", "arguments": anys(arguments), "order_bys": sqltree.Node{"type": "ORDER_MODIFIER"},
		}
	}
	for _, term := range terms {
		if term.Text("type") != "COMPARE_EQUAL" || !isWindow(term.Child("left")) || !isWindow(term.Child("right")) {
			continue
		}
		bound := term.Clone()
		for _, side := range []string{"left", "right"} {
			bound[side] = call("-", call("struct_extract", bound.Child(side), sqltree.Constant("STRING", "end")), call("to_microseconds", sqltree.Constant("INTEGER", "1")))
		}
		bounds = append(bounds, bound)
	}
	return bounds
}

// findBound works out how far apart the times of two matching rows can be.
func (c *cutter) findBound(ctx context.Context, settings *join.Settings, terms []sqltree.Node, inputs [2]*vertex) error {
	settings.Least, settings.Most = math.MinInt64, math.MaxInt64
	for _, term := range terms {
		kind := strings.TrimSuffix(strings.TrimPrefix(term.Text("type"), "COMPARE_"), "OREQUALTO")
		operands := [2]sqltree.Node{term.Child("left"), term.Child("right")}
		first, _ := timeIn(operands[0], inputs)
		second, _ := timeIn(operands[1], inputs)
		if first+second != 1 || !slices.Contains([]string{"EQUAL", "LESSTHAN", "GREATERTHAN"}, kind) {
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
		if settings.Times[0] != "" && settings.Times != times {
			continue
		}
		if settings.Times = times; below || kind == "EQUAL" {
			settings.Least = max(settings.Least, shifts[0][0]-shifts[1][1])
		}
		if !below || kind == "EQUAL" {
			settings.Most = min(settings.Most, shifts[0][1]-shifts[1][0])
		}
	}
	if settings.Least > math.MinInt64 && settings.Most < math.MaxInt64 {
		return nil
	}
	for _, input := range inputs {
		if in := input.Inputs[0]; len(in.TimeColumns) == 0 {
			_, err := in.EventTime()
			return fmt.Errorf("%w; %w", errNoBound, err)
		}
	}
	return errNoBound
}

// measureShift finds the least and the most that an operand moves its time by, in microseconds.
// Months, and days in the script's zone, vary in length, so it tries each day of four years.
func (c *cutter) measureShift(ctx context.Context, operand sqltree.Node, side int, column operator.Column, shift *[2]int64) error {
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
