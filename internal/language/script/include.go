package script

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

func (r reader) include(s *include) error {
	path, place, err := s.file(r.guard)
	if err != nil {
		return err
	}
	for at := s.at; ; at = at.caller.at {
		if including, err := r.guard.Path(at.file.name); err == nil && sameFile(including, place) && !r.inBranch {
			return s.path.Errorf("%s includes itself", path)
		}
		if at.caller == nil {
			break
		}
	}
	content, err := readScript(place)
	if err != nil {
		return s.path.Errorf("cannot include %s: %w", path, err)
	}
	text, err := NewText(path, content)
	if err != nil {
		return err
	}
	return r.readCalled(text, "the include of "+s.path.value, s.at)
}

// file is the included file, which exists: as the script knows it, and on this machine.
func (s *include) file(guard Guard) (path, place string, err error) {
	path = s.path.value
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(s.at.file.name), path)
	}
	if place, err = guard.Path(path); err != nil {
		return "", "", s.path.Errorf("%w", err)
	}
	if _, err := os.Stat(place); errors.Is(err, fs.ErrNotExist) {
		return "", "", s.path.Errorf("cannot include %s: there is no such file (the path is relative to the including file)", path)
	}
	return path, place, nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func readScript(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(io.LimitReader(f, longestText+1))
	return string(content), errors.Join(err, f.Close())
}
