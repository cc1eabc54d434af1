package files

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/pkg/operator"
)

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
