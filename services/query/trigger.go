package query

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

const noVariables operator.Type = "MAP(VARCHAR, VARCHAR)"

var triggerTable = &operator.Spec{
	Verb: operator.Load, Name: "trigger", Path: "the name of a table, or of a save", PathKind: operator.TriggerPath, Touches: operator.TouchesNothing,
	Help: "A trigger port as a table, with a row for each finished mark: `mark`, `status` (`ok` or `failed`), `rows`, `variables` and `time`. " +
		"A table without marks gives one row, at the end of its input, in which `mark` and `rows` are NULL: rows are counted for each mark.",
	Plan: planTriggerTable,
	Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
		return triggerReader{*node.Trigger}, nil
	},
}

func planTriggerTable(_ context.Context, _ *operator.Env, node *operator.Node) error {
	if node.Trigger == nil {
		return fmt.Errorf("the save %s has ended before this flow starts, so it has no trigger port; "+
			"to make it part of the flow, mark its table with AddWaterMark, and let no statement between the two compute anything", node.Path)
	}
	if node.Trigger.Marks == "" && node.Trigger.Unbounded {
		return fmt.Errorf("the trigger %s can never fire: %w", node.Path, node.Trigger.NeedMarks())
	}
	variables := noVariables
	if len(node.Trigger.Variables) > 0 {
		variables = node.Trigger.Variables.Struct()
	}
	node.Output.Schema = operator.Schema{
		{Name: "mark", Type: operator.BigInt}, {Name: "status", Type: operator.String}, {Name: "rows", Type: operator.BigInt},
		{Name: "variables", Type: variables}, {Name: "time", Type: operator.Timestamp},
	}
	return nil
}

type triggerReader struct{ table operator.Table }

func (o triggerReader) Step(ctx context.Context, s *operator.Step) error {
	marks, number := slices.Clone(s.Trigger.Marks), NumberColumn
	for i, mark := range marks {
		marks[i].Variables = map[string]any{"\x00status": string(mark.Status), "\x00rows": mark.Rows}
		maps.Copy(marks[i].Variables, mark.Variables)
	}
	if o.table.Marks == "" && s.Trigger.End {
		marks, number = []watermark.Mark{{Variables: map[string]any{"\x00status": string(watermark.OK)}}}, "null"
	}
	if len(marks) == 0 {
		return nil
	}
	variables, n := "map {}", len(o.table.Variables)
	if n > 0 {
		i := -1
		variables = "{" + o.table.Variables.Join(func(c operator.Column) string { i++; return operator.Literal(c.Name) + ": " + VariableColumn(i) }) + "}"
	}
	columns := append(slices.Clone(o.table.Variables), operator.Column{Name: "\x00status", Type: operator.String}, operator.Column{Name: "\x00rows", Type: operator.BigInt})
	s.NewDataset(0)
	_, err := s.Emit(ctx, fmt.Sprintf(`select %s as mark, %s as status, %s as "rows", %s as variables, %s as "time" from %s`,
		number, VariableColumn(n), VariableColumn(n+1), variables, batch.VaryingText(*asText(s.Now)), marksRelation(marks, columns)))
	return err
}
