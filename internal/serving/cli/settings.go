package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/pkg/operator"
)

// settings is what every command can be told. config/tidemark.yaml lists the defaults.
type settings struct {
	config       string
	nats         bus.Options
	listen, data string
	fsync        string
	http         string
	memoryLimit  string
	drainTimeout time.Duration
	logLevel     string
	logFormat    string
}

// natsVariables are the nats tool's names for our settings. They count after TIDEMARK_*.
var natsVariables = map[string]string{
	"nats": "NATS_URL", "user": "NATS_USER", "password": "NATS_PASSWORD", "creds": "NATS_CREDS", "nkey": "NATS_NKEY",
	"tlscert": "NATS_CERT", "tlskey": "NATS_KEY", "tlsca": "NATS_CA",
}

func (s *settings) declare(flags *pflag.FlagSet) {
	flags.StringVar(&s.config, "config", "", "a YAML `FILE` of settings, named as these flags")
	flags.StringVar(&s.nats.URL, "nats", "", "the `URL` of a NATS server or cluster; without it an embedded server is used")
	flags.StringVar(&s.nats.User, "user", "", "the NATS user, or a token")
	flags.StringVar(&s.nats.Password, "password", "", "the NATS password")
	flags.StringVar(&s.nats.Creds, "creds", "", "a NATS credentials `FILE`")
	flags.StringVar(&s.nats.NKey, "nkey", "", "a NATS nkey seed `FILE`")
	flags.StringVar(&s.nats.TLSCert, "tlscert", "", "a TLS client certificate `FILE`")
	flags.StringVar(&s.nats.TLSKey, "tlskey", "", "the `FILE` of its private key")
	flags.StringVar(&s.nats.TLSCA, "tlsca", "", "a `FILE` of certificate authorities to trust")
	flags.StringVar(&s.nats.Domain, "js-domain", "", "the JetStream domain")
	flags.IntVar(&s.nats.Replicas, "replicas", 0, "copies of each stream that holds a flow's logs or rejects; 0 is three where there are three servers, else one")
	flags.Int64Var(&s.nats.StreamBytes, "stream-bytes", 0, "the size of each of those streams, for an account that demands one")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:4222", "the `ADDR` of the embedded server")
	flags.StringVar(&s.data, "data", ".tidemark", "the `FOLDER` that the embedded server stores under")
	choiceFlag(flags, &s.fsync, "fsync", "when the embedded server syncs to disk: before it acknowledges, or every two minutes", "always", "interval")
	flags.StringVar(&s.http, "http", "", "serve /metrics, /healthz and /readyz on this `ADDR`")
	flags.StringVar(&s.memoryLimit, "memory-limit", "", "the `SIZE` above which SQL spills to disk (default 512MB in a flow, else 80% of memory)")
	flags.DurationVar(&s.drainTimeout, "drain-timeout", 25*time.Second, "how long a flow may take to drain after SIGTERM")
	choiceFlag(flags, &s.logLevel, "log-level", "the least that is logged", "info", "debug", "warn", "error")
	choiceFlag(flags, &s.logFormat, "log-format", "how logs are written", "text", "json")
}

// complete gives each flag that was not on the command line its value from the environment, or else from the file.
func (s *settings) complete(flags, common *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, name := range []string{"TIDEMARK_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")), natsVariables[flag.Name]} {
			if value := os.Getenv(name); value != "" && !flag.Changed && err == nil && isSetting(flag.Name, common) {
				if refused := setDefault(flags, flag, value); refused != nil {
					err = wrongCallf("%s: %w", name, refused)
				}
			}
		}
	})
	if err != nil || s.config == "" {
		return err
	}
	if err := readConfig(s.config, flags, common); err != nil {
		return wrongCallf("--config %s: %w", s.config, err)
	}
	return nil
}

// setDefault leaves a format that this command lacks to the commands that have it.
func setDefault(flags *pflag.FlagSet, flag *pflag.Flag, value string) error {
	err := flags.Set(flag.Name, value)
	if flag.Name == "format" && slices.Contains([]string{"table", "json", "csv", "text", "svg"}, value) {
		return nil
	}
	return err
}

func (s *settings) check() error {
	for _, flag := range [][3]string{{"listen", s.listen, "127.0.0.1:4222"}, {"http", cmp.Or(s.http, ":0"), "127.0.0.1:9464"}} {
		_, port, _ := net.SplitHostPort(flag[1])
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return wrongCallf("--%s %s: expected a host and a port, such as %s", flag[0], flag[1], flag[2])
		}
	}
	if replicas := s.nats.Replicas; replicas < 0 || replicas > 5 || replicas > 1 && s.nats.URL == "" {
		return wrongCallf("--replicas is 1 to 5, and above 1 needs a cluster, named by --nats")
	}
	if s.drainTimeout < 0 {
		return wrongCallf("--drain-timeout cannot be negative")
	}
	return nil
}

func isSetting(name string, common *pflag.FlagSet) bool {
	return common.Lookup(name) != nil || name == "format"
}

func readConfig(path string, flags, common *pflag.FlagSet) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var values map[string]yaml.Node
	if err := yaml.Unmarshal(content, &values); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value, flag := values[name], flags.Lookup(name)
		switch {
		case slices.Contains(serveSettings, name):
		case !isSetting(name, common):
			known := slices.Clone(serveSettings)
			common.VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
			return fmt.Errorf("line %d: there is no setting %q; %s", value.Line, name, operator.Suggest(name, known))
		case value.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: %s takes one value", value.Line, name)
		case flag != nil && !flag.Changed && value.Tag != "!!null":
			if err := setDefault(flags, flag, value.Value); err != nil {
				return fmt.Errorf("line %d: %w", value.Line, err)
			}
		}
	}
	return nil
}

// choice is a flag with a few values, of which the first is the default.
type choice struct {
	value   *string
	allowed []string
}

func choiceFlag(flags *pflag.FlagSet, value *string, name, usage string, allowed ...string) {
	*value = allowed[0]
	flags.Var(choice{value, allowed}, name, usage)
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("expected one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = value
	return nil
}
