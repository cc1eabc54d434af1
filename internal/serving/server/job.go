package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
)

// jobInfo is a job as Byzer's clients know it. Its times are in milliseconds.
type jobInfo struct {
	Owner      string `json:"owner"`
	JobType    string `json:"jobType"`
	JobName    string `json:"jobName"`
	JobContent string `json:"jobContent"`
	GroupID    string `json:"groupId"`
	StartTime  int64  `json:"startTime"`
	Timeout    int    `json:"timeout"`
	// Rebuild is ours, and is set for a flow while one is going on.
	Rebuild *monitor.RebuildStatus `json:"rebuild,omitempty"`
}

// job is one script, from when it is accepted.
type job struct {
	jobInfo
	script string
	// instead, if set, is what the job does on the catalog in place of its script.
	instead func(context.Context, *workspace) error
	// file names the script in errors. named says that the caller chose JobName, which then names a flow too.
	file  string
	named bool
	// alone gives the job an empty catalog.
	alone   bool
	printer *printer
	// watchFor is how long a stream is printed, or 0 for until the job is stopped.
	watchFor time.Duration
	// rebuild, unless it is nil, has the script's flow take over from the stored one in that way.
	rebuild *flowstore.RebuildOptions

	user   *user
	ctx    context.Context
	cancel context.CancelCauseFunc
	// live is the stream that the script ends with, if it only prints.
	live *plan.Plan
}

var (
	errKilled   = errors.New("the job was killed")
	errClosing  = errors.New("the server is shutting down")
	errSeenRows = errors.New("the stream has given the rows that were asked for")

	// aboutJobs matches a script that must not wait for the very job that it is about.
	aboutJobs = regexp.MustCompile(`(?i)^(\s*!(show\s+jobs|kill\s[^;]+)\s*(;|$))+\s*$`)
)

// info is the job as it is shown, without the passwords of its script.
func (j *job) info() jobInfo {
	info := j.jobInfo
	info.JobContent = script.Mask(j.script)
	return info
}

// accept lists the job, until end is called. It stops with ctx, and with the server.
func (u *user) accept(ctx context.Context, j *job) (end func(), err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if most := u.server.limits.Jobs; len(u.jobs) >= most {
		return nil, refuse(http.StatusTooManyRequests, "you have %d jobs running or waiting, which is this server's limit; wait for one, or end it with /killjob", most)
	} else if u.closed {
		return nil, refusal{errClosing, http.StatusServiceUnavailable}
	}
	j.user, j.Owner, j.JobType, j.GroupID, j.StartTime = u, u.User, "script", strings.ToLower(rand.Text()), time.Now().UnixMilli()
	j.named, j.JobName = j.JobName != "", cmp.Or(j.JobName, j.GroupID)
	j.ctx, j.cancel = context.WithCancelCause(ctx)
	detach := context.AfterFunc(u.server.alive, func() { j.cancel(errClosing) })
	u.jobs = append(u.jobs, j)
	u.server.running.Add(1)
	return func() {
		detach()
		j.cancel(nil)
		u.mu.Lock()
		defer u.mu.Unlock()
		u.jobs = slices.DeleteFunc(u.jobs, func(other *job) bool { return other == j })
		u.server.running.Done()
	}, nil
}

// run returns once the job's queries have really stopped.
func (j *job) run() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			j.user.server.Log.Error().Str("user", j.Owner).Msgf("a job panicked: %v\n%s", cause, debug.Stack())
			err = fmt.Errorf("a fault in tidemark or in an added operator, and not in your script: %v", cause)
		}
	}()
	ctx := j.ctx
	if j.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(j.Timeout)*time.Millisecond, fmt.Errorf("the job was stopped at its timeout of %d ms", j.Timeout))
		defer cancel()
	}
	on := j.user.onCatalog
	if j.alone || aboutJobs.MatchString(j.script) {
		on = j.user.onEmptyCatalog
	}
	err = on(ctx, func(w *workspace) error {
		defer w.serve(j)()
		if j.instead != nil {
			return j.instead(ctx, w)
		}
		return j.user.server.throttle(ctx, func() error { return w.session.Run(ctx, j.file, j.script) })
	})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if j.live == nil {
		return nil
	}
	if err := j.watch(ctx); ctx.Err() == nil {
		return err
	}
	if cause := context.Cause(j.ctx); !errors.Is(cause, errSeenRows) {
		return cause // nil at the timeout, which is how a stream's rows end
	}
	return nil
}

