package jetstream

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/pkg/operator"
)

// arrayHeader is the size of a msgpack array's longest header, which is filled in once it is known.
const arrayHeader = 5

// packer puts rows that follow each other on one subject into a message: as lines, or as a msgpack array.
type packer struct {
	perMessage int64
	// msgpack is the type of a row, if it is to be sent as msgpack.
	msgpack operator.Type

	out     *outbox.Writer
	room    publish.Room
	subject string
	payload []byte
	rows    int64
}

func (p *packer) start(out *outbox.Writer, room publish.Room) { p.out, p.room, p.rows = out, room, 0 }

func (p *packer) add(subject, row string) (err error) {
	header, separator := 0, "\n"
	if p.msgpack != "" {
		if row, err = toMsgpack(row, p.msgpack); err != nil {
			return err
		}
		separator = ""
		if p.perMessage > 1 {
			header = arrayHeader
		}
	}
	room := p.room.On(subject)
	if header+len(row) > room {
		return sizeError(max(room, 0))
	}
	if subject != p.subject || p.rows >= p.perMessage || len(p.payload)+len(separator)+len(row) > room {
		p.flush()
	}
	p.rows++
	if p.rows == 1 {
		p.subject, p.payload, separator = subject, append(p.payload[:0], make([]byte, header)...), ""
	}
	p.payload = append(append(p.payload, separator...), row...)
	return nil
}

// addEmpty adds a message without a payload.
func (p *packer) addEmpty(subject string) {
	p.flush()
	p.out.Add(subject, nil)
}

func (p *packer) flush() {
	if p.rows == 0 {
		return
	}
	if p.msgpack != "" && p.perMessage > 1 {
		p.payload[0] = msgpcode.Array32
		binary.BigEndian.PutUint32(p.payload[1:], uint32(p.rows))
	}
	p.out.Add(p.subject, p.payload)
	p.rows = 0
}

// toMsgpack respells a row's JSON, giving binary, timestamps and floats the types that msgpack has for them.
func toMsgpack(object string, row operator.Type) (string, error) {
	in := json.NewDecoder(strings.NewReader(object))
	in.UseNumber()
	var out bytes.Buffer
	err := transcode(in, &out, row)
	return out.String(), err
}

func transcode(in *json.Decoder, out *bytes.Buffer, t operator.Type) error {
	token, err := in.Token()
	if err != nil {
		return err
	}
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(out)
	encoder.UseCompactInts(true)
	if _, nested := token.(json.Delim); !nested {
		return encoder.Encode(typed(token, t))
	}
	isMap := token == json.Delim('{')
	var items bytes.Buffer
	count, typeOf := 0, childTypes(t)
	for ; in.More() && err == nil; count++ {
		if isMap {
			if err := transcode(in, &items, operator.String); err != nil {
				return err
			}
		}
		err = transcode(in, &items, typeOf(count))
	}
	if err != nil {
		return err
	}
	if isMap {
		_ = encoder.EncodeMapLen(count)
	} else {
		_ = encoder.EncodeArrayLen(count)
	}
	out.Write(items.Bytes())
	_, err = in.Token()
	return err
}

func childTypes(t operator.Type) func(index int) operator.Type {
	child, isList := t.Element()
	if fields, ok := t.Fields(); ok && !isList {
		return func(i int) operator.Type { return fields[i].Type }
	}
	if _, value, ok := t.Entry(); ok && !isList {
		child = value
	}
	return func(int) operator.Type { return child }
}

func typed(token json.Token, t operator.Type) any {
	text := fmt.Sprint(token)
	switch {
	case token == nil:
		return nil
	case t == operator.Binary:
		content, _ := base64.StdEncoding.DecodeString(text)
		return content
	case t == operator.Double || t == operator.Float:
		number, _ := strconv.ParseFloat(text, 64)
		return number
	case t == operator.Timestamp:
		if when, err := time.Parse(time.RFC3339Nano, text); err == nil {
			return when
		}
	}
	if _, isNumber := token.(json.Number); isNumber {
		return exactNumber(text)
	}
	return token
}

// exactNumber is an integer or a float where one has all the digits, and else the text.
func exactNumber(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	number, _ := strconv.ParseFloat(text, 64)
	want, _ := new(big.Rat).SetString(text)
	if got, ok := new(big.Rat).SetString(strconv.FormatFloat(number, 'g', -1, 64)); ok && got.Cmp(want) == 0 {
		return number
	}
	return text
}
