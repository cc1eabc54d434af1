package bus

import (
	"context"
	"fmt"
	"syscall"
	"time"
)

const (
	// roomToStart is what a server needs to open its streams. It leaves out those that it cannot open.
	roomToStart = 1 << 20
	// roomToWork is what a server needs for the bucket of leases and a few steps.
	roomToWork = 8 << 20
	diskPoll   = time.Second
)

// cannotWrite is for good: after one failed write, the server refuses all others to that stream.
func (s *Server) cannotWrite(cause string) {
	s.breakDown(fmt.Errorf("the embedded NATS cannot write under %s (%s); make room on that disk, or mend it, "+
		"and start again: what was acknowledged is kept", s.data, cause))
}

// watchDisk finds what the server does not recover from, and does not log as an error.
func (s *Server) watchDisk(ctx context.Context) {
	for tick := time.Tick(diskPoll); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if !s.nats.JetStreamEnabled() && ctx.Err() == nil { // stopping turns it off too
			s.cannotWrite("it has turned JetStream off")
		} else if s.isCramped() {
			s.breakDown(fmt.Errorf("the embedded NATS has used the room that it found under %s when it started; "+
				"there is more now, so start it again: what was acknowledged is kept", s.data))
		}
	}
}

// isCramped says that the server is at its limit though the disk has room. It sets that limit once,
// to three quarters of what it holds and what is free, so one that started on a crowded disk stays full.
func (s *Server) isCramped() bool {
	state, err := s.nats.Jsz(nil)
	if err != nil || state.Disabled {
		return false
	}
	free, err := freeBytes(s.data)
	used, limit := int64(state.Store), state.Config.MaxStore
	return err == nil && limit-used < roomToWork && (used+free)/4*3 > max(limit, used)+roomToWork
}

func checkRoom(folder string) error {
	free, err := freeBytes(folder)
	if err == nil && free < roomToStart {
		err = fmt.Errorf("cannot start the embedded NATS server: the disk of %s is full; make room on it", folder)
	}
	return err
}

func freeBytes(folder string) (int64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(folder, &disk)
	return int64(disk.Bavail * uint64(disk.Bsize)), err
}
