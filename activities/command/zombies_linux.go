package command

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// onlyZombies reports whether all of a group's members have ended. Linux counts
// them until they are reaped, which the first process of a container may never do.
func onlyZombies(group int) bool {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if id, err := syscall.Getpgid(pid); err != nil || id != group {
			continue
		}
		// The state follows the program's name, which is in parentheses.
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err == nil && !bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z")) {
			return false
		}
	}
	return err == nil
}
