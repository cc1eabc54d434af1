package session

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// PrintFormat is the format through which a script's last table is printed.
const PrintFormat = "console"

// save runs the save of a plain table at once, as it does one to a format that cannot be part of
// a flow. Any other is left for the flow.
func (r *run) save(d *catalog.Definition) (err error) {
	if err := checkKeyCol(d); err != nil {
		return d.Fail(err)
	}
	free := d.Awaits == "" || d.Trigger != nil && d.Trigger.Done
	if free && (d.Inputs[0].Plain() || d.Spec.Sink == nil && !d.Unbounded()) {
		err = r.saveNow(d)
	} else {
		err = r.saveLater(d)
	}
	r.frame.saves = true
	if d.Name != "" {
		r.frame.Announce(d.Name, d)
	}
	return err
}

func writesChanges(save *catalog.Definition) bool {
	return strings.EqualFold(save.Node.Options.Text("mode"), "changes")
}

// checkKeyCol refuses a key that nothing would go by.
func checkKeyCol(save *catalog.Definition) error {
	switch written, has := save.Node.Options.List("keyCol"), save.Node.Options.Has("keyCol"); {
	case !has || declares(save.Spec, "keyCol"):
		return nil
	case writesChanges(save) && len(written) == 0:
		return operator.BadOption("keyCol", "keyCol must name a column")
	case writesChanges(save):
		return nil
	case save.Spec.KeyOption != "":
		return operator.BadOption("keyCol", `%s replaces rows by %s, and not by keyCol; write %[2]s="%s"`, save.Spec.Name, save.Spec.KeyOption, strings.Join(written, ","))
	}
	return operator.BadOption("keyCol", `%s cannot replace a row by its key, so keyCol means nothing here; `+
		`leave it out, or add mode="changes" to write an upsert or a delete for each key that changes`, save.Spec.Name)
}

func (r *run) saveNow(d *catalog.Definition) error {
	if err := r.flush(); err != nil {
		return err
	}
	defer func() { d.Done = true }()
	if d.Spec.Write == nil {
		return r.runAlone(d)
	}
	if r.Env.DryRun {
		return r.explain(d, d.Inputs[0])
	}
	if err := secret.CheckOptions(d.Spec, d.Node.Options); err != nil {
		return d.Fail(err)
	}
	table, err := r.materialize(d.Inputs[0], d.At)
	if err != nil {
		return err
	}
	return d.Fail(r.withQuery(r.compiler(), table, func(query operator.Query) (err error) {
		node, input := d.Node, operator.Table{Name: d.Inputs[0].Name, Schema: query.Schema}
		node.Reads = query.Files
		if writesChanges(d) {
			if query, err = changing.BoundedChanges(input, "("+query.SQL+"\n)", node.Options.List("keyCol")); err != nil {
				return err
			}
		}
		node.Inputs = []operator.Table{{Name: input.Name, Schema: query.Schema}}
		return d.Spec.Write(r.ctx, r.Env, &node, query.SQL)
	}))
}

func (r *run) saveLater(d *catalog.Definition) error {
	if err := checkNotWatched(d); err != nil {
		return err
	}
	d.Node.Rereads = overwritesItsInput(d)
	err := r.flushFor(d.Inputs[0])
	r.flow.Saves = append(r.flow.Saves, d)
	return err
}

// overwritesItsInput says whether a save of files replaces a folder in which its bounded input may lie.
func overwritesItsInput(save *catalog.Definition) bool {
	if !save.Footprint().Files || save.Node.Mode != operator.Overwrite || save.Unbounded() {
		return false
	}
	written, _ := filepath.Abs(save.Node.Path)
	for source := range catalog.Lineage(save.Inputs...) {
		read, _ := filepath.Abs(source.Node.Path)
		if source.Node.Verb == operator.Load && source.Footprint().Files && localpath.Overlap(read, written) {
			return true
		}
	}
	return false
}

// checkNotWatched refuses a save into a watched folder that feeds it, which would go round for ever.
func checkNotWatched(save *catalog.Definition) error {
	if !save.Footprint().Files {
		return nil
	}
	folder, _ := filepath.Abs(save.Node.Path)
	part := filepath.Join(folder, "part-0")
	if extensions := save.Spec.Extensions; extensions != nil {
		part += extensions[0]
	}
	for source := range catalog.Lineage(save.Inputs...) {
		watched, _ := filepath.Abs(source.Node.Path)
		whole, _ := filepath.Match(watched, folder)
		byName, _ := filepath.Match(watched, part)
		if reads := source.Footprint(); reads.Watches && (whole || byName || reads.Recursive && localpath.Within(folder, watched)) {
			return save.At.Errorf("the flow would read its own output: table %s watches %s; save to a folder outside it", source.Name, source.Node.Path)
		}
	}
	return nil
}

