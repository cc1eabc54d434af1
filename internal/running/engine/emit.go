package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// step is one node's part of a step. It implements [operator.Effects].
type step struct {
	*operator.Step
	node   *instance
	inputs []*port
	out    port
	// exported is the output as files, for readers outside.
	exported []*segment.File

	// isRetry says that the rows are rejects once more. No mend of their source could get a flow past one that fails.
	isRetry bool

	rejects      []Reject
	rejectedRows int64
	failed       map[int64]bool
	// changed says that there is something to store that the output does not show.
	changed bool
	// handled is the bytes of the temporary files and held rows that the step has touched.
	handled int64
	// gathered counts the rows that state by key has given, so that each has a RowColumn of its own.
	gathered int64
	// emitted has the rows of EmitChange, and writings the state that is read and written as bytes.
	emitted  *rowCollector
	writings map[string]*writing
	// failure is that of a call which could not return it. It ends the step.
	failure error
}

const unknownSize = math.MaxInt64

// input gives the node a table of its own where it needs one.
func (s *step) input(ctx context.Context, p *port, i int) (*port, error) {
	n, e := s.node, s.node.engine
	shared := p.table != "" && (p.borrowed || e.readers[n.From[i]] > 1)
	if needed := n.spec.EditsInPlace && p.table == "" || shared && (n.spec.EditsInPlace || n.Inputs[i].Copied); !needed {
		return p, nil
	}
	rows, err := p.relation(e, batch.Columns(n.Inputs[i]))
	if err != nil {
		return nil, err
	}
	own := &port{Progress: p.Progress, count: p.count, table: e.tempTable()}
	_, err = s.DB.Exec(ctx, "create table "+own.table+" as from "+rows)
	return own, err
}

func (s *step) TempFile(size int64) string {
	s.handled += min(size, math.MaxInt32)
	return s.node.engine.TempFile(size)
}

func (s *step) TempTable() string { return s.node.engine.tempTable() }

// size guesses how large a file written in this step will be.
func (s *step) size() int64 {
	if len(s.inputs) == 0 && s.handled == 0 {
		return unknownSize
	}
	total := s.handled
	for _, p := range s.inputs {
		total += p.size()
	}
	return total
}

func (s *step) Emit(ctx context.Context, query string) (int64, error) {
	count, err := s.write(ctx, s.complete(query))
	if err != nil || count == 0 {
		return 0, err
	}
	if len(s.Out.Datasets) == 0 {
		s.Out.Datasets = []operator.Dataset{s.implicitDataset()}
	}
	s.out.count += count
	return count, nil
}

func (s *step) EmitView(ctx context.Context, rows string, count int64) error {
	if s.out.count > 0 {
		_, err := s.Emit(ctx, "from "+rows)
		return err
	}
	s.out = port{view: rows, count: count}
	return nil
}

// implicitDataset is where rows go that name no dataset. An operator's join the one it last passed
// on, since the next number is its input's to give.
func (s *step) implicitDataset() operator.Dataset {
	switch {
	case len(s.Out.Datasets) > 0:
		return s.Out.Datasets[len(s.Out.Datasets)-1]
	case len(s.inputs) > 0:
		return operator.Dataset{Number: s.Out.LastDataset}
	}
	return operator.Dataset{Number: s.Out.LastDataset + 1}
}

