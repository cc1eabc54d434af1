package outbox

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	intentVersion = 1
	// readAhead is the buffer for an intent in a file.
	readAhead = 64 << 10
)

// Header starts an intent. A subject and a payload for each message follow it.
type Header struct {
	Version int `msgpack:"version"`
	// None of the messages is in the stream up to Base, so long as it has this Identity.
	Stream   string `msgpack:"stream,omitempty"`
	Identity int64  `msgpack:"identity,omitempty"`
	Base     uint64 `msgpack:"base,omitempty"`
	// Subject covers all the messages. Their ids are IDPrefix and a number, from First on.
	Subject  string `msgpack:"subject,omitempty"`
	IDPrefix string `msgpack:"prefix,omitempty"`
	First    uint64 `msgpack:"first,omitempty"`
}

// HeaderFor notes how far a stream has got.
func HeaderFor(info *jetstream.StreamInfo) Header {
	return Header{Stream: info.Config.Name, Identity: jsapi.Identity(info), Base: info.State.LastSeq}
}

// BaseIn is Base, or 0 in a stream that has been made anew or has lost its end.
func (h Header) BaseIn(info *jetstream.StreamInfo) uint64 {
	if h.Identity != jsapi.Identity(info) || h.Base > info.State.LastSeq {
		return 0
	}
	return h.Base
}

func (h Header) id(number uint64) string { return h.IDPrefix + strconv.FormatUint(number, 10) }

// number reads an id, if it is one of this outbox's.
func (h Header) number(id string) (uint64, bool) {
	digits, ours := strings.CutPrefix(id, h.IDPrefix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, ours && err == nil
}

// Writer makes an intent of messages.
type Writer struct {
	operator.IntentWriter
	header  Header
	encoder *msgpack.Encoder
	Count   uint64
}

// NewWriter starts an intent. tempFile is used for a large one.
func NewWriter(h Header, tempFile func(int64) string) *Writer {
	h.Version = intentVersion
	w := &Writer{IntentWriter: operator.IntentWriter{TempFile: tempFile}, header: h}
	w.encoder = msgpack.NewEncoder(w)
	return w
}

// Add leaves its errors to Finish. An intent to which nothing is added stays empty.
func (w *Writer) Add(subject string, payload []byte) {
	w.Count++
	if w.Count == 1 {
		_ = w.encoder.Encode(w.header)
	}
	_ = w.encoder.EncodeString(subject)
	_ = w.encoder.EncodeBytes(payload)
}

// Reader gives the messages of an intent.
type Reader struct {
	io.Closer
	Header
	decoder *msgpack.Decoder
}

// Open reads an intent's header. The caller closes the reader.
func Open(intent operator.Intent) (*Reader, error) {
	content, err := intent.Open()
	if err != nil {
		return nil, err
	}
	size := readAhead
	if intent.File == "" {
		size = min(size, len(intent.Data))
	}
	r := &Reader{Closer: content, decoder: msgpack.NewDecoder(bufio.NewReaderSize(content, size))}
	if err = r.decoder.Decode(&r.Header); err == nil && r.Version != intentVersion {
		err = operator.Fatal(fmt.Errorf("the flow was stored by another version of Tidemark (intent format %d); run it with that one", r.Version))
	}
	if err != nil {
		return nil, errors.Join(err, content.Close())
	}
	return r, nil
}

// Fill tops a window up to that many messages, or to WindowBytes, or to the intent's end.
func (r *Reader) Fill(window []*nats.Msg, count int) ([]*nats.Msg, error) {
	size := 0
	for _, message := range window {
		size += len(message.Data)
	}
	for len(window) < count && size < publish.WindowBytes {
		subject, err := r.decoder.DecodeString()
		if errors.Is(err, io.EOF) {
			break
		}
		payload, failure := r.decoder.DecodeBytes()
		if err := cmp.Or(err, failure); err != nil {
			return nil, err
		}
		window, size = append(window, &nats.Msg{Subject: subject, Data: payload}), size+len(payload)
	}
	return window, nil
}
