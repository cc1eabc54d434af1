package rowjson

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Message holds any number of rows: a JSON object, several lines of them or an array; or the same in msgpack.
type Message struct {
	Data []byte
	// Place and Position are its subject and sequence, or its file and line.
	Place    string
	Position int64
	// Time is when it was stored.
	Time    time.Time
	Headers map[string][]string
	// Key is set for an entry of a bucket. Deleted says that it has no value any more.
	Key     string `msgpack:",omitempty"`
	Deleted bool   `msgpack:",omitempty"`
}

// Decoder turns a source's messages into the rows of its table, by the rules of [Rows].
type Decoder struct {
	// Excuses, if set, names the bad messages that are left out without a reject, as they have had theirs.
	Excuses func(operator.Origin) bool

	table     operator.Table // without the metadata
	epochUnit string
	fromFile  bool
	spool     spool
	// rewriter is nil where messages are just their rows. Otherwise original splits them as they came.
	rewriter rewriter
	original splitter
	// checksOps says that the table's [zset.OpColumn] is the messages' own.
	checksOps bool
	// scanner ends up with all the rows of a batch. It shares the work on a large one with the helpers.
	scanner   *scanner
	helpers   []*scanner
	envelopes envelopeColumns
	// onlyPlace is that of all the messages so far, unless there were manyPlaces.
	onlyPlace  string
	manyPlaces bool
}

// NewDecoder makes the decoder of a node that [Plan] has seen. fromFile says that messages are lines of a file.
func NewDecoder(node *operator.Node, fromFile bool) *Decoder {
	metadata := node.Options.Bool(Metadata.Name)
	var outside []string
	if metadata {
		outside = metadataColumns.Names()
	}
	var rewrite rewriter
	if envelope := NewDebezium(node, node.Output.Schema, outside...); envelope != nil {
		rewrite = envelope
	}
	d := newDecoder(node, metadata, rewrite)
	d.fromFile = fromFile
	return d
}

// NewEntryDecoder makes the decoder of a node that [PlanEntries] has seen.
func NewEntryDecoder(node *operator.Node) *Decoder {
	entries := &entryRewriter{splitter: splitterOf(node), column: entryKeyColumn(node), watched: EntryKey(node).Columns != nil}
	if entries.column == "" {
		return NewDecoder(node, false)
	}
	if entries.envelope = NewDebezium(node, node.Output.Schema, entries.column); entries.envelope != nil {
		entries.msgpack = false
	}
	d := newDecoder(node, false, entries)
	d.checksOps = d.checksOps || entries.watched
	return d
}

func newDecoder(node *operator.Node, metadata bool, rewrite rewriter) *Decoder {
	d := &Decoder{table: node.Output, epochUnit: node.Options.Text(EpochUnit.Name), rewriter: rewrite, original: splitterOf(node)}
	d.spool = spool{splitter: splitter{msgpack: d.original.msgpack && rewrite == nil}, times: metadata || node.Output.Timed, headers: metadata}
	d.checksOps = node.Options.Has(zset.KeyOption) && !node.Options.Has(Envelope.Name)
	if metadata {
		d.table.Schema = d.table.Schema[:len(d.table.Schema)-len(metadataColumns)]
	}
	d.scanner = newScanner(d.table, d.epochUnit, d.spool.msgpack)
	return d
}

// Emit emits the messages' rows as one dataset, with their origins, and with the time they were stored
// if the table is timed. A message with a bad row is rejected whole. It keeps none of the messages.
func (d *Decoder) Emit(ctx context.Context, step *operator.Step, messages []Message) error {
	if len(messages) == 0 {
		return nil
	}
	problems := map[int]operator.Reject{}
	plain := d.rewrite(messages, problems)
	spooled, err := d.sort(step, plain, problems)
	if err != nil {
		return err
	}
	step.Report.UnknownFields = d.scanner.unknownFields()
	if err := d.emitRows(ctx, step, plain, spooled, problems); err != nil {
		return err
	}
	for _, i := range slices.Sorted(maps.Keys(problems)) {
		reject := problems[i]
		if errors.Is(reject.Err, errMalformed) {
			reject.Err = d.original.whyMalformed(&messages[i])
		}
		reject.Origin, reject.Payload = d.origin(&messages[i]), slices.Clone(messages[i].Data)
		if d.Excuses != nil && d.Excuses(reject.Origin) {
			continue
		}
		if err := step.Reject(reject); err != nil {
			return err
		}
	}
	return nil
}

