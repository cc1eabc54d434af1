package sandbox

import (
	"testing"

	"github.com/tidemark/tidemark/internal/sql/udf"
)

func TestALockedDatabaseHasTheGoFunctions(t *testing.T) {
	box, err := New("al", t.TempDir(), Grants{})
	if err != nil {
		t.Fatal(err)
	}
	db, err := box.Open(t.Context(), "64MB")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	var got int
	err = db.QueryRowContext(t.Context(), "select "+udf.Prefix+"crc32('123456789') + "+udf.RegexPrefix+"count('ab', '(?=b)')").Scan(&got)
	if err != nil || got != 3421780262+1 {
		t.Errorf("got %d, %v", got, err)
	}
}