// complete gives a query exactly the columns of the output, hidden ones included. A name binds to
// the query's column if it has one, and otherwise to the default that is given that name here.
func (s *step) complete(query string) projection {
	dataset := s.implicitDataset()
	datasetOfRow := "coalesce(" + operator.DatasetColumn + ", %[1]s)"
	if len(s.Out.Datasets) == 0 {
		datasetOfRow = "%[1]s"
	}
	markOfRow := "coalesce(" + operator.MarkColumn + ", %[2]s)"
	if s.node.Output.Marks == "" {
		markOfRow = "0"
	}
	hiddenValues := fmt.Sprintf("null as __tm_dataset, null as __tm_mark, null as __tm_origin, null as __tm_time, "+
		datasetOfRow+"::bigint as __tm_dataset_out, "+markOfRow+"::bigint as __tm_mark_out, "+
		"__tm_origin::%[3]s as __tm_origin_out, __tm_time::timestamptz as __tm_time_out",
		operator.Varying(dataset.Number), operator.Varying(dataset.Mark), operator.OriginType)
	schema := batch.Columns(s.node.Output)
	return projection{"select " + schema.List() + ", " + hiddenValues + " from (" + query + "\n)", withHidden(schema), func(c operator.Column) string {
		if slices.Contains(batch.Stored, c) {
			return c.Name + "_out"
		}
		return operator.Ident(c.Name) + "::" + string(c.Type)
	}}
}

// write adds rows to the output. Few stay in memory. Many go straight into a file if they are only read outside, and otherwise into a table.
func (s *step) write(ctx context.Context, rows projection) (count int64, err error) {
	n, e := s.node, s.node.engine
	isLarge, onlyExported := s.out.size() > mostInMemory, e.readers[n.ID] == 0 && e.Exported[n.ID]
	if s.out.table != "" || s.out.view != "" && s.out.count > 0 || isLarge && (!onlyExported || allInMemory(s.out.files)) {
		return s.writeTable(ctx, rows)
	}
	var file *segment.File
	// Rows that come in pieces, because memory is short, must not meet again in one file.
	if onlyExported && (s.out.count == 0 || !allInMemory(s.out.files)) {
		if file, err = s.store(ctx, "emit", rows, e.inlineLimit); file == nil {
			return 0, err
		}
		e.discard(file)
	} else {
		var note func(int64)
		if file, rows, note, err = s.pack(ctx, "emit", rows, mostInMemory); err != nil {
			return 0, err
		}
		if file == nil {
			if count, err = s.writeTable(ctx, rows); err == nil {
				note(count)
			}
			return count, err
		}
	}
	if file.Rows > 0 {
		s.out = port{files: append(slices.Clip(s.out.files), file), count: s.out.count}
	}
	return file.Rows, nil
}

func (s *step) writeTable(ctx context.Context, rows projection) (int64, error) {
	e, query := s.node.engine, rows.sql()
	if s.out.table != "" && !s.out.borrowed {
		return s.DB.Exec(ctx, "insert into "+s.out.table+" "+numbered(query, s.out.count))
	}
	if s.out.count > 0 {
		earlier, err := s.out.relation(e, batch.Columns(s.node.Output))
		if err != nil {
			return 0, err
		}
		query = "select * exclude (" + operator.RowColumn + ") from " + earlier + " union all " + query
	}
	table := e.tempTable()
	total, err := s.DB.Exec(ctx, "create table "+table+" as "+numbered(query, 0))
	if err != nil {
		return 0, err
	}
	s.out = port{table: table, count: s.out.count}
	return total - s.out.count, nil
}

func (s *step) Pass(ctx context.Context) error {
	n, in, order := s.node, s.inputs[0], ""
	if n.spec.EditsInPlace {
		order = " order by " + operator.RowColumn // an update may move a row
	}
	switch {
	case in.count == 0:
		return nil
	case s.out.count > 0 || n.spec.EditsInPlace || !slices.Equal(batch.Columns(n.Inputs[0]), batch.Columns(n.Output)) || n.Inputs[0].Marks != n.Output.Marks:
		_, err := s.Emit(ctx, "from "+s.In[0].Rows+order)
		return err
	}
	s.out = port{table: in.table, view: in.view, files: in.files, read: in.read, count: in.count, borrowed: true}
	return nil
}

// finish completes the output port once the operator has returned.
func (s *step) finish(ctx context.Context) (*port, error) {
	if err := cmp.Or(s.failure, s.flushState(), s.emitChanges(ctx), s.countMarks(ctx)); err != nil {
		return nil, err
	}
	s.failMarks()
	if n := len(s.Out.Datasets); n > 0 {
		s.Out.LastDataset = s.Out.Datasets[n-1].Number
	}
	s.out.Progress = s.Out
	if err := errors.Join(s.compact(ctx), s.compactKeyed()); err != nil {
		return nil, err
	}
	return &s.out, s.export(ctx)
}

