package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/internal/localpath"
)

const globMarks = "*?[{"

// loneDot finds a dot that the choices in braces could join with another, into "..".
var loneDot = regexp.MustCompile(`[/{,}]\.[.{,}]`)

// Path gives the place on this machine of a file, folder or glob that the user names. Relative or
// absolute, it starts at the user's folder. It is refused if anything it may match lies outside.
func (s *Sandbox) Path(path string) (string, error) {
	path = strings.TrimPrefix(path, "file://")
	// What glob() or a trained model gives back is a real path already.
	relative := filepath.Clean(strings.TrimLeft(strings.TrimPrefix(path, s.Home+"/"), "/"))
	switch {
	case path == "":
		return "", errors.New("the path is empty; name a file or a folder")
	case localpath.Scheme(path) != "":
		return "", fmt.Errorf("%s paths are not supported; upload the files to your folder", localpath.Scheme(path))
	case strings.ContainsRune(path, 0):
		return "", fmt.Errorf("the path %q has a NUL character", path)
	case !filepath.IsLocal(relative):
		return "", fmt.Errorf("the path %s leads outside your folder", path)
	case strings.Contains(relative, "{") && loneDot.MatchString("/"+relative):
		return "", fmt.Errorf("the braces in %s could lead outside your folder; put the dot inside them, with what follows it", path)
	}
	links := linkCheck{Sandbox: s, seen: map[string]bool{}}
	return filepath.Join(s.Home, relative), links.along(s.Home, strings.Split(relative, "/"))
}

// linkCheck looks for links that lead outside. No script can make one, so they need only be
// looked for before each use.
type linkCheck struct {
	*Sandbox
	seen map[string]bool
}

// along checks what the segments of a pattern may match below a folder, and all that lies below that.
func (c linkCheck) along(folder string, segments []string) error {
	if len(segments) == 0 || segments[0] == "**" || strings.Contains(segments[0], "{") {
		return c.below(folder)
	}
	names := []string{segments[0]}
	if strings.ContainsAny(segments[0], globMarks) {
		entries, _ := os.ReadDir(folder) // what cannot be listed cannot be matched
		for _, entry := range entries {
			// DuckDB and Go differ on what is in brackets, so those match all.
			if matched, _ := filepath.Match(segments[0], entry.Name()); matched || strings.ContainsAny(segments[0], `[\`) {
				names = append(names, entry.Name())
			}
		}
	}
	for _, name := range names {
		path := filepath.Join(folder, name)
		info, err := os.Lstat(path)
		if err != nil {
			continue
		}
		if info.Mode().Type() == fs.ModeSymlink {
			if path, err = c.follow(path); err != nil {
				return err
			}
		}
		if err := c.along(path, segments[1:]); err != nil {
			return err
		}
	}
	return nil
}

func (c linkCheck) below(folder string) error {
	if c.seen[folder] {
		return nil
	}
	c.seen[folder] = true
	entries, _ := os.ReadDir(folder) // it may be a file
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		var err error
		switch entry.Type() {
		case fs.ModeSymlink:
			if path, err = c.follow(path); err == nil {
				err = c.below(path)
			}
		case fs.ModeDir:
			err = c.below(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// follow refuses a link to nothing too: a save would create its target.
func (c linkCheck) follow(link string) (string, error) {
	target, err := filepath.EvalSymlinks(link)
	if err != nil || !localpath.Within(target, c.Home) {
		return "", fmt.Errorf("%s is a link that leads outside your folder, or nowhere; remove it", c.Respell(link))
	}
	return target, nil
}
