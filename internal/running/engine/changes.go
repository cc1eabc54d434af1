package engine

import (
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

var _ zset.Effects = (*step)(nil)

// mostEmitted is mostInMemory for an operator's packed output, which the next is likely to take as it is.
const mostEmitted = 32 << 20

// largeBuffer is the size from which one is worth using again.
const largeBuffer = 1 << 20

var noProvenance = make([]byte, len(zset.ProvenanceColumns))

func (s *step) ReadInput(ctx context.Context, input int, visit func(values [][]byte, provenance []byte, weight int64) error) error {
	p, table := s.inputs[input], s.node.Inputs[input]
	own, columns := len(table.Schema), withHidden(batch.Columns(table))
	each := func(values [][]byte) error {
		weight := int64(1)
		if table.Changing {
			weight, _ = packed.ReadWhole(values[own])
		}
		return visit(values[:own], span(values[len(values)-len(zset.ProvenanceColumns):]), weight)
	}
	if p.count == 0 {
		return nil
	}
	if !p.isPacked() {
		return s.Read(ctx, "from "+s.In[input].Rows, columns, each)
	}
	// Rows from another service were checked when they were lent to SQL.
	shape, err := s.node.engine.shape(columns)
	var values [][]byte
	for _, file := range p.files {
		for data := file.Data; len(data) > 0 && err == nil; {
			values, data = shape.Split(values[:0], data)
			err = each(values)
		}
	}
	return err
}

func (s *step) Changes(ctx context.Context, input int, places []int) ([]zset.Change, error) {
	p := s.inputs[input]
	// Neighbouring columns of rows in memory need no copy.
	inPlace := p.isPacked() && len(places) > 0
	for i, place := range places {
		inPlace = inPlace && place == places[0]+i
	}
	changes := make([]zset.Change, 0, p.count)
	var arena zset.Arena
	var row []byte
	err := s.ReadInput(ctx, input, func(values [][]byte, provenance []byte, weight int64) error {
		if inPlace {
			changes = append(changes, zset.Change{Row: span(values[places[0] : places[0]+len(places)]), Provenance: provenance, Weight: weight})
			return nil
		}
		row = row[:0]
		for _, place := range places {
			row = append(row, values[place]...)
		}
		changes = append(changes, zset.Change{Row: arena.Copy(row), Provenance: arena.Copy(provenance), Weight: weight})
		return nil
	})
	return zset.Consolidate(changes), err
}

// span is values that follow one another in one row, as one slice.
func span(values [][]byte) []byte {
	size := 0
	for _, value := range values {
		size += len(value)
	}
	return values[0][:size:size]
}

func (s *step) Read(ctx context.Context, query string, columns operator.Schema, visit func(values [][]byte) error) error {
	var row []byte
	ends, values := make([]int, len(columns)+1), make([][]byte, len(columns))
	return s.node.engine.query(ctx, fitted(query, columns, columns), func(chunk packed.Chunk) error {
		for i := range chunk.Count {
			row = row[:0]
			for column := range columns {
				row = chunk.Append(row, i, column, column+1)
				ends[column+1] = len(row)
			}
			for column := range columns {
				values[column] = row[ends[column]:ends[column+1]]
			}
			if err := visit(values); err != nil {
				return err
			}
		}
		return nil
	})
}

// rowCollector is a collector as [zset.Collector].
type rowCollector struct {
	collector
	ctx context.Context
	err error
}

func (s *step) Collect(ctx context.Context, columns operator.Schema) zset.Collector {
	return &rowCollector{collector: collector{engine: s.node.engine, columns: columns}, ctx: ctx}
}

func (c *rowCollector) Add(row ...[]byte) {
	if c.err != nil {
		return
	}
	c.data = c.room()
	for _, piece := range row {
		c.data = append(c.data, piece...)
	}
	c.err = c.added(c.ctx)
}

func (c *rowCollector) Relation() (string, error) {
	if c.err != nil {
		return "", c.err
	}
	return c.relation(c.ctx)
}

func (s *step) EmitChange(ctx context.Context, change zset.Change) {
	output := s.node.Output
	if s.emitted == nil {
		s.emitted = &rowCollector{collector: collector{engine: s.node.engine, columns: withHidden(batch.Columns(output)), most: mostEmitted}, ctx: ctx}
		if s.size() > segment.LargestInline {
			s.emitted.data = s.node.engine.spares.take()
		}
	}
	if len(s.Out.Datasets) == 0 {
		s.NewDataset(0)
	}
	var buffer [32]byte
	hidden, copies := buffer[:0], change.Weight
	if output.Changing {
		hidden, copies = packed.AppendWhole(hidden, change.Weight), 1
	}
	hidden = packed.AppendWhole(packed.AppendWhole(hidden, s.Out.Datasets[len(s.Out.Datasets)-1].Number), 0)
	for range copies {
		s.emitted.Add(change.Row, hidden, provenanceOf(change))
	}
}

func (s *step) PassPacked() bool {
	in := s.inputs[0]
	if in.isPacked() {
		s.out, s.Out.Datasets = port{files: in.files, count: in.count, isOwn: in.isOwn}, in.Datasets
	}
	return in.isPacked()
}

// emitChanges adds the rows that EmitChange was given to the output.
func (s *step) emitChanges(ctx context.Context) error {
	c := s.emitted
	switch {
	case c == nil:
		return nil
	case c.err == nil && c.table == "" && s.out.count == 0:
		if cap(c.data) > largeBuffer {
			s.node.engine.spares.keep(c.data)
			if len(c.data) <= segment.LargestInline { // such rows may travel in a commit, and outlast the step
				c.data = slices.Clone(c.data)
			}
		}
		s.out = port{files: []*segment.File{inMemory(c.data, c.count)}, count: c.count, isOwn: true}
		return nil
	}
	rows, err := c.Relation()
	if err == nil && s.out.count == 0 {
		s.out = port{table: rows, count: c.count}
	} else if err == nil {
		_, err = s.Emit(ctx, "from "+rows)
	}
	return err
}

func (s *step) RejectChanges(ctx context.Context, columns operator.Schema, changes []zset.Change, reason operator.Reason, why func(change int) error) error {
	rows := s.Collect(ctx, slices.Concat(columns, zset.ProvenanceColumns))
	var refusals []operator.Refusal
	for i, change := range changes {
		for range change.Weight {
			rows.Add(change.Row, provenanceOf(change))
			refusals = append(refusals, operator.Refusal{Number: int64(len(refusals)), Reason: reason, Err: why(i)})
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	relation, err := rows.Relation()
	if err != nil {
		return err
	}
	return s.RejectEach(ctx, relation, refusals)
}

func provenanceOf(change zset.Change) []byte {
	if change.Provenance == nil {
		return noProvenance
	}
	return change.Provenance
}
