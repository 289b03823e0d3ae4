package upgrade_test

import (
	"log"
	"os"
	"os/exec"
	"syscall"
)

// hideHostName goes on in a process with a host name of its own, since Temporal records the name of each worker's host.
func hideHostName() {
	const variable = "OUTER_UTS_NAMESPACE"
	namespace, err := os.Readlink("/proc/self/ns/uts")
	if err != nil {
		log.Fatal(err)
	}
	if outer := os.Getenv(variable); outer != "" && outer != namespace {
		if err := syscall.Sethostname([]byte("recorder")); err != nil {
			log.Fatal(err)
		}
		return
	}
	inner := exec.Command("/proc/self/exe", os.Args[1:]...)
	inner.Env, inner.Stdout, inner.Stderr = append(os.Environ(), variable+"="+namespace), os.Stdout, os.Stderr
	inner.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUTS}
	if err := inner.Run(); err != nil {
		log.Fatalf("record the fixtures, which needs root: %v", err)
	}
	os.Exit(0)
}
