package postgres

import (
	"cmp"
	"context"
	"os"

	"github.com/tidemark/tidemark/pkg/operator"
)

// save writes a bounded query in one transaction.
func save(ctx context.Context, env *operator.Env, node *operator.Node, query string) error {
	schema, err := env.DB.Describe(ctx, query)
	if err != nil {
		return err
	}
	t, err := newTarget(env, node, operator.Table{Name: node.Inputs[0].Name, Schema: schema})
	if err != nil || env.DryRun {
		return err
	}
	if err := t.connect(ctx); err != nil {
		return err
	}
	defer t.close()
	// A transaction that is rolled back learns the table's columns, so that no lock is held while the query runs.
	wanted := false
	err = t.withRollback(ctx, func() (err error) {
		if wanted, _, err = t.applySaveMode(ctx); err != nil || !wanted {
			return err
		}
		return t.open(ctx, t.mode() == operator.Overwrite && !node.Options.Bool("truncate"))
	})
	if err != nil || !wanted {
		return err
	}
	path := env.TempFile()
	defer func() { _ = os.Remove(path) }()
	if _, err := t.render(ctx, "("+query+"\n)", path); err != nil {
		return err
	}
	if err := t.begin(ctx); err != nil {
		return err
	}
	// The query may have taken long enough for someone else to create the table.
	if wanted, _, err := t.applySaveMode(ctx); err != nil || !wanted {
		return err
	}
	if err := t.open(ctx, t.mode() == operator.Overwrite); err != nil {
		return err
	}
	if refused, err := t.putFile(ctx, path); err != nil || refused != nil {
		return cmp.Or(err, refused)
	}
	if err := env.CrashPoint("rows copied"); err != nil {
		return err
	}
	return t.exec(ctx, "commit")
}
