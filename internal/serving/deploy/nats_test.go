package deploy_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"go.yaml.in/yaml/v3"
)

// The container's command runs here, with a nats-server that prints its arguments for the real one to parse.
func TestTheServersOfComposeSyncUnlessToldNotTo(t *testing.T) {
	folder := t.TempDir()
	check(t, os.WriteFile(filepath.Join(folder, "nats-server"), []byte("#!/bin/sh\necho \"$@\""), 0o700))
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
	for flags, c := range map[string]struct {
		service string
		syncs   bool
	}{"--nodes=1": {"nats", true}, "--nodes=3": {"nats-2", true}, "--fsync=interval": {"nats", false}} {
		var file struct {
			Services map[string]struct{ Entrypoint, Command []string }
		}
		check(t, yaml.Unmarshal([]byte(printed(t, ".", "compose", "examples/live/orders.byzer", flags)), &file))
		service := file.Services[c.service]
		if service.Entrypoint == nil {
			service.Entrypoint = []string{"nats-server"}
		}
		words := slices.Concat(service.Entrypoint, service.Command)
		for i, word := range words {
			words[i] = strings.NewReplacer("$$", "$", "/tmp/", folder+"/").Replace(word)
		}
		arguments, err := exec.Command(words[0], words[1:]...).Output()
		check(t, err)
		options, err := server.ConfigureOptions(flag.NewFlagSet("", flag.ContinueOnError), strings.Fields(string(arguments)), nil, nil, nil)
		check(t, err)
		if options.SyncAlways != c.syncs || !options.JetStream || options.StoreDir != "/data" || options.ServerName != c.service {
			t.Errorf("with %s the server gets %s, and syncs: %t", flags, arguments, options.SyncAlways)
		}
	}
}
