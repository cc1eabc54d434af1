package xlsx

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var errNotCalculated = errors.New("has a formula that was never calculated; open the workbook in a spreadsheet program, recalculate it, and save it")

// storedCell is what a cell's element says of it.
type storedCell struct {
	kind    string
	style   int
	formula bool
	// valued says that it has a <v>, though that may be empty.
	valued bool
}

// appendCell spells the cell that has just ended.
func (s *sheetReader) appendCell(text []byte) ([]byte, error) {
	value := bytes.TrimSpace(s.value)
	if len(s.text) > 0 && (s.cell.kind == "inlineStr" || len(value) == 0) { // some programs repeat inline text as a value
		return append(text, unescape(s.text)...), nil
	}
	if s.cell.formula && !s.hasResult(value) {
		return nil, errNotCalculated
	}
	switch kind := s.cell.kind; {
	case kind == "str" || kind == "inlineStr":
		return append(text, unescape(s.value)...), nil
	case len(value) == 0:
		return text, nil
	case kind == "s":
		i, err := strconv.Atoi(string(value))
		if err != nil || i < 0 || i >= len(s.texts.ends)-1 {
			return nil, errors.New("refers to a text that the workbook lacks")
		}
		return append(text, s.texts.all[s.texts.ends[i]:s.texts.ends[i+1]]...), nil
	case kind == "b":
		return strconv.AppendBool(text, value[0] == '1' || value[0]|0x20 == 't'), nil
	case kind == "d":
		return appendISOTime(text, value, s.format(s.cell.style)), nil
	case kind == "" || kind == "n":
		return s.appendNumber(text, value, s.format(s.cell.style), s.exact(s.column-s.area.Left, s.cell.formula)), nil
	}
	return append(text, unescape(value)...), nil
}

// hasResult says whether a formula's value came from calculating it. Libraries that cannot calculate
// store nothing, or they store 0 or empty text and ask whoever opens the workbook to do it.
func (s *sheetReader) hasResult(value []byte) bool {
	switch s.cell.kind {
	case "str":
		return len(s.value) > 0 || s.cell.valued && !s.uncalculated
	case "", "n":
		return len(value) > 0 && (!s.uncalculated || len(bytes.Trim(value, "0.")) > 0)
	}
	return len(value) > 0
}

// appendISOTime spells a time that is stored as text just as one that is stored as a number.
// A workbook has no zones, so a Z says nothing.
func appendISOTime(text, stored []byte, format numberFormat) []byte {
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly, time.TimeOnly, "T15:04:05"} {
		t, err := time.Parse(layout, string(bytes.TrimSuffix(stored, []byte("Z"))))
		if err != nil {
			continue
		}
		// A time of day has no date, or the day before the calendar's first.
		if t = t.Round(time.Millisecond); t.Year() == 0 || t.Year() == 1899 && format.clock && !format.day {
			return t.AppendFormat(text, "15:04:05.999")
		}
		return appendMoment(text, t, format)
	}
	return append(text, stored...)
}

// numberFormat is what a cell's format says of its number.
type numberFormat struct {
	day, clock, elapsed bool
	// digits is the width that zeros pad a whole number to, as in a postal code.
	digits int
}

