package main

import (
	"fmt"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

// stretch is a part of a process's life, such as that after its start and its warm-up.
type stretch struct {
	process   *exec.Cmd
	wall, cpu time.Duration

	began     time.Time
	cpuBefore time.Duration
}

func (s *stretch) begin() { s.began, s.cpuBefore = time.Now(), cpuTime(s.process) }

func (s *stretch) end() { s.wall, s.cpu = time.Since(s.began), cpuTime(s.process)-s.cpuBefore }

func (s *stretch) cores() float64 { return s.cpu.Seconds() / s.wall.Seconds() }

// count makes a stretch the job's time, in place of the whole life of a process that has ended.
func (t *trial) count(s stretch) { t.sample.wall, t.sample.cpu = s.wall, s.cpu }

// cpuTime is what all the threads of a running process have taken so far. /proc would round it to 10 ms.
func cpuTime(process *exec.Cmd) time.Duration {
	const scheduledTime = 2 // with the process's id, this makes the clock that clock_getcpuclockid(3) gives
	var taken unix.Timespec
	if err := unix.ClockGettime(int32(^process.Process.Pid<<3|scheduledTime), &taken); err != nil {
		check(fmt.Errorf("reading the CPU time of a running process, which needs Linux: %w", err))
	}
	return time.Duration(taken.Nano())
}

// awaitQuiet waits until a process has finished what it does in the background.
func (t *trial) awaitQuiet(process *exec.Cmd) { t.awaitQuietFor(process, 200*time.Millisecond) }

func (t *trial) awaitQuietFor(process *exec.Cmd, period time.Duration) {
	t.await("the process to come to rest", 10*time.Minute, func() bool {
		look := stretch{process: process}
		look.begin()
		time.Sleep(period)
		look.end()
		return look.cores() < 0.05
	})
}
