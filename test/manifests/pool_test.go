package manifests

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The samples odd and pool are of the same script, without and with --workers 3.

// needs is the variables and the folders of some workers, and whether one of them may write there.
type needs map[string]bool

func (n needs) add(name string, writable bool) { n[name] = n[name] || writable }

func checkPool(t *testing.T, arguments []string, replicas int, got, want needs) {
	t.Helper()
	if !slices.Equal(arguments, []string{"worker", "--flow=Null"}) || replicas != 3 {
		t.Errorf("the pool is %d of %q", replicas, arguments)
	}
	if !maps.Equal(got, want) {
		t.Errorf("the pool has\n%v\nand the services need\n%v", got, want)
	}
}

func TestAPoolOnComposeHasWhatAnyServiceNeeds(t *testing.T) {
	needsOf := func(project *types.Project) needs {
		n := needs{}
		for name, service := range project.Services {
			if name == "submit" {
				continue
			}
			for variable := range service.Environment {
				n.add(variable, false)
			}
			for _, volume := range service.Volumes {
				n.add(volume.Source+":"+volume.Target, !volume.ReadOnly)
			}
		}
		return n
	}
	project := loadCompose(t, samples+"pool.compose.yml")
	pool := project.Services["workers"]
	checkPool(t, pool.Command, pool.GetScale(), needsOf(project), needsOf(loadCompose(t, samples+"odd.compose.yml")))
	if pool.HealthCheck == nil || pool.MemLimit != 1<<30 || pool.CPUS != 1 || pool.WorkingDir != "/work" {
		t.Errorf("the pool lacks its health check, its limits or its working folder: %+v", pool)
	}
}

func TestAPoolOnKubernetesHasWhatAnyServiceNeeds(t *testing.T) {
	needsOf := func(sample string) (n needs, last *apps.Deployment) {
		n = needs{}
		for _, object := range decode(t, samples+sample) {
			d, is := object.(*apps.Deployment)
			if !is {
				continue
			}
			last = d
			for _, variable := range d.Spec.Template.Spec.Containers[0].Env {
				n.add(fmt.Sprint(&variable), false)
			}
			for _, mount := range d.Spec.Template.Spec.Containers[0].VolumeMounts {
				n.add(mount.Name+":"+mount.MountPath, !mount.ReadOnly)
			}
		}
		return n, last
	}
	want, _ := needsOf("odd.kubernetes.yaml")
	got, pool := needsOf("pool.kubernetes.yaml")
	pod := pool.Spec.Template
	checkPool(t, pod.Spec.Containers[0].Args, int(*pool.Spec.Replicas), got, want)
	if update := pool.Spec.Strategy.RollingUpdate; update.MaxSurge.String() != "100%" || update.MaxUnavailable.String() != "0" {
		t.Errorf("old workers may stop before all new ones have started: %v", update)
	}

	objects := decode(t, samples+"pool.kubernetes.yaml")
	files, service := objects[0].(*core.ConfigMap), objects[len(objects)-1].(*core.Service)
	if !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) || pod.Annotations["prometheus.io/scrape"] != "true" {
		t.Errorf("Prometheus does not find the pods: %v", pod.ObjectMeta)
	}
	items := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v core.Volume) bool { return v.ConfigMap != nil })].ConfigMap.Items
	if len(items) != 1 || items[0].Path != "flows/shops.csv" || string(files.BinaryData[items[0].Key]) != read(t, samples+"flows/shops.csv") {
		t.Errorf("of the ConfigMap, the pool sees %v", items)
	}
}
