package xlsx

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// The size of a sheet.
const (
	MostRows    = 1 << 20
	MostColumns = 1 << 14
)

var rangePattern = regexp.MustCompile(`^([A-Z]{1,3})(\d{0,7})(?::([A-Z]{1,3})(\d{0,7}))?$`)

// Address is a range of a sheet. Rows and columns count from 1, and the last ones are included.
type Address struct {
	// Sheet is a name, or else a position from 0, or "" for any.
	Sheet                    string
	Left, Top, Right, Bottom int
}

// ParseAddress reads "B3", "B3:F40", "B:F" or any of them after "Sales!" or "'My sales'!". "" is a whole sheet.
func ParseAddress(text string) (Address, error) {
	address, cells := Address{Left: 1, Top: 1, Right: MostColumns, Bottom: MostRows}, strings.TrimSpace(text)
	if i := strings.LastIndexByte(cells, '!'); i >= 0 {
		address.Sheet, cells = cells[:i], cells[i+1:]
		if name := address.Sheet; len(name) > 1 && name[0] == '\'' && name[len(name)-1] == '\'' {
			address.Sheet = strings.ReplaceAll(name[1:len(name)-1], "''", "'")
		}
	}
	if cells == "" {
		return address, nil
	}
	parts := rangePattern.FindStringSubmatch(strings.ToUpper(strings.ReplaceAll(cells, "$", "")))
	if parts != nil {
		address.Left = columnNumber(parts[1])
		if parts[2] != "" {
			address.Top, _ = strconv.Atoi(parts[2])
		}
		if parts[3] != "" {
			address.Right = columnNumber(parts[3])
		}
		if parts[4] != "" {
			address.Bottom, _ = strconv.Atoi(parts[4])
		}
	}
	if parts == nil || parts[2] == "" && parts[3] == "" || address.Top < 1 || address.Top > address.Bottom || address.Bottom > MostRows ||
		address.Left > address.Right || address.Right > MostColumns {
		return address, fmt.Errorf(`%q is not a cell or a range; write it like "B3", "B3:F40" or "'Sales'!B3"`, text)
	}
	return address, nil
}

// columnNumber reads the letters that a cell's name starts with. It is past MostColumns if they are too many.
func columnNumber(name string) int {
	number := 0
	for i := 0; i < len(name) && name[i] >= 'A' && name[i] <= 'Z' && number <= MostColumns; i++ {
		number = number*26 + int(name[i]-'A') + 1
	}
	return number
}

// CellName spells a position as Excel does.
func CellName(column, row int) string {
	letters, _ := excelize.ColumnNumberToName(column) // an Address keeps columns within the sheet
	return letters + strconv.Itoa(row)
}
