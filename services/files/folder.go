package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/pkg/operator"
)

const syncsAtOnce = 32

var systemFolders = []string{"/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/opt", "/proc", "/sbin", "/sys", "/tmp", "/usr", "/var"}

// delivery is staged files on their way into a folder. All its paths are relative to that.
type delivery struct {
	Stage string   `msgpack:"stage"`
	Files []string `msgpack:"files"`
	// Replaced names each old file, and then each old folder, so that a late repeat cannot touch a newer one.
	Replaced []string `msgpack:"replaced,omitempty"`
}

// deliver shows the new files, then removes the old ones. It is safe to repeat, and to run twice at once.
func (d delivery) deliver(env *operator.Env, folder string) error {
	stage := filepath.Join(folder, d.Stage)
	changed := map[string]bool{folder: true}
	for _, name := range d.Files {
		from, to := filepath.Join(stage, name+stagedSuffix), filepath.Join(folder, name)
		if !exists(from) {
			continue
		}
		err := moveInto(from, to)
		if isAbsent(err) && exists(from) {
			err = moveInto(from, to) // an overwrite has just removed the partition, which was empty
		}
		if err != nil && exists(from) {
			return err
		}
		if err := env.CrashPoint("file renamed"); err != nil {
			return err
		}
		for above := filepath.Dir(to); !changed[above]; above = filepath.Dir(above) {
			changed[above] = true
		}
	}
	for _, name := range d.Replaced {
		// A folder that holds new files stays.
		path := filepath.Join(folder, name)
		if err := os.Remove(path); err != nil && !isFolder(path) && exists(path) {
			return fmt.Errorf("cannot remove an old file: %w", err)
		}
		changed[filepath.Dir(path)] = true
		if err := env.CrashPoint("old file removed"); err != nil {
			return err
		}
	}
	if err := syncAll(slices.Collect(maps.Keys(changed)), true); err != nil {
		return err
	}
	if err := env.CrashPoint("folders synced"); err != nil {
		return err
	}
	if err := os.RemoveAll(stage); err != nil {
		return err
	}
	return env.CrashPoint("stage removed")
}

func moveInto(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	return os.Rename(from, to)
}

// hasData says whether a folder has anything but hidden files, or cannot be read.
func hasData(folder string) bool {
	return new(lister).eachVisible(folder, nil, func(fs.DirEntry, []partition) error { return fs.ErrExist }) != nil
}

// checkReplaceable refuses to overwrite a folder that is plainly more than a table.
func checkReplaceable(folder string) error {
	refuse := func(what string) error {
		return fmt.Errorf("overwriting %s would delete %s; save to a folder of its own, such as %s", folder, what, filepath.Join(folder, "out"))
	}
	holds := func(path string, err error) bool {
		return err == nil && localpath.Within(localpath.Real(path), folder)
	}
	switch {
	case holds(os.Getwd()):
		return refuse("the working folder")
	case holds(os.UserHomeDir()):
		return refuse("the home folder")
	case holds(os.TempDir(), nil) || slices.ContainsFunc(systemFolders, func(path string) bool { return holds(path, nil) }):
		return refuse("a folder of the system")
	case exists(filepath.Join(folder, ".git")):
		return refuse("a Git repository")
	case exists(filepath.Join(folder, ".tidemark")):
		return refuse("the stored state of flows")
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !isAbsent(err)
}

func syncPath(path string) error {
	opened, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(opened.Sync(), opened.Close())
}

// syncAll syncs several paths at once, which a file system answers with one commit. mayBeGone passes over those that were removed.
func syncAll(paths []string, mayBeGone bool) error {
	var group errgroup.Group
	group.SetLimit(syncsAtOnce)
	for _, path := range paths {
		group.Go(func() error {
			if err := syncPath(path); !mayBeGone || !isAbsent(err) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

func writeFile(path string, fill func(io.Writer) error) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(fill(out), out.Close())
}

// lockFolder has saves take turns at publishing in a folder, or in any partition of one table.
// Where the file system has no such locks, it takes none.
func lockFolder(ctx context.Context, folder string) (unlock func(), err error) {
	for isPartition(filepath.Base(folder)) {
		folder = filepath.Dir(folder)
	}
	opened, err := os.Open(folder)
	if err != nil {
		return func() {}, err
	}
	for ctx.Err() == nil && errors.Is(unix.Flock(int(opened.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		retry.Wait(ctx, 10*time.Millisecond)
	}
	return func() { _ = opened.Close() }, ctx.Err()
}
