package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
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
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "not every service is at work", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	server := &http.Server{Handler: a.unlessBroken(mux), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends only when it is closed
	a.closers = append(a.closers, server.Close)
	a.log.Info().Msgf("serving /metrics, /healthz and /readyz at http://%s", listener.Addr())
	return nil
}
