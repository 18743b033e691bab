// Package testport picks loopback ports for tests that must name one before a
// server listens on it.
package testport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// The kernel hands out ports from 32768 on, to any connection at any moment, so
// one of those that is free now may not be by the time a server has started.
const first, count = 18000, 14000

// Free returns a port that nothing listens on, nor on the next one.
func Free(t testing.TB) int {
	t.Helper()
	for range 100 {
		if port := first + 2*rand.IntN(count/2); unused(port) && unused(port+1) {
			return port
		}
	}
	t.Fatal("no free port on loopback")
	return 0
}

// Address returns a Free port with its host.
func Address(t testing.TB) string {
	t.Helper()
	return fmt.Sprint("127.0.0.1:", Free(t))
}

func unused(port int) bool {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	return err == nil && listener.Close() == nil
}
