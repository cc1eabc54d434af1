// Package manifests reads what tidemark deploy prints with the types of Kubernetes and the loader of
// docker compose. It is a module of its own, so that the product carries neither. The tests of
// internal/serving/deploy keep the files that it reads equal to what the command prints.
package manifests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

const samples = "../../internal/serving/deploy/testdata/"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

// decode refuses what the API server's strict mode does: unknown, repeated and wrongly cased fields.
func decode(t *testing.T, path string) (objects []meta.Object) {
	for document := range strings.SplitSeq(read(t, path), "\n---\n") {
		var kind meta.TypeMeta
		check(t, yaml.Unmarshal([]byte(document), &kind))
		object := map[string]meta.Object{
			"v1 ConfigMap": &core.ConfigMap{}, "v1 PersistentVolumeClaim": &core.PersistentVolumeClaim{}, "v1 Service": &core.Service{},
			"batch/v1 Job": &batch.Job{}, "apps/v1 Deployment": &apps.Deployment{},
		}[kind.APIVersion+" "+kind.Kind]
		if object == nil {
			t.Fatalf("an unknown kind in:\n%s", document)
		}
		asJSON, err := yaml.YAMLToJSONStrict([]byte(document))
		check(t, err)
		if refused, err := json.UnmarshalStrict(asJSON, object); err != nil || refused != nil {
			t.Fatalf("%v %v in:\n%s", err, refused, document)
		}
		objects = append(objects, object)
	}
	return objects
}

// nameOf includes the kind, as objects of two kinds may share a name.
func nameOf(kind meta.Object, name string) string { return fmt.Sprintf("%T %s", kind, name) }

func TestKubernetes(t *testing.T) {
	for path, deployments := range map[string]int{"../../deploy/kubernetes.yaml": 2, samples + "odd.kubernetes.yaml": 5, samples + "pool.kubernetes.yaml": 1} {
		named := map[string]bool{}
		for _, object := range decode(t, path) {
			if faults := validation.IsDNS1035Label(object.GetName()); faults != nil || named[nameOf(object, object.GetName())] {
				t.Errorf("%s: the name %q is taken or wrong: %v", path, object.GetName(), faults)
			}
			named[nameOf(object, object.GetName())] = true
			switch object := object.(type) {
			case *batch.Job:
				checkPod(t, object.Spec.Template.Spec, named)
			case *apps.Deployment:
				deployments--
				checkDeployment(t, object)
				checkPod(t, object.Spec.Template.Spec, named)
			}
		}
		if deployments != 0 {
			t.Errorf("%s lacks %d deployments", path, deployments)
		}
	}
}

func checkDeployment(t *testing.T, d *apps.Deployment) {
	for key, value := range d.Spec.Selector.MatchLabels {
		if d.Spec.Template.Labels[key] != value || validation.IsValidLabelValue(value) != nil {
			t.Errorf("%s does not select its pods by %s=%s", d.Name, key, value)
		}
	}
	if c := d.Spec.Template.Spec.Containers[0]; c.LivenessProbe.HTTPGet.Path != "/healthz" || c.ReadinessProbe.HTTPGet.Path != "/readyz" {
		t.Errorf("%s has other probes", d.Name)
	}
}

func checkPod(t *testing.T, pod core.PodSpec, defined map[string]bool) {
	c := pod.Containers[0]
	if !*pod.SecurityContext.RunAsNonRoot || *c.SecurityContext.AllowPrivilegeEscalation || c.Resources.Limits.Memory().IsZero() {
		t.Errorf("%v may be root, or has no limit", c.Args)
	}
	for _, mount := range c.VolumeMounts {
		if !slices.ContainsFunc(pod.Volumes, func(v core.Volume) bool { return v.Name == mount.Name }) {
			t.Errorf("%v has no volume %s", c.Args, mount.Name)
		}
	}
	for _, v := range pod.Volumes {
		if validation.IsDNS1123Label(v.Name) != nil || v.ConfigMap != nil && !defined[nameOf(&core.ConfigMap{}, v.ConfigMap.Name)] ||
			v.PersistentVolumeClaim != nil && !defined[nameOf(&core.PersistentVolumeClaim{}, v.PersistentVolumeClaim.ClaimName)] {
			t.Errorf("the volume %s of %v has a wrong name, or refers to nothing", v.Name, c.Args)
		}
	}
}

func TestKubernetesGetsTheScriptsByteForByte(t *testing.T) {
	objects := decode(t, samples+"odd.kubernetes.yaml")
	files := objects[0].(*core.ConfigMap)
	job := objects[slices.IndexFunc(objects, func(o meta.Object) bool { _, is := o.(*batch.Job); return is })].(*batch.Job)
	var paths []string
	for _, volume := range job.Spec.Template.Spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		for _, item := range volume.ConfigMap.Items {
			got := files.Data[item.Key] + string(files.BinaryData[item.Key])
			if paths = append(paths, item.Path); got != read(t, samples+item.Path) || validation.IsConfigMapKey(item.Key) != nil {
				t.Errorf("%s is stored under %q as %q", item.Path, item.Key, got)
			}
		}
	}
	if slices.Sort(paths); !slices.Equal(paths, []string{"flows/odd.byzer", "flows/shops.csv", "shared.byzer"}) {
		t.Errorf("the files are %q", paths)
	}
}

func loadCompose(t *testing.T, path string) *types.Project {
	details := types.ConfigDetails{
		WorkingDir: filepath.Dir(path), ConfigFiles: types.ToConfigFiles([]string{path}),
		Environment: types.Mapping{"HOME": "/expanded", "FAR_URL": "a secret"},
	}
	project, err := loader.LoadWithContext(t.Context(), details, func(o *loader.Options) { o.SetProjectName("test", true) })
	check(t, err)
	return project
}

func TestCompose(t *testing.T) {
	for path, services := range map[string]int{"../../docker-compose.yml": 6, "../../deploy/three-nodes.yml": 8, samples + "odd.compose.yml": 6, samples + "pool.compose.yml": 2} {
		if names := loadCompose(t, path).ServiceNames(); len(names) != services {
			t.Errorf("%s has the services %v", path, names)
		}
	}
	submit := loadCompose(t, samples+"odd.compose.yml").Services["submit"]
	if want := "--set=note=$HOME ${HOME} $(HOME) \"a\": #b\n- c"; !slices.Contains(submit.Command, want) {
		t.Errorf("%q lacks %q", submit.Command, want)
	}
	if got := submit.Environment["FAR_URL"]; got == nil || *got != "a secret" {
		t.Errorf("FAR_URL is not taken from the environment: %v", submit.Environment)
	}
}
