package keyed

import (
	"bytes"
	"encoding/binary"
)

// The bits of an entry's head. The package comment explains them.
const (
	longKey      = 0x0f
	flagClears   = 0x10
	flagMore     = 0x20
	flagPrefixed = 0x40
	flagExpires  = 0x80
)

// entry is a parsed entry. It holds offsets in place of slices, which keeps write barriers out of merges.
type entry struct {
	start, key, rest, end int
	expires               int64
	head                  byte
	tombstone             bool
}

func appendHead(b []byte, flags byte, key []byte) []byte {
	if len(key) < longKey {
		return append(b, flags|byte(len(key)))
	}
	return binary.AppendUvarint(append(b, flags|longKey), uint64(len(key)-longKey))
}

func appendTombstone(b, key []byte) []byte {
	return append(append(appendHead(b, 0, key), 0), key...)
}

func appendRow(b, key, row []byte, expires int64) []byte {
	var flags byte
	if bytes.HasPrefix(row, key) {
		flags, row = flagPrefixed, row[len(key):]
	}
	if expires != never {
		flags |= flagExpires
	}
	b = binary.AppendUvarint(appendHead(b, flags, key), uint64(len(row))+1)
	if expires != never {
		b = binary.LittleEndian.AppendUint64(b, uint64(expires))
	}
	return append(append(b, key...), row...)
}

// parse reads the entry that starts at b[at], and reports whether all of it lies in b.
func (e *entry) parse(b []byte, at int) bool {
	if at+2 > len(b) {
		return false
	}
	e.start, e.head = at, b[at]
	keyLength, size := int(e.head&longKey), int(b[at+1])
	if keyLength < longKey && size < 0x80 {
		at += 2
	} else if keyLength, size, at = parseLengths(b, at); at < 0 {
		return false
	}
	e.expires = never
	if e.head&flagExpires != 0 {
		if at+8 > len(b) {
			return false
		}
		e.expires = int64(binary.LittleEndian.Uint64(b[at:]))
		at += 8
	}
	e.tombstone = size == 0
	e.key, e.rest, e.end = at, at+keyLength, at+keyLength+max(size-1, 0)
	return e.end <= len(b)
}

// parseLengths reads lengths of any width. It returns where they end, or -1 if they cannot be right.
func parseLengths(b []byte, at int) (keyLength, size, end int) {
	keyLength = int(b[at] & longKey)
	at++
	if keyLength == longKey {
		extra, n := binary.Uvarint(b[at:])
		if n <= 0 || extra > uint64(len(b)) {
			return 0, 0, -1
		}
		keyLength, at = keyLength+int(extra), at+n
	}
	wide, n := binary.Uvarint(b[at:])
	if n <= 0 || wide > uint64(len(b)) {
		return 0, 0, -1
	}
	return keyLength, int(wide), at + n
}

func (e *entry) keyIn(b []byte) []byte { return b[e.key:e.rest] }

// rowIn returns the row without spare capacity, so that a caller who appends to it cannot change a run.
func (e *entry) rowIn(b []byte) []byte {
	if e.head&flagPrefixed != 0 {
		return b[e.key:e.end:e.end]
	}
	return b[e.rest:e.end:e.end]
}
