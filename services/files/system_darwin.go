package files

import "golang.org/x/sys/unix"

// exchange swaps two folders in one step.
func exchange(a, b string) error { return unix.RenamexNp(a, b, unix.RENAME_SWAP) }

// hasWriter says whether a file is known to be open for writing, which macOS does not tell.
func hasWriter(string) bool { return false }
