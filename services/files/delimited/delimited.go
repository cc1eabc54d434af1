// Package delimited reads and writes CSV text. It tells on which line each record starts and what is
// wrong with a broken one, and whether the text is plain enough for DuckDB to read as it stands.
package delimited

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"
)

// LongestRecord is the most bytes that a line or a record may take.
const LongestRecord = 64 << 20

// The errors of a [Scanner], beside those of its reader.
var (
	ErrEncoding   = errors.New(`this is not text in the expected encoding; name the file's own, as in encoding="GBK", "windows-1252" or "UTF-16LE"`)
	ErrNUL        = errors.New(`this line has a NUL byte; if the file is UTF-16, set encoding="UTF-16LE" or "UTF-16BE", and otherwise take those bytes out`)
	ErrOpenQuote  = errors.New(`a quote is never closed; if quotes are ordinary characters here, set quote=""`)
	ErrAfterQuote = errors.New(`a cell goes on after its closing quote; if quotes are written as \", set escape="\\", and if they are ordinary characters, quote=""`)
	ErrTooLong    = errors.New("a record is longer than 64 MB; look for a quote that is never closed")
)

// Dialect is how cells are set apart. With no Separator a line is one cell, and with no Quote none is quoted.
type Dialect struct {
	Separator     string
	Quote, Escape byte
	// Comment starts the lines that are passed over, unless it is "".
	Comment string
	// Padded says that the spaces around a cell without quotes are no part of it.
	Padded bool
}

// Scanner reads records. Lines end in LF, CRLF or CR.
type Scanner struct {
	Dialect
	// Line is where the record starts, from 1.
	Line int64
	// Cells is valid until the next Scan.
	Cells [][]byte
	// Blank says that the record has nothing but separators and spaces.
	Blank bool
	// Quoted says that the record has a quote.
	Quoted bool
	// Spaced says that a space follows some separator of the record, and Tight that a cell follows one at once.
	Spaced, Tight bool
	// Irregular says that something so far departed from RFC 4180, or that line ends differed.
	Irregular bool
	// Longest is the size of the longest record so far.
	Longest int

	lines     *bufio.Scanner
	linesRead int64
	rest      []byte // of the current line
	end       []byte // of the current line
	firstEnd  string
	size      int
	unquoted  []byte
	err       error
}

// NewScanner reads UTF-8 text.
func NewScanner(text io.Reader, dialect Dialect) *Scanner {
	return &Scanner{Dialect: dialect, lines: Lines(text, LongestRecord)}
}

// Err is why Scan returned false, or nil at the end of the text.
func (s *Scanner) Err() error { return s.err }

// Skip passes over lines, whatever quotes they hold.
func (s *Scanner) Skip(lines int64) {
	for ; lines > 0 && s.startRecord(); lines-- {
		s.Irregular = true
	}
}

// Scan moves to the next record.
func (s *Scanner) Scan() bool {
	found := s.startRecord()
	for found && s.Comment != "" && bytes.HasPrefix(s.rest, []byte(s.Comment)) {
		s.Irregular, found = true, s.startRecord()
	}
	if !found {
		return false
	}
	s.Cells, s.unquoted, s.Spaced, s.Tight = s.Cells[:0], s.unquoted[:0], false, false
	s.Quoted = s.Quote != 0 && bytes.IndexByte(s.rest, s.Quote) >= 0
	if s.Quoted {
		s.splitQuoted()
	} else {
		s.split()
	}
	if s.firstEnd == "" {
		s.firstEnd = string(s.end)
	}
	s.Irregular = s.Irregular || len(s.end) > 0 && string(s.end) != s.firstEnd || s.firstEnd == "\r"
	s.Longest = max(s.Longest, s.size)
	return s.err == nil
}

func (s *Scanner) startRecord() bool {
	if s.err != nil {
		return false
	}
	s.Line, s.size = s.linesRead+1, 0
	return s.nextLine()
}

func (s *Scanner) nextLine() bool {
	if !s.lines.Scan() {
		s.err = s.lines.Err()
		if errors.Is(s.err, bufio.ErrTooLong) {
			s.err = ErrTooLong
		}
		return false
	}
	line := s.lines.Bytes()
	s.linesRead++
	s.rest = bytes.TrimRight(line, "\r\n")
	s.end = line[len(s.rest):]
	s.size += len(line)
	if s.size > LongestRecord {
		s.err = ErrTooLong
	} else if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		// A reader that failed midway leaves half a character.
		s.Line, s.err = s.linesRead, s.lines.Err()
		if s.err == nil && utf8.Valid(line) {
			s.err = ErrNUL
		} else if s.err == nil {
			s.err = ErrEncoding
		}
	}
	return s.err == nil
}

