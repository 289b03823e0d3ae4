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

	"github.com/stretchr/testify/require"
)

// Listeners returns the addresses on which a process listens, and fails on any socket that is not TCP on 127.0.0.1.
func Listeners(t testing.TB, pid int) (addresses []string) {
	t.Helper()
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		inode, isSocket := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:[")
		if !isSocket {
			continue
		}
		table, err := os.ReadFile("/proc/net/tcp")
		require.NoError(t, err)
		row := regexp.MustCompile(`: 0100007F:(\w+) \S+ (\w+)(?: +\S+){5} +` + inode + ` `).FindStringSubmatch(string(table))
		if still, _ := os.Readlink(descriptor); still != target {
			continue
		}
		require.NotNil(t, row, "%s is not a TCP socket on 127.0.0.1", descriptor)
		if listening := row[2] == "0A"; listening {
			port, err := strconv.ParseUint(row[1], 16, 16)
			require.NoError(t, err)
			addresses = append(addresses, fmt.Sprint("127.0.0.1:", port))
		}
	}
	return addresses
}
