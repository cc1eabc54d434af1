package zset

import (
	"bytes"
	"hash/maphash"
)

// Keys numbers distinct keys in their order of arrival. The zero value is empty.
type Keys struct {
	Arena
	// List has each key at its number.
	List [][]byte
	// slots is a hash table that is at most half full. Unlike a map it has no pointers for the collector to follow,
	// and a new key, as most of a step's are, costs one miss of the processor's cache.
	slots []slot
}

// slot has a key's hash, and one more than its number.
type slot struct{ hash, number uint32 }

var seed = maphash.MakeSeed()

// Number gives a key's number, and copies a new key.
func (k *Keys) Number(key []byte) int {
	if 2*len(k.List) >= len(k.slots) {
		k.grow()
	}
	hash, mask := uint32(maphash.Bytes(seed, key)), uint32(len(k.slots)-1)
	for i := hash & mask; ; i = (i + 1) & mask {
		switch s := &k.slots[i]; {
		case s.number == 0:
			k.List = append(k.List, k.Copy(key))
			*s = slot{hash, uint32(len(k.List))}
			return len(k.List) - 1
		case s.hash == hash && bytes.Equal(k.List[s.number-1], key):
			return int(s.number - 1)
		}
	}
}

func (k *Keys) grow() {
	old := k.slots
	k.slots = make([]slot, max(4*len(old), 16))
	mask := uint32(len(k.slots) - 1)
	for _, s := range old {
		i := s.hash & mask
		for s.number != 0 && k.slots[i].number != 0 {
			i = (i + 1) & mask
		}
		if s.number != 0 {
			k.slots[i] = s
		}
	}
}

// Reset empties the set. It keeps its room, unless the keys took little of that.
func (k *Keys) Reset() {
	if clear(k.List); 64*len(k.List) < len(k.slots) {
		k.slots = nil
	}
	clear(k.slots)
	k.List = k.List[:0]
}
