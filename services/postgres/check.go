package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/pkg/operator"
)

// checkTarget is [operator.Spec.CheckTarget]. It goes through an upsert of no rows, and commits nothing.
func checkTarget(ctx context.Context, env *operator.Env, node *operator.Node) error {
	t, err := newTarget(env, node, node.Inputs[0])
	if err == nil {
		err = t.connect(ctx)
	}
	if err != nil {
		return err
	}
	defer func() { _ = t.Close() }()
	t.settings = setLockTimeout + t.settings
	return t.withRollback(ctx, func() error {
		if exists, err := t.exists(ctx, t.name); err != nil || !exists {
			return err
		}
		err := t.open(ctx, false)
		for i := 0; i < len(t.columns) && err == nil; i++ {
			_, scale, _ := t.schema[i].Type.Decimal()
			if own, _ := t.columns[i].scalarType(); own.IsInteger() && (scale > 0 || t.schema[i].Type == operator.Double || t.schema[i].Type == operator.Float) {
				err = fmt.Errorf("column %s of table %s takes only whole numbers", t.columns[i].name, t.name)
			}
		}
		if err == nil && t.keys != nil {
			err = t.clearStage(ctx)
		}
		if err == nil && t.keys != nil {
			err = t.exec(ctx, t.upsert(span{}))
		}
		if codeOf(err) == noConflictIndex {
			err = t.lacksIndex()
		} else if err == nil {
			err = t.requireAllColumns(ctx)
		}
		if err != nil && !operator.IsTemporary(err) {
			return fmt.Errorf("%w: %w", operator.ErrTargetMisfit, err)
		}
		return err
	})
}

// requireAllColumns finds a column for whose lack every row would be refused, unless a trigger fills it in.
func (t *target) requireAllColumns(ctx context.Context) error {
	rows, err := t.rows(ctx, "select attname from pg_attribute where attrelid = $1::regclass and attnum > 0 and attnotnull and not atthasdef and attidentity = ''"+
		" and (select typdefault is null from pg_type where oid = atttypid)", t.name)
	for _, row := range rows {
		if name := row[0]; !t.rewritesRows && !slices.Contains(namesOf(t.columns), name) {
			return fmt.Errorf("table %s needs a value for its column %s, which the script does not write", t.name, name)
		}
	}
	return err
}
