package sqltree

import (
	"context"
	"sync/atomic"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Functions says which of DuckDB's own functions are more than a function of one row's values.
type Functions struct {
	// Aggregates includes the macros that stand for one.
	Aggregates, Volatile map[string]bool
}

// AggregateMacros are DuckDB's macros that stand for aggregates. Its catalog does not say so.
var AggregateMacros = []string{"geomean", "geometric_mean", "wavg", "weighted_avg", "json_group_array", "json_group_object", "json_group_structure"}

// knownFunctions is read once for all databases, as the catalog takes tens of milliseconds to list.
var knownFunctions atomic.Pointer[Functions]

// ReadFunctions asks DuckDB's catalog. Do not change the result.
func ReadFunctions(ctx context.Context, db *operator.DB) (*Functions, error) {
	if known := knownFunctions.Load(); known != nil {
		return known, nil
	}
	f := &Functions{Aggregates: map[string]bool{}, Volatile: map[string]bool{}}
	for _, name := range AggregateMacros {
		f.Aggregates[name] = true
	}
	var name string
	var isAggregate bool
	const query = "select function_name, function_type = 'aggregate' as is_aggregate from duckdb_functions() where is_aggregate or stability = 'VOLATILE'"
	err := db.Each(ctx, query, []any{&name, &isAggregate}, func() error {
		if isAggregate {
			f.Aggregates[name] = true
		} else {
			f.Volatile[name] = true
		}
		return nil
	})
	if err == nil {
		knownFunctions.Store(f)
	}
	return f, err
}

// IsAggregate says that a node calls an aggregate, without OVER.
func (f *Functions) IsAggregate(n Node) bool { return IsCall(n) && f.Aggregates[n.Function()] }
