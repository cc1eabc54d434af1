// Package plan is a flow as it is stored and run: a graph of operators, packed into services.
package plan

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/sql/bounded"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Plan is a flow, ready to run and to be stored.
type Plan struct {
	Name string `json:"name"`
	// Part counts the bounded flows that a script runs before its last one, which is 0.
	Part int `json:"part,omitempty"`
	// Stored says that the flow resumes where it stopped.
	Stored bool   `json:"stored"`
	Zone   string `json:"zone"`
	// Nodes and Services are each in an order in which inputs come first.
	Nodes    []*Node    `json:"nodes"`
	Services []*Service `json:"services"`
}

// Node is an operator of a flow.
type Node struct {
	operator.Node
	// ID is unique in the flow. The node's state and its output port go by it.
	ID string `json:"id"`
	// At is where the script defines the node.
	At string `json:"at,omitempty"`
	// From has the ID of each input, and TriggerFrom that of the trigger.
	From        []string `json:"from,omitempty"`
	TriggerFrom string   `json:"triggerFrom,omitempty"`
	// Strict makes a reject stop the flow.
	Strict  bool     `json:"strict,omitempty"`
	Lookups []Lookup `json:"lookups,omitempty"`
	// Logical shows the typed plan of a select, or of an operator that was cut out of one. It is not stored.
	Logical string `json:"-"`
	// Cost is not stored either.
	Cost Cost `json:"-"`
	// Announces is the name under which the node's finished marks are announced, or "".
	Announces string `json:"announces,omitempty"`
	// Processes lists the calls that the node lies in, outermost first.
	Processes []Process `json:"processes,omitempty"`
	// Tables names the selects that were merged into the node, if there are several.
	Tables []string `json:"tables,omitempty"`
	// Partitions is the number of parts that the node's table is split into, if it is one of them.
	// Listed is then the path of the whole source.
	Partitions int    `json:"partitions,omitempty"`
	Listed     string `json:"listed,omitempty"`
	// Routes has, for a partition of an operator, SQL over the columns of each input for the place of a row's partition.
	Routes []string `json:"routes,omitempty"`
}

// Cost is what people are told of a node's table, and of the work behind it. Any of it may be "".
type Cost struct {
	// Does is what the operator does, where its name does not say.
	Does string
	// Rows says whether they change, and Key what tells them apart.
	Rows, Key string
	// Holds is what it keeps. FreedBy is set if it keeps that for ever, to what would free it.
	Holds, FreedBy string
	// Redoes is what a step works out again beside its own rows.
	Redoes string
	// Whole says why set parallelism does not split it.
	Whole string
}

// Lookup is a bounded table that a node's SQL reads by name.
type Lookup struct {
	// Table is an unquoted name that no other node uses.
	Table string         `json:"table"`
	Query *bounded.Query `json:"query"`
	// View leaves the rows where they are, for a table that is read once.
	View bool `json:"view,omitempty"`
	// Refresh is how often the table is read again, or 0.
	Refresh time.Duration `json:"refresh,omitempty"`
}

// Process is one call of a process.
type Process struct {
	Name   string `json:"name"`
	Call   string `json:"call"`
	Serial bool   `json:"serial,omitempty"`
}

// Service is operators that run on one thread and write one log.
type Service struct {
	Name  string   `json:"name"`
	Nodes []string `json:"nodes"`
}

// Link is all that one service reads of another.
type Link struct {
	From, To *Service
	// Rows has the nodes whose rows are read, and Triggers those whose triggers are.
	Rows, Triggers []string
}

// Node finds a node by its ID, or gives nil.
func (p *Plan) Node(id string) *Node {
	for _, node := range p.Nodes {
		if node.ID == id {
			return node
		}
	}
	return nil
}

// InputsOf lists the nodes whose rows a node reads, in the order of its inputs.
func (p *Plan) InputsOf(node *Node) []*Node {
	inputs := make([]*Node, len(node.From))
	for i, id := range node.From {
		inputs[i] = p.Node(id)
	}
	return inputs
}

// Ancestors lists a node and all that it reads or waits for, directly or not.
func (p *Plan) Ancestors(node *Node) (found []*Node) {
	wanted := map[string]bool{node.ID: true}
	for _, n := range slices.Backward(p.Nodes) {
		if wanted[n.ID] {
			found, wanted[n.TriggerFrom] = append(found, n), true
			for _, id := range n.From {
				wanted[id] = true
			}
		}
	}
	return found
}

// Bounded says whether the flow will come to an end by itself.
func (p *Plan) Bounded() bool {
	return !slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Output.Unbounded })
}

// ReadsCache says whether the flow needs a table that only its script's own database has.
func (p *Plan) ReadsCache() bool {
	encoded, _ := json.Marshal(p) // it is stored as JSON
	return bytes.Contains(encoded, []byte(operator.HiddenPrefix+"cache_"))
}

// Links lists what the services read of one another.
func (p *Plan) Links() []*Link {
	home := map[string]*Service{}
	for _, service := range p.Services {
		for _, id := range service.Nodes {
			home[id] = service
		}
	}
	var links []*Link
	index := map[[2]*Service]*Link{}
	connect := func(from string, to *Service, ports func(*Link) *[]string) {
		key := [2]*Service{home[from], to}
		if home[from] == nil || home[from] == to {
			return
		}
		if index[key] == nil {
			index[key] = &Link{From: home[from], To: to}
			links = append(links, index[key])
		}
		if list := ports(index[key]); !slices.Contains(*list, from) {
			*list = append(*list, from)
		}
	}
	for _, node := range p.Nodes {
		for _, from := range node.From {
			connect(from, home[node.ID], func(l *Link) *[]string { return &l.Rows })
		}
		connect(node.TriggerFrom, home[node.ID], func(l *Link) *[]string { return &l.Triggers })
	}
	return links
}

// IsSource says whether the node brings rows into the flow.
func (n *Node) IsSource() bool { return len(n.From) == 0 && n.TriggerFrom == "" }

// IsSink says whether the node is a save.
func (n *Node) IsSink() bool { return n.Verb == operator.Save }

// HasMarks says whether the flow has anything to announce.
func (p *Plan) HasMarks() bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Output.Marks != "" })
}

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

// ChangingTable is the kind of state of every node that takes or gives changes.
const ChangingTable = "a changing table"

// BoundedIdentity is that of a source which runs one bounded query: how far it has got is kept for what the query loads.
func BoundedIdentity(query *bounded.Query) operator.StateIdentity {
	var paths []string
	for _, part := range query.Parts {
		if part.Node != nil {
			paths = append(paths, part.Node.Path)
		}
	}
	if paths == nil {
		return operator.StateIdentity{}
	}
	return operator.StateIdentity{Kind: "a bounded query"}.With("loads", paths...)
}

// PairingIdentity is that of a select over those inputs. If several have marks, it holds each mark until its partners have come.
func PairingIdentity(inputs []operator.Table) operator.StateIdentity {
	var origins []string
	for _, in := range inputs {
		if in.Marks != "" {
			origins = append(origins, in.Marks)
		}
	}
	if len(origins) < 2 {
		return operator.StateIdentity{}
	}
	return operator.StateIdentity{Kind: "marks to pair up"}.With("marks", origins...)
}
