package files

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/pkg/operator"
)

// abandonedAfter is the age at which the stage of a save that was killed counts as rubbish.
const abandonedAfter = 24 * time.Hour

// contents is what a folder holds, by relative path.
type contents struct {
	// old is what an overwrite removes, each folder after its entries.
	old []string
	// shared says that a flow has written there, or that another save is at it. Their hidden entries stay.
	shared bool
}

// contentsOf leaves out a save's own stage.
func contentsOf(folder, stage string) (c contents, err error) {
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path[len(folder):], "/")
		switch {
		case isAbsent(err) || err == nil && name == "":
			return nil
		case err != nil:
			return err
		case name != stage && !isInUse(path, entry):
			c.old = append(c.old, name)
			return nil
		}
		c.shared = c.shared || name != stage
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	slices.Reverse(c.old)
	return c, err
}

// isInUse says whether an entry is a flow's marker or one of its stages, or the stage of a recent save.
func isInUse(path string, entry fs.DirEntry) bool {
	rest, hidden := strings.CutPrefix(entry.Name(), hiddenPrefix)
	if !hidden {
		return false
	}
	id, _, ofFlow := strings.Cut(rest, "-")
	if !entry.IsDir() || ofFlow && exists(filepath.Join(filepath.Dir(path), hiddenPrefix+id)) {
		return true
	}
	info, err := entry.Info()
	return err != nil || time.Since(info.ModTime()) < abandonedAfter
}

// replacing has the delivery remove old entries, but none whose place a new file takes.
func (d *delivery) replacing(old []string) {
	taken := map[string]bool{}
	for _, name := range d.Files {
		taken[name] = true
	}
	d.Replaced = slices.DeleteFunc(old, func(name string) bool { return taken[name] })
}

// ownInput is the files at a save's path that its query has read, by absolute path. It is nil if the query did not look there.
type ownInput map[string]version

func (o *output) ownInput() (read ownInput) {
	// A partition that does not exist yet would have been read with the folders above it.
	around := []string{o.path}
	for path := o.path; isPartition(filepath.Base(path)); {
		path = filepath.Dir(path)
		around = append(around, path)
	}
	for _, f := range o.node.Reads {
		inside := localpath.Within(f.Path, o.path)
		if read == nil && (inside || f.Folder && slices.Contains(around, f.Path)) {
			read = ownInput{}
		}
		if inside && !f.Folder {
			read[f.Path] = version{f.Size, f.Modified}
		}
	}
	return read
}

func isPartition(name string) bool { _, ok := partitionNamed(name); return ok }

// isGone says that none of the files is there any more, as when a cached table has been saved over them before.
func (read ownInput) isGone() bool {
	return len(read) > 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(read)), exists)
}

// check refuses to replace a file whose rows are not those that were read.
func (read ownInput) check() error {
	for _, path := range slices.Sorted(maps.Keys(read)) {
		if !(file{path: path, version: read[path]}).isUnchanged() {
			return fmt.Errorf("%s was changed or removed after the script read it, so nothing was replaced; load it again, and save again", path)
		}
	}
	return nil
}

// among picks the entries of a folder that go with the files: those, the folders above them, and what
// other programs noted about them there. A folder that still holds something will stay.
func (read ownInput) among(folder string, old []string) []string {
	above := map[string]bool{folder: true}
	for path := range read {
		for path = filepath.Dir(path); !above[path]; path = filepath.Dir(path) {
			above[path] = true
		}
	}
	return slices.DeleteFunc(old, func(name string) bool {
		path := filepath.Join(folder, name)
		in, base := filepath.Dir(path), filepath.Base(path)
		_, isRead := read[path]
		_, isChecksum := read[filepath.Join(in, strings.TrimSuffix(strings.TrimPrefix(base, "."), ".crc"))]
		isSummary := above[in] && slices.Contains([]string{columnsNote, "_metadata", "_common_metadata"}, base)
		return !isRead && !isChecksum && !isSummary && !above[path]
	})
}

// fingerprint tells whether the files below a folder are the same as before.
func fingerprint(folder string) (string, error) {
	found, err := list(folder, true)
	hash := newHasher()
	for _, f := range found.files {
		_, _ = fmt.Fprintln(hash, f.path, f.version)
	}
	return hash.prefix().digest, err
}

// checkReread stops a flow that would replace files which it may not have read. It cannot tell which those are.
func (o *output) checkReread() error {
	var planned string
	now, err := fingerprint(o.path)
	if err = errors.Join(err, o.node.GetSettings(&planned)); err != nil || now == planned {
		return err
	}
	return operator.Fatal(fmt.Errorf("files in %s changed while this flow read them, so nothing was replaced. Run it anew while nothing else writes there, "+
		`or save a table of plain selects without onError="reject", which replaces only the files that it read`, o.node.Path))
}

// journalSuffix ends the name of a stored [delivery]. While there is one, a folder may hold both old and new rows.
const journalSuffix = ".overwrite"

// deliverWhole is deliver for a save that has no flow to repeat it. Once its journal is in the folder
// the overwrite counts as done: if it is killed, whoever loads or saves there next finishes it.
func (d delivery) deliverWhole(env *operator.Env, folder string) error {
	draft, journal := filepath.Join(folder, d.Stage, journalSuffix), filepath.Join(folder, d.Stage+journalSuffix)
	content, err := msgpack.Marshal(d)
	if err == nil {
		err = localpath.WriteWhole(journal, draft, bytes.NewReader(content))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(filepath.Dir(draft)))
	}
	if err := syncPath(folder); err != nil {
		return err
	}
	return finishJournal(env, journal)
}

func finishJournal(env *operator.Env, journal string) error {
	var d delivery
	content, err := os.ReadFile(journal)
	if isAbsent(err) {
		return nil
	} else if err == nil {
		err = msgpack.Unmarshal(content, &d)
	}
	folder := localpath.Real(filepath.Dir(journal))
	leavesFolder := func(name string) bool {
		return !filepath.IsLocal(name) || !localpath.Within(localpath.Real(filepath.Dir(filepath.Join(folder, name))), folder)
	}
	staged := make([]string, len(d.Files))
	for i, name := range d.Files {
		staged[i] = d.Stage + "/" + name
	}
	if err == nil && (d.Stage+journalSuffix != filepath.Base(journal) || slices.ContainsFunc(slices.Concat(staged, d.Files, d.Replaced), leavesFolder)) {
		err = errors.New("it names files outside its folder")
	}
	if err == nil {
		err = d.deliver(env, folder)
	}
	if err == nil {
		err = os.RemoveAll(journal)
	}
	if err != nil {
		return fmt.Errorf("cannot finish the overwrite that %s describes, so the folder may have rows twice: %w", journal, err)
	}
	return nil
}

// listWhole is list, after finishing the overwrites that were cut short where it looks.
func listWhole(env *operator.Env, path string, recursive bool) (listing, error) {
	found, err := list(path, recursive)
	if err != nil || len(found.journals) == 0 || env.DryRun {
		return found, err
	}
	for _, journal := range found.journals {
		if err := finishJournal(env, journal); err != nil {
			return found, err
		}
	}
	return list(path, recursive)
}
