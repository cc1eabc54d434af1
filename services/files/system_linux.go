package files

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// exchange swaps two folders in one step.
func exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

// hasWriter says whether a file is known to be open for writing, in which case Linux grants no lease to read it.
func hasWriter(path string) bool {
	opened, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = opened.Close() }() // which ends the lease
	var disk unix.Statfs_t
	if unix.Fstatfs(int(opened.Fd()), &disk) != nil {
		return false
	}
	switch uint32(disk.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC: // these refuse leases for other reasons too
		return false
	}
	_, err = unix.FcntlInt(opened.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}
