package files

import (
	"cmp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/cells"
)

// typingOptions decide a load's columns. While they stay the same, a watched folder keeps its types.
var typingOptions = []string{
	"schema", "header", "inferSchema", "metadata", "sep", "skipFirstNLines", "encoding", "nullValue",
	"dateFormat", "timestampFormat", "decimal", "thousands", "sheetName", "dataAddress",
	"comment", "ignoreLeadingWhiteSpace", "ignoreTrailingWhiteSpace", "envelope",
}

var (
	schemaOption = operator.Option{
		Name: "schema", Kind: operator.Columns,
		Help: `The columns, as in "id bigint, name string". They are matched by name, ignoring case, or by position where there is no header.`,
	}
	encodingOption = operator.Option{
		Name: "encoding", Aliases: []string{"charset"},
		Help: "The encoding, if it is not UTF-8 and no byte-order mark tells it: GBK, windows-1252, Shift_JIS and so on.",
	}
	quoteOption     = operator.Option{Name: "quote", Default: `"`, Help: `The character around a cell that holds separators or line breaks. A load takes "" for none.`}
	escapeOption    = operator.Option{Name: "escape", Help: `The character before a quote inside quotes. By default the quote is doubled; Spark writes "\\".`}
	nullOption      = operator.Option{Name: "nullValue", Help: "The text that stands for NULL. An empty cell always does."}
	dateOption      = operator.Option{Name: "dateFormat", Help: `The Java pattern of dates that are not ISO 8601, such as "dd.MM.yyyy".`}
	timestampOption = operator.Option{Name: "timestampFormat", Help: `The Java pattern of timestamps that are not ISO 8601, such as "dd.MM.yyyy HH:mm".`}
	decimalOption   = operator.Option{Name: "decimal", Choices: []string{".", ","}, Help: "The decimal mark. By default a point."}
	multiLineOption = operator.Option{Name: "multiLine", Kind: operator.Bool, Help: "Accepted, and not needed: a row may always span lines."}
	sheetOption     = operator.Option{Name: "sheetName", Help: "The sheet. By default a load takes the first that is visible and has cells, and a save names it Sheet1."}
	addressOption   = operator.Option{Name: "dataAddress", Help: `The first cell or the range of the table, with or without its sheet: "B3", "B3:F40", "'Sales'!B3".`}

	modeOption = operator.Option{
		Name: "mode", Choices: []string{"FAILFAST", "PERMISSIVE"}, Help: "Accepted. A malformed row is never dropped or nulled; onError says what it does.",
	}
	quoteAllOption    = operator.Option{Name: "quoteAll", Kind: operator.Bool, Default: "false", Help: "Quote every value, and not just those that need it."}
	mergeSchemaOption = operator.Option{Name: "mergeSchema", Kind: operator.Bool, Help: "Accepted, and not needed: the columns of all files are always merged."}

	headerOut    = operator.Option{Name: "header", Kind: operator.Bool, Default: "false", Help: "Write the columns' names as the first row."}
	separatorOut = operator.Option{Name: "sep", Aliases: []string{"delimiter"}, Help: "The separator. By default a comma, or a tab in a .tsv file."}
	gzipOption   = operator.Option{
		Name: "compression", Aliases: []string{"codec"}, Choices: []string{"none", "gzip"},
		Help: "How files are packed. By default they are not, unless the path ends in .gz.",
	}
	parquetCodecOption = operator.Option{
		Name: "compression", Aliases: []string{"codec"}, Choices: []string{"snappy", "zstd", "gzip", "lz4", "none", "uncompressed"},
		Default: "snappy", Help: "How pages are packed.",
	}
)

var gridOptions = []operator.Option{
	{Name: "header", Kind: operator.Bool, Default: "false", Aliases: []string{"useHeader"}, Help: "The first row names the columns. Otherwise they are _c0, _c1 and so on."},
	{Name: "inferSchema", Kind: operator.Bool, Default: "false", Help: "Give each column the type that all its values fit. Text such as 007 stays text."},
	{Name: "skipFirstNLines", Kind: operator.Number, Help: "The number of lines above the table, such as a title."},
	{Name: "ignoreLeadingWhiteSpace", Kind: operator.Bool, Default: "false", Help: "Take the spaces off the start of each text. Numbers and times may always have some."},
	{Name: "ignoreTrailingWhiteSpace", Kind: operator.Bool, Default: "false", Help: "Take the spaces off the end of each text."},
	nullOption, dateOption, timestampOption,
}

