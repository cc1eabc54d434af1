package sandbox

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/nats/admission"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/pkg/operator"
)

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
