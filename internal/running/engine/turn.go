package engine

import (
	"runtime"
	"sync"
	"time"
)

// longestTurn keeps a long step, or one that waits for the network, from holding the others up.
const longestTurn = 200 * time.Millisecond

// turns bounds the steps that run at once in a process. Hundreds of services would otherwise each
// hold a thread, a connection and a query's buffers, and be no faster for it.
var turns = make(chan struct{}, 2*runtime.GOMAXPROCS(0))

func takeTurn() (done func()) {
	turns <- struct{}{}
	release := sync.OnceFunc(func() { <-turns })
	timer := time.AfterFunc(longestTurn, release)
	return func() {
		timer.Stop()
		release()
	}
}
