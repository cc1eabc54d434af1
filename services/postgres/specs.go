// Package postgres reads and writes PostgreSQL, under Byzer's name for a database: jdbc.
//
// Rows cross by COPY, as text in a scratch file that DuckDB reads or writes, so a table of any size
// takes little memory.
package postgres

import (
	"slices"

	"github.com/tidemark/tidemark/pkg/operator"
)

var serverOptions = []operator.Option{
	{Name: "url", Required: true, Help: "The database, as jdbc:postgresql://host:5432/name or postgres://host:5432/name."},
	{Name: "user", Help: "The role to connect as."},
	{Name: "password", Help: "Its password. Write it as ${env.NAME}, which is never stored."},
	{Name: "driver", Help: "Accepted and ignored: the url says which database it is."},
	{Name: "queryTimeout", Kind: operator.Duration, Help: "The longest that a statement may take. A flow's sink allows 5 minutes, and all else has no limit."},
	{
		Name: "fetchsize", Aliases: []string{"batchsize", "numPartitions", "partitionColumn", "lowerBound", "upperBound"},
		Help: "Accepted and ignored, like Spark's other tuning options: rows cross in one COPY.",
	},
}

// Specs declares the format jdbc.
func Specs() []*operator.Spec {
	const path = "alias.table or alias.schema.table, where the alias is that of a connect; without the alias if there is a url"
	return []*operator.Spec{{
		Verb: operator.Load, Name: "jdbc", Path: path, DottedAlias: true,
		Help: "Reads a table, a view or a query of PostgreSQL, as it is at one moment.",
		Options: slices.Concat(serverOptions, []operator.Option{
			{Name: "directQuery", Help: "A query for PostgreSQL to run, in place of the path's table. It cannot write."},
			{Name: "schema", Kind: operator.Columns, Help: `The columns to read and their types, as in "id bigint, price double".`},
		}),
		Touches: touches, Confine: confine, Query: load,
	}, {
		Verb: operator.Save, Name: "jdbc", Path: path, DottedAlias: true,
		Help: "Writes a table of PostgreSQL exactly once, and creates it if it is missing. A reader sees all rows of a mark or none.",
		Options: slices.Concat(serverOptions, []operator.Option{
			{Name: "idCol", Help: "The key's columns, with commas between them. A row takes the place of the one that has its key, and a key that a changing table loses is deleted."},
			{Name: "truncate", Kind: operator.Bool, Default: "true", Help: "Whether overwrite empties the table. If not, it drops the table and creates it anew."},
		}),
		KeyOption: "idCol", Deletes: true,
		Touches: touches, Confine: confine, Plan: planSink, Write: save, Sink: newSink, CheckTarget: checkTarget,
	}}
}

func touches(node *operator.Node) operator.Footprint {
	return operator.Footprint{Database: node.Options.Text("url"), DatabasePort: "5432", DatabaseQuery: node.Options.Text("directQuery")}
}
