package xlsx

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// longestCell is far above the 32,767 characters that Excel allows.
const longestCell = 1 << 20

// cursor walks through XML without building it, and gathers the text of values.
type cursor struct {
	*xml.Decoder
	source   *io.LimitedReader
	depth    int
	phonetic bool
	// text gathers each <t> that is no phonetic hint, and value each <v>. into is the one that is open.
	text, value []byte
	into        *[]byte
}

func newCursor(part io.Reader) *cursor {
	source := &io.LimitedReader{R: part}
	return &cursor{Decoder: xml.NewDecoder(source), source: source}
}

// next gives the next element that starts, or the name of one that ends. It ends with io.EOF.
func (c *cursor) next() (start xml.StartElement, end string, err error) {
	for {
		c.source.N = 8 * longestCell // the decoder holds a token whole
		token, err := c.RawToken()
		switch token := token.(type) {
		case xml.StartElement:
			c.depth++
			c.phonetic = c.phonetic || token.Name.Local == "rPh"
			c.into = nil
			if token.Name.Local == "v" {
				c.into = &c.value
			} else if token.Name.Local == "t" && !c.phonetic {
				c.into = &c.text
			}
			return token, "", nil
		case xml.EndElement:
			c.depth--
			c.into, c.phonetic = nil, c.phonetic && token.Name.Local != "rPh"
			return start, token.Name.Local, nil
		case xml.CharData:
			if c.into != nil {
				*c.into = append(*c.into, token...)
			}
		}
		switch {
		case max(len(c.text), len(c.value)) > longestCell || c.source.N <= 0:
			return start, "", errors.New("a cell is longer than the limit of 1 MB")
		case errors.Is(err, io.EOF) && c.depth == 0:
			return start, "", io.EOF
		case errors.Is(err, io.EOF):
			return start, "", damaged(io.ErrUnexpectedEOF)
		case err != nil:
			return start, "", damaged(err)
		}
	}
}

// Rows visits each row of a range that has a value, with the cells from the range's left edge to the
// last that has one. The cells are valid until visit returns. exact says which of them, counted from 0
// and with a formula or not, keep digits past the 15 that a spreadsheet shows even where those look like noise.
func (w *Workbook) Rows(sheet Sheet, area Address, exact func(cell int, formula bool) bool, visit func(row int, cells [][]byte) error) error {
	part, err := w.open(sheet.part, LargestWorkbook)
	if err != nil {
		return err
	}
	defer func() { _ = part.Close() }()
	return w.walk(part, area, exact, visit)
}

func (w *Workbook) walk(sheet io.Reader, area Address, exact func(cell int, formula bool) bool, visit func(row int, cells [][]byte) error) error {
	s := sheetReader{Workbook: w, cursor: newCursor(sheet), area: area, exact: exact}
	for s.row <= area.Bottom {
		start, end, err := s.next()
		switch {
		case errors.Is(err, io.EOF) || end == "sheetData":
			return nil
		case err != nil:
		case end == "c":
			err = s.endCell()
		case end == "row" && len(s.cells) > 0:
			err = visit(s.row, s.cells)
		case end == "":
			s.start(start)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type sheetReader struct {
	*Workbook
	*cursor
	area        Address
	exact       func(cell int, formula bool) bool
	row, column int
	cell        storedCell
	cells       [][]byte
	spelled     []byte
}

func (s *sheetReader) start(element xml.StartElement) {
	switch element.Name.Local {
	case "row":
		s.row, s.column, s.cells, s.spelled = s.row+1, 0, s.cells[:0], s.spelled[:0]
		for _, attribute := range element.Attr {
			if row, err := strconv.Atoi(attribute.Value); attribute.Name.Local == "r" && err == nil {
				s.row = row
			}
		}
	case "c":
		s.column, s.cell, s.text, s.value = s.column+1, storedCell{}, s.text[:0], s.value[:0]
		for _, attribute := range element.Attr {
			switch attribute.Name.Local {
			case "r":
				s.column = cmp.Or(columnNumber(strings.ToUpper(strings.TrimPrefix(attribute.Value, "$"))), s.column)
			case "t":
				s.cell.kind = attribute.Value
			case "s":
				s.cell.style, _ = strconv.Atoi(attribute.Value)
			}
		}
	case "f":
		s.cell.formula = true
	case "v":
		s.cell.valued = true
	}
}

func (s *sheetReader) endCell() (err error) {
	if s.row < s.area.Top || s.column < s.area.Left || s.column > s.area.Right {
		return nil
	}
	start := len(s.spelled)
	if s.spelled, err = s.appendCell(s.spelled); err != nil {
		return fmt.Errorf("cell %s %w", CellName(s.column, s.row), err)
	}
	if len(s.spelled) > 16*longestCell {
		return fmt.Errorf("row %d is longer than the limit of 16 MB", s.row)
	}
	if text := s.spelled[start:]; len(text) > 0 {
		for len(s.cells) <= s.column-s.area.Left {
			s.cells = append(s.cells, nil)
		}
		s.cells[s.column-s.area.Left] = text
	}
	return nil
}
