// Package freeport finds ports for the servers that tests start.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

var given sync.Map

// Port is a port of the loopback interface that nothing listens on just now, and that this process was not given before.
// It lies below those that the system hands out by itself, so that no connection takes it meanwhile.
func Port() int {
	for range 100 {
		port := 10_000 + rand.IntN(22_000)
		if _, before := given.LoadOrStore(port, true); before {
			continue
		}
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			return port
		}
	}
	panic("cannot listen on any port of 127.0.0.1")
}

// Address is [Port] with its host.
func Address() string { return fmt.Sprint("127.0.0.1:", Port()) }
