package deploy

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
)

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
