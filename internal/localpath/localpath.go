// Package localpath resolves and compares the paths that scripts name on this machine.
package localpath

import (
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
