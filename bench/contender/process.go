package contender

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Process is a side that runs [Serve]. It is stopped between its rounds, so that its timers
// and its garbage collector take time from its own next round and never from the other side's.
type Process struct {
	command *exec.Cmd
	tasks   io.WriteCloser
	results *json.Decoder
	log     string
}

// Start runs the program in dir, an empty folder that takes its data and its log.
func Start(dir string, program []string) (*Process, error) {
	p := &Process{command: exec.Command(program[0], program[1:]...), log: filepath.Join(dir, "log")}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p.command.Dir, p.command.Stderr, p.command.Env = dir, log, Environ(dir)
	if p.tasks, err = p.command.StdinPipe(); err != nil {
		return nil, err
	}
	results, err := p.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.results = json.NewDecoder(results)
	return p, p.command.Start()
}

// Environ is the environment without whatever would connect a child to a server that is not its own.
func Environ(dir string) []string {
	kept := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"TEMPORAL_", "SLUICE_", "DBOS_", "OTEL_"}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
	})
	return append(kept, "XDG_CONFIG_HOME="+dir, "HOME="+dir)
}

// Round wakes the process for one task.
func (p *Process) Round(task Task) (result Result, err error) {
	if err := errors.Join(p.command.Process.Signal(syscall.SIGCONT), json.NewEncoder(p.tasks).Encode(task)); err != nil {
		return result, fmt.Errorf("begin a round: %w", err)
	}
	if err := p.results.Decode(&result); err != nil {
		return result, fmt.Errorf("read a round's result: %w", err)
	}
	return result, p.command.Process.Signal(syscall.SIGSTOP)
}

// Close ends the process. If it has failed, the error holds the end of its log.
func (p *Process) Close() error {
	_, _ = p.tasks.Close(), p.command.Process.Signal(syscall.SIGCONT) // Wait tells of a process that is gone
	if err := p.command.Wait(); err != nil {
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("run %s: %w\n%s", p.command, err, log[max(0, len(log)-2000):])
	}
	return nil
}
