package jetstream

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

func TestCoreMessagesArePacedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const gap = 3 * time.Millisecond
		b := &backlog{alarm: newAlarm()}
		for _, want := range []time.Duration{0, gap, gap} {
			began := time.Now()
			b.add(rowjson.Message{})
			if <-b.ready; time.Since(began) != want {
				t.Errorf("a step after %s, want %s", time.Since(began), want)
			}
			_, _, _, _ = b.take(gap)
		}
	})
}
