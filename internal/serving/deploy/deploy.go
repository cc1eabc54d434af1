// Package deploy describes a flow as containers, one for each service or a pool that shares them,
// and one that submits the script, and prints them for Compose or Kubernetes.
package deploy

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/internal/serving/intercept"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Options are the choices that a script leaves open.
type Options struct {
	Image     string
	MemoryMiB int
	CPUs      float64
	// PoolSize is the number of workers that share all services, or 0 for a container for each service.
	PoolSize int
	// Nodes is the number of NATS servers that Compose starts, or 0 for a cluster that exists.
	Nodes int
	// Unsynced lets those servers acknowledge a write before they sync it.
	Unsynced bool
	// Prometheus is a folder with a prometheus.yml, or "" for no Prometheus.
	Prometheus string
	// Settings has the variables that every container is given, and Secrets those whose values are not printed.
	Settings map[string]string
	Secrets  []string
	// Credentials has the settings that name a file.
	Credentials map[string]string
}

// ifChanged keeps the container that submits, which runs at each apply, from doing anything twice.
const ifChanged = "--if-changed"

// poolName names the pool. No service's container takes it, so the two are never mistaken when one replaces the other.
const poolName = "workers"

// container is a worker, all those of a pool, or the one that submits.
type container struct {
	Name      string
	Arguments []string
	// Secrets names the variables that it takes from where it is deployed.
	Secrets []string
	Mounts  []mount
}

// deployment is what both formats print.
type deployment struct {
	Options
	// Name is the flow's, fit to name things with.
	Name    string
	Submit  container
	Workers []container
	scripts *scripts
	// readByWorkers has the paths beside the scripts that a service loads.
	readByWorkers []string
}

func describe(flow Flow, options Options) (*deployment, error) {
	scripts, err := readScripts(flow.Script)
	if err != nil {
		return nil, err
	}
	scripts.text += strings.Join(flow.Assignments, "\n")
	d := &deployment{Options: options, Name: shortName(flow.Plan.Name), scripts: scripts}
	d.Settings = map[string]string{"TIDEMARK_HTTP": ":9464", "TIDEMARK_MEMORY_LIMIT": strconv.Itoa(options.MemoryMiB/2) + "MiB"}
	maps.Copy(d.Settings, options.Settings)
	if home := os.Getenv("HOME"); home != "" && strings.Contains(scripts.text, "${HOME}") {
		d.Settings["HOME"] = home // the folders under it are mounted where they are here
	}
	for variable := range options.Credentials {
		d.Settings[variable] = credentialsFolder + "/" + variable
	}

	var ofServices []operator.Node
	for _, service := range flow.Plan.Services {
		ofServices = append(ofServices, nodesOf(flow.Plan, service)...)
	}
	if options.PoolSize > 0 {
		// Any worker may be given any service. Naming none lets the pool outlast an edit.
		d.Workers = []container{d.worker(flow, poolName, ofServices)}
	} else {
		d.Workers = d.workerForEachService(flow)
	}
	d.readByWorkers = slices.Clone(scripts.read) // submit's mounts add to it

	all := slices.Concat(flow.Others, ofServices)
	mounts := append(scripts.mounts(flow.Registry, all), mount{Target: scriptsFolder})
	d.Submit = container{
		Name: "submit", Arguments: []string{"submit", scripts.inContainer(scripts.files[0]), ifChanged},
		Secrets: secretsIn(scripts.text+optionsOf(all), options.Secrets), Mounts: mounts,
	}
	for _, assignment := range flow.Assignments {
		d.Submit.Arguments = append(d.Submit.Arguments, "--set="+assignment)
	}
	return d, d.mergeMounts()
}

func (d *deployment) workerForEachService(flow Flow) (workers []container) {
	taken := map[string]bool{"submit": true, "prometheus": true, "producer": true, poolName: true, "scripts": true}
	for _, service := range flow.Plan.Services {
		name := shortName(service.Name)
		if taken[name] || strings.HasPrefix(name, "nats") {
			name = "service-" + digest(service.Name)
		}
		taken[name] = true
		workers = append(workers, d.worker(flow, name, nodesOf(flow.Plan, service), "--only="+service.Name))
	}
	return workers
}

