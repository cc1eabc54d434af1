package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/pkg/operator"
)

var moveOptions = []string{"doneDir", "rejectDir"}

// move takes a file out of a watched folder. It is safe to repeat.
type move struct {
	From    string  `msgpack:"from"`
	To      string  `msgpack:"to"`
	Version version `msgpack:"version"`
	Inode   uint64  `msgpack:"inode"`
}

// planMove picks a name that replaces nothing.
func planMove(f file, folder string, planned []move) move {
	name := filepath.Base(f.path)
	for n, to := 2, filepath.Join(folder, name); ; n++ {
		if !exists(to) && !slices.ContainsFunc(planned, func(m move) bool { return m.To == to }) {
			return move{From: f.path, To: to, Version: f.version, Inode: inode(f.path)}
		}
		to = numbered(filepath.Join(folder, name), n)
	}
}

// numbered is the path of the nth file of one name.
func numbered(path string, n int) string {
	stem, extensions, dotted := strings.Cut(filepath.Base(path), ".")
	if dotted {
		extensions = "." + extensions
	}
	return filepath.Join(filepath.Dir(path), fmt.Sprintf("%s-%d%s", stem, n, extensions))
}

func (m move) make(env *operator.Env) error {
	if !(file{path: m.From, version: m.Version}).isUnchanged() || inode(m.From) != m.Inode {
		return nil // it has moved, and what is there now is a new delivery
	}
	err := moveInto(m.From, m.To)
	if errors.Is(err, syscall.EXDEV) {
		err = m.acrossDisks(env)
	}
	if err != nil && (!isAbsent(err) || exists(m.From)) {
		return err
	}
	// The flow forgets a file that has moved. If a power loss put it back, it would be loaded again.
	if err := syncAll([]string{filepath.Dir(m.To), filepath.Dir(m.From)}, true); err != nil {
		return err
	}
	return env.CrashPoint("taken file moved")
}

// acrossDisks removes the file only once its copy is complete, and on disk.
func (m move) acrossDisks(env *operator.Env) error {
	in, err := os.Open(m.From)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	if err := localpath.WriteWhole(m.To, filepath.Join(filepath.Dir(m.To), hiddenPrefix+randomID()), in); err != nil {
		return err
	}
	if err := syncPath(filepath.Dir(m.To)); err != nil {
		return err
	}
	if err := env.CrashPoint("taken file copied"); err != nil {
		return err
	}
	return os.Remove(m.From)
}

func inode(path string) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Lstat(path, &stat)
	return stat.Ino
}

// withoutMoved leaves out the files that lie in doneDir or rejectDir.
func withoutMoved(found []file, options operator.Options) []file {
	working, _ := os.Getwd()
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
		return filepath.Join(working, path)
	}
	for _, name := range moveOptions {
		if folder := options.Text(name); folder != "" {
			folder = absolute(folder)
			found = slices.DeleteFunc(found, func(f file) bool { return filepath.Dir(absolute(f.path)) == folder })
		}
	}
	return found
}

func checkWatch(node *operator.Node) error {
	for _, name := range moveOptions {
		folder := node.Options.Text(name)
		switch {
		case folder == "":
		case !isWatched(node):
			return operator.BadOption(name, `%s moves the files of a watched folder; add watch="true"`, name)
		case localpath.Real(folder) == localpath.Real(node.Path) || !isFolder(node.Path) && strings.ContainsAny(filepath.Base(node.Path), "*?") &&
			localpath.Real(folder) == localpath.Real(filepath.Dir(node.Path)):
			return operator.BadOption(name, "%s is the watched folder itself; name another, such as %s", name, filepath.Join(folder, "done"))
		}
	}
	return nil
}
