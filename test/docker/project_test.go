package docker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

// patience is for a busy machine. It outlasts several elections.
const patience = 90 * time.Second

// project is the containers of some compose files, with their ports on free ones of the host.
type project struct {
	t     *testing.T
	name  string
	files []string
	ports map[string]string
}

func newProject(t *testing.T, name string, files ...string) *project {
	p := &project{t: t, name: prefix + "-" + name, files: files, ports: map[string]string{}}
	for _, variable := range []string{"PROMETHEUS_PORT", "NATS_PORT", "NATS_PORT_1", "NATS_PORT_2", "NATS_PORT_3"} {
		p.ports[variable] = fmt.Sprint(freeport.Port())
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(p.compose("logs", "--no-color", "--tail=25"))
		}
		p.compose("down", "--volumes", "--timeout=0")
	})
	return p
}

func (p *project) compose(arguments ...string) string {
	p.t.Helper()
	command := append(slices.Clone(composeProgram()), "--project-name", p.name)
	for _, file := range p.files {
		command = append(command, "--file", file)
	}
	var variables []string
	for variable, port := range p.ports {
		variables = append(variables, variable+"="+port)
	}
	out, err := execute(variables, append(command, arguments...)...)
	check(p.t, err)
	return out
}

// up starts some services, or all.
func (p *project) up(services ...string) {
	p.t.Helper()
	check(p.t, present("tidemark", "nats", "prometheus"))
	arguments := []string{"up", "--detach", "--no-build"}
	if len(composeProgram()) == 2 { // docker-compose 1.29 lacks the flag, and pulls only what is missing
		arguments = append(arguments, "--pull=never")
	}
	p.compose(append(arguments, services...)...)
}

func (p *project) network() string { return p.name + "_default" }

// container is the ID of a service's container.
func (p *project) container(service string) string {
	p.t.Helper()
	return docker(p.t, "ps", "--all", "--quiet", "--filter", "label=com.docker.compose.project="+p.name, "--filter", "label=com.docker.compose.service="+service)
}

// exited waits until a container has ended, after any retries, with exit code 0.
func (p *project) exited(service string) {
	p.t.Helper()
	id := p.container(service)
	eventually(p.t, service+" to succeed", func(context.Context) error {
		return expect(docker(p.t, "inspect", "--format", "{{.State.Status}} {{.State.ExitCode}}", id), "exited 0")
	})
}

// connect is a plain NATS client, on the host's side of the ports that these variables name.
func (p *project) connect(variables ...string) jetstream.JetStream {
	var urls []string
	for _, variable := range variables {
		urls = append(urls, "nats://127.0.0.1:"+p.ports[variable])
	}
	conn, err := nats.Connect(strings.Join(urls, ","), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreDiscoveredServers(),
		nats.ReconnectWait(200*time.Millisecond), nats.PingInterval(time.Second))
	check(p.t, err)
	p.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	check(p.t, err)
	return js
}

func expect[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, expected %v", got, want)
	}
	return nil
}

// eventually tries until there is no error. Each attempt is short, as NATS does not answer during an election.
func eventually(t *testing.T, what string, attempt func(context.Context) error) {
	t.Helper()
	for deadline, ticks := time.Now().Add(patience), time.Tick(200*time.Millisecond); ; <-ticks {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		err := attempt(ctx)
		if cancel(); err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s: %v", what, err)
		}
	}
}

// follow gives each message of a stream to use, in order, until that returns false.
func follow(t *testing.T, js jetstream.JetStream, stream string, use func(jetstream.Msg) (more bool)) {
	t.Helper()
	var consumer jetstream.Consumer
	eventually(t, "a consumer of "+stream, func(ctx context.Context) (err error) {
		consumer, err = js.OrderedConsumer(ctx, stream, jetstream.OrderedConsumerConfig{})
		return err
	})
	messages, err := consumer.Messages()
	check(t, err)
	defer messages.Stop()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for more := true; more; {
		message, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			t.Fatalf("waited in vain for more in %s: %v", stream, err)
		}
		more = use(message)
	}
}
