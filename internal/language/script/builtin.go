package script

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	builtInNames = []string{"today", "yesterday", "tomorrow", "theDayBeforeYesterday", "HOME", "OWNER", "scriptDir"}
	daysAhead    = map[string]int{"today": 0, "yesterday": -1, "tomorrow": 1, "theDayBeforeYesterday": -2}

	dateCall  = regexp.MustCompile(`^date((?:\.(?:plus|minus)\w+\(-?\d{1,6}\))*)\.toString\(\\?["'](.*?)\\?["']\)$`)
	dateShift = regexp.MustCompile(`(plus|minus)(\w+)\((-?\d+)\)`)
	// A field of a Java date pattern is a run of one letter.
	dateField   = regexp.MustCompile(`'[^']*'|y+|Y+|M+|d+|H+|h+|m+|s+|S+|E+|[a-zA-Z]`)
	dateLayouts = map[string]string{
		"yyyy": "2006", "YYYY": "2006", "y": "2006", "yy": "06", "YY": "06", "M": "1", "MM": "01", "MMM": "Jan", "MMMM": "January",
		"d": "2", "dd": "02", "HH": "15", "h": "3", "hh": "03", "m": "4", "mm": "04", "s": "5", "ss": "05",
		"E": "Mon", "EEE": "Mon", "EEEE": "Monday", "a": "PM", "Z": "-0700",
	}
)

// builtIn is the value of a variable that nobody has to set.
func (r reader) builtIn(name string, at Position) (string, bool, error) {
	now := r.runner.Now()
	if days, ok := daysAhead[name]; ok {
		return now.AddDate(0, 0, days).Format(time.DateOnly), true, nil
	}
	switch {
	case name == "HOME":
		return cmp.Or(os.Getenv("HOME"), "."), true, nil
	case name == "OWNER":
		return cmp.Or(os.Getenv("USER"), "admin"), true, nil
	case name == "scriptDir" && at.file != nil && r.guard != Unguarded{}: // the guard says where paths start
		return filepath.Join("/", filepath.Dir(at.file.name)), true, nil
	case name == "scriptDir" && at.file != nil:
		folder, err := filepath.Abs(filepath.Dir(at.file.name))
		return folder, true, err
	case !strings.Contains(name, "("):
		return "", false, nil
	}
	call := dateCall.FindStringSubmatch(name)
	if call == nil {
		return "", false, fmt.Errorf(`cannot work out ${%s}; a date is written as in ${date.minusDays(7).toString("yyyyMMdd")}`, name)
	}
	for _, shift := range dateShift.FindAllStringSubmatch(call[1], -1) {
		n, _ := strconv.Atoi(shift[3])
		if shift[1] == "minus" {
			n = -n
		}
		var ok bool
		if now, ok = shiftDate(now, shift[2], n); !ok {
			return "", false, fmt.Errorf("a date cannot be moved by %s; use Years, Months, Weeks, Days, Hours or Minutes", shift[2])
		}
	}
	text, err := formatDate(now, call[2])
	return text, true, err
}

func shiftDate(t time.Time, unit string, n int) (time.Time, bool) {
	switch unit {
	case "Years":
		return shiftDate(t, "Months", 12*n)
	case "Months":
		moved := t.AddDate(0, n, 0)
		if moved.Day() != t.Day() { // the month is too short, so take its last day
			moved = moved.AddDate(0, 0, -moved.Day())
		}
		return moved, true
	case "Weeks":
		return t.AddDate(0, 0, 7*n), true
	case "Days":
		return t.AddDate(0, 0, n), true
	case "Hours":
		return t.Add(time.Duration(n) * time.Hour), true
	case "Minutes":
		return t.Add(time.Duration(n) * time.Minute), true
	}
	return t, false
}

func formatDate(t time.Time, pattern string) (text string, err error) {
	text = dateField.ReplaceAllStringFunc(pattern, func(field string) string {
		switch {
		case field == "''":
			return "'"
		case field[0] == '\'':
			return strings.Trim(field, "'")
		case field == "H":
			return strconv.Itoa(t.Hour())
		case field == "SSS":
			return t.Format(".000")[1:]
		case dateLayouts[field] == "":
			err = fmt.Errorf("the date pattern %q has the unknown field %s; use yyyy, MM, dd, HH, mm, ss and SSS, with other letters in single quotes", pattern, field)
		}
		return t.Format(dateLayouts[field])
	})
	return text, err
}
