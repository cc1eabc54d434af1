package postgres

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// spool is a scratch file of the text that COPY sends, a row to each Write.
type spool struct {
	path    string
	file    *os.File
	out     *bufio.Writer
	longest int
}

func newSpool(path string) (*spool, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	return &spool{path: path, file: file, out: bufio.NewWriterSize(file, 256<<10)}, err
}

func (s *spool) Write(row []byte) (int, error) {
	s.longest = max(s.longest, len(row))
	return s.out.Write(row)
}

func (s *spool) close() error { return cmp.Or(s.out.Flush(), s.file.Close()) }

// relation reads the file's columns, but the first, as text. CSV would need no unescaping, but has line
// breaks within values: it can be read safely by one thread only, and DuckDB then keeps all of it in memory.
func (s *spool) relation(columns int) string {
	types, values := []string{"filler: 'VARCHAR'"}, make([]string, columns)
	for i := range columns {
		types = append(types, columnAlias(i)+": 'VARCHAR'")
		values[i] = unescaped(columnAlias(i)) + " as " + columnAlias(i)
	}
	line := s.longest + 1024
	return fmt.Sprintf(`(select %s from read_csv(%s, columns = {%s}, delim = chr(9), quote = '', escape = '', nullstr = '\N', new_line = '\n', `+
		`header = false, auto_detect = false, hive_partitioning = false, max_line_size = %d, buffer_size = %d))`,
		strings.Join(values, ", "), operator.Literal(s.path), strings.Join(types, ", "), line, max(2*line, 1<<20))
}

func unescaped(text string) string {
	piece := "piece"
	for i, letter := range "btnvfr" { // the characters from 8 to 13
		piece = fmt.Sprintf(`replace(%s, '\%c', chr(%d))`, piece, letter, 8+i)
	}
	return fmt.Sprintf(`if(contains(%[1]s, '\'), array_to_string(list_transform(string_split(%[1]s, '\\'), lambda piece: %s), '\'), %[1]s)`, text, piece)
}