// pagePreviewRows is how many rows of a changing table the page gets, several times a second.
const pagePreviewRows = 1000

// watch prints a stream from a database of its own, so that other jobs can use the catalog meanwhile.
func (j *job) watch(ctx context.Context) error {
	e, err := j.user.openEngine(ctx)
	if err != nil {
		return err
	}
	defer e.close()
	if j.watchFor > 0 {
		defer time.AfterFunc(j.watchFor, func() { j.cancel(errSeenRows) }).Stop()
	}
	e.printer, e.env.Log = j.printer, j.printer.logger()
	e.env.PreviewRows = j.printer.mostRows
	if j.printer.forPage {
		e.env.PreviewRows = pagePreviewRows
	}
	return e.runPlan(ctx, nil, j.live, nil)
}

// runningJobs lists the user's scripts, and the flows that they see and that run or are being rebuilt.
func (u *user) runningJobs(ctx context.Context) ([]jobInfo, error) {
	flows, err := u.flows(ctx)
	u.mu.Lock()
	scripts := slices.Clone(u.jobs)
	u.mu.Unlock()
	var jobs []jobInfo
	for _, j := range scripts {
		jobs = append(jobs, j.info())
	}
	for _, flow := range flows {
		if flow.State != monitor.Stopped && flow.State != monitor.Ended || flow.Rebuild != nil {
			jobs = append(jobs, jobInfo{Owner: placement.OwnerOf(flow.Name), JobType: "stream", JobName: flow.Title, GroupID: flow.Name, Timeout: -1, Rebuild: flow.Rebuild})
		}
	}
	return jobs, err
}

// kill ends the jobs that match, and stops such flows.
func (u *user) kill(ctx context.Context, matches func(jobInfo) bool) error {
	// Scripts first, which need no NATS to be found.
	found := false
	u.mu.Lock()
	for _, j := range u.jobs {
		if matches(j.jobInfo) {
			found = true
			j.cancel(errKilled)
		}
	}
	u.mu.Unlock()
	jobs, err := u.runningJobs(ctx)
	for _, j := range jobs {
		if j.JobType == "stream" && matches(j) {
			found, err = true, errors.Join(err, u.stopFlow(ctx, j.GroupID))
		}
	}
	if err == nil && !found {
		return refuse(http.StatusNotFound, "you have no such job; /runningjobs lists yours")
	}
	return err
}

// jobList is the user's jobs as !show jobs and !kill see them.
type jobList struct{ user *user }

func (l jobList) Names() (names []string) {
	jobs, _ := l.user.runningJobs(l.user.server.alive) // without NATS there are still the scripts
	for _, j := range jobs {
		names = append(names, j.JobName)
	}
	return names
}

func (l jobList) Kill(ctx context.Context, name string) error {
	return l.user.kill(ctx, func(j jobInfo) bool { return j.JobName == name })
}

// headStart is how long a job may keep others from starting.
const headStart = 100 * time.Millisecond

// throttle lets jobs start a few at a time, in the order they came. Small ones that all start at once
// only slow each other down, and some starve. A long one gives up its slot after headStart, and runs on.
func (s *Server) throttle(ctx context.Context, job func() error) error {
	if err := s.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	release := sync.OnceFunc(func() { s.slots.Release(1) })
	defer release()
	defer time.AfterFunc(headStart, release).Stop()
	return job()
}
