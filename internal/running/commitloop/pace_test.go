package commitloop

import (
	"testing"
	"time"
)

func TestTheGapFollowsWhatAStepCostsTheFlow(t *testing.T) {
	for name, c := range map[string]struct {
		costs []int64
		want  time.Duration
	}{
		"the first steps":         {[]int64{40, 4}, 0},
		"steady":                  {[]int64{4, 4, 4}, 4 * gapPerStatement},
		"some that close windows": {[]int64{9, 4, 9, 9}, 4 * gapPerStatement},
		"a flow that has grown":   {[]int64{4, 9, 9, 9}, 9 * gapPerStatement},
		"hundreds of operators":   {[]int64{900, 900, 900}, longestGap},
	} {
		var p pace
		var count int64
		for _, cost := range c.costs {
			count += cost
			p.read(count)
		}
		if got := p.gap(); got != c.want {
			t.Errorf("%s: a gap of %s, want %s", name, got, c.want)
		}
	}
}
