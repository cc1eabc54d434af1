package postgres_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/leaktest"
	"github.com/tidemark/tidemark/internal/testkit/pgtest"
)

const password = pgtest.Password

// server gives each test a database.
type server struct {
	pgtest.Server
	databases atomic.Int64
}

var (
	shared      server
	startShared = sync.OnceValue(shared.Create)
)

func TestMain(m *testing.M) {
	_ = os.Setenv("TEST_PASSWORD", password)
	code := leaktest.Tests{M: m}.Run()
	shared.Remove()
	os.Exit(code)
}

// world is a flow's world with an empty database, which its scripts know as db.
type world struct {
	*flowtest.World
	t        *testing.T
	server   *server
	database string
	// port and parameters are those of the scripts' url.
	port       int
	parameters string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	pgtest.Need(t)
	t.Parallel()
	if err := startShared(); err != nil {
		t.Fatal(err)
	}
	return shared.world(t)
}

// newWorldAlone has a server to itself, for a test that stops it.
func newWorldAlone(t *testing.T) *world {
	t.Helper()
	pgtest.Need(t)
	t.Parallel()
	s := &server{}
	t.Cleanup(s.Remove)
	if err := s.Create(); err != nil {
		t.Fatal(err)
	}
	return s.world(t)
}

func (s *server) world(t *testing.T) *world {
	w := &world{World: flowtest.New(t), t: t, server: s, database: fmt.Sprint("test", s.databases.Add(1)), port: s.Port}
	_, err := s.Query("postgres", "create database "+w.database)
	w.Check(err)
	return w
}

func (w *world) url() string {
	return fmt.Sprintf("jdbc:postgresql://127.0.0.1:%d/%s%s", w.port, w.database, w.parameters)
}

func (w *world) script(statements string) string {
	return `connect jdbc where url="` + w.url() + `" and driver="org.postgresql.Driver" and user="tester" and password="${env.TEST_PASSWORD}" as db;` +
		"\n" + strings.ReplaceAll(statements, "´", "`")
}

// run runs statements, in which ´ stands for a backquote.
func (w *world) run(statements string, options ...flowtest.Option) []string {
	w.t.Helper()
	return w.Once(w.script(statements), options...)
}

func (w *world) fails(statements string, phrases ...string) {
	w.t.Helper()
	w.Fails(w.script(statements), phrases...)
}

func (w *world) sql(statements string) []string {
	w.t.Helper()
	rows, err := w.server.Query(w.database, statements)
	w.Check(err)
	return rows
}

func (w *world) has(query string, rows ...string) {
	w.t.Helper()
	w.Want(w.sql(query), rows)
}
