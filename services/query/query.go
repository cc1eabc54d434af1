// Package query runs SQL inside a flow: row by row, once for each mark, or once at the end of input.
// The planner hands it finished DuckDB SQL.
package query

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// The operators that the planner makes of selects. A script cannot name them.
const (
	// Select runs SQL over the tables of a flow.
	Select = operator.HiddenPrefix + "select"
	// Bounded is a source: the rows of a bounded query, as one dataset.
	Bounded = operator.HiddenPrefix + "query"
)

// Mode says how often a select runs.
type Mode string

// The modes.
const (
	// RowByRow SQL passes on the hidden columns of its streams, and may read MarksTable.
	RowByRow Mode = "row by row"
	// EachMark SQL sees the rows of one mark, and may read CurrentTable.
	EachMark Mode = "once for each mark"
	AtEnd    Mode = "once, at the end of input"
)

// Settings is a select's [operator.Node.Settings].
type Settings struct {
	Mode   Mode    `json:"mode,omitempty"`
	SQL    string  `json:"sql"`
	Inputs []Input `json:"inputs,omitempty"`
	// Reorders says that RowByRow SQL may give its rows out of order.
	Reorders bool     `json:"reorders,omitempty"`
	Lookups  []Lookup `json:"lookups,omitempty"`
	// Remembers says that RowByRow SQL reads one changing table, and may give other rows when it runs again.
	Remembers bool `json:"remembers,omitempty"`
	// Picks is set if RowByRow SQL only passes columns of one changing table on, to their places in that.
	Picks []int `json:"picks,omitempty"`
	// KeyFrom is set for RowByRow SQL that gives keyed sinks the new rows of a running aggregate, with the weight 1.
	// It has, for each column of the key, the input's column that it is.
	KeyFrom map[string]string `json:"keyFrom,omitzero"`
	// Together says that EachMark SQL means the same inside a lateral join, so that one query can serve
	// many marks. Order is then the terms that sort one mark's result.
	Together bool     `json:"together,omitempty"`
	Order    []string `json:"order,omitempty"`
}

// Input is how SQL reads one input.
type Input struct {
	// Relation is its unquoted name in the SQL.
	Relation string `json:"relation"`
	// Whole makes it a lookup table: the others wait until it has ended.
	Whole bool `json:"whole,omitempty"`
	// Numbered, if set, is a second name, under which EachMark SQL reads the rows with their RowColumn.
	Numbered string `json:"numbered,omitempty"`
}

// Specs declares the operators.
func Specs() []*operator.Spec {
	return []*operator.Spec{
		{Verb: operator.Run, Name: Select, Operator: newSelection},
		{Verb: operator.Load, Name: Bounded, Source: newBounded},
		addVariable, triggerTable,
	}
}

type bounded struct{ sql string }

func newBounded(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Source, error) {
	var settings Settings
	err := node.GetSettings(&settings)
	return bounded{settings.SQL}, err
}

// Ready is never needed: the first Read ends the input.
func (bounded) Ready() <-chan struct{} { return nil }

func (b bounded) Read(ctx context.Context, s *operator.Step) error {
	s.NewDataset(0)
	s.Out.End = true
	_, err := s.Emit(ctx, b.sql)
	return err
}

type selection struct {
	Settings
	node  *operator.Node
	state struct {
		Backlogs []batch.Backlog `msgpack:"backlogs"`
		// Finished is, for each input, the key of the last mark that has come.
		Finished []int64 `msgpack:"finished"`
		// Pending is, for each input, the earliest mark whose rows it has yet to deliver in a merged one, or 0.
		Pending map[int]int64 `msgpack:"pending,omitempty"`
		// Made counts the marks of a select that numbers its own, or the inserts of one that remembers. Held is the rows that it remembers.
		Made int64 `msgpack:"made,omitempty"`
		Held int64 `msgpack:"held,omitempty"`
	}
}

func newSelection(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
	o := &selection{node: node}
	return o, node.GetSettings(&o.Settings)
}

func (o *selection) State() any { return &o.state }

func (o *selection) Step(ctx context.Context, s *operator.Step) error {
	if len(o.state.Backlogs) != len(s.In) {
		o.state.Backlogs, o.state.Finished = make([]batch.Backlog, len(s.In)), make([]int64, len(s.In))
	}
	ready := true
	for i, in := range s.In {
		if !in.End && (o.Inputs[i].Whole || o.Mode == AtEnd) {
			ready, s.Report.Waiting = false, "the end of "+o.node.Inputs[i].Name
		}
	}
	batches, err := o.take(ctx, s, ready)
	s.Out.Datasets, s.Out.Marks = nil, nil
	if err != nil || !ready {
		return err
	}
	switch {
	case o.Picks != nil:
		return o.pick(ctx, s)
	case o.Remembers:
		err := o.remembering(ctx, s)
		s.Report.HeldRows = o.state.Held
		return err
	case o.Mode == RowByRow:
		return o.rowByRow(ctx, s, batches, func(query string) error {
			_, err := s.Emit(ctx, query)
			return err
		})
	case o.Mode == EachMark:
		return o.eachMark(ctx, s, batches)
	}
	s.NewDataset(0)
	_, err = s.Emit(ctx, o.with(o.SQL, func(i int) string { return "select " + o.node.Inputs[i].Schema.List() + " from " + batches[i].Rows }))
	if batch.IsDataError(err) {
		return operator.Fatal(err) // no one row is to blame
	}
	return err
}