// rewrite gives the messages as plain rows, each in its place. One with a problem has none.
func (d *Decoder) rewrite(messages []Message, problems map[int]operator.Reject) []Message {
	if d.rewriter == nil {
		return messages
	}
	const blockSize = 256 << 10
	plain := make([]Message, len(messages))
	var block []byte
	for i, message := range messages {
		if len(block) > blockSize { // a larger one would be copied as it grows
			block = make([]byte, 0, blockSize+blockSize/8)
		}
		var err error
		if plain[i], err = rewritten(d.rewriter, message, &block); err != nil {
			problems[i] = operator.Reject{Reason: operator.Undecodable, Err: err}
		}
	}
	return plain
}

// rows is [Rows] of a spool, with the problem of a row that says what none may.
func (d *Decoder) rows(spooled string) string {
	query := Rows(spooled, d.table, d.epochUnit)
	if !d.checksOps {
		return query
	}
	return fmt.Sprintf("select * replace (coalesce(%[1]s, case%[2]s end) as %[1]s) from (%[3]s)", ProblemColumn, whenUnknownOp, query)
}

var whenUnknownOp = " when " + zset.IsUnknownOp(zset.OpColumn) + " then " + zset.WhyUnknownOp(zset.OpColumn)

// sort gives each message to the scanner. It returns a relation of those that it declines, or "".
func (d *Decoder) sort(step *operator.Step, messages []Message, problems map[int]operator.Reject) (string, error) {
	var declined []int
	size := 0
	d.scan(messages)
	for _, i := range d.scanner.declined {
		if _, err := d.spool.split(&messages[i]); err != nil {
			problems[i] = operator.Reject{Reason: operator.Undecodable, Err: err}
		} else {
			declined, size = append(declined, i), size+len(messages[i].Data)
		}
	}
	d.spool.forgetRows()
	if len(declined) == 0 {
		return "", nil
	}
	if err := d.spool.create(step.TempFile(int64(size + size/4))); err != nil {
		return "", err
	}
	for _, i := range declined {
		_ = d.spool.add(i, &messages[i]) // it has been split before
	}
	return d.spool.close()
}

// Query stores all the messages in a file, and gives them as a bounded table that fails at a bad row.
func (d *Decoder) Query(path string, messages iter.Seq2[Message, error]) (string, error) {
	const advice = `; onError="reject" on the load passes over such messages`
	if err := d.spool.create(path); err != nil {
		return "", err
	}
	var failure error
	for message, err := range messages {
		failure = err
		if err != nil {
			break
		}
		if err := d.spool.addRewritten(d.rewriter, message); err != nil {
			failure = fmt.Errorf("%s, message %d: %w%s", message.Place, message.Position, err, advice)
			break
		}
	}
	relation, err := d.spool.close()
	return fmt.Sprintf("select %s from (%s) where if(%[3]s is null, true, error(concat(%s, ', message ', %s, ': ', %[3]s, %[6]s)))",
		d.table.Schema.List()+d.metadata(spoolEnvelope), d.rows(relation), ProblemColumn, placeColumn, positionColumn, operator.Literal(advice)), cmp.Or(failure, err)
}

// notePlaces says whether the messages have come from more than one place, now or ever.
// Until they do, the place is a constant in the SQL. One that changed would have each step planned anew.
func (d *Decoder) notePlaces(messages []Message) (many bool) {
	d.onlyPlace = cmp.Or(d.onlyPlace, messages[0].Place)
	for i := 0; i < len(messages) && !d.manyPlaces; i++ {
		d.manyPlaces = messages[i].Place != d.onlyPlace
	}
	return d.manyPlaces
}

// columns is the select list of all that is emitted, over a relation that has the table's own columns.
func (d *Decoder) columns(e envelope) string {
	return d.table.Schema.List() + d.metadata(e) + ", " + d.hiddenColumns(e)
}

// metadata goes on from a select list with the columns of the [Metadata] option.
func (d *Decoder) metadata(e envelope) string {
	if !d.spool.headers {
		return ""
	}
	return fmt.Sprintf(`, %s as _subject, %s as _seq, make_timestamptz(%s) as _time, from_json(%s, '"MAP(VARCHAR, VARCHAR)"') as _headers`,
		e.place, e.position, e.stored, e.headers)
}

func (d *Decoder) hiddenColumns(e envelope) string {
	stored := "null::timestamptz"
	if d.table.Timed {
		stored = "make_timestamptz(" + e.stored + ")"
	}
	return batch.Origin(e.place, e.position, d.fromFile) + ", " + stored + " as " + operator.TimeColumn
}

func (d *Decoder) origin(message *Message) operator.Origin {
	if d.fromFile {
		return operator.Origin{File: message.Place, Line: message.Position}
	}
	return operator.Origin{Subject: message.Place, Sequence: message.Position}
}
