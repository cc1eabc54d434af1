package jetstream

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

func TestTheGapFollowsWhatStepsTake(t *testing.T) {
	const us, ms = time.Microsecond, time.Millisecond
	for name, c := range map[string]struct {
		steps []time.Duration
		want  time.Duration
	}{
		"a slow start":      {[]time.Duration{time.Second}, minGap},
		"steady":            {[]time.Duration{700 * us, 800 * us, 750 * us, 750 * us, 900 * us}, 2250 * us},
		"quick":             {[]time.Duration{us, us, us}, minGap},
		"slow":              {[]time.Duration{5 * ms, 5 * ms, 5 * ms}, maxGap},
		"two stalls":        {[]time.Duration{ms, ms, ms, time.Second, time.Second}, 3 * ms},
		"after a long load": {[]time.Duration{time.Second, time.Second, time.Second, time.Second, ms, ms, ms}, 3 * ms},
	} {
		var p pace
		now := time.Unix(0, 0)
		if p.next().After(now) {
			t.Fatal("the first step has to wait")
		}
		for _, took := range c.steps {
			now = now.Add(time.Minute)
			p.begin(now)
			p.end(now.Add(took))
			p.end(now.Add(30 * time.Second)) // of a step without messages
		}
		if got := p.next().Sub(now); got != c.want {
			t.Errorf("%s: a gap of %s, want %s", name, got, c.want)
		}
	}
}

func TestCoreMessagesArePacedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &backlog{alarm: newAlarm()}
		for _, want := range []time.Duration{0, minGap, minGap} {
			began := time.Now()
			b.add(rowjson.Message{})
			if <-b.ready; time.Since(began) != want {
				t.Errorf("a step after %s, want %s", time.Since(began), want)
			}
			_, _, _, _ = b.take()
			b.stepped()
		}
	})
}
