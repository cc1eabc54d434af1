// Package xlsx streams the cells of a workbook as text, and writes rows to one.
//
// The reader is written by hand, and kept, because it measured better than excelize, whose stream also
// cannot tell a date from a number.
package xlsx

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// The most bytes that a workbook may unpack to: in all, in the texts that its cells share, and in any other
// part that is not a sheet. The last two are held in memory.
const (
	LargestWorkbook = 4 << 30
	largestTexts    = 1 << 30
	largestPart     = 64 << 20
)

// Workbook is an open .xlsx file.
type Workbook struct {
	io.Closer
	Sheets []Sheet

	archive  *zip.Reader
	from1904 bool
	// uncalculated says that the workbook asks for all its formulas to be calculated when it is opened.
	uncalculated bool
	formats      []numberFormat // by style
	texts        sharedTexts
}

// Sheet is one of a workbook's sheets.
type Sheet struct {
	Name   string
	Hidden bool
	part   string
}

// Open reads all that the sheets share.
func Open(name string) (*Workbook, error) {
	archive, err := zip.OpenReader(name)
	if errors.As(err, new(*os.PathError)) {
		return nil, err
	} else if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, errors.New("this is not a whole .xlsx workbook; if it is an old .xls or has a password, save it as .xlsx without one, and if it is text, load it as csv")
	}
	w := &Workbook{archive: &archive.Reader, Closer: archive}
	if err := w.readParts(); err != nil {
		return nil, errors.Join(err, archive.Close())
	}
	return w, nil
}

// Find looks a sheet up by its name, ignoring case, or else by its position from 0.
func (w *Workbook) Find(name string) (Sheet, error) {
	var names []string
	for _, sheet := range w.Sheets {
		if strings.EqualFold(strings.TrimSpace(sheet.Name), strings.TrimSpace(name)) {
			return sheet, nil
		}
		names = append(names, sheet.Name)
	}
	if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(names) {
		return w.Sheets[i], nil
	}
	return Sheet{}, fmt.Errorf("there is no sheet %q; the sheets are: %s", name, strings.Join(names, ", "))
}

type relationship struct {
	ID     string `xml:"Id,attr"`
	Type   string `xml:"Type,attr"`
	Target string `xml:"Target,attr"`
}

func (w *Workbook) readParts() error {
	var size uint64
	for _, part := range w.archive.File {
		// archive/zip holds a part to the size that it declares.
		if size += min(part.UncompressedSize64, LargestWorkbook+1); size > LargestWorkbook {
			return errors.New("the workbook unpacks to more than the limit of 4 GB; split it, or save the sheet as CSV")
		}
	}
	roots, err := w.relationships("")
	if err != nil {
		return err
	}
	for _, root := range roots {
		if path.Base(root.Type) == "officeDocument" && strings.HasSuffix(root.Target, ".xml") {
			return w.readBook(root.Target)
		}
	}
	return errNoWorkbook
}

var errMissing = errors.New("is missing")

var errNoWorkbook = errors.New("this archive is not an .xlsx workbook; if it is an .ods or .xlsb, save it as .xlsx")

func (w *Workbook) readBook(name string) error {
	var book struct {
		Properties struct {
			From1904 bool `xml:"date1904,attr"`
		} `xml:"workbookPr"`
		Calculation struct {
			OnLoad bool `xml:"fullCalcOnLoad,attr"`
		} `xml:"calcPr"`
		Sheets []struct {
			Name  string `xml:"name,attr"`
			State string `xml:"state,attr"`
			ID    string `xml:"id,attr"`
		} `xml:"sheets>sheet"`
	}
	related, err := w.relationships(name)
	if err = errors.Join(err, w.decode(name, &book)); err != nil {
		return err
	}
	w.from1904, w.uncalculated = book.Properties.From1904, book.Calculation.OnLoad
	worksheets := map[string]string{}
	for _, r := range related {
		switch path.Base(r.Type) {
		case "worksheet":
			worksheets[r.ID] = r.Target
		case "styles":
			err = errors.Join(err, w.readStyles(r.Target))
		case "sharedStrings":
			err = errors.Join(err, w.readTexts(r.Target))
		}
	}
	for _, sheet := range book.Sheets {
		if part := worksheets[sheet.ID]; part != "" {
			w.Sheets = append(w.Sheets, Sheet{Name: string(unescape([]byte(sheet.Name))), Hidden: strings.Contains(strings.ToLower(sheet.State), "hidden"), part: part})
		}
	}
	if err == nil && len(w.Sheets) == 0 {
		return errNoWorkbook
	}
	return err
}