// take gives what each input may contribute now, and holds the rest.
func (o *selection) take(ctx context.Context, s *operator.Step, ready bool) ([]operator.Batch, error) {
	batches, limits := make([]operator.Batch, len(s.In)), o.limits(s, ready)
	for i, in := range s.In {
		buffer := fmt.Sprint("input ", i)
		var err error
		if !o.Inputs[i].Whole {
			batches[i], err = o.state.Backlogs[i].Take(ctx, s, buffer, in, limits[i])
			if batches[i].EventTime.Before(s.Out.EventTime) && !batches[i].End {
				s.Out.EventTime = batches[i].EventTime
			}
		} else {
			if in.Count > 0 {
				err = s.Hold(ctx, buffer, "0", "from "+in.Rows)
			}
			batches[i].Rows = operator.Concat(s.Held(buffer, operator.All), "(from "+in.Rows+" where false)")
		}
		if err != nil {
			return nil, err
		}
	}
	return batches, nil
}

// with puts the inputs in front of SQL, each as the query that read gives for it, and further definitions.
func (o *selection) with(sql string, read func(input int) string, more ...string) string {
	for i, input := range o.Inputs {
		more = append(more, operator.Ident(input.Relation)+" as not materialized ("+read(i)+")")
	}
	return "with " + strings.Join(more, ", ") + " from (" + sql + "\n)"
}

func (o *selection) rowByRow(ctx context.Context, s *operator.Step, batches []operator.Batch, emit func(query string) error) error {
	var streams []int
	var count int64
	for i, input := range o.Inputs {
		if !input.Whole {
			streams, count = append(streams, i), count+batches[i].Count
		}
	}
	united := len(streams) > 1
	if top := batches[streams[0]]; !united {
		s.Out.Datasets, s.Out.Marks = top.Datasets, top.Marks
	} else if count > 0 {
		s.NewDataset(0)
	}
	if count == 0 {
		return nil
	}
	var lookups []string
	if count <= mostLookedUp {
		var err error
		if lookups, err = o.narrow(ctx, s, batches); err != nil {
			return err
		}
	}
	if united {
		if err := emit(o.rowQuery(s, batches, lookups, united, func(i int) string { return "from " + batches[i].Rows })); !batch.Divisible(err) {
			return err
		}
	}
	for _, i := range streams {
		// Each stream is read in turn, with the others empty.
		work := operator.Work{Run: emit, Query: func(rows string) string {
			return o.rowQuery(s, batches, lookups, united, func(stream int) string {
				if stream == i {
					return "from " + rows
				}
				return "from " + batches[stream].Rows + " where false"
			})
		}}
		left, err := batches[i].Rows, error(nil)
		if len(s.Out.Marks) > 0 {
			err = batch.SiftMarks(ctx, s, left, work)
		} else {
			left, err = s.Sift(ctx, left, work)
		}
		if err == nil && left != batches[i].Rows && o.KeyFrom != nil && o.node.Output.Changing {
			err = o.deleteFailed(ctx, s, batches[i].Rows, left)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withInputs puts what RowByRow SQL reads in front of it: some definitions, the marks, and the rows that read gives for each stream.
func (o *selection) withInputs(s *operator.Step, sql string, batches []operator.Batch, read func(stream int) string, definitions []string) string {
	definitions = slices.Clip(definitions)
	if strings.Contains(sql, MarksTable) {
		definitions = append(definitions, MarksTable+" as "+marksRelation(s.Out.Marks, o.node.Output.Variables))
	}
	return o.with(sql, func(i int) string {
		if o.Inputs[i].Whole {
			return "select " + o.node.Inputs[i].Schema.List() + " from " + batches[i].Rows
		}
		if o.node.Output.Changing && !o.node.Inputs[i].Changing && o.KeyFrom == nil {
			return "select *, 1::bigint as " + operator.WeightColumn + " from (" + read(i) + ")"
		}
		return read(i)
	}, definitions...)
}

// rowQuery is RowByRow SQL over the rows that read gives for each stream. united says that several streams make one dataset.
func (o *selection) rowQuery(s *operator.Step, batches []operator.Batch, lookups []string, united bool, read func(stream int) string) string {
	sql := o.withInputs(s, o.SQL, batches, read, lookups)
	if o.Reorders {
		// The second term keeps the rows that one row turns into as they came.
		sql = "from (" + sql + ") order by " + operator.RowColumn + ", row_number() over ()"
	}
	if o.KeyFrom != nil {
		sql = "select *, 1 as " + operator.WeightColumn + " from (" + sql + ")"
	}
	if united {
		sql = "select * exclude (" + operator.DatasetColumn + ") from (" + sql + ")"
	}
	return sql
}

func marksBetween(relation string, first, last int64) string {
	return fmt.Sprintf("from %s where %s between %s and %s", relation, operator.MarkColumn, operator.Varying(first), operator.Varying(last))
}
