package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/delimited"
)

// titleLines is how far down a change in the number of cells may be the end of a title.
const titleLines = 20

// separatorLine is the first line by which Excel is told the separator.
var separatorLine = regexp.MustCompile(`^"?sep=([^\r\n"])"?[\r\n]`)

// csvReader checks a file's records in one pass. DuckDB then reads the file in place, or else a
// copy without what it would refuse or misread: blank rows, mixed line ends, another encoding.
type csvReader struct {
	grid
	dialect delimited.Dialect
}

func newCSVReader(l *load) (reader, error) {
	g, err := newGrid(l)
	if err != nil {
		return nil, err
	}
	dialect, err := csvDialect(l.node.Options)
	return csvReader{g, dialect}, err
}

func csvDialect(options operator.Options) (delimited.Dialect, error) {
	dialect := delimited.Dialect{Separator: strings.ReplaceAll(options.Text("sep"), `\t`, "\t"), Comment: options.Text("comment")}
	quote, escape := "\"", options.Text("escape")
	if options.Has("quote") {
		quote = strings.Trim(options.Text("quote"), "\x00")
	}
	switch {
	case len(quote) > 1:
		return dialect, operator.BadOption("quote", `quote is one ASCII character, or "" for none`)
	case len(escape) > 1:
		return dialect, operator.BadOption("escape", `escape is one ASCII character, as in escape="\\"`)
	case strings.ContainsAny(dialect.Separator, "\r\n\x00"+quote):
		return dialect, operator.BadOption("sep", "sep cannot hold a line break or the quote")
	case quote != "":
		dialect.Quote, dialect.Escape = quote[0], cmp.Or(escape, quote)[0]
	}
	return dialect, nil
}

// csvFile is one pass over a file.
type csvFile struct {
	*delimited.Scanner
	text *fileText
}

func (r csvReader) start(f file) (csvFile, error) {
	text, err := r.load.openText(f)
	if err != nil {
		return csvFile{}, err
	}
	dialect, skip := r.dialect, r.skip
	sample, _ := text.Peek(sampleSize)
	if named := separatorLine.FindSubmatch(sample); named != nil {
		dialect.Separator, skip = cmp.Or(dialect.Separator, string(named[1])), max(skip, 1)
	}
	if lead := f.lead(); lead != nil {
		dialect.Separator = lead.separator
	} else if dialect.Separator == "" {
		dialect.Separator = delimited.FindSeparator(sample, skip, dialect, r.load.style.Decimal == ",")
	}
	s := delimited.NewScanner(text, dialect)
	s.Skip(skip)
	return csvFile{s, text}, nil
}

func (r csvReader) open(ctx context.Context, f file) (part, error) {
	in, err := r.start(f)
	if err != nil {
		return part{}, err
	}
	defer func() { _ = in.text.Close() }()
	survey := csvSurvey{csvReader: r, part: part{file: f}}
	if lead := f.lead(); lead != nil && !r.header {
		survey.first, survey.firstLine, survey.width, survey.named = lead.first, lead.firstLine, len(lead.first), len(lead.first)
	}
	for in.Scan() {
		if err := survey.add(in.Scanner); err != nil {
			return part{}, f.undecodable(in.Line, err)
		}
		if in.Line%65536 == 0 && ctx.Err() != nil {
			return part{}, ctx.Err()
		}
	}
	if in.Err() != nil {
		return part{}, f.undecodable(in.Line, in.Err())
	}
	if err := survey.finish(); err != nil || survey.width == 0 {
		return survey.part, err
	}
	p := survey.part
	plain := in.Quote == '"' && in.Escape == '"' && len(in.Separator) == 1 && in.Separator != " "
	r.dialect.Padded = survey.padded()
	if !plain || survey.untidy || in.Irregular || in.text.recoded || r.dialect.Padded {
		return r.tidyCopy(p)
	}
	p.options = fmt.Sprintf("%s, header = %t, %s", csvOptions(in.Dialect, len(p.columns), in.Longest), r.header, in.text.compression())
	p.source, err = r.load.inPlace(f)
	return p, err
}

func (r csvReader) tidyCopy(p part) (part, error) {
	in, err := r.start(p.file)
	if err != nil {
		return p, err
	}
	defer func() { _ = in.text.Close() }()
	longest, err := r.rewrite(&p, func(w *delimited.Writer) error {
		for isHeader := r.header; in.Scan(); {
			if !in.Blank && !isHeader {
				w.Record(in.Cells, len(p.columns))
			}
			isHeader = isHeader && in.Blank
		}
		return in.Err()
	})
	p.options = copyOptions(len(p.columns), longest)
	return p, err
}

// csvSurvey is what has been learnt from a file's records.
type csvSurvey struct {
	csvReader
	part      part
	first     [][]byte
	firstLine int64
	// width is the first record's cells, of which a header names the first named, and rows fill the first filled.
	width, named, filled int
	// split counts the rows of a single column that look like several.
	split  int64
	below  firstRows
	untidy bool
	// spaced counts the records with a space after each separator, and tight those that lack one.
	spaced, tight int64
	firstSpaced   bool
}

