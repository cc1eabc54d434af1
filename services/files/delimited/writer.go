package delimited

import (
	"bufio"
	"bytes"
)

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
