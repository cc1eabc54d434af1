// Package retry paces loops that try something again. A NATS request that may get no answer at all
// is repeated by failover.Ask instead.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Wait pauses before the next attempt, and says whether to make one: it returns false as soon as ctx ends.
func Wait(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// WaitUpTo is Wait for between half and all of that time. The jitter keeps two rivals from trying in step.
func WaitUpTo(ctx context.Context, longest time.Duration) bool {
	return Wait(ctx, longest/2+rand.N(longest/2))
}
