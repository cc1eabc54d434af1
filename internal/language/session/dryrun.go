package session

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

// explain reports the query of an action, in place of running it.
func (r *run) explain(action, table *catalog.Definition) error {
	defer func() { r.skippedWrites = append(r.skippedWrites, action) }()
	if !table.Plain() {
		_, err := r.schema(table)
		return err
	}
	query, err := r.compiler().Merge(r.ctx, table)
	if err != nil {
		return r.postpone(err, table)
	}
	what := fmt.Sprintf("%s %s as %s.`%s`", action.Node.Verb, table.Name, action.Spec.Name, action.Node.Path)
	if action.Spec.Name == PrintFormat {
		what = "print " + table.Name
	} else if action.Node.Verb == operator.Save {
		what = fmt.Sprintf("save %s %s as %s.`%s`", action.Node.Mode, table.Name, action.Spec.Name, action.Node.Path)
	}
	if r.Explained != nil {
		r.Explained(Action{At: action.At, Node: action.Node, What: r.mask(what), SQL: r.mask(query.String()), LeftOut: r.leftOut(table)})
	}
	return nil
}

// leftOut names the tables that one does not depend on.
func (r *run) leftOut(table *catalog.Definition) []string {
	needed := catalog.Lineage(table)
	var names []string
	for _, name := range r.frame.Tables.List() {
		if d, _ := r.frame.Tables.Find(name); !needed[d] && name != oneRow {
			names = append(names, name)
		}
	}
	return names
}

// assumeWritten gives a load the columns that a skipped save would have written there.
func (r *run) assumeWritten(load *catalog.Definition) {
	save := writerOf(load, r.skippedWrites)
	if save == nil || save.Spec.Name != load.Spec.Name || !load.Spec.KeepsTypes || len(load.Written) > 0 {
		return
	}
	if _, err := os.Stat(load.Node.Path); err == nil && save.Node.Mode != operator.Overwrite {
		return
	}
	if schema, err := r.schema(save.Inputs[0]); err == nil {
		load.Replace(operator.Query{SQL: "-- stands for what an earlier save writes\n  " + schema.Empty(), Schema: schema})
	}
}

// postpone forgives the error of a table that reads what a skipped save would have written.
func (r *run) postpone(err error, roots ...*catalog.Definition) error {
	if err == nil || len(r.skippedWrites) == 0 {
		return err
	}
	for d := range catalog.Lineage(roots...) {
		if writerOf(d, r.skippedWrites) != nil {
			return d.At.Errorf("the content of %s %w", d.Node.Path, script.ErrLater)
		}
	}
	return err
}

// skipIfUnknown passes over what a dry run cannot know.
func (r *run) skipIfUnknown(err error) error {
	if errors.Is(err, script.ErrLater) {
		r.PassedOver(err)
		return nil
	}
	return err
}

func (r *run) PassedOver(reason error) {
	r.incomplete, r.last = true, nil
	line, _, _ := strings.Cut(reason.Error(), "\n")
	r.Env.Log.Warn().Msg(line + ", so what needs it is not checked")
}
