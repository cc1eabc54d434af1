// Package sessiontest runs bounded scripts in tests, on a real database and in a folder of their own.
package sessiontest

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/console"
)

// Session is a session whose output is kept.
type Session struct {
	*session.Session
	Env *operator.Env
	t   *testing.T
	out *bytes.Buffer
}

// New moves into an empty folder and starts a session. It fills in config's Env, and adds the console.
func New(t *testing.T, config session.Config) *Session {
	t.Helper()
	t.Chdir(t.TempDir())
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	out := &bytes.Buffer{}
	config.Env = db.Env()
	config.Env.Stdout = out
	config.Registry = slices.Concat(config.Registry, console.Specs())
	return &Session{session.New(config), config.Env, t, out}
}

// Write makes a file.
func (s *Session) Write(path, content string) {
	s.t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		s.t.Fatal(err)
	}
}

// Output runs a script called s.byzer, and returns the lines of JSON that it prints.
func (s *Session) Output(script string) string {
	s.t.Helper()
	s.out.Reset()
	if err := s.Run(s.t.Context(), "s.byzer", script); err != nil {
		s.t.Fatal(err)
	}
	return strings.TrimSpace(s.out.String())
}

// Prints checks the rows that a script prints.
func (s *Session) Prints(script string, rows ...string) {
	s.t.Helper()
	if got, want := s.Output(script), strings.Join(rows, "\n"); got != want {
		s.t.Errorf("%.500s\nprinted:\n%s\nwant:\n%s", script, got, want)
	}
}

// Fails checks that a script fails with each phrase on the first line of its error.
func (s *Session) Fails(script string, phrases ...string) {
	s.t.Helper()
	err := s.Run(s.t.Context(), "s.byzer", script)
	if err == nil {
		s.t.Errorf("%.500s\nsucceeded, want an error with %q", script, phrases)
		return
	}
	message, _, _ := strings.Cut(err.Error(), "\n  ")
	for _, phrase := range phrases {
		if !strings.Contains(message, phrase) {
			s.t.Errorf("%.500s\nfailed with:\n%v\nwant %q", script, err, phrase)
		}
	}
}
