package bus

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// Each flow has a format, which labels its frames and covers its plan, its records and the state of the built-in
// operators. Whoever adds to any of those adds a format, and leaves the addition out of flows of an older one.
const (
	// FirstFormat is that of the first release, which ignores the fields that it does not know.
	FirstFormat = 1
	// NewestFormat is that of every plan that this version makes. Format 2 added the structured identity of
	// state, the targets of saves, and the streams of a batch.
	NewestFormat = 2
)

// ErrNewerFormat says that something was stored by a later release.
var ErrNewerFormat = errors.New("it was stored by a newer tidemark; upgrade this one")

// Unmarshal decodes msgpack. A field that value lacks is an error, which wraps [ErrNewerFormat].
func Unmarshal(encoded []byte, value any) error {
	decoder := msgpack.GetDecoder()
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields(true)
	return ExplainUnknownField(decoder.Decode(value))
}

// ExplainUnknownField wraps [ErrNewerFormat] around a decoder's complaint of a field. Neither msgpack nor JSON has a type for that.
func ExplainUnknownField(err error) error {
	if err != nil && strings.Contains(err.Error(), ": unknown field ") {
		return fmt.Errorf("%w (%w)", ErrNewerFormat, err)
	}
	return err
}
