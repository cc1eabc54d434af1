package rowjson

import (
	"slices"
	"strconv"
)

// Route names the way in which the first column of a row is read. Rows of one route keep it when they share a batch.
func (d *Decoder) Route(row string) string {
	d.scanner.reset()
	if !d.scanner.add(0, [][]byte{[]byte(row)}) {
		return "declined"
	}
	c := d.scanner.columns[0]
	if i := slices.IndexFunc(c.spellings, func(s spelling) bool { return c.numbers.Parse(&c.texts, s.parse) }); i >= 0 {
		return "spelling " + strconv.Itoa(i)
	}
	return "text"
}
