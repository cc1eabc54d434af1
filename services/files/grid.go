package files

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/files/cells"
	"github.com/tidemark/tidemark/services/files/delimited"
)

const mostColumns = 16384

// grid is what CSV, text and workbooks share: they reach DuckDB as CSV, with every cell as text.
type grid struct {
	load   *load
	header bool
	// skip counts the lines above the table.
	skip int64
}

func newGrid(l *load) (grid, error) {
	skip, err := strconv.ParseInt(cmp.Or(l.node.Options.Text("skipFirstNLines"), "0"), 10, 64)
	if err != nil || skip < 0 {
		return grid{}, operator.BadOption("skipFirstNLines", "skipFirstNLines is a whole number, 0 or more")
	}
	return grid{load: l, header: l.node.Options.Bool("header"), skip: skip}, nil
}

func (g grid) hasHeader() bool { return g.header }

func (grid) diagnose(context.Context, part) error { return nil }

func (grid) line(p part, row int64) int64 { return p.lines.at(row) }

func (g grid) infer(ctx context.Context, parts []part) (shape, error) {
	found := shape{Layouts: map[string][]string{}}
	seen := map[string]bool{"": true}
	for _, p := range parts {
		for _, name := range p.columns {
			if key := strings.ToLower(name); !seen[key] {
				seen[key] = true
				found.Columns = append(found.Columns, operator.Column{Name: name, Type: operator.String})
			}
		}
	}
	if !g.load.node.Options.Bool("inferSchema") {
		return found, nil
	}
	from, texts := g.texts(parts, found.Columns)
	guesses, err := g.load.style.Infer(ctx, g.load.DB, from, texts)
	for i, guess := range guesses {
		found.Columns[i].Type = guess.Type
		if guess.Stray != "" {
			g.load.warn("column %s of %s is mostly numbers, but stays text because of values such as %.60q; if that stands for no value, name it in nullValue",
				found.Columns[i].Name, g.load.node.Path, guess.Stray)
		}
		if guess.Layouts != nil {
			found.Layouts[found.Columns[i].Name] = guess.Layouts
		}
	}
	return found, err
}

func (g grid) read(_ context.Context, parts []part, found shape) (reading, error) {
	for _, p := range parts {
		if err := g.match(p, found.Columns); err != nil {
			return reading{}, err
		}
	}
	from, texts := g.texts(parts, found.Columns)
	r := reading{from: from}
	for i, column := range found.Columns {
		style := g.load.style
		style.Dates = slices.Concat(style.Dates, found.Layouts[column.Name])
		c := textCell(texts[i], column.Type, style)
		c.misfit = cells.IsFilled(texts[i])
		r.cells = append(r.cells, c)
	}
	return r, nil
}

// texts is a relation of the parts, and its column for each of the table's.
func (g grid) texts(parts []part, columns operator.Schema) (from string, texts []string) {
	for i := range columns {
		texts = append(texts, operator.HiddenPrefix+"text"+strconv.Itoa(i))
	}
	return scanAll("read_csv", parts, func(p part) string {
		selection := make([]string, len(columns))
		for i, position := range g.positions(p, columns) {
			text := "null::varchar"
			if position >= 0 {
				text = g.tidy("c" + strconv.Itoa(position))
			}
			selection[i] = text + " as " + texts[i]
		}
		return strings.Join(selection, ", ")
	}), texts
}

// tidy trims a cell as the options ask, and makes the text of nullValue NULL.
func (g grid) tidy(text string) string {
	options := g.load.node.Options
	if options.Bool("ignoreLeadingWhiteSpace") {
		text = "nullif(ltrim(" + text + ", ' \t'), '')"
	}
	if options.Bool("ignoreTrailingWhiteSpace") {
		text = "nullif(rtrim(" + text + ", ' \t'), '')"
	}
	if null := options.Text("nullValue"); null != "" {
		text = "nullif(" + text + ", " + operator.Literal(null) + ")"
	}
	return text
}

// positions says where in a part each column is, or -1. Without a header, a declared schema goes by position.
func (g grid) positions(p part, columns operator.Schema) []int {
	byName := map[string]int{}
	for i, name := range p.columns {
		byName[strings.ToLower(name)] = i
	}
	byPosition := !g.header && g.load.node.Options.Has("schema")
	positions, next := make([]int, len(columns)), 0
	for i, column := range columns {
		position, ok := byName[strings.ToLower(column.Name)]
		if _, inPath := p.partition(column.Name); byPosition && !inPath {
			position, ok = next, next < len(p.columns)
			next++
		}
		positions[i] = position
		if !ok {
			positions[i] = -1
		}
	}
	return positions
}

