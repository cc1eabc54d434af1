package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/pkg/operator"
)

// The lock must hold for SQL that nothing has vetted.
func TestDatabaseIsLocked(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	homes := t.TempDir()
	open := func(user string) (*Sandbox, *Database) {
		box, err := New(user, filepath.Join(homes, user), Grants{})
		must(err)
		db, err := box.Open(t.Context(), "64MB")
		must(err)
		t.Cleanup(func() { must(db.Close()) })
		return box, db
	}
	al, own := open("al")
	alice, other := open("alice")
	link := filepath.Join(al.Home, "link")
	must(os.Symlink(alice.Home, link))
	try := func(db *Database, path string) (write, read error) {
		_, write = db.Exec(t.Context(), "copy (select 1) to "+operator.Literal(path)+" (format csv)")
		_, read = db.Exec(t.Context(), "from read_text("+operator.Literal(path)+")")
		return write, read
	}
	theirs := []string{filepath.Join(alice.Home, "f"), other.Scratch.OnDisk(), other.Scratch.File(1)}
	for _, path := range theirs {
		write, read := try(other, path)
		must(write)
		must(read)
	}
	for _, path := range append(theirs, filepath.Join(link, "f"), al.Home+"/../alice/f") {
		if write, read := try(own, path); write == nil || read == nil || !strings.Contains(read.Error(), "Permission") {
			t.Errorf("%s: writing gives %v, and reading %v", path, write, read)
		}
	}
	for _, statement := range []string{"set enable_external_access = true", "reset allowed_directories", "set memory_limit = '1TB'", "set lock_configuration = false"} {
		if _, err := own.Exec(t.Context(), statement); err == nil {
			t.Errorf("%s is allowed", statement)
		}
	}
	// Work beyond the memory limit still spills.
	_, err := own.Exec(t.Context(), "create table large as select repeat('x', 100) || range from range(1000000)")
	must(err)
}
