package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tidemark/tidemark/internal/retry"
)

// lockFolder has saves take turns at publishing in a folder, or in any partition of one table.
// Where the file system has no such locks, it takes none.
func lockFolder(ctx context.Context, folder string) (unlock func(), err error) {
	for isPartition(filepath.Base(folder)) {
		folder = filepath.Dir(folder)
	}
	opened, err := os.Open(folder)
	if err != nil {
		return func() {}, err
	}
	for ctx.Err() == nil && errors.Is(unix.Flock(int(opened.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		retry.Wait(ctx, 10*time.Millisecond)
	}
	return func() { _ = opened.Close() }, ctx.Err()
}
