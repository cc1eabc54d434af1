package rowjson

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/rowjson/internal/columnfile"
	"github.com/tidemark/tidemark/pkg/operator"
)

// scanned is the rows that a scanner took, in a file that DuckDB reads.
type scanned struct {
	relation string
	// values is the select list of the table's columns.
	values string
	// problems has the branches of a CASE over those and the relation, unless every value is known to fit.
	problems string
	envelope envelope
}

// envelope has SQL for what a row's message says of it.
type envelope struct{ place, position, stored, headers string }

// envelopeColumns holds that for each row of a scanner.
type envelopeColumns struct{ index, place, position, stored, headers columnfile.Column }

// store writes the scanner's rows to a file of the step. mixed says that others will be put between them.
func (d *Decoder) store(step *operator.Step, messages []Message, mixed bool) (s scanned, err error) {
	var stored []*columnfile.Column
	convert, values := converter{epochUnit: d.epochUnit}, map[string]string{}
	for _, c := range d.scanner.columns {
		content, value := c.settle()
		if value == "" {
			value = convert.value(content.Name, c.Type)
			s.problems += whenMisfit(content.Name, c.Column, d.epochUnit)
		}
		stored, values[c.Name] = append(stored, content), value
	}
	s.values = selectList(d.table.Schema, values)

	add := func(c *columnfile.Column, name string, kind columnfile.Kind, addValue func(message int)) string {
		c.Name, c.Kind, stored = name, kind, append(stored, c)
		c.Cut(columnfile.Extent{})
		for _, message := range d.scanner.messages {
			addValue(message)
		}
		return name
	}
	c := &d.envelopes
	s.envelope.position = add(&c.position, positionColumn, columnfile.Integer, func(i int) {
		if messages[i].Position == 0 {
			c.position.AddNull()
		} else {
			c.position.AddNumber(messages[i].Position)
		}
	})
	if mixed || s.problems != "" {
		add(&c.index, indexColumn, columnfile.Integer, func(i int) { c.index.AddNumber(int64(i)) })
	}
	s.envelope.place = operator.Literal(string(d.spool.safePlace(messages[0].Place)))
	if slices.ContainsFunc(messages, func(m Message) bool { return m.Place != messages[0].Place }) {
		s.envelope.place = add(&c.place, placeColumn, columnfile.Text, func(i int) { c.place.AddText(d.spool.safePlace(messages[i].Place)) })
	}
	if d.spool.times {
		s.envelope.stored = add(&c.stored, storedColumn, columnfile.Integer, func(i int) { c.stored.AddNumber(messages[i].Time.UnixMicro()) })
	}
	if d.spool.headers {
		s.envelope.headers = add(&c.headers, headersColumn, columnfile.Text, func(i int) { c.headers.AddText(headersAsJSON(messages[i].Headers)) })
	}

	size := 0
	for _, column := range stored {
		size += column.Size()
	}
	path := step.TempFile(int64(size))
	s.relation = fmt.Sprintf("read_parquet(%s, hive_partitioning = false)", operator.Varying(path))
	return s, columnfile.Write(path, stored)
}

// selectList names the values of a schema's columns. Those without one are NULL.
func selectList(schema operator.Schema, values map[string]string) string {
	return schema.Join(func(c operator.Column) string {
		return cmp.Or(values[c.Name], "null::"+string(c.Type)) + " as " + operator.Ident(c.Name)
	})
}
