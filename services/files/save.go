package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// save writes a bounded query. Nothing that is there is touched until all its rows are on disk.
func (f format) save(ctx context.Context, env *operator.Env, node *operator.Node, query string) error {
	o, err := f.newOutput(env, node)
	if err != nil {
		return err
	}
	if wanted, err := o.admit(); err != nil || !wanted || env.DryRun {
		return err
	}
	read, err := o.toReplace()
	if err != nil {
		return err
	}
	isNew, id := !exists(o.folder()), randomID()
	d, _, err := o.stage(ctx, o.withinLimits(query), hiddenPrefix+id, partName(time.Now(), id))
	if operator.IsFatal(err) {
		// An encoder knows neither the row nor the column.
		numbered := fmt.Sprintf("(select *, row_number() over () as %s from (%s\n))", operator.RowColumn, query)
		err = cmp.Or(o.eachUnencodable(ctx, numbered, func(row int64, why error) error { return fmt.Errorf("%s: row %d: %w", node.Path, row, why) }), err)
	}
	if err != nil {
		if isNew {
			_ = os.Remove(o.folder())
		}
		return err
	}
	unlock, err := lockFolder(ctx, o.folder())
	defer unlock()
	if err == nil {
		err = o.checkUnchanged(read)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(filepath.Join(o.folder(), d.Stage)))
	}
	switch {
	case o.single || o.mode() == operator.Append:
		return d.deliver(env, o.folder())
	case o.mode() == operator.Overwrite || isNew:
		return o.replace(d, read)
	}
	return d.deliverWhole(env, o.path)
}

// toReplace is the files whose rows a save takes over, so that they must not change before it replaces them.
// It is nil where a save replaces all there is, or nothing.
func (o *output) toReplace() (ownInput, error) {
	read := o.ownInput()
	if o.single {
		if info, err := os.Stat(o.path); err == nil && (read != nil || o.mode() == operator.Append) {
			return ownInput{o.path: versionOf(info)}, nil
		}
		return nil, nil
	}
	if o.mode() != operator.Overwrite {
		return nil, nil
	}
	if _, err := listWhole(o.Env, o.path, true); err != nil || !read.isGone() {
		return read, err
	}
	there, err := contentsOf(o.path, "")
	if err != nil || there.shared {
		return read, err
	}
	return nil, nil
}

// checkUnchanged refuses to publish where another save has come first, and its rows would be lost or repeated.
func (o *output) checkUnchanged(read ownInput) error {
	switch {
	case o.single && read == nil && o.mode() == operator.Append && exists(o.path):
		return fmt.Errorf("%s was created by another writer during this save, so nothing was added; save again", o.node.Path)
	case !o.single && read != nil:
		// An overwrite that was killed meanwhile may have yet to remove the same files.
		if _, err := listWhole(o.Env, o.path, true); err != nil {
			return err
		}
	}
	return read.check()
}

// replace puts the staged files in place of those that were read, or of all.
func (o *output) replace(d delivery, read ownInput) error {
	there, err := contentsOf(o.path, d.Stage)
	if err != nil {
		return err
	}
	beside := filepath.Join(filepath.Dir(o.path), d.Stage)
	switch {
	case read != nil:
		d.replacing(read.among(o.path, there.old))
	case o.mode() != operator.Overwrite && len(there.old) > 0: // another writer has made the folder meanwhile
	case !there.shared && os.Rename(filepath.Join(o.path, d.Stage), beside) == nil: // which fails for a mount point
		return d.swap(o.Env, beside, o.path)
	default:
		d.replacing(there.old)
	}
	return d.deliverWhole(o.Env, o.path)
}

// swap exchanges a folder for the staged one beside it, so that any program finds all old files or all new ones.
func (d delivery) swap(env *operator.Env, beside, folder string) error {
	err := cmp.Or(d.unhide(beside, folder), env.CrashPoint("folder staged"))
	if err == nil && exchange(beside, folder) != nil {
		// Without a swap, as on NFS, the old folder is set aside for a moment.
		aside := beside + "-old"
		if err = os.Rename(folder, aside); err == nil {
			if err = os.Rename(beside, folder); err != nil {
				return errors.Join(err, os.Rename(aside, folder))
			}
			beside = aside
		}
	}
	return errors.Join(err, syncPath(filepath.Dir(folder)), os.RemoveAll(beside))
}

// unhide gives staged files their names, and the stage the permissions of the folder that it replaces.
func (d delivery) unhide(stage, folder string) error {
	parents := map[string]bool{}
	for _, name := range d.Files {
		path := filepath.Join(stage, name)
		if err := os.Rename(path+stagedSuffix, path); err != nil {
			return err
		}
		parents[filepath.Dir(path)] = true
	}
	if err := syncAll(slices.Collect(maps.Keys(parents)), false); err != nil {
		return err
	}
	info, err := os.Stat(folder)
	if err != nil {
		return err
	}
	return os.Chmod(stage, info.Mode())
}
