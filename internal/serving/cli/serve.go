package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/serving/server"
)

const (
	// defaultServeAddress has Byzer's port.
	defaultServeAddress = "127.0.0.1:9003"
	// shortToken is the length below which a token may be guessed.
	shortToken = 16
)

// serveSettings are the parts of the settings file that only serve reads.
var serveSettings = []string{"users", "serve"}

func (a *app) serveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Serve the notebook, the console and Byzer's HTTP API", Args: takes(0, 0),
		Long: "Serves the notebook, the console and Byzer's HTTP API on --http (default " + defaultServeAddress + "), and runs a worker. " +
			"The --config file names the users. Without any it listens on loopback only, and prints a link that signs you in.",
		RunE: func(command *cobra.Command, _ []string) error {
			settings, err := a.serverSettings()
			if err != nil {
				return err
			}
			listener, err := listenForUsers(cmp.Or(a.settings.http, defaultServeAddress), len(settings.Users) > 0)
			if err != nil {
				return err
			}
			defer listener.Close()
			a.guarded = len(settings.Users) > 0 // NATS holds every user's rows
			return a.serve(command, settings, listener)
		},
	}
}

func (a *app) serverSettings() (settings server.Settings, err error) {
	if a.settings.config != "" {
		var file *os.File
		if file, err = os.Open(a.settings.config); err == nil {
			defer file.Close()
			settings, err = server.ReadSettings(file)
		}
	}
	if err != nil {
		return settings, wrongCallf("--config %s: %w", a.settings.config, err)
	}
	for name, user := range settings.Users {
		if len(user.Token) < shortToken {
			a.log.Warn().Msgf("the token of %s is short enough to guess; give it %d random characters or more", name, shortToken)
		}
	}
	settings.Serve.Homes = cmp.Or(settings.Serve.Homes, filepath.Join(a.settings.data, "users"))
	return settings, nil
}

func listenForUsers(address string, hasUsers bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, wrongCallf("--http: %w", err)
	}
	if !hasUsers && !resolved.IP.IsLoopback() {
		return nil, wrongCallf("--http %s: without users the server listens on loopback only; name some in the --config file: users: {NAME: {token: …}}", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w; give a free address with --http", err)
	}
	return listener, nil
}

func (a *app) serve(command *cobra.Command, settings server.Settings, listener net.Listener) error {
	metrics := prometheus.NewRegistry()
	worker, err := a.newWorker(command, metrics)
	if err != nil {
		return err
	}
	service, err := server.New(server.Config{
		Settings: settings, Conn: worker.Conn, Registry: worker.Registry, Worker: worker, Log: a.log, Version: version(),
		MemoryLimit: a.settings.memoryLimit, Metrics: metricsHandler(metrics),
		Store: a.settings.data, SettingsFile: a.settings.config,
		Invite: func(token string) {
			_, _ = fmt.Fprintf(a.stdout, "This link signs one browser in: http://%s/?access_token=%s\n", listener.Addr(), token)
		},
	})
	if err != nil {
		return err
	}
	web := &http.Server{Handler: a.unlessBroken(service.Handler()), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	a.log.Info().Msgf("serving at http://%s; the users' folders are under %s", listener.Addr(), settings.Serve.Homes)
	group, ctx := errgroup.WithContext(command.Context())
	group.Go(func() error { return worker.Run(ctx) })
	group.Go(func() error {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()
	// The jobs end first, and get a moment to tell their callers why.
	err = service.Close()
	grace, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if web.Shutdown(grace) != nil {
		err = errors.Join(err, web.Close())
	}
	return errors.Join(err, group.Wait())
}

func (a *app) workerCommand() *cobra.Command {
	var offer placement.Offer
	command := &cobra.Command{
		Use: "worker", Short: "Run the services of submitted flows", Args: takes(0, 0),
		Long: "Runs its share of the services of submitted flows, and takes over those of a worker that dies. " +
			"On SIGTERM it hands them to the other workers at once.",
		RunE: func(command *cobra.Command, _ []string) error {
			metrics := prometheus.NewRegistry()
			worker, err := a.newWorker(command, metrics)
			if err != nil {
				return err
			}
			worker.Offer = offer
			if err := a.serveHTTP(metrics, worker.Ready); err != nil {
				return err
			}
			return worker.Run(command.Context())
		},
	}
	command.Flags().StringArrayVar(&offer.Flows, "flow", nil, "run only the flow of this `NAME`; may be repeated")
	command.Flags().StringArrayVar(&offer.Only, "only", nil, "run only this `SERVICE`, as explain names it; may be repeated")
	return command
}

func (a *app) newWorker(command *cobra.Command, metrics prometheus.Registerer) (*scheduler.Worker, error) {
	a.embedding = runEmbedded
	// This database shows that the settings work before any flow depends on them.
	if err := a.openDatabase(); err != nil {
		return nil, err
	}
	conn, err := a.nats(command.Context())
	if err != nil {
		return nil, err
	}
	return &scheduler.Worker{Conn: conn, Open: a.openAnother, Log: a.log, Registry: a.registry, Metrics: monitor.NewMetrics(metrics)}, a.db.DB.Close()
}
