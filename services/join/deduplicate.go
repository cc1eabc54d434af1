package join

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Deduplicate is the name of the operator that drops repeats.
const Deduplicate = "Deduplicate"

var deduplicate = &operator.Spec{
	Verb: operator.Run, Name: Deduplicate,
	Help: "Keeps the first row of each key, and drops its repeats. Rows keep their order, datasets and marks.",
	Options: []operator.Option{
		{Name: "by", Required: true, Help: "The column that is the key, or several with commas between them. NULL is a key like any other."},
		{Name: "within", Kind: operator.Duration,
			Help: "A row is a repeat if its event time is less than this after that of the row that was kept. Without it every key is remembered for ever."},
	},
	Plan: func(_ context.Context, _ *operator.Env, node *operator.Node) error {
		o, err := newDeduplicator(node)
		if err == nil {
			node.StateIdentity = operator.StateIdentity{Kind: "the keys that were seen"}.With("keys", o.keys.Spark()...)
		}
		if err == nil && o.within > 0 {
			node.StateIdentity = node.StateIdentity.With("within", node.Options.Duration("within").String())
		}
		return err
	},
	Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
		return newDeduplicator(node)
	},
}

// untilColumn is the time before which a row repeats one that was kept.
const untilColumn = operator.HiddenPrefix + "until"

type deduplicator struct {
	keys operator.Schema
	// time is SQL for a row's event time.
	time   string
	within int64
	state  struct {
		Reached *int64 `msgpack:"reached"`
	}
}

func newDeduplicator(node *operator.Node) (*deduplicator, error) {
	o, in := &deduplicator{within: node.Options.Duration("within").Microseconds()}, node.Inputs[0]
	for _, name := range node.Options.List("by") {
		column, err := in.Column(name)
		if err != nil {
			return nil, &operator.OptionError{Name: "by", Err: err}
		}
		if _, twice := o.keys.Find(column.Name); !twice {
			o.keys = append(o.keys, column)
		}
	}
	switch {
	case len(o.keys) == 0:
		return nil, operator.BadOption("by", "by names no column; %s has %s", in.Name, strings.Join(in.Schema.Names(), ", "))
	case !node.Options.Has("within"):
		return o, nil
	case o.within <= 0:
		return nil, operator.BadOption("within", "within must be more than zero; leave it out to remember every key for ever")
	}
	field, err := in.TimeField()
	if err != nil {
		return nil, &operator.OptionError{Name: "within", Err: err}
	}
	o.time = field.SQL()
	return o, nil
}

func (o *deduplicator) State() any { return &o.state }

// seen has the key and untilColumn of the last rows that were kept.
func (o *deduplicator) seen() operator.Keyed {
	table := operator.Keyed{Name: "keys"}
	for _, key := range o.keys {
		table.Key = append(table.Key, keyOf(operator.Ident(key.Name), key.Type))
	}
	if o.within > 0 {
		table.Expires = untilColumn
	}
	return table
}

func (o *deduplicator) Step(ctx context.Context, s *operator.Step) error {
	in := s.In[0]
	if err := batch.Migrate(s, o.seen().Name, func(held string) error { return s.Add(ctx, o.seen(), held) }); err != nil {
		return err
	}
	if in.Count > 0 {
		if err := o.filter(ctx, s); err != nil {
			return err
		}
	}
	if o.within > 0 && !in.EventTime.IsZero() {
		// A row may lie up to within behind event time and not be late, so its key is needed that long.
		o.state.Reached = new(in.EventTime.UnixMicro())
		s.Expire(o.seen(), *o.state.Reached-o.within)
	}
	return nil
}

func (o *deduplicator) filter(ctx context.Context, s *operator.Step) (err error) {
	rows, at, until := s.In[0].Rows, "0", "1"
	if o.within > 0 {
		at = scalar.Micros(o.time)
		until = fmt.Sprintf("%s + %d", at, o.within)
		if rows, err = batch.OnTime(ctx, s, rows, o.time, until+" <= "+arrived(o.state.Reached), "the time in which its repeats are known"); err != nil {
			return err
		}
	}
	rows = fmt.Sprintf("(select *, %s as __tm_at, %s as %s from %s)", at, until, untilColumn, rows)
	held, err := s.Get(ctx, o.seen(), "from "+rows)
	if err != nil {
		return err
	}
	if held != "" {
		repeats := "__tm_a.__tm_at < __tm_b." + untilColumn
		for _, key := range o.keys {
			repeats += " and " + keyOf("__tm_a."+operator.Ident(key.Name), key.Type) + " is not distinct from " + keyOf("__tm_b."+operator.Ident(key.Name), key.Type)
		}
		rows = fmt.Sprintf("(select __tm_a.* from %s __tm_a anti join %s __tm_b on %s)", rows, held, repeats)
	}
	// The first row of each key is kept. So may be those that lie past its time.
	byKey := "over (partition by " + strings.Join(o.seen().Key, ", ") + " order by " + operator.RowColumn + ")"
	kept, count, err := s.Materialize(ctx, fmt.Sprintf("select *, first_value(%s) %s as __tm_first from %s qualify __tm_first = %[1]s or __tm_at >= first_value(%[4]s) %[2]s",
		operator.RowColumn, byKey, rows, untilColumn))
	if err == nil && o.within > 0 && count > 1 {
		kept, err = withoutChained(ctx, s, kept)
	}
	if err != nil || count == 0 {
		return err
	}
	if _, err := s.Emit(ctx, "from "+kept+" order by "+operator.RowColumn); err != nil {
		return err
	}
	return s.Put(ctx, o.seen(), "select "+o.keys.List()+", "+untilColumn+" from "+kept)
}

// keyOf is SQL for a value with each of its maps as a sorted list of entries, as DuckDB tells maps apart by their order.
func keyOf(value string, t operator.Type) string {
	if !strings.Contains(string(t), "MAP(") {
		return value
	}
	each := func(list string, element operator.Type) string {
		return scalar.Transform(list, "__tm_x", keyOf("__tm_x", element))
	}
	if element, ok := t.Element(); ok {
		return each(value, element)
	}
	if key, member, ok := t.Entry(); ok {
		return "list_sort(" + each("map_entries("+value+")", operator.Schema{{Name: "key", Type: key}, {Name: "value", Type: member}}.Struct()) + ")"
	}
	fields, _ := t.Fields()
	return "case when " + value + " is not null then struct_pack(" + fields.Join(func(c operator.Column) string {
		return operator.Ident(c.Name) + " := " + keyOf(scalar.Field(value, c.Name), c.Type)
	}) + ") end"
}

// withoutChained leaves out the rows that repeat a later one than their key's first. Each depends on
// those before it, so they are walked in order; most batches have none.
func withoutChained(ctx context.Context, s *operator.Step, table string) (string, error) {
	var key, lastKey, row, at, until, lastUntil int64
	var repeats []int64
	lastKey = -1
	query := fmt.Sprintf("select __tm_first, %[1]s, __tm_at, %s from %s where __tm_first <> %[1]s order by 1, 2", operator.RowColumn, untilColumn, table)
	err := batch.EffectsOf(s).Each(ctx, query, []any{&key, &row, &at, &until}, func() error {
		if key == lastKey && at < lastUntil {
			repeats = append(repeats, row)
		} else {
			lastKey, lastUntil = key, until
		}
		return nil
	})
	if err != nil || len(repeats) == 0 {
		return table, err
	}
	return "(from " + table + " where not " + batch.RowIn(repeats) + ")", nil
}