// relationships lists the parts that a part refers to, by their full names.
func (w *Workbook) relationships(name string) ([]relationship, error) {
	var list struct {
		Items []relationship `xml:"Relationship"`
	}
	folder, base := path.Split(name)
	if w.decode(folder+"_rels/"+base+".rels", &list) != nil {
		return nil, errNoWorkbook
	}
	for i, item := range list.Items {
		if absolute, ok := strings.CutPrefix(item.Target, "/"); ok {
			list.Items[i].Target = absolute
		} else {
			list.Items[i].Target = path.Join(folder, item.Target)
		}
	}
	return list.Items, nil
}

func (w *Workbook) open(name string, limit uint64) (io.ReadCloser, error) {
	for _, part := range w.archive.File {
		if !strings.EqualFold(strings.ReplaceAll(part.Name, `\`, "/"), name) {
			continue
		}
		if part.UncompressedSize64 > limit {
			return nil, fmt.Errorf("the workbook's part %s unpacks to more than the limit of %d MB; save the sheet as CSV", name, limit>>20)
		}
		return part.Open()
	}
	return nil, damaged(fmt.Errorf("its part %s %w", name, errMissing))
}

func (w *Workbook) decode(name string, into any) error {
	part, err := w.open(name, largestPart)
	if err != nil {
		return err
	}
	defer func() { _ = part.Close() }()
	return damaged(xml.NewDecoder(part).Decode(into))
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the workbook is damaged: %w", err)
}

// A workbook spells a character that XML cannot hold by its UTF-16 code units, each as _xHHHH_.
var (
	escapedCharacters = regexp.MustCompile(`(?:_x[0-9A-Fa-f]{4}_)+`)
	startsAsEscape    = regexp.MustCompile(`^_x[0-9A-Fa-f]{4}`)
)

func unescape(text []byte) []byte {
	if !bytes.Contains(text, []byte("_x")) {
		return text
	}
	return escapedCharacters.ReplaceAllFunc(text, func(codes []byte) []byte {
		var units []uint16
		for ; len(codes) > 0; codes = codes[len("_x0000_"):] {
			unit, _ := strconv.ParseUint(string(codes[2:6]), 16, 16)
			units = append(units, uint16(unit))
		}
		return []byte(string(utf16.Decode(units)))
	})
}

func escape(text string) string {
	var escaped strings.Builder
	for i, r := range text {
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xfffe || r == 0xffff || r == '_' && startsAsEscape.MatchString(text[i:min(i+6, len(text))]) {
			fmt.Fprintf(&escaped, "_x%04X_", r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// sharedTexts is the strings that cells refer to by number, end to end.
type sharedTexts struct {
	all  []byte
	ends []uint32
}

func (w *Workbook) readTexts(name string) error {
	part, err := w.open(name, largestTexts)
	if errors.Is(err, errMissing) { // some programs name the part though they write all text inline
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = part.Close() }()
	w.texts.ends = []uint32{0}
	for c := newCursor(part); ; {
		_, end, err := c.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if end == "si" {
			w.texts.all, c.text = append(w.texts.all, unescape(c.text)...), c.text[:0]
			w.texts.ends = append(w.texts.ends, uint32(len(w.texts.all)))
		}
	}
}
