package duck

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	scratchPrefix = "tidemark-scratch-"
	sharedMemory  = "/dev/shm"
	// Files up to this size are kept in memory while there is room: a container has only 64 MB there.
	smallFile    = 1 << 20
	memoryMargin = 32 << 20
	// spillFolder is DuckDB's. It makes that once, and asks us for no paths, so it is looked for now and then.
	spillFolder = "spill"
	spillCheck  = 2 * time.Second
)

// ErrNoScratch says that there is no scratch folder, and that none can be made.
var ErrNoScratch = errors.New("cannot make a scratch folder (TMPDIR picks another place)")

// Scratch hands out paths for short-lived files. It makes its folders again if a cleaner of /tmp deletes them.
type Scratch struct {
	disk    *scratchFolder
	memory  *scratchFolder // nil where there is no shared memory
	serial  atomic.Uint64
	closed  chan struct{}
	closing sync.Once
}

func newScratch(parent string) (*Scratch, error) {
	_ = os.MkdirAll(parent, 0o750) // the next call says why not
	disk, err := newScratchFolder(parent)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoScratch, err)
	}
	memory, _ := newScratchFolder(sharedMemory)
	s := &Scratch{disk: disk, memory: memory, closed: make(chan struct{})}
	go s.restorePeriodically()
	return s, nil
}

func (s *Scratch) restorePeriodically() {
	for tick := time.Tick(spillCheck); ; {
		select {
		case <-tick:
			_ = s.Restore() // whoever needs it finds out
		case <-s.closed:
			return
		}
	}
}

// Restore makes the folder on disk again if it has been deleted. Its files are not brought back.
func (s *Scratch) Restore() error {
	err := s.disk.restore()
	if err == nil {
		err = os.Mkdir(filepath.Join(s.disk.path, spillFolder), 0o700)
	}
	if err == nil || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) { // a cleaner is at work just now
		return nil
	}
	return fmt.Errorf("%s has been deleted, and Tidemark %w: %w", s.disk.path, ErrNoScratch, err)
}

// OnDisk returns a new path for a file of any size.
func (s *Scratch) OnDisk() string {
	if s.disk.restore() != nil {
		// Nothing can be made there. The folder's own name may be a stranger's by now.
		return filepath.Join(os.DevNull, "no-scratch-folder")
	}
	return s.path(s.disk)
}

// File returns a new path for a file of about that many bytes.
func (s *Scratch) File(size int64) string {
	if size <= smallFile && s.memory != nil && s.memory.restore() == nil && s.memory.free() > memoryMargin {
		return s.path(s.memory)
	}
	return s.OnDisk()
}

// Folders lists those that the paths lie in. They are this database's alone.
func (s *Scratch) Folders() []string {
	if s.memory == nil {
		return []string{s.disk.path}
	}
	return []string{s.disk.path, s.memory.path}
}

// Paths counts those that were handed out.
func (s *Scratch) Paths() int64 { return int64(s.serial.Load()) }

func (s *Scratch) path(folder *scratchFolder) string {
	return filepath.Join(folder.path, strconv.FormatUint(s.serial.Add(1), 10))
}

// Close removes the files.
func (s *Scratch) Close() error {
	s.closing.Do(func() { close(s.closed) })
	if s.memory == nil {
		return s.disk.remove()
	}
	return errors.Join(s.disk.remove(), s.memory.remove())
}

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