// padded says whether the file is written as "a, b, c". Where no header shows that, the spaces may as
// well be the text's own, and only inferSchema is asked to guess. So it is with a sep that was given.
func (v *csvSurvey) padded() bool {
	if lead := v.part.lead(); lead != nil {
		return lead.padded
	}
	guesses := v.load.node.Options.Bool("inferSchema")
	if v.firstSpaced {
		return v.spaced > v.tight && (guesses || v.header && v.dialect.Separator == "")
	}
	return guesses && v.header && v.tight == 1 && v.spaced > 1
}

func (v *csvSurvey) add(s *delimited.Scanner) error {
	if s.Blank {
		v.untidy = v.untidy || v.width < 2 || len(s.Cells) > 1 || len(s.Cells[0]) > 0
		return nil
	}
	if s.Tight {
		v.tight++
	} else if s.Spaced {
		v.spaced++
	}
	if v.width == 0 {
		v.first, v.firstLine, v.width, v.firstSpaced = cloneCells(s.Cells), s.Line, len(s.Cells), v.spaced > 0
		v.named = v.width
		if v.width > mostColumns {
			return fmt.Errorf("there are %d columns, and the limit is %d", v.width, mostColumns)
		}
		if v.header {
			v.named = max(filledWidth(s.Cells), 1)
			return nil
		}
	}
	if len(s.Cells) != v.width || v.named < v.width {
		filled := filledWidth(s.Cells)
		if len(s.Cells) < v.named || filled > v.width {
			return v.wrongWidth(s)
		}
		v.filled, v.untidy = max(v.filled, filled), true
	}
	if v.width == 1 && v.dialect.Separator == "" && !s.Quoted && bytes.ContainsAny(s.Cells[0], ";\t") {
		v.split++
	}
	v.below.add(s.Cells)
	v.part.lines.add(s.Line)
	return nil
}

func (v *csvSurvey) wrongWidth(s *delimited.Scanner) error {
	problem := fmt.Sprintf("line %d has %d cells and this one %d, with sep=%q", v.firstLine, v.width, len(s.Cells), s.Separator)
	if len(s.Cells) > v.width {
		problem += "; a cell that holds the separator needs quotes"
	}
	if rows := v.part.lines.rows; v.part.lead() == nil && (rows == 0 || rows < titleLines && len(s.Cells) > v.width) {
		problem += fmt.Sprintf(`; if the lines above are a title, set skipFirstNLines="%d"`, s.Line-1)
	}
	return errors.New(problem)
}

func (v *csvSurvey) finish() error {
	secondHeader := v.below.holdHeader(v.first) && !v.load.node.Options.Has("skipFirstNLines")
	if v.header && (isTitle(v.named, v.filled) || secondHeader) || v.split > 1 && 2*v.split >= v.part.lines.rows {
		advice := fmt.Sprintf(`set skipFirstNLines to the number of lines above the header, such as "%d"`, v.firstLine)
		if secondHeader {
			advice += `, or "0" if it is the header`
		}
		if v.split > 0 {
			advice += `; if the file has just one column, set sep=","`
		}
		return v.part.undecodable(v.firstLine, fmt.Errorf("%.100q looks like a title, as the lines below have more cells; %s", v.first[max(filledWidth(v.first), 1)-1], advice))
	}
	if !v.header {
		v.first = nil
	}
	v.untidy = v.untidy || v.named < v.width
	v.part.columns = columnNames(v.first, max(v.named, v.filled))
	return nil
}

// leadRecords is how many of a file's records show how it is written.
const leadRecords = 100

// csvLead is what the start of a CSV file shows, and a few new rows at its end cannot.
type csvLead struct {
	separator string
	padded    bool
	// first is the first record, whose width the others must have.
	first     [][]byte
	firstLine int64
}

// lead is nil for a file that is read whole.
func (f file) lead() *csvLead {
	if f.excerpt == nil {
		return nil
	}
	return f.excerpt.lead
}

// leadOf also counts the lines of a file's title and header, which each excerpt must repeat.
// It passes over what is wrong with the records: that is for the step that takes them.
func (r csvReader) leadOf(f file) (lead *csvLead, head int64, err error) {
	in, err := r.start(f)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = in.text.Close() }()
	survey, inRows := csvSurvey{csvReader: r}, false
	for n := 0; (n < leadRecords || !inRows) && in.Scan(); n++ {
		if !inRows && (!r.header || survey.width > 0) {
			inRows, head = true, in.Line-1
		}
		_ = survey.add(in.Scanner)
	}
	if !inRows && in.Err() != nil {
		head = in.Line - 1
	} else if !inRows {
		head = in.Line + 1
	}
	return &csvLead{in.Separator, survey.padded(), survey.first, survey.firstLine}, head, nil
}
