package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/tidemark/tidemark/internal/running/keyed"
	"github.com/tidemark/tidemark/pkg/operator"
	"golang.org/x/sync/errgroup"
)

// Deal shares out the rows that some partitions of an operator hold among new ones, which get states of their own.
// route says where the rows of the state's part of that name go.
func (e *Engine) Deal(ctx context.Context, from, to []*NodeState, route func(part string) Route) (err error) {
	s := e.maintenance(nil, nil)
	defer func() { err = errors.Join(err, e.leave(slices.Concat(from, to)...)) }()
	for _, state := range to {
		state.Buffers, state.Tables, state.Timers = map[string]*Buffer{}, map[string]*Table{}, map[string]*Timers{}
	}
	for _, old := range from {
		for name, buffer := range old.Buffers {
			if err := s.dealBuffer(ctx, buffer, name, to, route(name)); err != nil {
				return err
			}
		}
		for name, table := range old.Tables {
			if err := s.dealTable(ctx, table, name, to, route(name)); err != nil {
				return err
			}
		}
		for name, timers := range old.Timers {
			if err := s.dealTimers(ctx, timers, name, to, route(name)); err != nil {
				return err
			}
		}
	}
	for _, state := range to {
		maps.DeleteFunc(state.Tables, func(_ string, t *Table) bool { return t.Rows.Empty() })
		maps.DeleteFunc(state.Timers, func(_ string, t *Timers) bool { return t.Rows.Empty() })
	}
	return nil
}

// Route is SQL for the place of a row's partition, and the columns of the input that it was written for.
type Route struct {
	SQL     string
	Columns operator.Schema
}

// over is a relation of stored rows, with the types that an edit may have widened.
func (r Route) over(rows string, stored operator.Schema) string {
	return "(" + fitted("from "+rows, united(stored, slices.DeleteFunc(slices.Clone(r.Columns), func(c operator.Column) bool { return !slices.Contains(stored.Names(), c.Name) })), stored).sql() + ")"
}

// united is the columns in which the rows of two partitions both fit. They differ where an edit has widened a type, and only one has stored a row since.
func united(a, b operator.Schema) operator.Schema {
	all := slices.Clone(a)
	for _, column := range b {
		if i := slices.Index(all.Names(), column.Name); i < 0 {
			all = slices.Insert(all, 0, column)
		} else if !column.Type.WidensTo(all[i].Type) {
			all[i].Type = column.Type
		}
	}
	return all
}

func (s *step) dealBuffer(ctx context.Context, old *Buffer, name string, to []*NodeState, route Route) error {
	rows, err := s.live(old, old.Segments)
	if err != nil {
		return err
	}
	for place, state := range to {
		b := cmp.Or(state.Buffers[name], &Buffer{Columns: old.Columns})
		if err := s.recastBuffer(ctx, b, b.Columns, united(b.Columns, old.Columns)); err != nil {
			return err
		}
		file, err := s.node.engine.writeParquet(ctx, fitted(fmt.Sprintf("from %s where %s = %d", route.over(rows, old.Columns), route.SQL, place), b.Columns, old.Columns), unknownSize)
		if err != nil {
			return err
		} else if file == nil {
			continue
		}
		held, err := s.withKeys(ctx, file, b.Columns)
		b.Segments, state.Buffers[name] = append(b.Segments, held), b
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *step) dealTable(ctx context.Context, old *Table, name string, to []*NodeState, route Route) error {
	changes := make([]*keyed.Change, len(to))
	first := cmp.Or(to[0].Tables[name], old)
	key, columns := united(first.Key, old.Key), united(first.Columns, old.Columns)
	if err := s.recastTable(ctx, old, key, old.Columns, columns); err != nil {
		return err
	}
	for place, state := range to {
		t := cmp.Or(state.Tables[name], &Table{Key: key, Columns: columns})
		if err := s.recastTable(ctx, t, key, t.Columns, columns); err != nil {
			return err
		}
		state.Tables[name], changes[place] = t, t.Rows.Add(storage{s.node.engine})
	}
	return s.dealEntries(ctx, &old.Rows, columns, changes, route)
}

func (s *step) dealTimers(ctx context.Context, old *Timers, name string, to []*NodeState, route Route) error {
	changes := make([]*keyed.Change, len(to))
	columns := united(cmp.Or(to[0].Timers[name], old).Columns, old.Columns)
	if err := s.recastTimers(ctx, old, old.Columns, columns); err != nil {
		return err
	}
	for place, state := range to {
		t := cmp.Or(state.Timers[name], &Timers{Columns: columns})
		if err := s.recastTimers(ctx, t, t.Columns, columns); err != nil {
			return err
		}
		state.Timers[name], changes[place] = t, t.Rows.Add(storage{s.node.engine})
	}
	return s.dealEntries(ctx, &old.Rows, columns, changes, route)
}

// mostRouters is as many as one reader of entries keeps busy.
const mostRouters = 4

// dealEntries copies entries as they are. SQL only says where to, which is most of the work, and so is done for several portions at once.
func (s *step) dealEntries(ctx context.Context, from entries, columns operator.Schema, to []*keyed.Change, route Route) (err error) {
	for _, change := range to {
		defer change.Abort()
	}
	idle := make(chan *Engine, min(runtime.GOMAXPROCS(0), mostRouters))
	for range cap(idle) {
		router, failed := Start(ctx, s.node.engine.Config, &Checkpoint{})
		if failed != nil {
			return failed
		}
		defer func() { err = errors.Join(err, router.Close()) }()
		idle <- router
	}
	group, routing := errgroup.WithContext(ctx)
	turn := make(chan struct{}) // a key's rows must keep their order
	close(turn)
	err = eachPortion(from, func(p *portion) error {
		router, own, next := <-idle, turn, make(chan struct{})
		turn = next
		group.Go(func() error {
			defer func() { close(next); idle <- router }()
			places, err := router.places(routing, p, columns, route)
			<-own
			for i, place := range places {
				to[place].Row(p.keys[i], p.rows[i], p.expires[i])
			}
			return err
		})
		return routing.Err()
	})
	err = cmp.Or(group.Wait(), err)
	for i := 0; i < len(to) && err == nil; i++ {
		err = to[i].Commit()
	}
	return err
}

// places gives the place of each row's partition.
func (e *Engine) places(ctx context.Context, p *portion, columns operator.Schema, route Route) ([]int64, error) {
	rows, err := e.lend(columns, bytes.Join(p.rows, nil), 0)
	if err != nil {
		return nil, err
	}
	defer e.session.ReclaimLast()
	place, places := int64(0), make([]int64, 0, len(p.rows))
	err = e.maintenance(nil, nil).Each(ctx, "select "+route.SQL+" from "+route.over(rows, columns), []any{&place}, func() error {
		places = append(places, place)
		return nil
	})
	return places, err
}
