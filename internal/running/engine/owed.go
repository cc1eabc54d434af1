package engine

import (
	"maps"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Owed is rows that a node is given before any other: after an edit or a rebuild, those that a sink lacks.
type Owed struct {
	// Files are batches of the first input. A step takes one.
	Files []*segment.File `msgpack:"files"`
	// Before is set for deletes, which a sink must get as it got their rows.
	Before *EarlierSave `msgpack:"before,omitempty"`
	// Rejects are the node's own, from when its state was worked out.
	Rejects []Reject `msgpack:"rejects,omitempty"`
}

// EarlierSave is what a save had before a rebuild, where that differs from what it has now.
type EarlierSave struct {
	Columns     operator.Schema  `msgpack:"columns"`
	Changing    bool             `msgpack:"changing,omitempty"`
	Options     operator.Options `msgpack:"options,omitempty"`
	PartitionBy []string         `msgpack:"partitionBy,omitempty"`
}

// Given is what one node gets in a step in place of the news of its inputs. The nodes before it then wait.
type Given struct {
	Node string
	// Files are rows for its input of that place. The engine takes them over.
	Input int
	Files []*segment.File
	// Retry and RetryLater are for a source's [operator.Step].
	Retry      []operator.Reject
	RetryLater bool
	// IsRetry says that the Files, or the Retry, are rejects once more.
	IsRetry bool
	// Rejects are the node's, though they were made on the rows' way to it.
	Rejects []Reject

	// flush has a sink write what it holds.
	flush bool
}

// asOwed is a node as it must be for the rows that it is owed first.
func asOwed(node *plan.Node, state *NodeState) *plan.Node {
	if state == nil || len(state.Owed) == 0 || state.Owed[0].Before == nil {
		return node
	}
	before, earlier := state.Owed[0].Before, new(*node)
	table := operator.Table{Name: node.Inputs[0].Name, Schema: before.Columns, Unbounded: true, Changing: before.Changing}
	earlier.Inputs, earlier.Output, earlier.PartitionBy, earlier.Options = []operator.Table{table}, table, before.PartitionBy, maps.Clone(node.Options)
	maps.Copy(earlier.Options, before.Options)
	return earlier
}

// Owes says whether any node has yet to get rows that it is owed. Until then a step must be given nothing else.
func (e *Engine) Owes() bool { return e.lastOwed() != nil }

// lastOwed goes from the end, so that what one node makes of its rows never overtakes those of the next.
func (e *Engine) lastOwed() *instance {
	for _, n := range slices.Backward(e.nodes) {
		if len(n.state.Owed) > 0 {
			return n
		}
	}
	return nil
}

// takeOwed gives the next batch, or nil if the node must first be made anew. An [EarlierSave] stays in the state
// for one step more than its rows, since a crash would have their last intent repeated.
func (n *instance) takeOwed() *Given {
	owed := &n.state.Owed[0]
	if len(owed.Files) == 0 {
		if n.state.Owed = n.state.Owed[1:]; owed.Rejects == nil {
			return nil
		}
		return &Given{Node: n.ID, Rejects: owed.Rejects}
	}
	given := &Given{Node: n.ID, Files: owed.Files[:1]}
	if owed.Files = owed.Files[1:]; len(owed.Files) == 0 && owed.Before == nil {
		n.state.Owed = n.state.Owed[1:]
	} else {
		given.flush = len(owed.Files) == 0
	}
	return given
}

// port presents the rows as more of the input's last dataset, since new numbers are that input's to give.
func (g *Given) port(e *Engine, table operator.Table, progress operator.Progress) (*port, error) {
	p := &port{Progress: progress}
	for _, file := range g.Files {
		e.discard(file)
		p.count += file.Rows
	}
	rows, err := e.read(g.Files, withHidden(batch.Columns(table)), 0)
	p.view = "(" + batch.Relabel(rows, operator.Varying(progress.LastDataset)+"::bigint", "0::bigint") + ")"
	p.Datasets, p.End = []operator.Dataset{{Number: progress.LastDataset}}, false
	return p, err
}
