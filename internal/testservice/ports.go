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
	ports, err := Ports(count)
	require.NoError(t, err)
	return ports
}

// Ports is [FreePorts] for a caller that is not a test.
func Ports(count int) ([]int, error) {
	ports := make([]int, count)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}
