package rowjson

import "strconv"

// Route names the way in which the first column of a row is read. Rows of one route keep it when they share a batch.
func (d *Decoder) Route(row string) string {
	d.scanner.scan([]Message{{Data: []byte(row)}}, 0)
	if len(d.scanner.messages) != 1 {
		return "declined"
	}
	if c := d.scanner.columns[0]; c.parsed && !c.texts.AllNull() {
		return "spelling " + strconv.Itoa(c.usual)
	}
	return "text"
}

// Scanners counts those that the decoder has needed at once.
func (d *Decoder) Scanners() int { return 1 + len(d.helpers) }

// ParseInstant is the spelling of a time with an offset.
var ParseInstant = parseInstant
