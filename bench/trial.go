package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"
)

// trial is one run of a job, in an empty folder.
type trial struct {
	*lab
	dir    string
	sample sample
	exited chan struct{}
}

// sample is what the timed process took, from its start to its exit.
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
}

func (t *trial) figure(format string, value float64) {
	t.sample.figures = append(t.sample.figures, figure{format, value})
}

// note adds a remark to the job's row.
func (t *trial) note(format string, args ...any) {
	t.sample.notes = append(t.sample.notes, fmt.Sprintf(format, args...))
}

// tidemark is `tidemark VERB job.byzer FLAGS` for that script, against the group's server.
func (t *trial) tidemark(verb, script string, flags ...string) *exec.Cmd {
	command := t.command(t.tidemarkPath, append([]string{verb, "job.byzer", "--nats", t.url, "--log-level", "warn"}, flags...)...)
	if err := os.WriteFile(filepath.Join(t.dir, "job.byzer"), []byte(script), 0o600); err != nil {
		command.Err = err
	}
	return command
}

// program is one of [programs], as a process.
func (t *trial) program(name string, arguments ...string) *exec.Cmd {
	return t.command(t.benchPath, append([]string{"-program", name, "--"}, arguments...)...)
}

func (t *trial) command(path string, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(t.ctx, path, arguments...)
	command.Dir = t.dir
	return command
}

// time runs the job's process to its end, and returns its standard output.
func (t *trial) time(command *exec.Cmd) (string, error) {
	wait, err := t.start(command)
	if err != nil {
		return "", err
	}
	return wait()
}

// start is time for a job that has something to do while its process runs.
func (t *trial) start(command *exec.Cmd) (wait func() (string, error), err error) {
	// Linux starts a child's peak memory at its parent's, so make ours small first.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
	var stdout, stderr bytes.Buffer
	if command.Stderr = &stderr; command.Stdout == nil {
		command.Stdout = &stdout
	}
	began := time.Now()
	if err := command.Start(); err != nil {
		return nil, err
	}
	var ended time.Time
	var failure error
	t.exited = make(chan struct{})
	go func() {
		failure = command.Wait()
		ended = time.Now()
		close(t.exited)
	}()
	return func() (string, error) {
		if <-t.exited; failure != nil {
			return "", fmt.Errorf("%w\n%s", failure, stderr.Bytes())
		}
		state := command.ProcessState
		t.sample.wall, t.sample.cpu = ended.Sub(began), state.UserTime()+state.SystemTime()
		if t.sample.peakBytes = state.SysUsage().(*syscall.Rusage).Maxrss; runtime.GOOS != "darwin" {
			t.sample.peakBytes <<= 10
		}
		return stdout.String(), nil
	}, nil
}

// while makes a process that runs for ever the job's, for the length of a call.
func (t *trial) while(command *exec.Cmd, use func() error) error {
	wait, err := t.start(command)
	if err != nil {
		return err
	}
	err = errors.Join(use(), command.Process.Signal(syscall.SIGTERM))
	_, exit := wait()
	return errors.Join(err, exit)
}

// await polls until done says so, for as long as the started process runs.
func (t *trial) await(what string, limit time.Duration, done func() bool) error {
	return poll(t.ctx, what, limit, t.exited, done)
}

func (t *trial) untimed(script string) error { return quietly(t.tidemark("run", script)) }

// expect runs a script, untimed, and compares its last table, as CSV without the header.
func (t *trial) expect(script, want string) error {
	out, err := t.tidemark("run", script, "--format", "csv").CombinedOutput()
	if _, got, _ := strings.Cut(strings.TrimSpace(string(out)), "\n"); err != nil || got != want {
		return fmt.Errorf("wrong output: expected %s, but the check printed\n%s", want, out)
	}
	return nil
}

// programs are baselines written in Go. The benchmark runs itself to time one as a whole process.
var programs = map[string]func(ctx context.Context, arguments []string) error{}

func runProgram(ctx context.Context, name string, arguments []string) error {
	if programs[name] == nil {
		return fmt.Errorf("there is no program %q", name)
	}
	return programs[name](ctx, arguments)
}
