package plan

import (
	"crypto/sha256"
	"fmt"
)

// Target is where a save writes. It is stored beside the save's state, which starts afresh when it changes.
type Target struct {
	Operator string `msgpack:"operator"`
	// Place is a hash of the path and the server.
	Place string `msgpack:"place"`
}

// Target must give the same for a node in every release.
func (n *Node) Target() Target {
	return Target{Operator: n.Operator, Place: fmt.Sprintf("%.8x", sha256.Sum256([]byte(n.Path+"\x00"+n.Server())))}
}
