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
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/nats/admission"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Grants is what a user may reach beyond what is theirs. In a list of names, "*" stands for all.
type Grants struct {
	// Subjects may have wildcards.
	Subjects []string `yaml:"subjects"`
	Buckets  []string `yaml:"buckets"`
	// Flows are others' flows that may be watched, stopped and resumed, and whose rejects and changing tables may be read.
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

// ListsHost says whether a list of hosts, each with or without a port, has the one of a URL.
func ListsHost(hosts []string, address *url.URL, defaultPort string) bool {
	withPort := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), defaultPort))
	// A driver reads a comma as a list of hosts, and no host as a local socket.
	return address.Hostname() != "" && !strings.ContainsAny(address.Host, ",/") && slices.ContainsFunc(hosts, func(host string) bool {
		return host == "*" || strings.EqualFold(host, address.Hostname()) || strings.EqualFold(host, withPort)
	})
}

// admitNATS leaves it to another cluster to say what its credentials may reach.
func (s *Sandbox) admitNATS(footprint operator.Footprint) error {
	switch prefix := s.User + "_"; {
	case footprint.NATSServers != "":
		return s.admitServers(footprint.NATSServers)
	case footprint.Bucket != "" && !strings.HasPrefix(footprint.Bucket, prefix) && !listed(s.grants.Buckets, footprint.Bucket):
		return fmt.Errorf("the bucket %s is not yours; yours start with %s, and the server's settings may grant more", footprint.Bucket, prefix)
	case footprint.Consumer != "" && !strings.HasPrefix(footprint.Consumer, prefix):
		// Another's consumer would deliver, and acknowledge, the messages of its own filter.
		return operator.BadOption("consumer", "the name of a consumer of yours starts with %s", prefix)
	}
	for _, subject := range footprint.Subjects {
		if !s.hasSubject(subject) {
			return fmt.Errorf("the subject %s is not yours; yours start with %s., and the server's settings may grant more", subject, s.User)
		}
	}
	return nil
}

func (s *Sandbox) hasSubject(subject string) bool {
	if token, ok := strings.CutPrefix(subject, commitloop.RejectsSubject("")); ok && !strings.ContainsAny(token, ".*>") {
		flow, err := url.PathUnescape(token)
		return err == nil && s.SeesFlow(flow)
	}
	return slices.ContainsFunc(append([]string{s.User + ".>"}, s.grants.Subjects...), func(pattern string) bool {
		return server.SubjectMatchesFilter(subject, pattern)
	})
}

func (s *Sandbox) admitServers(urls string) error {
	for text := range strings.SplitSeq(urls, ",") {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		address, err := url.Parse(text)
		if err != nil || address.Scheme != "nats" && address.Scheme != "tls" || !ListsHost(s.grants.NATSServers, address, "4222") {
			return operator.BadOption("url", "the url is not that of a nats:// or tls:// server that the settings list under your nats-servers")
		}
	}
	return nil
}

// NotThrough refuses a url that leads back to the server's own NATS, where a grant of its host would
// open every user's subjects. One that asks for credentials decides by those.
func NotThrough(own *nats.Conn) admission.Rule {
	return func(other *nats.Conn) error {
		cluster := own.ConnectedClusterName()
		if !other.AuthRequired() && (other.ConnectedServerId() == own.ConnectedServerId() || cluster != "" && other.ConnectedClusterName() == cluster) {
			return operator.BadOption("url", "the url leads to this server's own NATS; leave it out")
		}
		return nil
	}
}

// admitDatabase also refuses an empty URL, which a driver would take for a server on this machine.
func (s *Sandbox) admitDatabase(footprint operator.Footprint) error {
	if footprint.Database == "" && footprint.DatabasePort == "" {
		return nil
	}
	address, err := url.Parse(strings.TrimPrefix(strings.TrimSpace(footprint.Database), "jdbc:"))
	if err != nil || !ListsHost(s.grants.Databases, address, footprint.DatabasePort) {
		return operator.BadOption("url", "the url is not that of a host that the server's settings list under your databases")
	}
	return nil
}
