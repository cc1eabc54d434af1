package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/serving/deploy"
)

// largestPool is as far as a pool is of use: each worker sees the lease of each other, every second.
const largestPool = 256

func (a *app) deployCommand() *cobra.Command {
	var options deploy.Options
	command := &cobra.Command{
		Use: "deploy compose|kubernetes SCRIPT", Short: "Print manifests with one container for each service, or a pool of workers", Args: takes(2, 2),
		Long: "Prints a compose file or Kubernetes manifests, with one container for each service of a script's flow, and one that submits it. " +
			"With --workers, a pool of workers shares the services instead. " +
			"The containers use the cluster of --nats. Without it Compose starts its own, and Kubernetes expects a Service named nats.",
		RunE: func(command *cobra.Command, arguments []string) error {
			format := arguments[0]
			if err := a.checkDeployment(format, options, command.Flags()); err != nil {
				return err
			}
			a.passSettings(&options, command.Flags())
			flow, err := a.dryRun(command.Context(), arguments[1])
			if err != nil {
				return err
			}
			if format == "compose" {
				return deploy.Compose(a.stdout, flow, options)
			}
			return deploy.Kubernetes(a.stdout, flow, options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Image, "image", "", "the `NAME` of the image (default tidemark)")
	flags.IntVar(&options.PoolSize, "workers", 0, "a pool of `N` workers that share the services, in place of a container for each")
	flags.IntVar(&options.MemoryMiB, "memory", 1024, "each container's limit in `MIB`; SQL spills to disk above half of it")
	flags.Float64Var(&options.CPUs, "cpus", 1, "each container's limit in `CORES`")
	flags.IntVar(&options.Nodes, "nodes", 1, "compose: the NATS servers to start, 1, 3 or 5; more than one hold three replicas")
	flags.StringVar(&options.Prometheus, "prometheus", "", "compose: also start Prometheus, with the prometheus.yml in this `FOLDER`")
	return a.runsScripts(command)
}

func (a *app) checkDeployment(format string, options deploy.Options, flags *pflag.FlagSet) error {
	_, noConfig := os.Stat(filepath.Join(options.Prometheus, "prometheus.yml"))
	switch {
	case format != "compose" && format != "kubernetes":
		return wrongCallf("cannot deploy on %q; expected compose or kubernetes", format)
	case format == "kubernetes" && (flags.Changed("nodes") || flags.Changed("prometheus")):
		return wrongCallf("--nodes and --prometheus are for compose; on Kubernetes, name your cluster with --nats and --replicas")
	case options.Nodes != 1 && options.Nodes != 3 && options.Nodes != 5:
		return wrongCallf("--nodes is 1, 3 or 5")
	case flags.Changed("nodes") && a.settings.nats.URL != "":
		return wrongCallf("--nodes starts a cluster, and --nats (or NATS_URL) names one; give only one of them")
	case flags.Changed("workers") && (options.PoolSize < 1 || options.PoolSize > largestPool):
		return wrongCallf("--workers is from 1 to %d, not %d; leave it out for a container for each service", largestPool, options.PoolSize)
	case options.MemoryMiB < 128 || !(options.CPUs >= 0.01 && options.CPUs <= 1024):
		return wrongCallf("--memory is at least 128, and --cpus from 0.01 to 1024")
	case options.Prometheus != "" && noConfig != nil:
		return wrongCallf("--prometheus: %w; copy prometheus.yml and alerts.yml from Tidemark's folder config", noConfig)
	}
	return nil
}

// passSettings gives the containers the settings of this call, but no value that may be a secret.
func (a *app) passSettings(options *deploy.Options, flags *pflag.FlagSet) {
	options.Settings, options.Credentials = map[string]string{}, map[string]string{}
	options.Unsynced = a.settings.fsync == "interval"
	if a.settings.nats.URL != "" {
		options.Nodes = 0
	}
	flags.Visit(func(flag *pflag.Flag) {
		variable, value := "TIDEMARK_"+strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")), flag.Value.String()
		if value == flag.DefValue {
			return
		}
		switch flag.Name {
		case "user", "password":
			options.Secrets = append(options.Secrets, variable)
		case "creds", "nkey", "tlscert", "tlskey", "tlsca":
			options.Credentials[variable] = value
		case "nats", "js-domain", "replicas", "stream-bytes", "memory-limit", "drain-timeout", "log-level", "log-format":
			if value != bus.Redact(value) {
				options.Secrets = append(options.Secrets, variable)
			} else {
				options.Settings[variable] = value
			}
		}
	})
}

// dryRun plans a script as explain does, and notes what submit would read and write beside the flow.
func (a *app) dryRun(ctx context.Context, script string) (deploy.Flow, error) {
	flow := deploy.Flow{Script: script, Assignments: a.assignments}
	a.registry = flow.Watching(a.registry)
	flow.Registry = a.registry
	skipped := func(action session.Action) { flow.Others = append(flow.Others, action.Node) }
	e := a.explanation()
	if err := a.runScript(ctx, script, e, skipped); err != nil {
		return flow, err
	}
	for _, planned := range e.plans {
		flow.Add(planned)
	}
	if flow.Plan == nil {
		return flow, flowstore.ErrNothingToSubmit
	}
	flow.Plan.WarnOfPasswords(a.log)
	return flow, flowstore.CheckSubmittable(a.registry, flow.Plan)
}
