package rowjson

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// separator is a byte that JSON text never holds, so a spool needs no quoting.
const separator = 0x01

// The columns of a spool, before TextColumn.
const (
	indexColumn    = operator.HiddenPrefix + "index"
	placeColumn    = operator.HiddenPrefix + "place"
	positionColumn = operator.HiddenPrefix + "position"
	storedColumn   = operator.HiddenPrefix + "stored"
	headersColumn  = operator.HiddenPrefix + "headers"
)

var spoolEnvelope = envelope{place: placeColumn, position: positionColumn, stored: storedColumn, headers: headersColumn}

// spool writes messages to a file for DuckDB, a line for each row. Its buffers serve one file after another.
type spool struct {
	splitter
	times, headers bool

	file    *os.File
	out     bufio.Writer
	size    int
	longest int

	prefix    []byte
	place     string
	safe      []byte
	rewritten []byte
}

func (s *spool) create(path string) (err error) {
	s.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if s.out.Size() == 0 {
		s.out = *bufio.NewWriterSize(s.file, 256<<10)
	}
	s.out.Reset(s.file)
	s.size, s.longest = 0, 0
	return err
}

// add writes all of a message's rows, or says why it has none. Errors of the file come with close.
func (s *spool) add(index int, message *Message) error {
	rows, err := s.split(message)
	if err != nil {
		return err
	}
	s.setPrefix(index, message)
	for _, row := range rows {
		_, _ = s.out.Write(s.prefix)
		_, _ = s.out.Write(row)
		_ = s.out.WriteByte('\n')
		length := len(s.prefix) + len(row) + 1
		s.size, s.longest = s.size+length, max(s.longest, length)
	}
	return nil
}

// addRewritten is add for a message that is on its own, and that may need a rewriter.
func (s *spool) addRewritten(r rewriter, message Message) (err error) {
	s.rewritten = s.rewritten[:0]
	if message, err = rewritten(r, message, &s.rewritten); err != nil {
		return err
	}
	return s.add(0, &message)
}

// safePlace is a place as UTF-8 without control characters.
func (s *spool) safePlace(place string) []byte {
	if place != s.place {
		s.place, s.safe = place, bytes.Map(func(r rune) rune {
			if r < ' ' {
				return '\uFFFD'
			}
			return r
		}, []byte(place))
	}
	return s.safe
}

func (s *spool) setPrefix(index int, message *Message) {
	p := append(strconv.AppendInt(s.prefix[:0], int64(index), 10), separator)
	p = append(append(p, s.safePlace(message.Place)...), separator)
	if message.Position != 0 {
		p = strconv.AppendInt(p, message.Position, 10)
	}
	p = append(p, separator)
	if s.times {
		p = strconv.AppendInt(p, message.Time.UnixMicro(), 10)
	}
	p = append(p, separator)
	if s.headers {
		p = append(p, headersAsJSON(message.Headers)...)
	}
	s.prefix = append(p, separator)
}

func headersAsJSON(headers map[string][]string) []byte {
	if len(headers) == 0 {
		return []byte("{}")
	}
	joined := make(map[string]string, len(headers))
	for name, values := range headers {
		joined[strings.ToValidUTF8(name, "\uFFFD")] = strings.Join(values, ", ")
	}
	text, _ := json.Marshal(joined)
	return text
}

// close ends the file, and gives the relation that reads it.
func (s *spool) close() (string, error) {
	s.forgetRows()
	// DuckDB allocates the whole buffer, and its default would cost a small batch more than its rows do.
	line := s.longest + 1024
	buffer := max(min(s.size+1024, 8<<20), 2*line)
	return fmt.Sprintf(`read_csv(%s, columns = {%s: 'BIGINT', %s: 'VARCHAR', %s: 'BIGINT', %s: 'BIGINT', %s: 'VARCHAR', %s: 'VARCHAR'},
		delim = chr(%d), new_line = '\n', quote = '', escape = '', header = false, auto_detect = false, hive_partitioning = false,
		max_line_size = %d, buffer_size = %d)`,
			operator.Literal(s.file.Name()), indexColumn, placeColumn, positionColumn, storedColumn, headersColumn, TextColumn,
			separator, line, buffer),
		errors.Join(s.out.Flush(), s.file.Close())
}
