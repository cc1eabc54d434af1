package handover

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// sink is one that is owed rows.
type sink struct {
	edit.Save
	// before is the save as it was, or nil if it has nothing that could be put right.
	before *edit.Save
	// isUnsure says that it may lack some of what it should have: it has rejected rows, or that was worked out again from history.
	isUnsure bool
}

// holdings gives what each sink has, as far as the state says.
func (w *Workshop) holdings(ctx context.Context, old Side, sinks []sink) (held [][]*segment.File, err error) {
	held = make([][]*segment.File, len(sinks))
	for i, sink := range sinks {
		if sink.before != nil && err == nil {
			held[i], err = w.dump(ctx, old, old.Node(sink.before.From[0]))
		}
	}
	return held, err
}

// owe adds to what a node is given first.
func (s Side) owe(node *plan.Node, owed engine.Owed) {
	if len(owed.Files)+len(owed.Rejects) == 0 {
		return
	}
	state := s.States.Nodes[node.ID]
	if state == nil {
		state = &engine.NodeState{Identity: strings.ToLower(rand.Text()[:16])}
		s.States.Nodes[node.ID] = state
	}
	state.Owed = append(state.Owed, owed)
}

// copies lets rows be stored once more. A file's record of where it lies is its own.
func copies(files []*segment.File) (copied []*segment.File) {
	for _, file := range files {
		copied = append(copied, new(*file))
	}
	return copied
}

// owe gives a sink the differences between the rows that it has and those that it should have: the deletes first.
func (w *Workshop) owe(ctx context.Context, heir Side, s sink, has, wanted []*segment.File) error {
	if s.before == nil {
		heir.owe(s.Node, engine.Owed{Files: copies(wanted)})
		return nil
	}
	if err := w.CheckTarget(ctx, heir.Plan, s.Node); err != nil {
		return err
	}
	return w.with(ctx, heir, nil, nil, func(e *engine.Engine) error {
		old, err := table(e, *s.before, has)
		if err != nil {
			return err
		}
		now, err := table(e, s.Save, wanted)
		if err != nil {
			return err
		}
		deleted, inserted := s.differences(old, now)
		earlier := s.earlier()
		deletes := engine.Owed{Before: earlier}
		if s.before.Deletes {
			shape := operator.Table{Schema: earlier.Columns, Changing: earlier.Changing}
			if deletes.Files, err = w.pieces(ctx, e, shape, changes(*s.before, zset.Delete, -1, deleted)); err != nil {
				return err
			}
		}
		op := zset.Insert
		if s.Key != nil {
			op = zset.Upsert
		}
		inserts, err := w.pieces(ctx, e, s.Inputs[0], changes(s.Save, op, 1, inserted))
		heir.owe(s.Node, deletes)
		heir.owe(s.Node, engine.Owed{Files: inserts})
		return err
	})
}

// CheckTarget keeps the deletes from emptying a target that would then refuse the rows which are to take their place.
func (w *Workshop) CheckTarget(ctx context.Context, p *plan.Plan, sink *plan.Node) error {
	spec, _ := w.Registry.Find(sink.Verb, sink.Operator)
	if spec == nil || spec.CheckTarget == nil {
		return nil
	}
	env, err := w.env(ctx, p)
	if err == nil {
		err = spec.CheckTarget(ctx, env, &sink.Node)
	}
	if errors.Is(err, operator.ErrTargetMisfit) {
		return operator.Fatal(fmt.Errorf("%s: %s: %w. Nothing was changed. Alter the target, or save to a new one, which gets all rows", sink.At, sink.Name, err))
	}
	return err
}

// table is a relation of what some batches for a sink add up to.
func table(e *engine.Engine, save edit.Save, files []*segment.File) (string, error) {
	rows, err := e.Relation(engine.Delivery{Files: files}, batch.Columns(save.Inputs[0]))
	all, isDelete := "select "+save.Columns().List()+" from "+rows, zset.IsAnyOf(zset.OpColumn, zset.Delete)
	switch {
	case save.Ops && save.Key == nil:
		all = fmt.Sprintf("%[1]s where not %[2]s except all %[1]s where %[2]s", all, isDelete)
	case save.Inputs[0].Changing:
		all += " where " + operator.WeightColumn + " > 0"
	}
	return "(" + all + ")", err
}

// differences gives relations of the old rows that must go, and of the new ones that must be sent.
func (s sink) differences(old, now string) (deleted, inserted string) {
	isAlike := slices.Equal(s.before.Key, s.Key) && slices.EqualFunc(s.before.Columns(), s.Columns(), func(a, b operator.Column) bool {
		return a.Name == b.Name && packed.Stored(a.Type) == packed.Stored(b.Type)
	})
	except := func(a, b string) string { return "(from " + a + " except all from " + b + ")" }
	if deleted, inserted = old, now; isAlike && (s.Key == nil || !s.isUnsure) {
		deleted, inserted = except(old, now), except(now, old)
	}
	if s.Key == nil || len(s.Key) != len(s.before.Key) {
		return deleted, inserted
	}
	// A key that is spelled otherwise is deleted, and then written: to the sink it may well be another.
	same := make([]string, len(s.Key))
	for i := range same {
		was, _ := s.before.Inputs[0].Column(s.before.Key[i])
		is, _ := s.Inputs[0].Column(s.Key[i])
		same[i] = fmt.Sprintf("__tm_old.%s::varchar is not distinct from __tm_new.%s::varchar", operator.Ident(was.Name), operator.Ident(is.Name))
	}
	return "(from " + old + " __tm_old anti join " + now + " __tm_new on " + strings.Join(same, " and ") + ")", inserted
}

// changes is a query that gives a table's rows the columns by which a sink knows what to do with them.
func changes(save edit.Save, op zset.Op, weight int, rows string) string {
	list := fmt.Sprintf("*, %d as %s", weight, operator.WeightColumn)
	if save.Ops {
		list += fmt.Sprintf(", '%s' as %s", op, zset.OpColumn)
	}
	return "select " + list + " from " + rows
}

// earlier is the save as it was, but on today's connection.
func (s sink) earlier() *engine.EarlierSave {
	earlier := &engine.EarlierSave{Columns: s.before.Inputs[0].Schema, Changing: !s.before.Ops, PartitionBy: s.before.PartitionBy, Options: operator.Options{}}
	for name, value := range s.before.Options {
		isLogin := slices.Contains([]string{"url", "user", "creds"}, name) || strings.Contains(secret.Withhold(name, value), secret.Withheld)
		if !isLogin && value != s.Options[name] {
			earlier.Options[name] = value
		}
	}
	return earlier
}
