package udf

import (
	"crypto/sha256"
	"crypto/sha512"
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"hash/crc32"
	"math/bits"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

var hashFunctions = []*Function{
	{Name: Prefix + "sha224", Parameters: takes(Blob), Result: Text, Row: hexDigest(sha256.New224)},
	{Name: Prefix + "sha384", Parameters: takes(Blob), Result: Text, Row: hexDigest(sha512.New384)},
	{Name: Prefix + "sha512", Parameters: takes(Blob), Result: Text, Row: hexDigest(sha512.New)},
	{Name: Prefix + "crc32", Parameters: takes(Blob), Result: BigInt, Row: func(arguments []driver.Value) (any, error) {
		return int64(crc32.ChecksumIEEE(as[[]byte](arguments[0]))), nil
	}},
	{Name: Prefix + "hash", Result: BigInt, Row: func(arguments []driver.Value) (any, error) {
		sum, err := chain(murmur3, sparkSeed, arguments...)
		return int64(int32(sum)), err
	}},
	{Name: Prefix + "xxhash64", Result: BigInt, Row: func(arguments []driver.Value) (any, error) {
		sum, err := chain(xxhash64, sparkSeed, arguments...)
		return int64(sum), err
	}},
}

func hexDigest(start func() hash.Hash) func([]driver.Value) (any, error) {
	return func(arguments []driver.Value) (any, error) {
		digest := start()
		digest.Write(as[[]byte](arguments[0]))
		return hex.EncodeToString(digest.Sum(nil)), nil
	}
}

const sparkSeed = 42

// chain hashes each value with the hash so far as its seed, and skips NULL, as Spark does. A value
// is an INTEGER, a BIGINT, a BLOB, a list of values, or a struct of them whose fields are named 0, 1 and so on.
func chain[V any](digest func(data []byte, seed uint64) uint64, sum uint64, values ...V) (_ uint64, err error) {
	for i := 0; i < len(values) && err == nil; i++ {
		switch value := any(values[i]).(type) {
		case nil:
		case int32:
			sum = digest(binary.LittleEndian.AppendUint32(nil, uint32(value)), sum)
		case int64:
			sum = digest(binary.LittleEndian.AppendUint64(nil, uint64(value)), sum)
		case []byte:
			sum = digest(value, sum)
		case []any:
			sum, err = chain(digest, sum, value...)
		case map[string]any:
			fields := make([]any, len(value))
			for place := range fields {
				fields[place] = value[strconv.Itoa(place)]
			}
			sum, err = chain(digest, sum, fields...)
		default:
			err = fmt.Errorf("cannot hash a value of type %T", value)
		}
	}
	return sum, err
}

func xxhash64(data []byte, seed uint64) uint64 {
	digest := xxhash.NewWithSeed(seed)
	_, _ = digest.Write(data) // it never fails
	return digest.Sum64()
}

// murmur3 is Spark's variant of MurmurHash3 x86_32. No library gives its answers: it mixes each byte
// after the last whole word in as a word of its own, with its sign.
func murmur3(data []byte, seed uint64) uint64 {
	h := uint32(seed)
	mix := func(word uint32) {
		h = bits.RotateLeft32(h^bits.RotateLeft32(word*0xcc9e2d51, 15)*0x1b873593, 13)*5 + 0xe6546b64
	}
	rest := data
	for ; len(rest) >= 4; rest = rest[4:] {
		mix(binary.LittleEndian.Uint32(rest))
	}
	for _, b := range rest {
		mix(uint32(int8(b)))
	}
	h ^= uint32(len(data))
	h = (h ^ h>>16) * 0x85ebca6b
	h = (h ^ h>>13) * 0xc2b2ae35
	return uint64(h ^ h>>16)
}