var csvOptionsIn = []operator.Option{
	{Name: "sep", Aliases: []string{"delimiter"}, Help: "The separator. By default the comma, tab, semicolon or bar of each file's first line."},
	quoteOption, escapeOption, decimalOption,
	{Name: "thousands", Choices: []string{",", ".", " ", "'"}, Help: "The mark between groups of three digits. By default there is none."},
	{Name: "comment", Help: "What the lines start with that are left out, such as #. By default none are."},
	multiLineOption, modeOption,
}

var jsonOptions = []operator.Option{
	rowjson.EpochUnit, rowjson.Envelope, dateOption, timestampOption, multiLineOption, modeOption,
	{Name: "inferSchema", Kind: operator.Bool, Help: "Accepted, and not needed: without a schema the types are always inferred."},
}

var excelOptionsIn = []operator.Option{
	sheetOption, addressOption,
	{Name: "maxRowsInMemory", Kind: operator.Count, Help: "Accepted, and not needed: a sheet is always streamed."},
	{Name: "treatEmptyValuesAsNulls", Kind: operator.Bool, Help: "Accepted, and not needed: an empty cell is always NULL."},
}

var folderOptions = []operator.Option{
	{Name: "metadata", Kind: operator.Bool, Default: "false", Help: "Add the column streamName, the base name of each row's file."},
	{Name: "recursiveFileLookup", Kind: operator.Bool, Default: "false", Help: "Read the folders below too. Those named column=value always are."},
	{Name: "watch", Kind: operator.Bool, Default: "false", Help: "Keep taking files as they arrive or change. The table is then unbounded."},
	{Name: "settle", Kind: operator.Duration, Default: "10 seconds", Help: "How long a watched file must have stayed the same before it is taken."},
	{Name: "doneDir", Help: "The folder that a watched file is moved to once it has been taken."},
	{Name: "rejectDir", Help: "The folder that a watched file is moved to once it has been rejected."},
}

var sinkOptions = []operator.Option{
	{Name: "duration", Kind: operator.Duration, Default: "60 seconds", Help: "How long a flow gathers rows for one file. A marked table's file is closed when a mark ends. With mode=\"complete\" it is the least time between two replacements, and 10 seconds unless given."},
	{Name: "fileNum", Kind: operator.Count, Help: "Accepted, and not needed: a save writes one file for each partition."},
}

// textOptions reads how a file's text is encoded, and how it spells numbers and times.
func textOptions(options operator.Options) (charset encoding.Encoding, style cells.Style, err error) {
	style = cells.Style{Decimal: options.Text("decimal"), Thousands: options.Text("thousands")}
	if style.Thousands == cmp.Or(style.Decimal, ".") {
		return nil, style, operator.BadOption("thousands", "thousands and decimal are both %q; set decimal to the other mark", style.Thousands)
	}
	if style.Dates, err = layouts(options, "dateFormat"); err != nil {
		return nil, style, err
	}
	if style.Timestamps, err = layouts(options, "timestampFormat"); err != nil {
		return nil, style, err
	}
	charset, err = textEncoding(options.Text("encoding"))
	return charset, style, err
}

func layouts(options operator.Options, name string) ([]string, error) {
	if options.Text(name) == "" {
		return nil, nil
	}
	layout, err := cells.Layout(options.Text(name))
	if err != nil {
		return nil, operator.BadOption(name, "%s: %w", name, err)
	}
	return []string{layout}, nil
}

// textEncoding is nil for UTF-8.
func textEncoding(name string) (encoding.Encoding, error) {
	if name == "" {
		return nil, nil
	}
	if strings.EqualFold(name, "UTF-16") { // its byte-order mark says which of the two it is
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM), nil
	}
	found, err := htmlindex.Get(name)
	if err != nil {
		return nil, operator.BadOption("encoding", "encoding=%q is not known; there are UTF-8, UTF-16LE, UTF-16BE, GBK, GB18030, Big5, Shift_JIS, EUC-KR, windows-1252, ISO-8859-2 and the like", name)
	}
	if found == unicode.UTF8 {
		return nil, nil
	}
	return found, nil
}
