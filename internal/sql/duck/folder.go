package duck

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// scratchFolder is locked while its process lives, so that a later one can clear up after a kill.
type scratchFolder struct {
	path string

	mu   sync.Mutex
	lock *os.File
	// locked describes the folder that lock holds.
	locked  fs.FileInfo
	removed bool
}

func newScratchFolder(parent string) (*scratchFolder, error) {
	removeAbandoned(parent)
	path, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return nil, err
	}
	return lockFolder(path)
}

func lockFolder(path string) (*scratchFolder, error) {
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	locked, err := lock.Stat()
	if err == nil {
		err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &scratchFolder{path: path, lock: lock, locked: locked}, nil
}

// restore makes the folder again if it has gone. The path must stay, as DuckDB's settings may be locked to it.
func (f *scratchFolder) restore() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := os.Lstat(f.path)
	if f.removed || err == nil && os.SameFile(info, f.locked) {
		return nil
	}
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return err
	}
	if info, err = os.Lstat(f.path); err != nil {
		return err
	}
	if owner, known := info.Sys().(*syscall.Stat_t); !info.IsDir() || known && int(owner.Uid) != os.Geteuid() {
		return errors.New("something of somebody else's has its name")
	}
	again, err := lockFolder(f.path)
	if err != nil {
		return err
	}
	_ = f.lock.Close() // it was only held
	f.lock, f.locked = again.lock, again.locked
	return nil
}

func removeAbandoned(parent string) {
	paths, _ := filepath.Glob(filepath.Join(parent, scratchPrefix+"*"))
	for _, path := range paths {
		// A folder made just now may not be locked yet.
		if info, err := os.Lstat(path); err != nil || !info.IsDir() || time.Since(info.ModTime()) < 10*time.Second {
			continue
		}
		if folder, err := lockFolder(path); err == nil {
			_ = folder.remove()
		}
	}
}

func (f *scratchFolder) free() uint64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(f.path, &stat) != nil {
		return 0
	}
	return stat.Bavail * uint64(stat.Bsize)
}

func (f *scratchFolder) remove() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.removed = true
	return errors.Join(os.RemoveAll(f.path), f.lock.Close())
}
