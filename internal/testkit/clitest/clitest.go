// Package clitest runs testscript files against tidemark as a real process.
//
// A script has $ROOT, the top of the repository, and the free addresses $TIDEMARK_LISTEN, $HTTP and $SPARE.
// Beside testscript's own commands it has:
//
//	exits CODE ARG…               runs tidemark, which must exit with that code
//	eventually REGEXP PROGRAM…    runs a program until its standard output matches
//	get URL                       a program that prints the status and the body, for exec and eventually
//	nats VARIABLE                 starts a NATS server, and sets the variable to its URL
//	terminate                     sends SIGTERM to the newest background process
//	empty FOLDER                  checks that a folder holds nothing
package clitest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/serving/cli"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

const patience = time.Minute

// Main is a TestMain that puts tidemark and get on the PATH.
func Main(m testscript.TestingM) {
	testscript.Main(m, map[string]func(){"tidemark": func() { cli.Main() }, "get": get})
}

// Root is the top of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Read is the text of a file of the repository.
func Read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(Root(), path))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// Run runs the scripts in a folder, with further variables as NAME=VALUE.
func Run(t *testing.T, folder string, variables ...string) {
	testscript.Run(t, testscript.Params{
		Dir: folder, RequireExplicitExec: true, Deadline: time.Now().Add(4 * patience),
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, "ROOT="+Root()), variables...)
			for _, name := range []string{"TIDEMARK_LISTEN", "HTTP", "SPARE"} {
				env.Setenv(name, freeport.Address())
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "eventually": eventually, "nats": nats, "terminate": terminate, "empty": empty,
		},
	})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if exit, err := new(exec.ExitError), ts.Exec("tidemark", args[1:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, expected %s", code, args[0])
	}
}

func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	deadline := time.Now().Add(patience)
	for now := range time.Tick(100 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if now.After(deadline) {
			ts.Fatalf("no match for %s within %s", args[0], patience)
		}
	}
}

func nats(ts *testscript.TestScript, _ bool, args []string) {
	store, err := os.MkdirTemp("", "nats-")
	ts.Check(err)
	conn, err := bus.Embed(context.Background(), bus.ServerOptions{Listen: "127.0.0.1:0", Data: store, Log: zerolog.Nop()})
	ts.Check(err)
	ts.Defer(func() { _, _ = conn.Close(), os.RemoveAll(store) })
	ts.Setenv(args[0], conn.URL())
}

func terminate(ts *testscript.TestScript, _ bool, _ []string) {
	running := ts.BackgroundCmds()
	ts.Check(running[len(running)-1].Process.Signal(syscall.SIGTERM))
}

func empty(ts *testscript.TestScript, _ bool, args []string) {
	entries, err := os.ReadDir(ts.MkAbs(args[0]))
	if ts.Check(err); len(entries) > 0 {
		ts.Fatalf("%s holds %v", args[0], entries)
	}
}

func get() {
	response, err := http.Get(os.Args[1])
	if err == nil {
		fmt.Println(response.Status)
		_, err = io.Copy(os.Stdout, response.Body)
		err = errors.Join(err, response.Body.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
