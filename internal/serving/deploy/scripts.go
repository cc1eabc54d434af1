package deploy

import (
	"cmp"
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
)

// scripts is a script and those that it includes.
type scripts struct {
	// files are absolute, and the script itself is the first. root is the folder that holds them all.
	files []string
	root  string
	// here is the working folder.
	here string
	// text is that of them all.
	text string
	// read has the paths beside the scripts that are loaded, and changed those that are written or watched.
	read, changed []string
}

// includeStatement also matches comments and strings, so that an include inside one is passed over.
var includeStatement = regexp.MustCompile(`(?is)--[^\n]*|/\*.*?\*/|'''.*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|` +
	"\\binclude\\s+\\w+\\s*\\.\\s*`([^`]*)`|`[^`]*`")

func readScripts(script string) (*scripts, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	script = resolve(here, script)
	s := &scripts{files: []string{script}, root: filepath.Dir(script), here: here}
	for i := 0; i < len(s.files); i++ {
		file := s.files[i]
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		s.text += string(content) + "\n"
		s.reach(file)
		if err := s.addIncludes(file, string(content), false); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// addIncludes notes the files that a text includes. A string may be a macro, so one in there counts if it exists.
func (s *scripts) addIncludes(file, text string, quoted bool) error {
	for _, match := range includeStatement.FindAllStringSubmatch(text, -1) {
		if strings.ContainsAny(match[0][:1], `'"`) {
			if err := s.addIncludes(file, strings.Trim(match[0], match[0][:1]), true); err != nil {
				return err
			}
		}
		named := strings.TrimPrefix(match[1], "${scriptDir}/")
		included := resolve(filepath.Dir(file), named)
		_, missing := os.Stat(included)
		switch portable := !strings.Contains(named, "${") && !filepath.IsAbs(named); {
		case named == "" || quoted && (!portable || missing != nil):
		case !portable:
			return fmt.Errorf("%s: cannot follow the include of %s; for deploy and --if-changed, give its path relative to the including file, without variables", file, named)
		case !slices.Contains(s.files, included):
			s.files = append(s.files, included)
		}
	}
	return nil
}

// reach widens the root until it holds a file.
func (s *scripts) reach(file string) {
	for !localpath.Within(file, s.root) {
		s.root = filepath.Dir(s.root)
	}
}

// beside says whether a path comes from ${scriptDir}, which is another folder in a container.
func (s *scripts) beside(named string) bool {
	return slices.ContainsFunc(s.files, func(file string) bool {
		folder := filepath.Dir(file)
		return localpath.Within(named, folder) && strings.Contains(s.text, "scriptDir") && !strings.Contains(s.text, "`"+folder) && !strings.Contains(s.text, "="+folder)
	})
}

func (s *scripts) inContainer(file string) string {
	return path.Join(scriptsFolder, strings.TrimPrefix(file, s.root))
}

func resolve(folder, named string) string {
	if filepath.IsAbs(named) {
		return filepath.Clean(named)
	}
	return filepath.Join(folder, named)
}

// loginOption is an option that says where and how to log in. It is read where it is used, so a
// new password is no reason to run a script's statements again.
var loginOption = regexp.MustCompile(`(?i)\b(url|user|password|creds)\s*=\s*("[^"]*"|'[^']*')`)

// Revision changes with a script, its includes, its place, the environment variables that they name, and the settings given.
func Revision(script string, settings []string) (string, error) {
	s, err := readScripts(script)
	if err != nil {
		return "", err
	}
	var values []string
	for _, name := range secretsIn(loginOption.ReplaceAllString(s.text, "")+fmt.Sprint(settings), nil) {
		values = append(values, os.Getenv(name))
	}
	// The revision is stored, and a value may be a secret: a slow hash keeps that from being guessed.
	const rounds, length = 100_000, 16
	key, err := pbkdf2.Key(sha256.New, fmt.Sprintf("%q %q", values, settings), fmt.Appendf(nil, "%q %q %q", s.here, s.files, s.text), rounds, length)
	return fmt.Sprintf("%x", key), err
}

// The folders of a container that are not named by the script.
const (
	workFolder        = "/work"
	scriptsFolder     = "/scripts"
	credentialsFolder = "/credentials"
)

// mount is a folder of the host, or a claim, and its place in a container.
type mount struct {
	Source, Target string
	Writable       bool
}

// use is what an operator does with a path.
type use int

const (
	reads use = iota
	watches
	movesFiles
	// replaces needs the folder above, as a save renames what it has made into place.
	replaces
)

// mounts lists the folders that these nodes need.
func (s *scripts) mounts(registry operator.Registry, nodes []operator.Node) (mounts []mount) {
	for _, node := range nodes {
		spec, _ := registry.Find(node.Verb, node.Operator)
		footprint, how := spec.Footprint(&node), reads
		switch {
		case node.Verb == operator.Save || node.Verb == operator.Train:
			how = replaces
		case slices.ContainsFunc(footprint.MovesTo, node.Options.Has):
			how = movesFiles
		case footprint.Watches:
			how = watches
		}
		if footprint.Files {
			mounts = append(mounts, s.mountFor(node.Path, how))
		}
		for _, option := range footprint.FileOptions {
			how = reads
			if slices.Contains(footprint.MovesTo, option) {
				how = movesFiles
			}
			// A path from the environment is not known until the container starts.
			if path := node.Options[option]; path != "" && secret.Variables(path) == nil {
				mounts = append(mounts, s.mountFor(path, how))
			}
		}
	}
	return mounts
}

func (s *scripts) mountFor(path string, how use) mount {
	m, path := mount{Writable: how >= movesFiles}, strings.TrimPrefix(path, "file://")
	switch {
	case s.beside(path):
		path = filepath.Clean(path)
		if how == reads {
			s.read = append(s.read, path)
		} else {
			s.changed = append(s.changed, path)
		}
		s.reach(path)
		m.Target = scriptsFolder // its source is known once every path has been seen
	case filepath.IsLocal(path):
		m.Source, m.Target = s.here, workFolder
	default:
		folder := folderOf(filepath.Clean(path), how)
		m.Source, m.Target = resolve(s.here, folder), resolve(workFolder, folder)
	}
	return m
}

// folderOf is the folder to mount for a file, a folder or a glob.
func folderOf(path string, how use) string {
	if wildcard := strings.IndexAny(path, "*?[{"); wildcard >= 0 {
		return filepath.Dir(path[:wildcard] + "x")
	}
	info, err := os.Stat(path)
	isFile := err == nil && !info.IsDir() || err != nil && filepath.Ext(path) != ""
	if parent := filepath.Dir(path); (isFile || how == replaces) && !isContainersOwn(resolve(workFolder, parent)) {
		return parent
	}
	return path
}

// isContainersOwn says that a mount there would hide the program, its certificates or its scratch files.
func isContainersOwn(folder string) bool {
	return slices.Contains([]string{"/", "/tmp", "/etc", "/tidemark", credentialsFolder}, folder)
}

// mergeMounts leaves only the outermost folders, so that all containers agree on the volume that holds a path.
func (d *deployment) mergeMounts() error {
	var outermost []mount
	for _, m := range slices.SortedFunc(slices.Values(d.Submit.Mounts), byTarget) {
		m.Source = cmp.Or(m.Source, d.scripts.root)
		switch i := slices.IndexFunc(outermost, func(outer mount) bool { return localpath.Within(m.Target, outer.Target) }); {
		case i < 0 && !isContainersOwn(m.Target):
			outermost = append(outermost, m)
		case i < 0 || m.Source != filepath.Join(outermost[i].Source, strings.TrimPrefix(m.Target, outermost[i].Target)):
			return fmt.Errorf("the script's files cannot be mounted at %s, which a container uses for others; keep them in another folder, or use relative paths", m.Target)
		}
	}
	merge := func(c *container) {
		merged := map[string]mount{}
		for _, m := range c.Mounts {
			outer := outermost[slices.IndexFunc(outermost, func(outer mount) bool { return localpath.Within(m.Target, outer.Target) })]
			outer.Writable = m.Writable || merged[outer.Target].Writable
			merged[outer.Target] = outer
		}
		c.Mounts = slices.SortedFunc(maps.Values(merged), byTarget)
	}
	merge(&d.Submit)
	for i := range d.Workers {
		merge(&d.Workers[i])
	}
	return nil
}

func byTarget(a, b mount) int { return cmp.Compare(a.Target, b.Target) }