var (
	// decoration is what a format shows as it stands: text, an escaped or padding character, a colour or a locale.
	decoration = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]|general|e[+-]`)
	// fraction is the only place for a digit in the format of a time.
	fraction = regexp.MustCompile(`s[.,]0+`)
	elapsed  = regexp.MustCompile(`\[(h+|m+|s+)\]`)
)

func parseFormat(code string) numberFormat {
	code = strings.ToLower(code)
	if strings.Trim(code, "0") == "" {
		return numberFormat{digits: min(len(code), 32)}
	}
	if elapsed.MatchString(code) {
		return numberFormat{elapsed: true}
	}
	code = decoration.ReplaceAllString(code, "")
	if first, _, _ := strings.Cut(code, ";"); strings.ContainsAny(fraction.ReplaceAllString(first, ""), "0#?") { // as in 0.00 USD
		return numberFormat{}
	}
	clock := strings.ContainsAny(code, "hs")
	return numberFormat{clock: clock, day: strings.ContainsAny(code, "yd") || !clock && strings.Contains(code, "m")}
}

// builtInFormat knows the formats that ECMA-376 numbers, the East Asian and Thai ones included.
func builtInFormat(id int) numberFormat {
	switch {
	case id == 22, id == 77:
		return numberFormat{day: true, clock: true}
	case id == 46, id == 79:
		return numberFormat{elapsed: true}
	case id >= 18 && id <= 21, id >= 32 && id <= 35, id == 45, id == 47, id == 55, id == 56, id == 75, id == 76, id == 78, id == 80:
		return numberFormat{clock: true}
	case id >= 14 && id <= 17, id >= 27 && id <= 36, id >= 50 && id <= 58, id >= 71 && id <= 74, id == 81:
		return numberFormat{day: true}
	}
	return numberFormat{}
}

func (w *Workbook) readStyles(name string) error {
	type format struct {
		ID   int    `xml:"numFmtId,attr"`
		Code string `xml:"formatCode,attr"`
	}
	var styles struct {
		Formats []format `xml:"numFmts>numFmt"`
		Styles  []format `xml:"cellXfs>xf"`
	}
	if err := w.decode(name, &styles); err != nil {
		return err
	}
	own := map[int]numberFormat{}
	for _, f := range styles.Formats {
		own[f.ID] = parseFormat(f.Code)
	}
	for _, style := range styles.Styles {
		f, ok := own[style.ID]
		if !ok {
			f = builtInFormat(style.ID)
		}
		w.formats = append(w.formats, f)
	}
	return nil
}

const (
	millisecondsInDay = 24 * 60 * 60 * 1000
	// daysTo1970 is the serial number of that year's first day, daysTo1904 of that one's, firstDay of 0001-01-01
	// and lastDay of 9999-12-31.
	daysTo1970 = 25569
	daysTo1904 = 1462
	firstDay   = -693593
	lastDay    = 2958465
)

const momentLayout = "2006-01-02 15:04:05.999"

func (w *Workbook) format(style int) (format numberFormat) {
	if style >= 0 && style < len(w.formats) {
		format = w.formats[style]
	}
	return format
}

// appendNumber spells a stored number: a time in ISO 8601, and any other without grouping.
func (w *Workbook) appendNumber(text, stored []byte, format numberFormat, exact bool) []byte {
	number, err := strconv.ParseFloat(string(stored), 64)
	switch {
	case err != nil:
		return append(text, stored...)
	case (format.day || format.clock || format.elapsed) && number >= firstDay && number < lastDay+1:
		return w.appendTime(text, number, format)
	case strings.Trim(string(stored), "0123456789") == "":
		return append(append(text, strings.Repeat("0", max(format.digits-len(stored), 0))...), stored...)
	case number > 0 && number == math.Trunc(number) && format.digits > 1 && number < 1e15: // 150.0, as Java writes it
		return fmt.Appendf(text, "%0*d", format.digits, int64(number))
	}
	// Excel shows 15 digits. Where those end in zeros, the rest is the noise of a sum such as 0.1 + 0.2.
	if !exact && len(stored) > 15 && math.Abs(number) < 1e11 && math.Abs(number) >= 1e-15 {
		if shown := strconv.FormatFloat(number, 'e', 14, 64); strings.Contains(shown, "000e") {
			number, _ = strconv.ParseFloat(shown, 64)
		}
	}
	return append(text, spellNumber(number)...)
}

// appendTime also reads what is below 0: LibreOffice's days before 1900, and lengths of time.
func (w *Workbook) appendTime(text []byte, days float64, format numberFormat) []byte {
	milliseconds := int64(math.Round(days * millisecondsInDay))
	if format.elapsed || !format.day && days < 1 {
		if milliseconds < 0 {
			text, milliseconds = append(text, '-'), -milliseconds
		}
		return time.UnixMilli(milliseconds).UTC().AppendFormat(fmt.Appendf(text, "%02d", milliseconds/3_600_000), ":04:05.999")
	}
	switch {
	case w.from1904:
		milliseconds += daysTo1904 * millisecondsInDay
	case days >= 0 && days < 60: // Excel counts a 29 February 1900
		milliseconds += millisecondsInDay
	}
	return appendMoment(text, time.UnixMilli(milliseconds-daysTo1970*millisecondsInDay).UTC(), format)
}

func appendMoment(text []byte, t time.Time, format numberFormat) []byte {
	if !format.clock && t.UnixMilli()%millisecondsInDay == 0 {
		return t.AppendFormat(text, time.DateOnly)
	}
	return t.AppendFormat(text, momentLayout)
}

// spellNumber has all the digits of a number, and an exponent only where it is very large or small.
func spellNumber(number float64) string {
	if size := math.Abs(number); size != 0 && (size >= 1e21 || size < 1e-15) {
		return strconv.FormatFloat(number, 'e', -1, 64)
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}
