package deploy

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/localpath"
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
