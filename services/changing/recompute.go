package changing

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Recompute runs any SQL again over the partitions that a step has touched, and sends the difference from what it gave before.
// Without a key that is over all rows.
type Recompute struct {
	SQL    string  `json:"sql"`
	Inputs []Table `json:"inputs"`
	// Key is the columns of the output that have a row's partition.
	Key []string `json:"key,omitempty"`
}

// Table is how SQL reads one input: the rows of each partition come in their order of arrival.
type Table struct {
	Relation string   `json:"relation"`
	Columns  []string `json:"columns"`
	// Key and Ties are among the Columns. A row that replaces one with the same Ties takes its place in the order.
	Key  []string `json:"key,omitempty"`
	Ties []string `json:"ties,omitempty"`
	// Order, if it is set, comes before the order of arrival. Its columns need not be among the others.
	Order []Sort `json:"order,omitempty"`
	// Numbered lets the SQL read the order as the RowColumn.
	Numbered bool `json:"numbered,omitempty"`
}

// define spells the table for a WITH clause, over a relation of its stored columns.
func (t Table) define(stored operator.Schema, relation string) string {
	list, order := stored[:len(t.Columns)].List(), ""
	if t.Numbered {
		list += ", " + operator.RowColumn
	}
	for _, term := range t.Order {
		order += operator.Ident(term.Column) + term.SQL() + ", "
	}
	if order != "" {
		order = " order by " + order + operator.RowColumn
	}
	return fmt.Sprintf("%s as not materialized (select %s from %s%s)", operator.Ident(t.Relation), list, relation, order)
}

// Operator implements [Settings].
func (Recompute) Operator() string { return operator.HiddenPrefix + "recompute" }

// recomputer has an index for each input, whose rows begin with their number of arrival, and one for the output.
type recomputer struct {
	Recompute
	inputs     []input
	keys, ties []*columns
	output     operator.Schema
	outputKey  *columns
}

func (r Recompute) start(_ *operator.Env, node *operator.Node) stepper {
	o := &recomputer{Recompute: r, output: node.Output.Schema, outputKey: pick(node.Output.Schema, r.Key)}
	for i, table := range r.Inputs {
		in := inputOf(node, i, table.Columns, sortColumns(table.Order))
		o.inputs, o.keys, o.ties = append(o.inputs, in), append(o.keys, pick(in.schema, table.Key)), append(o.ties, pick(in.schema, table.Ties))
	}
	return o
}

const numberBytes = 8

// insert is a row that a step has stored.
type insert struct {
	input      int
	key        []byte
	numbered   []byte
	provenance []byte
}

func (*recomputer) rows(s *step, input int) zset.Index { return s.Index(fmt.Sprint("input ", input)) }

// weigh stores some rows, or with -1 takes them out again.
func (o *recomputer) weigh(s *step, inserts []insert, weight int64) {
	for _, row := range inserts {
		o.rows(s, row.input).Add(row.key, row.numbered, weight)
		s.Held += weight
	}
}

func (o *recomputer) step(ctx context.Context, s *step) error {
	var touched zset.Keys
	if !s.Begun && len(o.Key) == 0 { // SQL may give rows for none
		touched.Number(nil)
	}
	var inserts []insert
	for i, in := range o.inputs {
		g, err := in.groups(ctx, s, o.keys[i])
		if err != nil {
			return err
		}
		for _, key := range g.keys {
			touched.Number(key)
		}
		vacated, err := o.remove(s, i, g)
		if err != nil {
			return err
		}
		inserts = o.number(s, inserts, i, g, vacated)
	}
	if len(touched.List) == 0 {
		return nil
	}
	o.weigh(s, inserts, 1)
	return batch.BisectOn(batch.IsDataError, 0, len(touched.List), func(first, end int) error {
		results, err := o.evaluate(ctx, s, touched.List[first:end])
		if err != nil {
			return err
		}
		return o.replace(s, touched.List[first:end], results)
	}, func(key int, why error) error {
		own := slices.DeleteFunc(slices.Clone(inserts), func(row insert) bool { return string(row.key) != string(touched.List[key]) })
		return o.sift(ctx, s, touched.List[key:key+1], own, why)
	})
}

// tie is what a row must share with a deleted one to take its place.
func (o *recomputer) tie(input int, key, row []byte) string {
	values, _ := o.inputs[input].split(row)
	return string(o.ties[input].appendKey(slices.Clip(key), values))
}

