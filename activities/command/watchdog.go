package command

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

const shell = "/bin/sh"

// enrol comes before every script, on its first line. The command tells the watchdog
// about itself and holds the pipe open until then, so the worker cannot die unnoticed in between.
const enrol = `echo "+$$" >&3; exec 3>&-; `

// watchdogScript keeps a list of groups. When its input ends, the worker is dead:
// it kills them and removes the worker's temporary folders.
const watchdogScript = `trap '' HUP INT TERM
groups=' '
while read -r line; do
	id=${line#?}
	case $line in
	+*) groups="$groups$id " ;;
	-*) case $groups in *" $id "*) groups="${groups%%" $id "*} ${groups#*" $id "}" ;; esac ;;
	esac
done
for id in $groups; do kill -s KILL -- "-$id"; done
command -p rm -rf -- "$1"*`

// processWatchdog returns the one watchdog of this process, whose life it shares.
var processWatchdog = sync.OnceValue(func() *watchdog {
	return &watchdog{tempPrefix: tempPrefix(rand.Text()), running: map[int]bool{}}
})

// watchdog is a small shell process that outlives the worker just long enough to clean up after it.
type watchdog struct {
	// tempPrefix starts the paths of this process's temporary folders.
	tempPrefix string

	// mu is held for reading while the pipe is handed to a command.
	mu      sync.RWMutex
	pipe    *os.File
	process *exec.Cmd
	running map[int]bool
}

// start starts a command that begins with enrol.
func (w *watchdog) start(command *exec.Cmd) error {
	if err := w.revive(); err != nil {
		return fmt.Errorf("start watchdog: %w", err)
	}
	w.mu.RLock()
	command.ExtraFiles = []*os.File{w.pipe}
	err := command.Start()
	w.mu.RUnlock()
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.running[command.Process.Pid] = true
	}
	return err
}

// release forgets a group that is gone, since the system may give its id to another.
func (w *watchdog) release(group int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.running, group)
	_, _ = fmt.Fprintf(w.pipe, "-%d\n", group) // a dead watchdog has no list
}

// revive starts the watchdog if there is none, or if someone has killed it.
func (w *watchdog) revive() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pipe != nil {
		if _, err := w.pipe.WriteString("\n"); err == nil {
			return nil
		}
		_, _ = w.pipe.Close(), w.process.Wait()
		w.pipe = nil
	}
	input, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	process := exec.Command(shell, "-c", watchdogScript, "watchdog", w.tempPrefix)
	process.Stdin, process.Dir, process.Env = input, "/", []string{}
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := process.Start(); err != nil {
		_ = pipe.Close()
		return err
	}
	w.pipe, w.process = pipe, process
	for group := range w.running {
		if _, err := fmt.Fprintf(pipe, "+%d\n", group); err != nil {
			return err
		}
	}
	return nil
}
