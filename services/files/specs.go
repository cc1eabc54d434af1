// Package files loads and saves CSV, JSON, Parquet, text and workbooks, in a query or in a flow.
//
// A load lists its files, has the format's reader ready each one for DuckDB, and builds one query over
// them that converts and checks only the columns that are used. A save writes under a hidden name,
// and renames.
package files

import (
	"slices"

	"github.com/tidemark/tidemark/pkg/operator"
)

// format is one kind of file.
type format struct {
	name        string
	loadHelp    string
	loadOptions []operator.Option
	newReader   func(*load) (reader, error)
	// fromVariable says that the text is a variable's, in the option "text".
	fromVariable bool
	// alwaysInfers says that types are inferred without the option inferSchema.
	alwaysInfers bool
	keepsTypes   bool

	saveHelp    string
	saveOptions []operator.Option
	newWriter   func(*output) (writer, error)
	// extensions make a path one file. The first is that of part files.
	extensions   []string
	alwaysSingle bool
}

var formats = []format{
	{
		name: "csv", newReader: newCSVReader, newWriter: newCSVWriter, extensions: []string{".csv", ".tsv"},
		loadHelp:    "Reads CSV files, packed with gzip or not. Columns are strings unless there is a schema or inferSchema.",
		loadOptions: slices.Concat(gridOptions, csvOptionsIn, []operator.Option{encodingOption}),
		saveHelp:    "Writes CSV. Timestamps are RFC 3339, binary is base64, and arrays, maps and structs are JSON.",
		saveOptions: []operator.Option{headerOut, separatorOut, quoteOption, quoteAllOption, escapeOption, nullOption, dateOption, timestampOption, decimalOption, encodingOption, gzipOption},
	},
	{
		name: "csvStr", newReader: newCSVReader, fromVariable: true,
		loadHelp: "Reads the text of a variable as CSV.", loadOptions: slices.Concat(gridOptions, csvOptionsIn),
	},
	{
		name: "json", newReader: newJSONReader, alwaysInfers: true, newWriter: newJSONWriter, extensions: []string{".json", ".jsonl", ".ndjson"},
		loadHelp:    "Reads JSON objects, one after another or in one array, packed with gzip or not. Without a schema, every row counts towards the types.",
		loadOptions: append([]operator.Option{encodingOption}, jsonOptions...),
		saveHelp:    "Writes one JSON object a line.", saveOptions: []operator.Option{gzipOption},
	},
	{
		name: "jsonStr", newReader: newJSONReader, alwaysInfers: true, fromVariable: true,
		loadHelp: "Reads the text of a variable as JSON objects, one after another or in one array.", loadOptions: jsonOptions,
	},
	{
		name: "parquet", newReader: newParquetReader, newWriter: newParquetWriter, keepsTypes: true, extensions: []string{".parquet"},
		loadHelp: "Reads Parquet files.", loadOptions: []operator.Option{mergeSchemaOption},
		saveHelp: "Writes Parquet.", saveOptions: []operator.Option{parquetCodecOption},
	},
	{
		name: "text", newReader: newTextReader, newWriter: newTextWriter, extensions: []string{".txt", ".text"},
		loadHelp: "Reads each line of text files as a row with the column value.", loadOptions: []operator.Option{encodingOption},
		saveHelp: "Writes a table of one column, a row to a line.", saveOptions: []operator.Option{encodingOption, gzipOption},
	},
	{
		name: "excel", newReader: newExcelReader, newWriter: newExcelWriter, extensions: []string{".xlsx"}, alwaysSingle: true,
		loadHelp:    "Reads one sheet of .xlsx workbooks. Columns are strings unless there is a schema or inferSchema.",
		loadOptions: slices.Concat(gridOptions, excelOptionsIn),
		saveHelp:    "Writes a table as one .xlsx workbook. Append adds a sheet to it. Text is never a formula.",
		saveOptions: []operator.Option{headerOut, sheetOption, addressOption},
	},
}

// Specs declares the formats csv, csvStr, json, jsonStr, parquet, text and excel.
func Specs() []*operator.Spec {
	var specs []*operator.Spec
	for _, f := range formats {
		specs = append(specs, f.loadSpec())
		if f.newWriter != nil {
			specs = append(specs, f.saveSpec())
		}
	}
	return specs
}

func (f format) loadSpec() *operator.Spec {
	spec := &operator.Spec{
		Verb: operator.Load, Name: f.name, Help: f.loadHelp, Extensions: f.extensions, KeepsTypes: f.keepsTypes,
		Path: "the name of a variable", PathKind: operator.VariablePath, Touches: operator.TouchesNothing,
		Options: append([]operator.Option{schemaOption}, f.loadOptions...),
		Infers:  f.infers, Unbounded: isWatched, Replays: true, Retries: true, Query: f.query, Plan: f.plan, Source: f.source,
	}
	if !f.fromVariable {
		spec.Path, spec.PathKind, spec.Touches = "a file, a folder or a glob", 0, loadFootprint
		spec.Options = append(spec.Options, folderOptions...)
	}
	return spec
}

func loadFootprint(node *operator.Node) operator.Footprint {
	return operator.Footprint{
		Files: true, FileOptions: moveOptions, MovesTo: moveOptions,
		Watches: isWatched(node), Recursive: node.Options.Bool("recursiveFileLookup"),
	}
}

func (f format) infers(node *operator.Node) operator.Inference {
	if !node.Options.Has("schema") && (f.alwaysInfers || node.Options.Bool("inferSchema")) {
		return operator.InferredFromAll
	}
	return operator.NotInferred
}

func (f format) saveSpec() *operator.Spec {
	path := "a folder, or one file if it ends in " + f.extensions[0] + ` and the table is bounded or has mode="complete"`
	if f.alwaysSingle {
		path = "a file"
	}
	return &operator.Spec{
		Verb: operator.Save, Name: f.name, Help: f.saveHelp, Extensions: f.extensions,
		Path: path, Touches: operator.TouchesFiles,
		Options: slices.Concat(f.saveOptions, sinkOptions),
		Write:   f.save, Plan: f.planSink, Sink: f.sink, Replaces: true,
	}
}