// match tells of the columns that a file and the table do not share. A file that shares none is the wrong file.
func (g grid) match(p part, columns operator.Schema) error {
	unmatched := slices.Clone(p.columns)
	var missing []string
	for i, position := range g.positions(p, columns) {
		if position >= 0 {
			unmatched[position] = ""
		} else if _, inPath := p.partition(columns[i].Name); !inPath && !g.load.mayLack(columns[i]) {
			missing = append(missing, columns[i].Name)
		}
	}
	if slices.Equal(unmatched, p.columns) {
		return p.undecodable(0, fmt.Errorf("its header has none of the columns %s, but %.200q; if that is a title, skip it with skipFirstNLines, or in a workbook dataAddress",
			strings.Join(columns.Names(), ", "), strings.Join(p.columns, ", ")))
	}
	if len(missing) > 0 {
		columns := strings.Join(missing, ", ")
		g.load.warnOf(columns, "%s has no column %s, so it is NULL there, and in any other file without it", p.name(), columns)
	}
	for _, name := range unmatched {
		if name != "" {
			g.load.unknown[name] += max(p.lines.rows, 1)
		}
	}
	return nil
}

// csvOptions leaves DuckDB's reader nothing to detect, and no way to skip a row.
func csvOptions(dialect delimited.Dialect, width, longest int) string {
	columns := make([]string, width)
	for i := range columns {
		columns[i] = fmt.Sprintf("c%d: 'varchar'", i)
	}
	options := fmt.Sprintf("auto_detect = false, strict_mode = true, delim = %s, quote = '\"', escape = '\"', columns = {%s}",
		operator.Literal(dialect.Separator), strings.Join(columns, ", "))
	if longest > 1<<20 {
		options += fmt.Sprintf(", max_line_size = %d, buffer_size = %d", longest+8, 4*longest)
	}
	return options
}

// copyOptions describes what rewrite has written.
func copyOptions(width, longest int) string {
	return csvOptions(delimited.Plain, width, longest) + `, header = false, compression = 'none', new_line = '\n'`
}

// rewrite fills a scratch file with plain CSV, which becomes the part's source. It returns the longest record's size.
func (g grid) rewrite(p *part, fill func(*delimited.Writer) error) (int, error) {
	p.source = g.load.scratch(4 * p.Size)
	var w delimited.Writer
	err := writeFile(p.source, func(out io.Writer) error {
		w.Writer = bufio.NewWriter(out)
		return errors.Join(fill(&w), w.Flush())
	})
	return w.Longest, err
}

// lineMap tells on which line each row starts. It keeps only the rows that do not follow the line before.
type lineMap struct {
	rows  int64
	jumps []jump
}

type jump struct{ row, line int64 }

func (m *lineMap) add(line int64) {
	if n := len(m.jumps); n == 0 || m.jumps[n-1].line+m.rows-m.jumps[n-1].row != line {
		m.jumps = append(m.jumps, jump{m.rows, line})
	}
	m.rows++
}

func (m lineMap) at(row int64) int64 {
	i := sort.Search(len(m.jumps), func(i int) bool { return m.jumps[i].row > row }) - 1
	if i < 0 {
		return 0
	}
	return m.jumps[i].line + row - m.jumps[i].row
}

// regular gives the first row's line, if each further row is on the next line.
func (m lineMap) regular() (first int64, ok bool) { return m.at(0), len(m.jumps) == 1 }

// textReader gives each line as a row, the empty ones too.
type textReader struct{ grid }

func newTextReader(l *load) (reader, error) { return textReader{grid{load: l}}, nil }

func (r textReader) open(_ context.Context, f file) (part, error) {
	text, err := r.load.openText(f)
	if err != nil {
		return part{}, err
	}
	defer func() { _ = text.Close() }()
	p := part{file: f, columns: []string{"value"}}
	longest, err := r.rewrite(&p, func(w *delimited.Writer) error {
		s := delimited.NewScanner(text, delimited.Dialect{})
		for s.Scan() {
			w.Record(s.Cells, 1)
			p.lines.add(s.Line)
		}
		if s.Err() != nil {
			return f.undecodable(s.Line, s.Err())
		}
		return nil
	})
	p.options = copyOptions(1, longest) + ", allow_quoted_nulls = false"
	return p, err
}
