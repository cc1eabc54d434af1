package engine

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Checkpoint is all that an engine needs to go on, beside the files of its segments.
type Checkpoint struct {
	Nodes map[string]*NodeState `msgpack:"nodes,omitempty"`
	// Ports has the lasting part of each port's progress, for the nodes' own ports and their inputs.
	Ports   map[string]operator.Progress `msgpack:"ports,omitempty"`
	Retried Retried                      `msgpack:"retried,omitempty"`
}

// NodeState is what one node remembers.
type NodeState struct {
	// Identity is the node's [operator.Instance] ID.
	Identity string             `msgpack:"identity"`
	Value    []byte             `msgpack:"value,omitempty"`
	Buffers  map[string]*Buffer `msgpack:"buffers,omitempty"`
	Tables   map[string]*Table  `msgpack:"tables,omitempty"`
	Timers   map[string]*Timers `msgpack:"timers,omitempty"`
	// Widens says that an edit has changed the node's inputs, so that it may store wider types than it did.
	Widens bool   `msgpack:"widens,omitempty"`
	Owed   []Owed `msgpack:"owed,omitempty"`
}

// HasRows says whether the node remembers any.
func (s *NodeState) HasRows() bool { return len(s.Buffers)+len(s.Tables)+len(s.Timers) > 0 }

// close closes the files that state by key has open.
func (s *NodeState) close() (err error) {
	for _, table := range s.Tables {
		err = errors.Join(err, table.Rows.Close())
	}
	for _, timers := range s.Timers {
		err = errors.Join(err, timers.Rows.Close())
	}
	return err
}

// Files lists the files of every segment.
func (c *Checkpoint) Files() []*segment.File {
	var files []*segment.File
	for _, id := range slices.Sorted(maps.Keys(c.Nodes)) {
		files = append(files, c.Nodes[id].Files()...)
	}
	return files
}

// Files lists the files of the node's segments.
func (s *NodeState) Files() []*segment.File {
	var files []*segment.File
	for _, name := range slices.Sorted(maps.Keys(s.Buffers)) {
		for _, part := range s.Buffers[name].Segments {
			files = append(files, part.File)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tables)) {
		files = append(files, s.Tables[name].Rows.Files()...)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Timers)) {
		files = append(files, s.Timers[name].Rows.Files()...)
	}
	for _, owed := range s.Owed {
		files = append(files, owed.Files...)
	}
	return files
}

// lasting drops what belongs to one step only.
func lasting(p operator.Progress) operator.Progress {
	return operator.Progress{LastDataset: p.LastDataset, EventTime: p.EventTime, Slowest: p.Slowest, End: p.End}
}

func (n *instance) restoreValue() error {
	stateful, ok := n.worker.(operator.Stateful)
	if !ok || n.state.Value == nil {
		return nil
	}
	if err := msgpack.Unmarshal(n.state.Value, stateful.State()); err != nil {
		return operator.Fatal(fmt.Errorf("its stored state does not fit the operator any more: %w; run the program that stored it, "+
			"or give the operator's StateIdentity a new Version, and submit or run the script with --rebuild", err))
	}
	return nil
}

func (n *instance) saveValue() (changed bool, err error) {
	stateful, ok := n.worker.(operator.Stateful)
	if !ok {
		return false, nil
	}
	before := n.state.Value
	err = n.state.SetValue(stateful.State())
	return !bytes.Equal(before, n.state.Value), err
}

// SetValue stores what an [operator.Stateful] has.
func (s *NodeState) SetValue(state any) error {
	var value bytes.Buffer
	if err := msgpack.NewEncoder(&value).SetSortMapKeys(true).Encode(state); err != nil {
		return operator.Fatal(fmt.Errorf("its state cannot be stored: %w", err))
	}
	s.Value = value.Bytes()
	return nil
}

// Only is the part of a checkpoint that belongs to those nodes.
func (c *Checkpoint) Only(ids []string) *Checkpoint {
	part := &Checkpoint{Nodes: map[string]*NodeState{}, Ports: map[string]operator.Progress{}, Retried: c.Retried}
	for _, id := range ids {
		if state := c.Nodes[id]; state != nil {
			part.Nodes[id], part.Ports[id] = state, c.Ports[id]
		}
	}
	return part
}

// Merge is the parts of several services together, any of which may be nil. Its retries have got only as far as all of theirs.
func Merge(parts []*Checkpoint) *Checkpoint {
	all := (&Checkpoint{}).Only(nil)
	for i, part := range slices.DeleteFunc(slices.Clone(parts), func(c *Checkpoint) bool { return c == nil }) {
		maps.Copy(all.Nodes, part.Nodes)
		maps.Copy(all.Ports, part.Ports)
		for key, sequence := range part.Retried.Each {
			all.Retried.Note(key, sequence)
		}
		if i == 0 {
			all.Retried.Through = maps.Clone(part.Retried.Through)
		}
		for reason, sequence := range all.Retried.Through {
			all.Retried.Through[reason] = min(sequence, part.Retried.Through[reason])
		}
	}
	return all
}
