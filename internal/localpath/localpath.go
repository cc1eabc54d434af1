// Package localpath resolves, compares and writes the paths that scripts name on this machine.
package localpath

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var scheme = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9]+://`)

// Scheme is the start of a path that is a URL, such as "s3://", or "".
func Scheme(path string) string { return scheme.FindString(path) }

// Real is a path made absolute, and without links as far as it exists.
func Real(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Real(parent), filepath.Base(path))
	}
	return path
}

// Within says whether a path is a folder, or lies below it. Both are clean, and links are not followed.
func Within(path, folder string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

// Overlap says whether one of two paths is [Within] the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }

// WriteWhole writes a draft, syncs it, and renames it to path: a power loss leaves all of the content there or none.
// If it fails, path is as it was and the draft is gone. The caller syncs the folder, if the rename must last.
func WriteWhole(path, draft string, content io.Reader) error {
	file, err := os.Create(draft)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return nil
}
