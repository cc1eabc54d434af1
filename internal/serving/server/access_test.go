package server_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/serving/cli"
	"github.com/tidemark/tidemark/internal/serving/server"
)

func TestLinkSignsInOnce(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	const link = `/\?access_token=(\w+)`
	invited := client{s, s.printed(link)}
	client{site: s}.run("select 1 as n as t;").has(403, "token")
	invited.run("select '${OWNER}' as who as t;").is(`[{"who":"admin"}]`)

	var kept struct{ Token string }
	invited.do("POST", "/api/login").into(&kept)
	invited.do("POST", "/api/login").has(403, "token")
	invited.do("GET", "/runningjobs").has(403, "token")
	client{s, kept.Token}.do("GET", "/metrics").has(200, "go_goroutines")
	client{s, s.printed(link)}.do("POST", "/api/login").has(200, `"user":"admin"`)
	client{site: s}.do("GET", "/readyz").is("ok")
}

func TestWithoutUsersOnlyLoopback(t *testing.T) {
	var output transcript
	code := cli.Run(t.Context(), []string{"serve", "--http", ":0", "--listen", "127.0.0.1:0", "--data", t.TempDir()}, nil, &output, &output)
	if code != 2 || !strings.Contains(output.String(), "loopback only") {
		t.Errorf("exit %d: %s", code, &output)
	}
}

func TestWrongSettings(t *testing.T) {
	for text, want := range map[string]string{
		"users: {a: {}}": "has no token",
		"users: {a: {token: '${env.TIDEMARK_NONE}'}}": "has no token",
		"users: {a: {token: x}, b: {token: x}}":       "has the token of a",
		"users: {a.b: {token: x}}":                    "another name",
		"users: {tidemark: {token: x}}":               "another name",
		"users: {a: {token: x}, A: {token: y}}":       "would share",
		"users: {a: {token: x}, a_b: {token: y}}":     "would share",
		"users:\n  a: {token: x, subject: [s]}":       "line 2: there is no setting subject",
		"serve: {max-jobs: -1}":                       "negative",
	} {
		if _, err := server.ReadSettings(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestFiles(t *testing.T) {
	t.Parallel()
	alice := serve(t, twoUsers+"serve: {max-upload-mb: 1}").as("alice")
	alice.send("PUT", "/api/file?"+form("path", "/new/ü.csv"), "", "a,b").is("")
	alice.send("PUT", "/api/file?"+form("path", "/new/ü.csv"), "", strings.Repeat("x", 1<<20+1)).has(413, "1 MB")
	alice.do("GET", "/api/folder", "path", "new").is(`[{"name":"ü.csv","folder":false,"bytes":3}]`)
	alice.do("GET", "/api/file", "path", "new/ü.csv").is("a,b")
	alice.do("DELETE", "/api/file", "path", "/").has(400, "inside yours")
	alice.do("DELETE", "/api/file", "path", "new").is("")
	alice.do("GET", "/api/file", "path", "new/ü.csv").has(404, "no file")
}

func TestStoredNotebook(t *testing.T) {
	t.Parallel()
	s := serve(t, twoUsers)
	alice := s.as("alice")
	sample, err := os.ReadFile("testdata/notebook-1.json")
	must(t, err)
	s.write("users/.notebooks/alice/old.json", string(sample))
	s.write("users/.notebooks/alice/newer.json", `{"format": 2, "cells": {}}`)

	read := alice.do("GET", "/api/notebook", "name", "old").has(200, `"chart":{"kind":"bar","x":"id","y":["square"]}`)
	alice.send("PUT", "/api/notebook?name=copy", "", read.body).is("")
	if stored, _ := os.ReadFile(filepath.Join(s.folder, "users/.notebooks/alice/copy.json")); string(stored)+"\n" != string(sample) {
		t.Errorf("the format has changed:\n%s", stored)
	}
	alice.run(alice.do("GET", "/api/notebook/script", "name", "old").body).is(`[{"square":4}]`)
	alice.do("GET", "/api/notebook", "name", "newer").has(500, "its format is 2")
	alice.send("PUT", "/api/notebook?name=old", "", "{}").has(400, "not a notebook")
	alice.do("DELETE", "/api/notebook", "name", "newer").is("")
	alice.do("GET", "/api/notebooks").is(`["copy","old"]`)

	s.as("bob").do("GET", "/api/notebooks").is(`[]`)
	s.as("bob").do("GET", "/api/notebook", "name", "../alice/old").has(400, "name")
}

func TestAHomeHoldsNothingOfTheServer(t *testing.T) {
	t.Parallel()
	for home, want := range map[string]string{
		"all/homes": "the other users' folders", "all": "the other users' folders", "link": "the other users' folders",
		"nats": "the store of NATS", "etc": "the settings", "a[1]": "as a glob",
	} {
		s := &site{t: t, folder: t.TempDir()}
		in := func(path string) string { return filepath.Join(s.folder, path) }
		must(t, os.Mkdir(in("all"), 0o750))
		must(t, os.Symlink(in("all"), in("link")))
		settings := s.write("etc/settings.yaml", fmt.Sprintf("users: {alice: {token: x, home: %q}}\nserve: {homes: %q}", in(home), in("link/homes")))
		ctx, cancel := context.WithTimeout(t.Context(), patience/6) // a server that starts would run for ever
		code := cli.Run(ctx, []string{"serve", "--http", "127.0.0.1:0", "--listen", "127.0.0.1:0", "--data", in("nats/data"), "--config", settings}, nil, &s.output, &s.output)
		if cancel(); code == 0 || !strings.Contains(s.output.String(), want) {
			t.Errorf("with the home %s: exit %d, want an error with %q: %s", home, code, want, &s.output)
		}
	}
}

func TestAHomeOfOnesOwn(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	must(t, os.WriteFile(filepath.Join(home, "n.csv"), []byte("7\n"), 0o600))
	alice := serve(t, fmt.Sprintf("users: {alice: {token: alice-token, home: %q}}", home)).as("alice")
	alice.run("load csv.´/n.csv´ as t;").is(`[{"_c0":"7"}]`)
}
