package cli

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/serving/server"
)

// unlessBroken fails every request, and so the probes, between the embedded server's failure and the process's end.
func (a *app) unlessBroken(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.broken.Err() != nil {
			http.Error(w, "the embedded NATS can store no more", http.StatusServiceUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// serveHTTP serves the metrics and the probes, if --http asks for them.
func (a *app) serveHTTP(metrics *prometheus.Registry, ready func() bool) error {
	if a.settings.http == "" {
		return nil
	}
	listener, err := net.Listen("tcp", a.settings.http)
	if err != nil {
		return fmt.Errorf("--http: %w; give a free address, such as 127.0.0.1:9464", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metricsHandler(metrics))
	mux.Handle("GET /healthz", server.Probe(func() bool { return true }, ""))
	mux.Handle("GET /readyz", server.Probe(ready, "not every service is at work"))
	web := &http.Server{Handler: a.unlessBroken(mux), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = web.Serve(listener) }() // it ends only when it is closed
	a.closers = append(a.closers, web.Close)
	a.log.Info().Msgf("serving /metrics, /healthz and /readyz at http://%s", listener.Addr())
	return nil
}

// metricsHandler serves the metrics, with those of Go and of the process.
func metricsHandler(metrics *prometheus.Registry) http.Handler {
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(metrics, promhttp.HandlerOpts{})
}

// probeCommand is the health check of an image that has no other program.
func (a *app) probeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "probe", Short: "Exit 0 if the tidemark that serves on --http is ready", Args: takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			host, port, err := net.SplitHostPort(a.settings.http)
			if err != nil {
				return wrongCallf("name the address to ask, as in: tidemark probe --http 127.0.0.1:9464")
			}
			client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{}} // never through a proxy
			response, err := client.Get("http://" + net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port) + "/readyz")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("not ready (%s); tidemark status says why", response.Status)
			}
			return nil
		},
	}
}
