package deploy_test

import (
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tidemark/tidemark/internal/serving/cli"
	"github.com/tidemark/tidemark/internal/testkit/clitest"
)

var update = flag.Bool("update", false, "write the samples of what deploy prints")

func TestMain(m *testing.M) { clitest.Main(m) }

func TestCommands(t *testing.T) { clitest.Run(t, "testdata") }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// printed is what deploy prints in a folder of the repository.
func printed(t *testing.T, folder string, arguments ...string) string {
	t.Helper()
	t.Chdir(filepath.Join(clitest.Root(), folder))
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "NATS_") || strings.HasPrefix(name, "TIDEMARK_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("FAR_URL", "nats://not:printed@127.0.0.1:1")
	t.Setenv("HOME", "/home/sample")
	var stdout, stderr strings.Builder
	if cli.Run(t.Context(), append([]string{"deploy"}, arguments...), nil, &stdout, &stderr) != 0 {
		t.Fatal(&stderr)
	}
	return stdout.String()
}

// test/manifests reads these samples with the types of Kubernetes and the loader of docker compose.
func TestTheSamplesAreWhatDeployPrints(t *testing.T) {
	const testdata = "internal/serving/deploy/testdata"
	odd := []string{
		"flows/odd.byzer", "--set", "note=$HOME ${HOME} $(HOME) \"a\": #b\n- c",
		"--nats", "tls://nats.example:4222", "--replicas", "3", "--user", "not-printed", "--tlsca", "ca.pem", "--image", "example/tidemark:1",
	}
	pool := append([]string{"--workers", "3"}, odd...)
	for path, want := range map[string]string{
		testdata + "/pool.kubernetes.yaml": printed(t, testdata, append([]string{"kubernetes"}, pool...)...),
		testdata + "/pool.compose.yml":     printed(t, testdata, append([]string{"compose"}, pool...)...),
		"deploy/kubernetes.yaml":           printed(t, ".", "kubernetes", "examples/live/orders.byzer"),
		testdata + "/odd.kubernetes.yaml":  printed(t, testdata, append([]string{"kubernetes"}, odd...)...),
		testdata + "/odd.compose.yml":      printed(t, testdata, append([]string{"compose"}, odd...)...),
	} {
		if *update {
			check(t, os.WriteFile(filepath.Join(clitest.Root(), path), []byte(want), 0o644))
		}
		if strings.Contains(want, "printed") {
			t.Errorf("%s shows a secret", path)
		}
		if clitest.Read(t, path) != want {
			t.Errorf("%s is out of date; run: go test ./internal/serving/deploy -update", path)
		}
	}
}

func TestTheComposeFilesAreWhatDeployPrints(t *testing.T) {
	type composeFile struct {
		Services map[string]map[string]any
		Volumes  map[string]any
	}
	for path, text := range map[string]string{
		"docker-compose.yml":     printed(t, ".", "compose", "examples/live/orders.byzer", "--prometheus", "config"),
		"deploy/three-nodes.yml": printed(t, "deploy", "compose", "../examples/live/orders.byzer", "--prometheus", "../config", "--nodes", "3"),
	} {
		var got, want composeFile
		check(t, yaml.Unmarshal([]byte(clitest.Read(t, path)), &got))
		check(t, yaml.Unmarshal([]byte(text), &want))
		delete(got.Services, "producer")
		delete(got.Services["submit"], "build")
		if !reflect.DeepEqual(got, want) {
			t.Errorf("but for the producer and the build, %s should be:\n%s", path, text)
		}
	}
}