// worker is a container with the folders and the secrets that these nodes need.
func (d *deployment) worker(flow Flow, name string, nodes []operator.Node, flags ...string) container {
	return container{
		Name: name, Arguments: append([]string{"worker", "--flow=" + flow.Plan.Name}, flags...),
		Secrets: secretsIn(optionsOf(nodes), d.Secrets), Mounts: d.scripts.mounts(flow.Registry, nodes),
	}
}

// nodesOf lists a service's operators, and those of the tables that they look rows up in.
func nodesOf(p *plan.Plan, service *plan.Service) (nodes []operator.Node) {
	for _, id := range service.Nodes {
		node := p.Node(id)
		nodes = append(nodes, node.Node)
		for _, lookup := range node.Lookups {
			for _, part := range lookup.Query.Parts {
				if part.Node != nil {
					nodes = append(nodes, *part.Node)
				}
			}
		}
	}
	return nodes
}

func optionsOf(nodes []operator.Node) string {
	var values []string
	for _, node := range nodes {
		values = slices.AppendSeq(values, maps.Values(node.Options))
	}
	return strings.Join(values, "\n")
}

func secretsIn(text string, common []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(common, secret.Variables(text)))))
}

var (
	plainName = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,26}[a-z0-9])?$`)
	notInName = regexp.MustCompile(`^[^a-z]+|[^a-z0-9]+`)
)

// shortName is a DNS label, and so are two of them joined. Where it leaves something out, a digest tells names apart.
func shortName(name string) string {
	if plain := strings.ReplaceAll(name, "_", "-"); plainName.MatchString(plain) {
		return plain
	}
	readable := notInName.ReplaceAllString(strings.ToLower(name), "-")
	if readable = strings.Trim(readable[:min(len(readable), 19)], "-"); readable == "" {
		readable = "x"
	}
	return readable + "-" + digest(name)
}

func digest(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

// Flow is a script, and what a dry run of it has shown.
type Flow struct {
	Script string
	// Assignments are the NAME=VALUE of --set.
	Assignments []string
	Plan        *plan.Plan
	Registry    operator.Registry
	// Others are the nodes that submit itself runs, such as a bounded save.
	Others []operator.Node
}

// Add notes one of the script's plans. Submit runs all but the last itself.
func (f *Flow) Add(p *plan.Plan) {
	if p.Part == 0 {
		f.Plan = p
		return
	}
	for _, service := range p.Services {
		f.Others = append(f.Others, nodesOf(p, service)...)
	}
}

// Watching returns the same operators, which add to Others each node that they are called for.
func (f *Flow) Watching(registry operator.Registry) (watched operator.Registry) {
	for _, spec := range registry {
		watched = append(watched, intercept.Spec(spec, func(node *operator.Node) (*operator.Node, error) {
			f.Others = append(f.Others, *node)
			return node, nil
		}))
	}
	return watched
}

//go:embed *.tmpl
var templateFiles embed.FS

// Whatever comes from a user goes through one of these. Go's escapes are all YAML's too.
var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"quote": strconv.Quote, "unexpanded": unexpanded, "command": command, "lines": block,
}).ParseFS(templateFiles, "*.tmpl"))

// unexpanded is for where Compose would fill in $NAME, or Kubernetes $(NAME). Both read $$ as $.
func unexpanded(text string) string { return strconv.Quote(strings.ReplaceAll(text, "$", "$$")) }

func command(arguments []string) string {
	quoted := make([]string, len(arguments))
	for i, argument := range arguments {
		quoted[i] = unexpanded(argument)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// block is a file of a ConfigMap, line by line where YAML can hold it so.
func block(text string) string {
	unprintable := func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }
	if strings.ContainsFunc(text, unprintable) || strings.TrimSpace(text)+"\n" != text {
		return strconv.Quote(text)
	}
	lines := "|"
	for line := range strings.Lines(text) {
		lines += "\n"
		if line != "\n" {
			lines += "    " + strings.TrimSuffix(line, "\n")
		}
	}
	return lines
}

// InWorkFolder says whether the container has paths that are relative to the working folder.
func (c container) InWorkFolder() bool {
	return slices.ContainsFunc(c.Mounts, func(m mount) bool { return m.Target == workFolder })
}
