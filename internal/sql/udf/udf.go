// Package udf has the SQL functions that are written in Go, because DuckDB lacks them: Spark's hashes,
// and regular expressions that RE2 cannot run. DuckDB calls into Go once for each vector of rows.
//
// Stored plans call these functions by name, so a function's name, parameters and answers must never change.
package udf

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Prefix begins the name of each function. The rest is the name of the function of Spark's that it stands for.
const Prefix = operator.HiddenPrefix + "go_"

// Types of parameters and results.
var (
	Boolean, BigInt, Double = scalar(duckdb.TYPE_BOOLEAN), scalar(duckdb.TYPE_BIGINT), scalar(duckdb.TYPE_DOUBLE)
	Text, Blob, Any         = scalar(duckdb.TYPE_VARCHAR), scalar(duckdb.TYPE_BLOB), scalar(duckdb.TYPE_ANY)
	Texts, _                = duckdb.NewListInfo(Text) // it fails only for nil
)

func scalar(t duckdb.Type) duckdb.TypeInfo {
	info, _ := duckdb.NewTypeInfo(t) // it fails only for nested types
	return info
}

// Function is a scalar function. Its result is NULL if an argument is, unless it is variadic.
type Function struct {
	Name   string
	Result duckdb.TypeInfo
	// Parameters is nil for a variadic function, which takes any values.
	Parameters []duckdb.TypeInfo
	// Row gives the result for one row. Its error fails the query as an error of that row's data.
	Row func(arguments []driver.Value) (any, error)
	// Chunk may be set in place of Row, to see a whole vector.
	Chunk duckdb.ChunkContextExecutorFn
}

// Config is part of [duckdb.ScalarFunc].
func (f *Function) Config() duckdb.ScalarFuncConfig {
	if f.Parameters == nil {
		return duckdb.ScalarFuncConfig{VariadicTypeInfo: Any, ResultTypeInfo: f.Result, SpecialNullHandling: true}
	}
	return duckdb.ScalarFuncConfig{InputTypeInfos: f.Parameters, ResultTypeInfo: f.Result}
}

// Executor is part of [duckdb.ScalarFunc].
func (f *Function) Executor() duckdb.ScalarFuncExecutor {
	return duckdb.ScalarFuncExecutor{RowExecutor: f.Row, ChunkContextExecutor: f.Chunk}
}

// Spark lists the functions that translated queries call.
func Spark() []*Function { return slices.Concat(hashFunctions, regexFunctions) }

// Register adds functions to a database, for all of its connections.
func Register(ctx context.Context, db *operator.DB, functions ...*Function) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	for _, f := range functions {
		err = errors.Join(err, duckdb.RegisterScalarUDF(conn, f.Name, f))
	}
	return errors.Join(err, conn.Close())
}

func takes(parameters ...duckdb.TypeInfo) []duckdb.TypeInfo { return parameters }

// as is an argument as the Go type that the driver gives for its parameter.
func as[T any](argument driver.Value) T {
	value, _ := argument.(T)
	return value
}
