package replay

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// TablesKind is the kind of [operator.Connection] that gives a [Tables].
const TablesKind = "flow tables"

// Tables writes a changing table of a stored flow to a Parquet file, unless path is "". It gives the table's columns, and SQL that reads the file.
type Tables func(ctx context.Context, flow, table, path string) (operator.Query, error)

var flowFormat = &operator.Spec{
	Verb: operator.Load, Name: "flow",
	Help: "Reads a changing table of a stored flow as it stood after one step, as a bounded table. The flow may be running or stopped.",
	Path: "the flow's name, a dot, and the table's",
	// The connection has only the flows that its user may see.
	Touches: func(*operator.Node) operator.Footprint { return operator.Footprint{} },
	Query:   queryFlow,
}

// split goes by the last dot, as a flow's name may have dots and a table's has none.
func split(path string) (flow, table string) {
	if dot := strings.LastIndexByte(path, '.'); dot >= 0 {
		return path[:dot], path[dot+1:]
	}
	return path, ""
}

func queryFlow(ctx context.Context, env *operator.Env, node *operator.Node, _ []string) (operator.Query, error) {
	flow, table := split(node.Path)
	if flow == "" || table == "" {
		return operator.Query{}, fmt.Errorf("expected a flow and one of its tables, as in flow.`revenue.totals`, and found `%s`", node.Path)
	}
	tables, err := operator.Connection[Tables](ctx, env, TablesKind)
	if err != nil {
		return operator.Query{}, err
	}
	if env.DryRun {
		return tables(ctx, flow, table, "")
	}
	return tables(ctx, flow, table, env.TempFile())
}
