package window

import (
	"context"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// runningGrouper emits the groups that each step has changed, or all of them.
type runningGrouper struct {
	*grouper
	// unfolded counts the parts that were added since a step last merged those of its keys.
	unfolded int64
}

func (o *runningGrouper) groups() operator.Keyed {
	return operator.Keyed{Name: "parts", Key: idents(o.Keys)}
}

// Dump implements [zset.Dumper].
func (o *runningGrouper) Dump(ctx context.Context, s *operator.Step) error {
	dropInputDatasets(s)
	parts, err := s.Scan(ctx, o.groups())
	if parts = operator.Concat(s.Held(partBuffers[0], operator.All), s.Held(partBuffers[1], operator.All), parts); err != nil || parts == "" {
		return err
	}
	return o.emitGroups(ctx, s, parts, "")
}

func (o *runningGrouper) Step(ctx context.Context, s *operator.Step) error {
	dropInputDatasets(s)
	in, groups := s.In[0], o.groups()
	if err := migrate(s, "", func(held string) error { return s.Add(ctx, groups, held) }); err != nil {
		return err
	}
	if in.Count == 0 {
		if in.End && len(o.Keys) == 0 && o.state.Seen == 0 { // as over an empty file, there is one row
			return o.emitGroups(ctx, s, "("+o.makeParts(o.sequenced(s, in.Rows))+")", "")
		}
		return nil
	}
	pieces, count, err := o.freshParts(ctx, s, in.Rows, func(rows string) string { return o.makeParts(rows) })
	if err != nil || count == 0 {
		return err
	}
	fresh := operator.Concat(pieces...)
	earlier, err := s.Get(ctx, groups, "from "+fresh)
	if err != nil {
		return err
	}
	if len(o.Finished) > 0 && !o.Complete {
		switch merged, _, err := s.Materialize(ctx, o.merge(earlier, pieces, count)); {
		case err == nil:
			return o.advance(ctx, s, groups, merged)
		case !batch.Divisible(err): // a group that overflows keeps its parts, and is rejected when it goes out
			return err
		}
	}
	if err := o.store(ctx, s, groups, earlier, fresh, count); err != nil {
		return err
	}
	parts := operator.Concat(earlier, fresh)
	if o.Complete {
		if parts, err = s.Scan(ctx, groups); err != nil {
			return err
		}
	}
	return o.emitGroups(ctx, s, parts, "")
}

// manyGroups is the number from which it pays to keep a step's new groups out of the merge.
const manyGroups = 4096

// merge is a query with one part for each group of the pieces of a step, which have that many parts.
func (o *runningGrouper) merge(earlier string, pieces []string, count int64) string {
	switch {
	case len(pieces) == 1 && earlier == "":
		return "from " + pieces[0]
	case len(pieces) > 1 || count < manyGroups:
		return o.mergeParts(operator.Concat(earlier, operator.Concat(pieces...)))
	}
	known := "(" + o.mergeParts(operator.Concat(earlier, o.byKeysOf(pieces[0], "semi", earlier))) + ")"
	return "select * exclude (" + operator.RowColumn + ") from " + operator.Concat(known, o.byKeysOf(pieces[0], "anti", earlier))
}

// advance stores and emits groups that have one part each.
func (o *runningGrouper) advance(ctx context.Context, s *operator.Step, groups operator.Keyed, parts string) error {
	if err := s.Put(ctx, groups, "from "+parts); err != nil {
		return err
	}
	query := "select " + commas(o.values(o.Finished)) + " from " + parts
	if len(o.Keys) > 0 {
		query += " order by " + commas(idents(o.Keys))
	}
	if err := batch.EmitDataset(ctx, s, query); !batch.Divisible(err) {
		return err
	}
	return o.emitGroups(ctx, s, parts, "")
}

// store merges a step's parts with the earlier ones of their keys. A key with many, such as a distinct count's, would
// be written anew at each step; so those are only added, until as many have been as a merge would write.
func (o *runningGrouper) store(ctx context.Context, s *operator.Step, groups operator.Keyed, earlier, fresh string, count int64) error {
	if earlier == "" {
		return s.Put(ctx, groups, "from "+fresh)
	}
	fold := o.OnePart()
	if !fold && !o.Rows {
		var known int64
		if err := batch.EffectsOf(s).Each(ctx, "select count(*) from "+earlier, []any{&known}, nil); err != nil {
			return err
		}
		o.unfolded += count
		fold = known <= foldFactor*o.unfolded
	}
	if fold {
		o.unfolded = 0
		// A group that overflows keeps its parts, and is rejected when it goes out.
		if err := s.Put(ctx, groups, o.mergeParts(operator.Concat(earlier, fresh))); !batch.Divisible(err) {
			return err
		}
	}
	return s.Add(ctx, groups, "from "+fresh)
}
