package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Encode gives a plan as it is stored.
func (p *Plan) Encode() ([]byte, error) { return json.Marshal(p) }

// Decode reads a stored plan of any format so far. It refuses one with a field that it does not know,
// since running a plan without part of it could give wrong rows.
func Decode(encoded []byte) (*Plan, error) {
	var stored struct {
		Plan
		Nodes []*format1Node `json:"nodes"`
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&stored); err != nil {
		return nil, fmt.Errorf("reading the stored plan: %w", err)
	}
	for _, node := range stored.Nodes {
		stored.Plan.Nodes = append(stored.Plan.Nodes, node.migrated())
	}
	return &stored.Plan, nil
}
