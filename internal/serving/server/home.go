package server

import (
	"fmt"
	"path/filepath"

	"github.com/tidemark/tidemark/internal/serving/server/sandbox"
)

// checkHome refuses a home in which its user could read or change what is the server's.
func (c Config) checkHome(box *sandbox.Sandbox) error {
	for _, private := range []struct{ path, what string }{
		{c.Serve.Homes, "the other users' folders and notebooks"}, {c.Store, "the store of NATS"}, {c.SettingsFile, "the settings, with all tokens"},
	} {
		if within, _ := filepath.Rel(box.Home, realPath(private.path)); private.path != "" && filepath.IsLocal(within) {
			return fmt.Errorf("the home of %s, %s, holds %s (%s); pick another", box.User, box.Home, private.what, private.path)
		}
	}
	return nil
}

// realPath is an absolute path, without links as far as it exists.
func realPath(path string) string {
	path, _ = filepath.Abs(path) // it fails only without a working folder, and so has the user's home
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}
