// Package segment names the immutable pieces in which rows and state are stored.
package segment

// LargestInline is the most bytes of a segment that stays in memory, and travels inside a commit.
const LargestInline = 128 << 10

// File is bytes that never change, and their place in a log once they are stored.
// They are in Data if they are few, and otherwise in a scratch file at Path.
type File struct {
	Path  string `msgpack:"-"`
	Data  []byte `msgpack:"-"`
	Rows  int64  `msgpack:"rows,omitempty"`
	Bytes int64  `msgpack:"bytes"`
	// First and Last are the sequences of the record that holds the bytes.
	First uint64 `msgpack:"first"`
	Last  uint64 `msgpack:"last"`
	// Slot is the place of Data among the pieces that a commit carries, from 1. First is 0 in that commit itself.
	Slot int `msgpack:"slot,omitempty"`
}

// InMemory says whether the bytes are in Data.
func (f *File) InMemory() bool { return f.Path == "" }
