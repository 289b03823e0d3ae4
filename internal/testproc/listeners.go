// Package testproc lets tests look at a running process through Linux's /proc.
package testproc

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const patience = 30 * time.Second

// Listeners returns the addresses on which a process listens, and fails on any lasting socket that is not TCP on 127.0.0.1.
func Listeners(t testing.TB, pid int) (addresses []string) {
	t.Helper()
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	for _, descriptor := range descriptors {
		if port, listening := listeningPort(t, descriptor); listening {
			addresses = append(addresses, fmt.Sprint("127.0.0.1:", port))
		}
	}
	return addresses
}

// listeningPort looks until the socket is listed or closed. The kernel's table lacks
// a socket that is being set up or torn down, and can skip a row while others change.
func listeningPort(t testing.TB, descriptor string) (port uint64, listening bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		target, _ := os.Readlink(descriptor)
		inode, isSocket := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:[")
		if !isSocket {
			return 0, false
		}
		table, err := os.ReadFile("/proc/net/tcp")
		require.NoError(t, err)
		if row := regexp.MustCompile(`: 0100007F:(\w+) \S+ (\w+)(?: +\S+){5} +` + inode + ` `).FindStringSubmatch(string(table)); row != nil {
			port, err = strconv.ParseUint(row[1], 16, 16)
			require.NoError(t, err)
			return port, row[2] == "0A"
		}
		require.True(t, time.Now().Before(deadline), "%s is not a TCP socket on 127.0.0.1", descriptor)
	}
}