func (s *step) countMarks(ctx context.Context) error {
	marks := s.Out.Marks
	if len(marks) == 0 || s.node.Verb == operator.Save || s.out.borrowed && len(marks) == len(s.In[0].Marks) {
		return nil
	}
	counts := map[int64]int64{marks[0].Number: s.out.count}
	if len(marks) > 1 && s.out.count > 0 {
		clear(counts)
		rows, err := s.out.relation(s.node.engine, batch.Columns(s.node.Output))
		if err != nil {
			return err
		}
		var mark, count int64
		query := "select " + operator.MarkColumn + ", count(*) from " + rows + " group by 1"
		if err := s.Each(ctx, query, []any{&mark, &count}, func() error { counts[mark] = count; return nil }); err != nil {
			return err
		}
	}
	for i := range marks {
		marks[i].Rows = counts[marks[i].Number]
	}
	return nil
}

// export gives the output to the readers outside: Parquet files as they are, and rows in memory inside the commit as far as they fit.
func (s *step) export(ctx context.Context) error {
	n, e := s.node, s.node.engine
	if !e.Exported[n.ID] || s.out.count == 0 {
		return nil
	}
	if len(s.out.files) == 0 {
		return s.exportRows(ctx, &s.out, e.inlineLimit)
	}
	room := e.inlineLimit
	for files := s.out.files; len(files) > 0; {
		if file := files[0]; !file.InMemory() {
			s.exported, files = append(s.exported, &segment.File{Path: file.Path, Rows: file.Rows, Bytes: file.Bytes}), files[1:]
			continue
		}
		alike := countAlike(files)
		if piece := joined(files[:alike]); int(piece.Bytes) <= room {
			s.exported, room = append(s.exported, piece), room-int(piece.Bytes)
		} else if err := s.exportRows(ctx, &port{files: []*segment.File{piece}, count: piece.Rows}, 0); err != nil {
			return err
		}
		files = files[alike:]
	}
	return nil
}

// exportRows adds a port's rows to what is exported, in memory up to limit bytes.
func (s *step) exportRows(ctx context.Context, p *port, limit int) error {
	e, schema := s.node.engine, batch.Columns(s.node.Output)
	rows, err := p.relation(e, schema)
	if err != nil {
		return err
	}
	s.handled += p.size()
	file, err := s.store(ctx, "export", unchanged(rows, withHidden(schema)), limit)
	if file != nil {
		e.discard(file)
		s.exported = append(s.exported, file)
	}
	return err
}

func allInMemory(files []*segment.File) bool {
	return !slices.ContainsFunc(files, func(f *segment.File) bool { return !f.InMemory() })
}

// Pack makes a delivery of a batch whose Rows is a query, as a node upstream would have.
func (e *Engine) Pack(ctx context.Context, table operator.Table, batch operator.Batch) (Delivery, error) {
	const id = "packed"
	packer := &Engine{Config: e.Config, session: e.session, shapes: e.shapes, inlineLimit: segment.LargestInline}
	packer.Exported = map[string]bool{id: true}
	s := &step{
		Step: &operator.Step{DB: e.Env.DB, Out: batch.Progress},
		node: &instance{Node: &plan.Node{ID: id, Node: operator.Node{Output: table}}, engine: packer, state: &NodeState{}, wasLarge: map[occasion]bool{}},
	}
	s.Out.Marks, s.handled = slices.Clone(s.Out.Marks), 1 // a size that is known lets few rows stay in memory
	if batch.Rows != "" {
		if _, err := s.Emit(ctx, batch.Rows); err != nil {
			return Delivery{}, err
		}
	}
	out, err := s.finish(ctx)
	if err != nil {
		return Delivery{}, err
	}
	return Delivery{Files: s.exported, Progress: out.Progress}, nil
}
