package rowjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

var (
	byteOrderMark = []byte("\uFEFF")
	errMalformed  = errors.New(malformed)
)

// splitter finds the rows of messages. Its buffers serve one message after another.
type splitter struct {
	msgpack    bool
	transcoder transcoder
	rows       [][]byte
}

// split gives the text of each of a message's rows, valid until the next call, or says why it has none.
func (s *splitter) split(message *Message) (_ [][]byte, err error) {
	data := message.Data
	if s.msgpack {
		if data, err = s.transcoder.transcode(data); err != nil {
			return nil, err
		}
	}
	if s.rows, err = split(s.rows[:0], data); err != nil {
		return nil, s.whyMalformed(message)
	}
	return s.rows, nil
}

// forgetRows lets go of the messages that were split.
func (s *splitter) forgetRows() { clear(s.rows[:cap(s.rows)]) }

func (s *splitter) whyMalformed(message *Message) error {
	if s.msgpack {
		return errors.New("expected a msgpack map or an array of maps")
	}
	return whyMalformed(message.Data)
}

// split appends the text of each object in a message to rows. It only finds their ends.
// The rows are UTF-8 without line breaks or the spool's separator.
func split(rows [][]byte, message []byte) ([][]byte, error) {
	message = bytes.TrimSpace(bytes.TrimPrefix(message, byteOrderMark))
	if len(message) == 0 || !utf8.Valid(message) || bytes.IndexByte(message, separator) >= 0 || bytes.IndexByte(message, 0) >= 0 {
		return rows, errMalformed
	}
	if lines, ok := splitLines(rows, message); ok {
		return lines, nil
	}
	for len(message) > 0 {
		var ok bool
		if message[0] == '[' {
			rows, message, ok = splitArray(rows, message)
		} else {
			rows, message, ok = splitObject(rows, message)
		}
		if !ok {
			return rows, errMalformed
		}
	}
	return rows, nil
}

// splitLines is the quick way, for a message with an object on each line.
// One that is spread over lines cannot look like that: no JSON has "{" right after "}".
func splitLines(rows [][]byte, message []byte) ([][]byte, bool) {
	for line := range bytes.Lines(message) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if line[0] != '{' || line[len(line)-1] != '}' || bytes.IndexByte(line, '\r') >= 0 {
			return nil, false
		}
		rows = append(rows, line)
	}
	return rows, true
}

func splitArray(rows [][]byte, text []byte) (_ [][]byte, rest []byte, ok bool) {
	text = bytes.TrimSpace(text[1:])
	for more := !bytes.HasPrefix(text, []byte("]")); more; {
		if rows, text, ok = splitObject(rows, text); !ok {
			return rows, nil, false
		}
		text, more = bytes.CutPrefix(text, []byte(","))
		text = bytes.TrimSpace(text)
	}
	text, ok = bytes.CutPrefix(text, []byte("]"))
	return rows, bytes.TrimSpace(text), ok
}

func splitObject(rows [][]byte, text []byte) (_ [][]byte, rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '{' {
		return rows, nil, false
	}
	depth, hasBreaks := 0, false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
				if i < len(text) && text[i] < ' ' {
					return rows, nil, false
				}
			}
		case '\n', '\r':
			hasBreaks = true
		case '{':
			depth++
		case '}':
			if depth--; depth > 0 {
				continue
			}
			object := text[:i+1]
			if hasBreaks {
				object = bytes.ReplaceAll(bytes.ReplaceAll(object, []byte("\n"), []byte(" ")), []byte("\r"), []byte(" "))
			}
			return append(rows, object), bytes.TrimSpace(text[i+1:]), true
		}
	}
	return rows, nil, false
}

// whyMalformed explains a message that was found not to hold JSON objects.
func whyMalformed(message []byte) error {
	if !utf8.Valid(message) {
		return errors.New(`not JSON: it is not UTF-8 text; if it is msgpack, say valueFormat="msgpack"`)
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(message, byteOrderMark)))
	for {
		var syntax *json.SyntaxError
		switch err := decoder.Decode(new(json.RawMessage)); {
		case errors.As(err, &syntax):
			return fmt.Errorf("not valid JSON at byte %d: %w", syntax.Offset, err)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("not valid JSON: it ends too soon")
		case err != nil:
			return errors.New("expected valid JSON objects, one on a line or in an array")
		}
	}
}
