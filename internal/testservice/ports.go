// Package testservice starts real servers for tests, on loopback, and stops them when the test ends.
// Each is in a package of its own, so that a test links only the one it needs.
package testservice

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// FreePorts returns distinct loopback ports that nothing listens on.
func FreePorts(t testing.TB, count int) []int {
	t.Helper()
	ports := make([]int, count)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { require.NoError(t, listener.Close()) }()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports
}
