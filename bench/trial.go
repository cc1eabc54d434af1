package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// trial is one run of a job, in an empty folder.
type trial struct {
	*lab
	// cleanups are the trial's own, and hide those of the lab.
	cleanups
	dir    string
	sample sample
	exited chan struct{}
}

// abort carries the errors of [check] to [catch].
type abort struct{ error }

// check gives up on a trial or a group's preparation, as a test's Fatal does, unless all the errors are nil.
// Only the goroutine that called [catch] may use it.
func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(abort{err})
	}
}

// must is check for a call that also returns a value.
func must[T any](value T, err error) T {
	check(err)
	return value
}

// catch returns the error at which work gave up, if it did.
func catch(work func()) (err error) {
	defer func() {
		cause := recover()
		if aborted, ok := cause.(abort); ok {
			err = aborted.error
		} else if cause != nil {
			panic(cause)
		}
	}()
	work()
	return nil
}

// sample is what the timed process took: from its start to its exit, or in the [stretch] that the job has measured.
type sample struct {
	wall, cpu time.Duration
	peakBytes int64
	figures   []figure
	notes     []string
}

// figure is one of a job's own, of which the table shows the median.
type figure struct {
	format string
	value  float64
	// name, if it has one, has it shown as a multiple of the baseline's too, which counts as no less than floor.
	name  string
	floor float64
}

func (t *trial) figure(format string, value float64) {
	t.sample.figures = append(t.sample.figures, figure{format: format, value: value})
}

// compare adds a figure that the job's baseline has too, in the same place.
func (t *trial) compare(name, format string, value, floor float64) {
	t.sample.figures = append(t.sample.figures, figure{format, value, name, floor})
}

// note adds a remark to the job's row.
func (t *trial) note(format string, args ...any) {
	t.sample.notes = append(t.sample.notes, fmt.Sprintf(format, args...))
}

// tidemark is `tidemark VERB job.byzer FLAGS` for that script, against the group's server.
func (t *trial) tidemark(verb, script string, flags ...string) *exec.Cmd {
	t.write("job.byzer", script)
	return t.command(t.tidemarkPath, append([]string{verb, "job.byzer", "--nats", t.url, "--log-level", "warn"}, flags...)...)
}

// write makes a file in the trial's folder.
func (t *trial) write(name, content string) {
	path := filepath.Join(t.dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(content), 0o600))
}

// program is one of [programs], as a process.
func (t *trial) program(name string, arguments ...string) *exec.Cmd {
	return t.command(t.benchPath, append([]string{"-program", name, "--"}, arguments...)...)
}

func (t *trial) worker(flags ...string) *exec.Cmd {
	return t.command(t.tidemarkPath, append([]string{"worker", "--nats", t.url, "--log-level", "warn"}, flags...)...)
}

func (t *trial) command(path string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(t.ctx, path, arguments...)
	command.Dir = t.dir
	return command
}

// time runs the job's process to its end, and returns its standard output.
func (t *trial) time(command *exec.Cmd) string { return t.during(command, func() {}) }

// while makes a process that runs for ever the job's, for the length of a call.
func (t *trial) while(command *exec.Cmd, use func()) {
	t.during(command, func() { check(catch(use), command.Process.Signal(syscall.SIGTERM)) })
}

// during is time for a job that has something to do while its process runs.
func (t *trial) during(command *exec.Cmd, use func()) string {
	// Linux starts a child's peak memory at its parent's, so make ours small first.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	began := time.Now()
	check(command.Start())
	var wall time.Duration
	var failure error
	t.exited = make(chan struct{})
	go func() {
		failure = command.Wait()
		wall = time.Since(began)
		close(t.exited)
	}()
	err := catch(use)
	<-t.exited
	if failure != nil {
		failure = fmt.Errorf("%w\n%s", failure, stderr.Bytes())
	}
	check(err, failure)
	state := command.ProcessState
	t.sample.wall, t.sample.cpu = wall, state.UserTime()+state.SystemTime()
	t.sample.peakBytes = state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		t.sample.peakBytes <<= 10
	}
	return stdout.String()
}

// await polls until done says so, for as long as the started process runs.
func (t *trial) await(what string, limit time.Duration, done func() bool) {
	check(poll(t.ctx, what, limit, t.exited, done))
}

func (t *trial) awaitMessages(stream string, count int) {
	t.await(fmt.Sprint(count, " messages in ", stream), 2*time.Minute, func() bool { return t.checkStored(stream, count) == nil })
}

// awaitReady waits for /readyz of a tidemark that serves HTTP at the address.
func (t *trial) awaitReady(address string) {
	t.await("/readyz", 2*time.Minute, func() bool {
		response, err := http.Get("http://" + address + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

// expect runs a script, untimed, and compares its last table, as CSV without the header.
func (t *trial) expect(script, want string) error {
	out, err := t.tidemark("run", script, "--format", "csv").CombinedOutput()
	return errors.Join(err, checkCSV(string(out), want))
}

func checkCSV(printed, want string) error {
	if _, got, _ := strings.Cut(strings.TrimSpace(printed), "\n"); got != want {
		return fmt.Errorf("wrong output: expected %s, but the script printed\n%s", want, printed)
	}
	return nil
}

// program is a baseline written in Go. The benchmark runs itself to time one as a whole process.
type program func(ctx context.Context, arguments []string)

var programs = map[string]program{}

// client is a program whose first argument is a NATS server, and that gets the others.
func client(run func(context.Context, jetstream.JetStream, []string)) program {
	return func(ctx context.Context, arguments []string) {
		connected(arguments[0], func(js jetstream.JetStream) { run(ctx, js, arguments[1:]) })
	}
}
