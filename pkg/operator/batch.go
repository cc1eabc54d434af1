package operator

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidemark/tidemark/pkg/watermark"
)

// A batch's rows have these hidden columns after their own. All names with HiddenPrefix are reserved.
const (
	HiddenPrefix = "__tm_"
	// DatasetColumn is the row's [Dataset.Number].
	DatasetColumn = "__tm_dataset"
	// MarkColumn is the number of the row's mark, or 0.
	MarkColumn = "__tm_mark"
	// OriginColumn is the row's [Origin] as an OriginType, or NULL.
	OriginColumn = "__tm_origin"
	// TimeColumn is the table's event time just before the row arrived, or NULL.
	// It is 'infinity' for a row from too far in the future.
	TimeColumn = "__tm_time"
	// RowColumn rises with the order of the rows. Order by it after a join. Emit ignores it.
	RowColumn = "__tm_row"
	// WeightColumn is only in the batches of a table that is [Table.Changing]. It is a BIGINT: the number of
	// copies of the row that are inserted, or if it is negative deleted.
	WeightColumn = "__tm_weight"

	OriginType Type = "STRUCT(subject VARCHAR, sequence BIGINT, file VARCHAR, line BIGINT)"
)

// Batch is what arrived on one input since the last step: whole datasets and whole marks.
type Batch struct {
	// Rows is a relation to write after FROM. It is valid, and typed, when there are no rows too.
	// For an operator whose Spec says EditsInPlace it is a table of its own.
	Rows  string
	Count int64
	// CatchingUp says that a source of the rows runs in this service, and has not been quiet since that started.
	CatchingUp bool
	Progress
}

// Progress is all that a port carries beside rows.
type Progress struct {
	// Datasets lists the datasets in order, empty ones too.
	Datasets []Dataset `msgpack:"datasets,omitempty"`
	// Marks lists the marks that are finished with this batch, in order.
	Marks []watermark.Mark `msgpack:"marks,omitempty"`
	// LastDataset is the highest dataset number so far.
	LastDataset int64 `msgpack:"last,omitempty"`
	// Quiet says that the source is connected, and has nothing left to read after this batch.
	Quiet bool `msgpack:"-"`
	// Streams lists the streams of a source that reads several side by side, as they stand after this batch.
	// It may be left out of a batch without rows.
	Streams []Stream `msgpack:"streams,omitempty"`
	// EventTime is how far the data has got, or zero. It never goes back.
	EventTime time.Time `msgpack:"time,omitempty"`
	// Slowest names, for people, the subject or the source whose events would move EventTime on.
	Slowest string `msgpack:"slowest,omitempty"`
	// End says that nothing more will come. It stays set.
	End bool `msgpack:"end,omitempty"`
}

// Stream is a part of a source that is read in an order of its own, and so has an event time of its own.
type Stream struct {
	Name string `msgpack:"name"`
	// Subjects match the [Origin] of its rows. They may have wildcards.
	Subjects []string `msgpack:"subjects"`
	// Unread says that it has messages which have yet to be emitted, or may have.
	Unread bool `msgpack:"unread,omitempty"`
}

// Dataset is what a source delivered at once.
type Dataset struct {
	Number int64 `msgpack:"n"`
	Mark   int64 `msgpack:"m,omitempty"`
	// Failed says that the dataset was rejected whole, and has no rows.
	Failed bool `msgpack:"f,omitempty"`
	// Preview says that it is the first rows of a table that is [Table.Whole], for a screen, and Omitted how many others that has.
	// Only the format that prints is given one, in the same step.
	Preview bool  `msgpack:"-"`
	Omitted int64 `msgpack:"-"`
}

// Newest picks, from a batch of a table that is [Table.Whole], the dataset that is the table now. rows is "" if there is none.
func (b Batch) Newest(table Table) (rows string, dataset Dataset) {
	switch {
	case table.Upserts && b.Count > 0: // it cannot be emptied, so a dataset without rows says nothing
		return fmt.Sprintf("(from %[1]s where %[2]s = (select max(%[2]s) from %[1]s) order by %[3]s)", b.Rows, DatasetColumn, RowColumn), Dataset{}
	case table.Upserts || len(b.Datasets) == 0:
		return "", Dataset{}
	}
	return b.Rows, b.Datasets[0]
}

// Concat is a relation of the rows of each relation in turn, or "" if all of them are "".
func Concat(relations ...string) string {
	var parts []string
	for _, relation := range relations {
		if relation != "" {
			parts = append(parts, "(from "+relation+")")
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return "(" + strings.Join(parts, " union all by name ") + ")"
}
