package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

func parquetFlow(in input) flow { return storingFlow(in, "", "parquet.`stored`") }

func postgresFlow(in input) flow {
	f := storingFlow(in, "connect jdbc where url=\"${env."+postgresVariable+"}\" as db;\n", "jdbc.`db.events`")
	check := f.check
	f.extraNeeds = []need{postgres{}}
	f.check = func(t *trial) error {
		checkErr := check(t)
		conn, err := pgx.Connect(t.ctx, os.Getenv(postgresVariable))
		if err != nil {
			return errors.Join(checkErr, err)
		}
		// The checkpoint keeps this run's writes out of the next job's time.
		_, err = conn.Exec(t.ctx, "drop schema public cascade; create schema public; checkpoint")
		return errors.Join(checkErr, err, conn.Close(t.ctx))
	}
	return f
}

// storingFlow saves every column of every event, and checks a sum over each.
func storingFlow(in input, connect, target string) flow {
	return flow{in: in, script: connect + in.load("", "events") + "save append events as " + target + ";\n", check: func(t *trial) error {
		var customers, scores, cents, shops int64
		for e := range in.passing(100) {
			customers, scores, cents, shops = customers+e.customer, scores+int64(e.score), cents+int64(e.cents), shops+int64(len(e.shop))
		}
		return t.expect(connect+"load "+target+" as stored;\n"+
			"select count(*), count(distinct id), count(distinct session), sum(customer), sum(score), sum(cast(round(100 * amount) as bigint)), sum(length(shop)),\n"+
			fmt.Sprintf("  count_if(unix_millis(ts) = %d + id and status = 'paid' and page = concat('/checkout/cart/', customer)) from stored as checked;", newEvent(0).at.UnixMilli()),
			fmt.Sprintf("%d,%[1]d,%[1]d,%d,%d,%d,%d,%[1]d", in.count, customers, scores, cents, shops))
	}}
}

// postgresVariable holds the server's URL, in our environment and so in that of the jobs.
const postgresVariable = "BENCH_POSTGRES"

// postgres is a server of the group's own, with default settings.
type postgres struct{}

func (postgres) provide(l *lab) error {
	initdb, err := exec.LookPath("initdb")
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		initdb = debian[len(debian)-1]
	} else if err != nil {
		return fmt.Errorf("%w: PostgreSQL is not installed; on Debian: apt-get install postgresql", errSkipped)
	}
	// Not in the lab's folder, which another user cannot enter.
	folder, err := os.MkdirTemp("", "tidemark-bench-postgres-")
	if err != nil {
		return err
	}
	l.closers = append(l.closers, func() error { return os.RemoveAll(folder) })
	owner, ownerErr := unprivilegedOwner(folder)
	address, err := freeAddress()
	if err := errors.Join(ownerErr, err); err != nil {
		return err
	}
	control := func(arguments ...string) error {
		command := exec.Command(filepath.Join(filepath.Dir(initdb), "pg_ctl"), append(arguments, "--pgdata", "data")...)
		command.Dir, command.SysProcAttr = folder, &syscall.SysProcAttr{Credential: owner}
		return quietly(command)
	}
	if err := control("initdb", "-o", "--username bench --auth trust --encoding UTF8 --no-locale --no-sync"); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address)
	if err := control("start", "--log", "log", "-o", fmt.Sprintf("-h %s -p %s -k ''", host, port)); err != nil {
		return err
	}
	l.closers = append(l.closers, func() error { return control("stop", "--mode", "immediate") })
	return os.Setenv(postgresVariable, "postgres://bench@"+address+"/postgres?sslmode=disable")
}

// unprivilegedOwner gives a folder to nobody if we are root, as which PostgreSQL does not run.
func unprivilegedOwner(folder string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	id, idErr := strconv.Atoi(account.Uid)
	group, groupErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(id), Gid: uint32(group)}, errors.Join(idErr, groupErr, os.Chown(folder, id, group))
}