// remove deletes the oldest copies of rows. It gives their numbers by their ties, if the input has any.
// A row that is not there was rejected when it was inserted.
func (o *recomputer) remove(s *step, input int, g *groups) (vacated map[string][]int64, _ error) {
	wanted, left := map[string]int64{}, make([]int64, len(g.keys))
	for i, change := range g.changes {
		if change.Weight < 0 {
			wanted[zset.Text(change.Row)] = -change.Weight
			left[g.keyOf[i]] -= change.Weight
		}
	}
	if len(wanted) == 0 {
		return nil, nil
	}
	index, numbers := o.rows(s, input), map[string][]int64{}
	err := index.Seek(g.keys, nil, func(key int, numbered []byte, _ int64) bool {
		if row := numbered[numberBytes:]; wanted[string(row)] > 0 {
			wanted[string(row)]--
			left[key]--
			s.Held--
			index.Add(g.keys[key], numbered, -1)
			numbers[string(row)] = append(numbers[string(row)], int64(binary.BigEndian.Uint64(numbered)))
		}
		return left[key] > 0
	})
	vacated = map[string][]int64{}
	for i, change := range g.changes { // updates bring their new rows in the order of their old ones
		if change.Weight < 0 && len(o.Inputs[input].Ties) > 0 {
			tie := o.tie(input, g.keys[g.keyOf[i]], change.Row)
			vacated[tie] = append(vacated[tie], numbers[string(change.Row)]...)
		}
	}
	return vacated, err
}

// number appends each copy of the rows that an input inserts, with its number.
func (o *recomputer) number(s *step, inserts []insert, input int, g *groups, vacated map[string][]int64) []insert {
	for i, change := range g.changes {
		key := g.keys[g.keyOf[i]]
		for range change.Weight {
			number := s.next()
			if len(vacated) > 0 {
				if tie := o.tie(input, key, change.Row); len(vacated[tie]) > 0 {
					number, vacated[tie] = vacated[tie][0], vacated[tie][1:]
				}
			}
			numbered := append(binary.BigEndian.AppendUint64(make([]byte, 0, numberBytes+len(change.Row)), uint64(number)), change.Row...)
			inserts = append(inserts, insert{input, key, numbered, change.Provenance})
		}
	}
	return inserts
}

// evaluate runs the SQL over the stored rows of some partitions.
func (o *recomputer) evaluate(ctx context.Context, s *step, keys [][]byte) (*zset.Set, error) {
	tables := make([]string, len(o.inputs))
	for i, in := range o.inputs {
		rows := s.Collect(ctx, in.schema)
		err := o.rows(s, i).Seek(keys, nil, func(_ int, numbered []byte, _ int64) bool {
			rows.Add(numbered[numberBytes:])
			return true
		})
		if err != nil {
			return nil, err
		}
		relation, err := rows.Relation()
		if err != nil {
			return nil, err
		}
		tables[i] = o.Inputs[i].define(in.schema, relation)
	}
	results := &zset.Set{}
	var row []byte
	return results, s.Read(ctx, "with "+strings.Join(tables, ", ")+" from ("+o.SQL+"\n)", o.output, func(values [][]byte) error {
		row = row[:0]
		for _, value := range values {
			row = append(row, value...)
		}
		results.Add(zset.Change{Row: row, Weight: 1})
		return nil
	})
}

// replace makes some rows the output of their partitions.
func (o *recomputer) replace(s *step, keys [][]byte, results *zset.Set) error {
	index := s.Index("output")
	err := index.Seek(keys, nil, func(_ int, row []byte, weight int64) bool {
		results.Add(zset.Change{Row: row, Weight: -weight})
		return true
	})
	whole := pick(o.output, o.output.Names())
	var key []byte
	for _, change := range results.Changes() {
		values, _ := whole.split(change.Row)
		key = o.outputKey.appendKey(key[:0], values)
		index.Add(key, change.Row, change.Weight)
		s.Held += change.Weight
		s.emit(change)
	}
	return err
}

// sift deals with a partition on which the SQL fails. It rejects the step's rows that are to blame, which leaves the others
// their results. If the SQL fails without them too, the partition has no rows until it changes.
func (o *recomputer) sift(ctx context.Context, s *step, key [][]byte, inserts []insert, why error) error {
	o.weigh(s, inserts, -1)
	results, err := o.evaluate(ctx, s, key)
	if batch.IsDataError(err) {
		o.weigh(s, inserts, 1)
		if err := o.rejectPartition(ctx, s, key[0], why); err != nil {
			return err
		}
		return o.replace(s, key, &zset.Set{})
	}
	if err == nil && len(inserts) > 0 {
		err = batch.BisectOn(batch.IsDataError, 0, len(inserts), func(first, end int) error {
			o.weigh(s, inserts[first:end], 1)
			with, err := o.evaluate(ctx, s, key)
			if err != nil {
				o.weigh(s, inserts[first:end], -1)
				return err
			}
			results = with
			return nil
		}, func(i int, why error) error {
			row := zset.Change{Row: inserts[i].numbered[numberBytes:], Provenance: inserts[i].provenance, Weight: 1}
			return s.RejectChanges(ctx, o.inputs[inserts[i].input].schema, []zset.Change{row}, operator.FailedSQL, func(int) error { return why })
		})
	}
	if err != nil {
		return err
	}
	return o.replace(s, key, results)
}

func (o *recomputer) rejectPartition(ctx context.Context, s *step, key []byte, why error) error {
	row := zset.Change{Row: append(slices.Clip(key), 0), Weight: 1}
	return s.RejectChanges(ctx, append(slices.Clip(o.outputKey.schema), bigInts(groupColumn)...), []zset.Change{row}, operator.FailedSQL, func(int) error { return why })
}
