package commitloop

import (
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/segment"
)

// claim opens an instance's part of a log.
type claim struct {
	// Generation rises with each run of a flow. An instance yields for good to a higher one.
	Generation uint64 `msgpack:"generation"`
	// Targets stands in for that of a last commit which has none.
	Targets targets `msgpack:"targets,omitempty"`
}

// commit is the record that makes a step happen. It stands alone: with the segments that it
// names, which may lie in earlier commits, the last one is all that a service needs to go on.
type commit struct {
	Generation uint64 `msgpack:"generation"`
	// Previous and PreviousTrigger chain the records, so that a reader notices a gap.
	Previous        position `msgpack:"previous"`
	PreviousTrigger position `msgpack:"previousTrigger"`
	// Ports has the output of the nodes that others read, and of the sinks.
	Ports map[string]engine.Delivery `msgpack:"ports,omitempty"`
	// Rows has the bytes of the ports' small segments, and Segments those of the state's that are new here, by their Slot.
	Rows     [][]byte `msgpack:"rows,omitempty"`
	Segments [][]byte `msgpack:"segments,omitempty"`
	// Stopped is the stop barrier: nothing more comes in this generation. Ended is for ever.
	Stopped bool `msgpack:"stopped,omitempty"`
	Ended   bool `msgpack:"ended,omitempty"`
	// Backlog says that a source has more to read, so that the next commit will come at once.
	Backlog bool `msgpack:"backlog,omitempty"`

	// Inputs is how far this service has read each other one, and Readers how far each other
	// one was known to have read this.
	Inputs  map[string]input    `msgpack:"inputs,omitempty"`
	Readers map[string]position `msgpack:"readers,omitempty"`
	// State is an engine.Checkpoint, and Outbox the state of the rejects' publisher.
	State  msgpack.RawMessage `msgpack:"state,omitempty"`
	Outbox msgpack.RawMessage `msgpack:"outbox,omitempty"`
	// Targets is what the state of each save was kept for. A log's first commit has none.
	Targets targets `msgpack:"targets,omitempty"`

	// Intents is what must be published first, by node; the rejects go by rejectsID. A record with
	// intents is stored as bus.Intent, which readers do not follow, and then again without them;
	// see [instance.finish] for when the next record stands for the second.
	Intents map[string]intent `msgpack:"intents,omitempty"`
}

// rejectsID is no node's ID.
const rejectsID = ""

type intent struct {
	Data []byte        `msgpack:"data,omitempty"`
	File *segment.File `msgpack:"file,omitempty"`
}

// position is a place in a chain of commits, or of the triggers among them.
type position struct {
	Sequence uint64 `msgpack:"sequence,omitempty"`
	// Bytes is the size of the chain up to here, with the rows of a chain of commits.
	Bytes int64 `msgpack:"bytes,omitempty"`
}

// input is how far a service has read another.
type input struct {
	Position position `msgpack:"position"`
	// Stopped is the generation of the last barrier.
	Stopped uint64 `msgpack:"stopped,omitempty"`
	Ended   bool   `msgpack:"ended,omitempty"`
}

// receipt tells a log's writer how far a reader has committed. It travels at most once, and is repeated.
type receipt struct {
	Reader   string   `msgpack:"reader"`
	Position position `msgpack:"position"`
}

func (c *commit) checkpoint() (*engine.Checkpoint, error) {
	checkpoint := &engine.Checkpoint{}
	if c.State == nil {
		return checkpoint, nil
	}
	return checkpoint, bus.Unmarshal(c.State, checkpoint)
}

// phase is where a commit leaves its service, in that generation.
func (c *commit) phase(generation uint64) Phase {
	switch {
	case c.Ended:
		return Ended
	case c.Stopped && c.Generation == generation:
		return Stopped
	}
	return Running
}

// isTrigger says whether a commit is news to those who read triggers alone.
func (c *commit) isTrigger() bool {
	for _, port := range c.Ports {
		if len(port.Marks) > 0 || port.End {
			return true
		}
	}
	return c.Stopped || c.Ended
}

// positions gives the places after a commit that was stored up to that sequence.
func (c *commit) positions(last uint64) (all, triggers position) {
	// An estimate will do, as long as writer and readers agree on it.
	size := int64(256 + len(c.State))
	var rows int64
	for _, data := range c.Segments {
		size += int64(len(data))
	}
	for _, port := range c.Ports {
		size += int64(64 * len(port.Datasets))
		for _, file := range port.Files {
			rows += file.Bytes
		}
	}
	all, triggers = position{last, c.Previous.Bytes + size + rows}, c.PreviousTrigger
	if c.isTrigger() {
		triggers = position{last, triggers.Bytes + size}
	}
	return all, triggers
}

// carry puts a segment that is in memory among the pieces of the record that is about to be stored.
func carry(pieces [][]byte, file *segment.File) [][]byte {
	file.First, file.Last, file.Slot = 0, 0, len(pieces)+1
	return append(pieces, file.Data)
}

// unload gives a segment its bytes from the pieces of the record that carried it, and says whether they were there.
func unload(pieces [][]byte, file *segment.File) bool {
	if file.Slot < 1 || file.Slot > len(pieces) || int64(len(pieces[file.Slot-1])) != file.Bytes {
		return false
	}
	file.Data = pieces[file.Slot-1]
	return true
}
