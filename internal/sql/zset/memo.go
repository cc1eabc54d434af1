package zset

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
)

// Memo remembers the rows that were worked out from each row of a changing table, for work that may give others on
// a second try. They are then deleted as they were inserted.
type Memo struct{ Index Index }

const numberBytes = 8

// memoKey stands for a row, which may be wide.
func memoKey(row []byte) []byte {
	sum := sha256.Sum256(row)
	return sum[:16]
}

// Remember notes one result of an inserted row. number tells the copies of that row apart, and rises.
func (m Memo) Remember(row []byte, number int64, result []byte) {
	m.Index.Add(memoKey(row), append(binary.BigEndian.AppendUint64(nil, uint64(number)), result...), 1)
}

// Forget takes back the results of the rows that some distinct changes delete, those of a row's oldest copies first.
func (m Memo) Forget(changes []Change, takeBack func(Change)) error {
	var keys [][]byte
	var copies []int64
	for _, c := range changes {
		if c.Weight < 0 {
			keys, copies = append(keys, memoKey(c.Row)), append(copies, -c.Weight)
		}
	}
	var number []byte
	current := -1
	return m.Index.Seek(keys, nil, func(key int, entry []byte, weight int64) bool {
		if key != current || !bytes.Equal(number, entry[:numberBytes]) {
			if copies[key]--; copies[key] < 0 {
				return false
			}
			current, number = key, append(number[:0], entry[:numberBytes]...)
		}
		m.Index.Add(keys[key], entry, -weight)
		takeBack(Change{Row: entry[numberBytes:], Weight: -weight})
		return true
	})
}

// Scan visits all results.
func (m Memo) Scan(visit func(Change)) error {
	return m.Index.Scan(func(_, entry []byte, weight int64) error {
		visit(Change{Row: entry[numberBytes:], Weight: weight})
		return nil
	})
}
