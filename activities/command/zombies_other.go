//go:build !linux

package command

// onlyZombies is needed on Linux only: macOS's launchd reaps every orphan.
func onlyZombies(int) bool { return false }
