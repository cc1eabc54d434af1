// Package server is tidemark serve: Byzer's HTTP API, the notebook and the console, over a catalog for each user.
package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/serving/server/sandbox"
	"github.com/tidemark/tidemark/internal/serving/server/web"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// soleUser is who signs in where the settings name nobody.
	soleUser      = "admin"
	defaultMemory = "1GB"
	// catalogsAhead bounds the memory that goes to users who may never come.
	catalogsAhead = 64
)

// Config is what a server works with.
type Config struct {
	Settings
	Conn     *bus.Conn
	Registry operator.Registry
	// Worker runs the submitted flows. The server makes it take those of its users, in their sandboxes.
	Worker *scheduler.Worker
	// Metrics is served to users who may see all flows.
	Metrics http.Handler
	// MemoryLimit holds for each database, in DuckDB's spelling.
	MemoryLimit string
	Version     string
	Log         zerolog.Logger
	// Store and SettingsFile are paths that no user's home may hold, or "".
	Store, SettingsFile string
	// Invite is given each one-time token, where the settings name no users.
	Invite func(token string)
}

// Server answers HTTP requests.
type Server struct {
	Config
	limits Limits
	users  map[string]*user
	keys   *keyring
	marks  *marks
	slots  *semaphore.Weighted // see [Server.throttle]
	// alive ends when the server closes, and all jobs with it.
	alive   context.Context
	close   context.CancelFunc
	running sync.WaitGroup
}

// New readies the users' folders. The caller runs the worker, after this.
func New(config Config) (*Server, error) {
	s := &Server{Config: config, limits: config.Serve.orDefaults(), users: map[string]*user{}}
	s.keys = &keyring{invite: config.Invite, keys: map[[sha256.Size]byte]key{}}
	s.slots = semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0) + 1))
	s.MemoryLimit = cmp.Or(s.MemoryLimit, defaultMemory)
	named := s.Users
	if len(named) == 0 {
		// Whoever started the server can reach its NATS anyway.
		named = map[string]User{soleUser: {Grants: sandbox.Grants{Subjects: []string{">"}, Buckets: []string{"*"}, Flows: []string{"*"}}}}
	}
	for name, settings := range named {
		box, err := sandbox.New(name, cmp.Or(settings.Home, filepath.Join(s.Serve.Homes, name)), settings.With(s.Serve.Everyone))
		if err != nil {
			return nil, err
		}
		if err := s.checkHome(box); err != nil {
			return nil, err
		}
		s.users[name] = newUser(s, box)
		s.keys.admit(s.users[name], settings.Token)
	}
	s.Worker.Owners, s.Worker.OpenFor = slices.Sorted(maps.Keys(s.users)), s.openForFlow
	s.alive, s.close = context.WithCancel(context.Background())
	var err error
	if s.marks, err = followMarks(s.Conn); err != nil {
		return nil, err
	}
	if err := s.openCatalogs(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// checkHome refuses a home in which its user could read or change what is the server's.
func (c Config) checkHome(box *sandbox.Sandbox) error {
	for _, private := range []struct{ path, what string }{
		{c.Serve.Homes, "the other users' folders and notebooks"}, {c.Store, "the store of NATS"}, {c.SettingsFile, "the settings, with all tokens"},
	} {
		if private.path != "" && localpath.Within(localpath.Real(private.path), box.Home) {
			return fmt.Errorf("the home of %s, %s, holds %s (%s); pick another", box.User, box.Home, private.what, private.path)
		}
	}
	return nil
}

// openCatalogs does ahead what costs as much as several cells, since users tend to come at the same time.
func (s *Server) openCatalogs() error {
	var group errgroup.Group
	group.SetLimit(4)
	for _, name := range s.Worker.Owners[:min(len(s.users), catalogsAhead)] {
		group.Go(func() error {
			return s.users[name].onCatalog(s.alive, func(w *workspace) error {
				// DuckDB readies its parser and its functions on first use.
				return w.session.Run(s.alive, "start", `set n = "select count(*) from range(1)" where type="sql";`)
			})
		})
	}
	return group.Wait()
}

// openForFlow gives a submitted flow the bounds of its owner. What it prints is dropped.
func (s *Server) openForFlow(owner string) (*duck.Database, *operator.Env, operator.Registry, error) {
	e, err := s.users[owner].openEngine(s.alive)
	if err != nil {
		return nil, nil, nil, err
	}
	e.env.Log = s.Log
	return e.db.Database, e.env, e.registry, nil
}

// Close ends all jobs, and frees the catalogs. Submitted flows are the worker's to hand over.
func (s *Server) Close() error {
	s.close()
	for _, u := range s.users {
		u.mu.Lock()
		u.closed = true
		u.mu.Unlock()
	}
	s.running.Wait()
	errs := []error{s.marks.subscription.Unsubscribe()}
	for _, u := range s.users {
		errs = append(errs, u.closeWorkspace())
	}
	return errors.Join(errs...)
}

// Handler has all routes.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	web.Register(mux)
	for pattern, handle := range map[string]handler{
		"GET /run/script": runScript, "POST /run/script": runScript,
		"GET /runningjobs": runningJobs, "POST /runningjobs": runningJobs,
		"GET /killjob": killJob, "POST /killjob": killJob,

		"POST /api/login": login, "GET /api/language": language, "POST /api/run": runCell, "GET /api/result": sendResult,
		"GET /api/catalog": listTables, "GET /api/columns": listColumns,
		"GET /api/folder": listFiles, "PUT /api/folder": makeFolder,
		"GET /api/file": downloadFile, "PUT /api/file": uploadFile, "DELETE /api/file": deleteFile,
		"GET /api/notebooks": listNotebooks, "GET /api/notebook": readNotebook, "PUT /api/notebook": saveNotebook,
		"DELETE /api/notebook": deleteNotebook, "GET /api/notebook/script": exportNotebook,
		"GET /api/flows": listFlows, "GET /api/flow": onFlow(showFlow), "GET /api/flow/rejects": onFlow(listRejects), "POST /api/layout": arrangeBoxes,
		"POST /api/flow/stop": onFlow(stopFlow), "POST /api/flow/resume": onFlow(resumeFlow), "POST /api/flow/reset": onFlow(resetFlow),
		"POST /api/flow/retry": onFlow(retryRejects), "GET /api/flow/table": onFlow(showTable),
		"GET /metrics": metrics,
	} {
		mux.Handle(pattern, s.signedIn(handle))
	}
	for _, path := range []string{"/healthz", "/health/liveness"} {
		mux.Handle("GET "+path, Probe(func() bool { return true }, ""))
	}
	// Not the worker's readiness: one user's broken flow must not take the server from the others.
	for _, path := range []string{"/readyz", "/health/readiness"} {
		mux.Handle("GET "+path, Probe(s.Conn.Core().IsConnected, "NATS cannot be reached"))
	}
	return web.Protect(mux)
}

// Probe answers a health check with ok, or else with why not.
func Probe(holds func() bool, whyNot string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !holds() {
			http.Error(w, whyNot, http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	}
}

func metrics(r *request) error {
	if !r.user.SeesAllFlows() {
		return refuse(http.StatusForbidden, `the metrics name everyone's flows, so they need a user with flows: ["*"]`)
	}
	r.user.server.Metrics.ServeHTTP(r.w, r.Request)
	return nil
}
