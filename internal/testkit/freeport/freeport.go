// Package freeport finds ports for the servers that tests start.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Listen is for a port that will be given up and opened again. It picks one below those that
// the system hands out by itself, so that no connection takes it meanwhile.
func Listen() (listener net.Listener, err error) {
	for range 100 {
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10_000+rand.IntN(22_000))); err == nil {
			break
		}
	}
	return listener, err
}

// Port is a port of the loopback interface that nothing listens on just now.
func Port() (int, error) {
	listener, err := Listen()
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
