// Package sandbox keeps a user of the server to what is theirs.
//
// A script reaches the outside in three ways, and each has one gate:
//
//   - SQL runs in a DuckDB that is locked to the user's folder ([Sandbox.Open]).
//   - An operator is only ever called with a node that has been admitted ([Database.Registry]).
//   - The language itself asks before an include, !fs, ${env.…} or a shell command ([Sandbox] is a session.Guard).
//
// Scripts and stored plans hold paths as the user spells them, and are checked at each use. So the
// same gates hold for a submitted flow, and a grant that is withdrawn holds no longer.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/running/placement"
)

// Grants is what a user may reach beyond what is theirs. In a list of names, "*" stands for all.
type Grants struct {
	// Subjects may have wildcards.
	Subjects []string `yaml:"subjects"`
	Buckets  []string `yaml:"buckets"`
	// Flows are others' flows that may be watched, stopped and resumed.
	Flows []string `yaml:"flows"`
	// Databases and NATSServers hold host:port, or a host for any of its ports.
	Databases   []string `yaml:"databases"`
	NATSServers []string `yaml:"nats-servers"`
	Env         []string `yaml:"env"`
	Shell       bool     `yaml:"shell"`
}

// With is the sum of two sets of grants.
func (g Grants) With(more Grants) Grants {
	return Grants{
		Subjects: slices.Concat(g.Subjects, more.Subjects), Buckets: slices.Concat(g.Buckets, more.Buckets),
		Flows: slices.Concat(g.Flows, more.Flows), Databases: slices.Concat(g.Databases, more.Databases),
		NATSServers: slices.Concat(g.NATSServers, more.NATSServers), Env: slices.Concat(g.Env, more.Env), Shell: g.Shell || more.Shell,
	}
}

func listed(granted []string, name string) bool {
	return slices.Contains(granted, "*") || slices.Contains(granted, name)
}

// Sandbox is one user's bounds.
type Sandbox struct {
	User string
	// Home is absolute, and has no links in it.
	Home   string
	grants Grants
}

// New makes the user's folder if it is missing.
func New(user, home string, grants Grants) (*Sandbox, error) {
	home, err := filepath.Abs(home)
	if err == nil {
		err = os.MkdirAll(home, 0o750)
	}
	if err == nil {
		home, err = filepath.EvalSymlinks(home)
	}
	if err != nil {
		return nil, fmt.Errorf("making the folder of %s: %w", user, err)
	}
	if strings.ContainsAny(home, globMarks) {
		return nil, fmt.Errorf("the folder of %s, %s, would be read as a glob; pick one without any of %s", user, home, globMarks)
	}
	return &Sandbox{User: user, Home: home, grants: grants}, nil
}

// MayRunShell is nil if set … where type="shell" is granted.
func (s *Sandbox) MayRunShell() error {
	if s.grants.Shell {
		return nil
	}
	return errors.New(`type="shell" is off on this server, unless its settings grant you shell`)
}

var environmentReference = regexp.MustCompile(`\$\{env\.([^}]*)\}`)

// MayExpand is nil if each ${env.NAME} in the text is granted.
func (s *Sandbox) MayExpand(text string) error {
	for _, reference := range environmentReference.FindAllStringSubmatch(text, -1) {
		if !listed(s.grants.Env, reference[1]) {
			return fmt.Errorf("%s is off on this server, unless its settings list the variable under your env", reference[0])
		}
	}
	return nil
}

// Flow is the name under which the user's flow of that name is stored.
func (s *Sandbox) Flow(name string) string { return "@" + s.User + "/" + name }

// SeesFlow says whether the user may watch, stop and resume a stored flow.
func (s *Sandbox) SeesFlow(stored string) bool {
	return placement.OwnerOf(stored) == s.User || listed(s.grants.Flows, stored)
}

// SeesAllFlows says whether nothing about any flow is hidden from the user.
func (s *Sandbox) SeesAllFlows() bool { return slices.Contains(s.grants.Flows, "*") }

// Respell writes the paths in a message as the user knows them.
func (s *Sandbox) Respell(message string) string {
	return strings.NewReplacer(s.Home+"/", "/", s.Home, "/").Replace(message)
}
