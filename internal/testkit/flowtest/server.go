package flowtest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

// Server is a NATS server that is set up as somebody's own would be.
type Server struct {
	*server.Server
	t      testing.TB
	folder string
	port   int
}

// NewServer starts a server on a free loopback port, with that text in its configuration file.
// JetStream, if the text turns it on, stores in a folder of the test.
func NewServer(t testing.TB, config string) *Server {
	t.Helper()
	s := &Server{t: t, folder: t.TempDir(), port: freeport.Port()}
	options, err := server.ProcessConfigFile(s.write(config))
	if err == nil {
		options.NoSigs = true
		s.Server, err = server.NewServer(options)
	}
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(Patience) {
		t.Fatal("the NATS server did not start")
	}
	return s
}

// NewCluster starts three servers with JetStream, and waits until they have found each other.
func NewCluster(t testing.TB) (servers []*Server) {
	t.Helper()
	ports := []any{freeport.Port(), freeport.Port(), freeport.Port()}
	routes := fmt.Sprintf("nats://127.0.0.1:%d, nats://127.0.0.1:%d, nats://127.0.0.1:%d", ports...)
	for i, port := range ports {
		servers = append(servers, NewServer(t, fmt.Sprintf(
			"jetstream: true\nserver_name: n%d\ncluster { name: c, listen: 127.0.0.1:%d, routes: [%s] }", i, port, routes)))
	}
	Eventually(t, "a cluster", func() bool {
		return slices.ContainsFunc(servers, func(s *Server) bool { return len(s.JetStreamClusterPeers()) == 3 })
	})
	return servers
}

// Reconfigure has the running server take other settings.
func (s *Server) Reconfigure(config string) {
	s.t.Helper()
	s.write(config)
	if err := s.Reload(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) write(config string) string {
	path := filepath.Join(s.folder, "nats.conf")
	config = "listen: 127.0.0.1:" + strconv.Itoa(s.port) + "\nstore_dir: " + strconv.Quote(s.folder) + "\n" + config
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}
