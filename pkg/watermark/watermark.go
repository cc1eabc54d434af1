// Package watermark defines marks, and the message that announces finished ones.
//
// Subscribe to [Subject] and pass each message to [Decode] to follow a flow from outside.
package watermark

import (
	"bytes"
	"fmt"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// Status says how a mark ended.
type Status string

// A failed mark was rejected: it flows on without rows, and what waits for it is dropped.
const (
	OK     Status = "ok"
	Failed Status = "failed"
)

// Mark is one transaction of a marked table. Finishing a mark finishes all before it, unless it has Pending.
type Mark struct {
	// Number counts from 1, for each operator that makes marks.
	Number int64 `msgpack:"mark" json:"mark"`
	// First is the earliest mark that was merged into this one, or 0.
	First int64 `msgpack:"first,omitempty" json:"first,omitempty"`
	// Pending is the earliest mark, up to this one, with rows that are still to come in a merged mark, or 0.
	// It and those after it are not finished yet.
	Pending int64  `msgpack:"pending,omitempty" json:"pending,omitempty"`
	Status  Status `msgpack:"status" json:"status"`
	Rows    int64  `msgpack:"rows" json:"rows"`
	// End is the end of the mark's window, if it has one.
	End time.Time `msgpack:"end,omitempty" json:"end,omitzero"`
	// Variables holds nil, bool, int64, float64, string, []byte or time.Time values.
	// A decimal or a date is its text; an array, a map or a struct is its JSON text,
	// or DuckDB's text if it holds bytes, or a map whose keys are not plain values.
	Variables map[string]any `msgpack:"variables,omitempty" json:"variables,omitempty"`
}

// Trigger announces that an operator has finished a mark.
type Trigger struct {
	Mark `msgpack:",inline"`
	// Origin names the table that made the mark.
	Origin string    `msgpack:"origin" json:"origin"`
	Time   time.Time `msgpack:"time" json:"time"`
}

// Subject is where a flow's table or save announces its finished marks, at most once.
func Subject(flow, name string) string {
	return "tidemark.trigger." + Token(flow) + "." + Token(name)
}

// Encode makes a trigger message: a msgpack list of maps.
func Encode(triggers []Trigger) ([]byte, error) {
	return msgpack.Marshal(triggers)
}

// Decode reads a trigger message.
func Decode(message []byte) ([]Trigger, error) {
	var triggers []Trigger
	// The decoder makes room for as many items as a list claims to have, so see first that they are there.
	err := msgpack.NewDecoder(bytes.NewReader(message)).Skip()
	if err == nil {
		err = msgpack.Unmarshal(message, &triggers)
	}
	if err != nil {
		return nil, fmt.Errorf("not a trigger message: %w", err)
	}
	return triggers, nil
}
