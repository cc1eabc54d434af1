package rowjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const deepestMsgpack = 200

// transcoder spells msgpack as JSON, so that both are checked by the same SQL. It walks maps and arrays
// itself, as the library would lose the order of keys and trust a length that the message cannot hold.
type transcoder struct {
	in      bytes.Reader
	decoder *msgpack.Decoder
	out     []byte
}

// transcode gives a line for each value in the message, valid until the next call.
func (t *transcoder) transcode(message []byte) ([]byte, error) {
	if t.decoder == nil {
		t.decoder = msgpack.NewDecoder(&t.in)
	}
	t.in.Reset(message)
	t.out = t.out[:0]
	for more := true; more; more = t.in.Len() > 0 {
		code, err := t.decoder.PeekCode()
		if err == nil && !isMap(code) && !isArray(code) {
			err = errors.New("expected a map or an array of maps")
		}
		if err == nil {
			err = t.value(0)
		}
		if err != nil {
			return nil, fmt.Errorf("not valid msgpack: %w", err)
		}
		t.out = append(t.out, '\n')
	}
	return t.out, nil
}

func (t *transcoder) value(depth int) error {
	code, err := t.decoder.PeekCode()
	switch {
	case err != nil:
		return err
	case depth > deepestMsgpack:
		return fmt.Errorf("it is nested over %d deep", deepestMsgpack)
	case isMap(code):
		return t.collection("{}", t.decoder.DecodeMapLen, func() error { return t.entry(depth + 1) })
	case isArray(code):
		return t.collection("[]", t.decoder.DecodeArrayLen, func() error { return t.value(depth + 1) })
	case msgpcode.IsString(code) || msgpcode.IsBin(code):
		return t.text(msgpcode.IsBin(code))
	case msgpcode.IsExt(code):
		when, err := t.decoder.DecodeTime()
		t.out = append(when.UTC().AppendFormat(append(t.out, '"'), time.RFC3339Nano), '"')
		return err
	}
	value, err := t.decoder.DecodeInterface()
	if err != nil {
		return err
	}
	return t.scalar(value)
}

func (t *transcoder) collection(brackets string, length func() (int, error), item func() error) error {
	n, err := length()
	t.out = append(t.out, brackets[0])
	for i := 0; i < n && err == nil; i++ {
		if i > 0 {
			t.out = append(t.out, ',')
		}
		err = item()
	}
	t.out = append(t.out, brackets[1])
	return err
}

func (t *transcoder) entry(depth int) error {
	start := len(t.out)
	if err := t.value(depth); err != nil {
		return err
	}
	switch t.out[start] {
	case '{', '[':
		return errors.New("a map's key is a map or an array")
	case '"':
	default:
		t.out = strconv.AppendQuote(t.out[:start], string(t.out[start:]))
	}
	t.out = append(t.out, ':')
	return t.value(depth)
}

func (t *transcoder) text(binary bool) error {
	n, err := t.decoder.DecodeBytesLen()
	if err != nil || n > t.in.Len() {
		return io.ErrUnexpectedEOF
	}
	content := make([]byte, n)
	_, _ = t.in.Read(content)
	if binary {
		return t.scalar(content)
	}
	if !utf8.Valid(content) {
		return errors.New("a string is not UTF-8")
	}
	return t.scalar(string(content))
}

func (t *transcoder) scalar(value any) error {
	text, err := json.Marshal(value)
	if err != nil { // NaN or an infinity, which DuckDB reads as Go prints them
		text, err = json.Marshal(fmt.Sprint(value))
	}
	t.out = append(t.out, text...)
	return err
}

func isMap(code byte) bool {
	return msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32
}

func isArray(code byte) bool {
	return msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32
}
