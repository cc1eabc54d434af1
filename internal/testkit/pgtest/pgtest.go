// Package pgtest runs a real PostgreSQL for tests and benchmarks.
package pgtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

// Password is that of the user tester. It has what a URL would take for its own.
const Password = "s3cr/et@#?"

// Server is a PostgreSQL of the tests' own, on a free port of the loopback interface.
type Server struct {
	// Dir is its folder, and Owner the user that it runs as, if that is not ours.
	Dir   string
	Owner *syscall.Credential
	Port  int
	// Plain leaves the server with PostgreSQL's own settings.
	Plain bool
}

// ErrMissing is from [Server.Create], on a machine without PostgreSQL.
var ErrMissing = errors.New("PostgreSQL is not installed; on Debian: apt-get install postgresql")

// programs finds the server's programs, which Debian keeps off the path.
func programs() string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); found != nil {
		return filepath.Dir(found[len(found)-1])
	}
	if found, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(found)
	}
	return ""
}

// Need skips a test where PostgreSQL is missing, or fails it in CI.
func Need(t *testing.T) {
	t.Helper()
	if programs() != "" {
		return
	}
	if os.Getenv("TIDEMARK_CI") == "1" {
		t.Fatal(ErrMissing)
	}
	t.Skip(ErrMissing)
}

// Create makes the server and starts it.
func (s *Server) Create() (err error) {
	if programs() == "" {
		return ErrMissing
	}
	if s.Dir, err = os.MkdirTemp("", "tidemark-postgres"); err != nil {
		return err
	}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return err
		}
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.Owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		if err := os.Chown(s.Dir, uid, gid); err != nil {
			return err
		}
	}
	s.Port = freeport.Port()
	if err := os.WriteFile(filepath.Join(s.Dir, "password"), []byte(Password), 0o644); err != nil {
		return err
	}
	if err := s.run("initdb", "-D", "data", "-U", "tester", "--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"); err != nil {
		return err
	}
	return s.Start()
}

// Start gives a server that is not plain defaults that spell values in unusual ways, and that may forget a commit.
func (s *Server) Start() error {
	options := fmt.Sprintf("-p %d -h 127.0.0.1 -k ''", s.Port)
	if !s.Plain {
		options += " -c fsync=off -c shared_buffers=16MB -c synchronous_commit=off" +
			" -c DateStyle=German -c IntervalStyle=iso_8601 -c TimeZone=Asia/Kolkata -c bytea_output=escape -c extra_float_digits=-3"
	}
	return s.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)
}

// Crash ends the server without a checkpoint.
func (s *Server) Crash() error { return s.run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate") }

// Remove ends the server, if it was created, and deletes its files.
func (s *Server) Remove() {
	if s.Dir != "" {
		_ = s.Crash()
		_ = os.RemoveAll(s.Dir)
	}
}

func (s *Server) run(program string, arguments ...string) error {
	command := exec.Command(filepath.Join(programs(), program), arguments...)
	command.Dir, command.SysProcAttr = s.Dir, &syscall.SysProcAttr{Credential: s.Owner}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

// Connect opens a session that spells values in the usual ways.
func (s *Server) Connect(ctx context.Context, database string) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig(fmt.Sprintf("host=127.0.0.1 port=%d user=tester sslmode=disable dbname=%s "+
		"DateStyle=ISO IntervalStyle=postgres TimeZone=UTC bytea_output=hex extra_float_digits=1 synchronous_commit=on", s.Port, database))
	if err != nil {
		return nil, err
	}
	config.Password = Password
	return pgconn.ConnectConfig(ctx, config)
}

// Query runs statements, and gives the last one's rows with | between their values.
func (s *Server) Query(database, statements string) (rows []string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
	defer cancel()
	conn, err := s.Connect(ctx, database)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.Exec(ctx, statements).ReadAll()
	if err != nil {
		return nil, err
	}
	for _, row := range results[len(results)-1].Rows {
		rows = append(rows, string(bytes.Join(row, []byte("|"))))
	}
	return rows, nil
}
