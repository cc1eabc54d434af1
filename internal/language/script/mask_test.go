package script_test

import (
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/language/script"
)

// FuzzMask puts a password after any text, and shows an error at any place.
func FuzzMask(f *testing.F) {
	f.Add(`set a = "x"; set url = 'nats://${a}@h?token=1'; !m "b" -pw c; -- password=“d`, 9)
	f.Add(strings.Repeat("url=", 5000), 0)
	f.Fuzz(func(t *testing.T, before string, offset int) {
		text, err := script.NewText("s", before+"\n; connect jdbc where password=\"hunter2\" as db;")
		if err != nil || strings.Contains(before, "hunter2") {
			return
		}
		if shown := text.At(offset).Errorf("wrong").Error() + script.Mask(text.String()); strings.Contains(shown, "hunter2") {
			t.Errorf("got %s", shown)
		}
	})
}