// flushFor runs the pending saves only if a table reads what one of them writes.
func (r *run) flushFor(table *catalog.Definition) error {
	for source := range catalog.Lineage(table) {
		if writerOf(source, r.flow.Saves) != nil && !source.Unbounded() {
			return r.flush()
		}
	}
	return nil
}

// writerOf is the last of saves that writes where d reads, or nil.
func writerOf(d *catalog.Definition, saves []*catalog.Definition) *catalog.Definition {
	if d.Node.Path == "" || d.Node.Verb == operator.Save || d.Awaits != "" {
		return nil
	}
	for _, save := range slices.Backward(saves) {
		if localpath.Overlap(filepath.Clean(d.Node.Path), filepath.Clean(save.Node.Path)) {
			return save
		}
	}
	return nil
}

// saveTo is a save that no statement spells out.
func (r *run) saveTo(table *catalog.Definition, format, path string, at script.Position) (*catalog.Definition, error) {
	spec, err := r.Registry.Find(operator.Save, format)
	if err != nil {
		return nil, at.Errorf("%w", err)
	}
	d := &catalog.Definition{At: at, Spec: spec, Inputs: []*catalog.Definition{table}}
	d.Node = operator.Node{Verb: operator.Save, Operator: spec.Name, Path: path, Mode: operator.Append}
	return d, d.Fail(checkOptions(d))
}

func (r *run) print(table *catalog.Definition, at script.Position) error {
	d, err := r.saveTo(table, PrintFormat, "", at)
	if err != nil {
		return err
	}
	d.Prints = true
	return r.save(d)
}

// flush runs the pending saves that can come to an end, since other work may need what they write.
func (r *run) flush() error {
	var ready, rest []*catalog.Definition
	for _, save := range r.flow.Saves {
		if save.Unbounded() || r.frame.CheckTriggers(save) != nil {
			rest = append(rest, save)
		} else {
			ready = append(ready, save)
		}
	}
	if ready == nil {
		return nil
	}
	r.parts++
	part := r.flow
	part.Part, part.Saves, r.flow.Saves = r.parts, ready, rest
	return r.skipIfUnknown(r.runFlow(part))
}

// runAlone runs one bounded save as a flow that keeps no state.
func (r *run) runAlone(save *catalog.Definition) error {
	r.parts++
	part := r.flow
	part.Part, part.Named, part.Saves = r.parts, false, []*catalog.Definition{save}
	return r.runFlow(part)
}

func (r *run) runFlow(flow catalog.Flow) error {
	if len(flow.Saves) == 0 {
		return nil
	}
	if err := r.checkTriggers(flow.Saves...); err != nil {
		return err
	}
	err := r.postpone(r.Flows.Run(r.ctx, &flow, r.compiler()), flow.Saves...)
	for _, save := range flow.Saves {
		save.Done = true
		if r.Env.DryRun {
			r.skippedWrites = append(r.skippedWrites, save)
		}
	}
	return err
}

func (r *run) checkTriggers(roots ...*catalog.Definition) error {
	err := r.frame.CheckTriggers(roots...)
	if err != nil && r.incomplete {
		return roots[0].At.Errorf("a trigger of this flow %w", script.ErrLater)
	}
	return err
}

// withQuery merges a plain table into one query, for use to run. Its Files include those behind cached tables.
func (r *run) withQuery(compiler *catalog.Compiler, table *catalog.Definition, use func(operator.Query) error) error {
	query, err := compiler.Merge(r.ctx, table)
	if err != nil {
		return r.postpone(err, table)
	}
	opened, err := query.Open(r.ctx, r.Env, r.Registry)
	if err != nil {
		return err
	}
	files := opened.Files()
	for source := range catalog.Lineage(table) {
		if source.Rows != nil {
			files = append(files, source.Rows.Files...)
		}
	}
	err = opened.Explain(r.ctx, use(operator.Query{SQL: opened.SQL, Schema: query.Schema, Files: files}))
	return cmp.Or(err, opened.Close(r.ctx))
}