func (s *Scanner) split() {
	s.Blank = true
	for more := true; more; {
		var cell []byte
		cell, more = s.bareCell()
		s.Cells = append(s.Cells, cell)
		s.Blank = s.Blank && len(bytes.TrimSpace(cell)) == 0
	}
}

// splitQuoted copies the cells, since a record may go on in the next line.
func (s *Scanner) splitQuoted() {
	s.Blank = false
	for more := true; more && s.err == nil; {
		start := len(s.unquoted)
		if s.openQuote() {
			s.quotedCell()
			more = s.closeQuote()
		} else {
			var cell []byte
			cell, more = s.bareCell()
			s.Irregular = s.Irregular || bytes.IndexByte(cell, s.Quote) >= 0
			s.unquoted = append(s.unquoted, cell...)
		}
		s.Cells = append(s.Cells, s.unquoted[start:])
	}
}

func (s *Scanner) bareCell() (cell []byte, more bool) {
	if s.Separator == "" {
		return s.rest, false
	}
	cell, s.rest, more = bytes.Cut(s.rest, []byte(s.Separator))
	if !s.Tight && len(s.rest) > 0 && s.rest[0] != s.Separator[0] {
		s.Tight = s.rest[0] != ' '
		s.Spaced = s.Spaced || !s.Tight
	}
	if s.Padded {
		cell = bytes.Trim(cell, " \t")
	}
	return cell, more
}

func (s *Scanner) openQuote() bool {
	text := s.rest
	if s.Separator != " " {
		text = bytes.TrimLeft(text, " ")
	}
	if len(text) == 0 || text[0] != s.Quote {
		return false
	}
	s.Irregular = s.Irregular || len(text) < len(s.rest)
	s.rest = text[1:]
	return true
}

func (s *Scanner) quotedCell() {
	for {
		for i := 0; i < len(s.rest); i++ {
			c := s.rest[i]
			if (c == s.Quote || c == s.Escape) && i+1 < len(s.rest) && (s.rest[i+1] == s.Quote || c == s.Escape && s.rest[i+1] == c) {
				i++
			} else if c == s.Quote {
				s.rest = s.rest[i+1:]
				return
			}
			s.unquoted = append(s.unquoted, s.rest[i])
		}
		// DuckDB takes the first line end that it meets for that of all records.
		s.Irregular = s.Irregular || s.firstEnd == ""
		s.unquoted = append(s.unquoted, s.end...)
		if !s.nextLine() {
			if s.err == nil {
				s.err = ErrOpenQuote
			}
			return
		}
	}
}

func (s *Scanner) closeQuote() (more bool) {
	if s.err != nil {
		return false
	}
	after, more := s.bareCell()
	s.Irregular = s.Irregular || len(after) > 0
	if len(bytes.TrimLeft(after, " ")) > 0 {
		s.err = ErrAfterQuote
	}
	return more
}

// Lines scans lines of up to so many bytes, each with its end: LF, CR or both.
func Lines(text io.Reader, longest int) *bufio.Scanner {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 32<<10), longest)
	lines.Split(splitLines)
	return lines
}

// splitLines is a [bufio.SplitFunc] that keeps each line's end.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexByte(data, '\n') + 1
	line := data
	if end > 0 {
		line = data[:end]
	}
	if cr := bytes.IndexByte(line, '\r'); cr >= 0 && cr+1 < len(line) && line[cr+1] != '\n' {
		end = cr + 1
	}
	if end == 0 && atEOF {
		end = len(data)
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// Plain is the dialect of RFC 4180, which a [Writer] writes.
var Plain = Dialect{Separator: ",", Quote: '"', Escape: '"'}

// Writer writes records with every cell quoted. Flush reports the first error.
type Writer struct {
	*bufio.Writer
	// Longest is the size of the longest record so far.
	Longest int

	record []byte
}

// Record writes cells, cut or padded to a width.
func (w *Writer) Record(cells [][]byte, width int) {
	record := w.record[:0]
	for i := range width {
		record = append(record, '"')
		if i < len(cells) {
			for piece := range bytes.SplitAfterSeq(cells[i], []byte{'"'}) {
				record = append(record, piece...)
				record = append(record, '"')
			}
		} else {
			record = append(record, '"')
		}
		record = append(record, ',')
	}
	record[len(record)-1] = '\n'
	w.record, w.Longest = record, max(w.Longest, len(record))
	_, _ = w.Write(record)
}
