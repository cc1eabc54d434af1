// Package parquetfile reads what DuckDB does not tell of a Parquet file, and recodes the pages that it cannot read.
package parquetfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/tidemark/tidemark/internal/sql/thrift"
)

const (
	magic, encryptedMagic = "PAR1", "PARE"
	// trailerSize is the footer's length and the magic, which end a file.
	trailerSize   = 8
	largestFooter = 1 << 30
)

// The numbers of fields in parquet.thrift, by struct.
const (
	fileSchema, fileRowGroups, fileProperties, fileEncryption = 2, 4, 5, 8

	propertyKey, propertyValue = 1, 2

	groupChunks = 1

	chunkMetadata = 3

	columnType, columnEncodings, columnCodec, columnUnpackedSize, columnSize = 1, 2, 4, 6, 7
	columnDataOffset, columnIndexOffset, columnDictionaryOffset              = 9, 10, 11
	columnStatistics, columnEncodingStats                                    = 12, 13

	statisticsOldMax, statisticsMax = 1, 5
)

// The values of its enums.
const (
	typeInt96, typeBytes, typeFixed = 3, 6, 7

	encodingPlain, encodingRLE, encodingSplit = 0, 3, 9

	codecNone, codecSnappy, codecGzip, codecLZO, codecLZ4, codecZstd, codecRawLZ4 = 0, 1, 2, 3, 5, 6, 7
)

var errEncrypted = errors.New("this Parquet file is encrypted; write it again without encryption")

// damaged is the error for a file that starts and ends as Parquet does, but cannot be read.
func damaged(why error) error { return fmt.Errorf("the Parquet file is damaged: %w", why) }

// Footer is a file's description of itself.
type Footer struct {
	// Layout is equal for files that have the same columns, stored in the same way.
	Layout string
	// Leaves are the fields that hold values, in the order of the schema. A variant counts as one.
	Leaves []Leaf

	// NeedsRecoding says that DuckDB must be given the copy that [Footer.Recode] makes.
	NeedsRecoding bool

	fields  thrift.Struct
	columns []column
	// start is where the pages end.
	start int64
}

// Leaf is what DuckDB's type for a field leaves out.
type Leaf struct {
	// Instant is set for a timestamp from before Parquet could say whether it has a zone. Those are in UTC.
	Instant bool
	// Julian says that days before October 1582 are counted in the Julian calendar, as Spark 2 did.
	Julian bool
	// Unordered says that the statistics compare bytes as signed, so that they may leave out text that is not ASCII.
	Unordered bool
	// Digits is the precision of a decimal.
	Digits int
}

// column is what it takes to find the values in a column's pages.
type column struct {
	name string
	// leaf is its place among the Leaves.
	leaf int
	// width is the size of a value of fixed length.
	width int
	// levels counts the runs of repetition and definition levels that come before a page's values.
	levels int
}

// ReadFooter reads the end of a file. Its errors are for the user, and lack only the file's name.
func ReadFooter(file io.ReaderAt, size int64) (*Footer, error) {
	trailer := make([]byte, trailerSize)
	_, err := file.ReadAt(trailer, size-trailerSize)
	switch end := string(trailer[4:]); {
	case end == encryptedMagic:
		return nil, errEncrypted
	case err != nil || end != magic:
		return nil, errors.New("this is not a whole Parquet file: it is of another format, packed, or cut short")
	}
	length := int64(binary.LittleEndian.Uint32(trailer))
	f := &Footer{start: size - trailerSize - length}
	if f.start < int64(len(magic)) || length > largestFooter {
		return nil, damaged(fmt.Errorf("its footer claims %d bytes", length))
	}
	encoded := make([]byte, length)
	if _, err := file.ReadAt(encoded, f.start); err != nil {
		return nil, err
	}
	if f.fields, _, err = thrift.Read(encoded); err != nil {
		return nil, damaged(err)
	}
	if f.fields.Has(fileEncryption) {
		return nil, errEncrypted
	}
	if err := f.readSchema(); err != nil {
		return nil, err
	}
	if err := f.readChunks(); err != nil {
		return nil, err
	}
	f.Layout = fmt.Sprint(f.Leaves) + string(thrift.Struct{fileSchema: f.fields[fileSchema]}.Encode())
	return f, nil
}

func (f *Footer) readChunks() error {
	for _, group := range f.fields[fileRowGroups].List() {
		chunks := group.Struct()[groupChunks].List()
		if len(chunks) != len(f.columns) {
			return damaged(errors.New("a row group does not have the columns of the schema"))
		}
		for i, chunk := range chunks {
			metadata := chunk.Struct()[chunkMetadata].Struct()
			f.NeedsRecoding = f.NeedsRecoding || needsRecoding(metadata)
			if physical := metadata[columnType].Int(); physical != typeBytes && physical != typeFixed {
				continue
			}
			if statistics := metadata[columnStatistics].Struct(); statistics.Has(statisticsOldMax) && !statistics.Has(statisticsMax) {
				f.Leaves[f.columns[i].leaf].Unordered = true
			}
		}
	}
	return nil
}

// julian says whether Spark wrote the file in its old calendar: all its times, or those in INT96, which it changed later.
func (f *Footer) julian() (times, int96 bool) {
	properties := map[string]string{}
	for _, item := range f.fields[fileProperties].List() {
		property := item.Struct()
		properties[property[propertyKey].Text()] = property[propertyValue].Text()
	}
	has := func(name string) bool { _, ok := properties["org.apache.spark."+name]; return ok }
	if !has("version") && !has("sql.parquet.row.metadata") {
		return false, false
	}
	var major, minor int
	_, _ = fmt.Sscanf(properties["org.apache.spark.version"], "%d.%d", &major, &minor) // the oldest name no version
	return major < 3 || has("legacyDateTime"), major < 3 || major == 3 && minor == 0 || has("legacyINT96")
}
