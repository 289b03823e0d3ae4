package wide

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/sluiceflow/sluice/bench/contender"
	"github.com/sluiceflow/sluice/embedded"
	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowfile"
	"github.com/sluiceflow/sluice/starter"
	"github.com/sluiceflow/sluice/worker"
)

// project is a scenario at one size: a folder that "sluice up" serves, and this process joined to its server.
type project struct {
	ctx         context.Context
	size        int
	binary, dir string

	fronts map[string]front
	// engine sets the scene and checks it, outside the times.
	engine *starter.Engine
	upPID  int
	drop   contender.Drop
	// served counts the service's requests, each as its parameter n if it has one.
	served atomic.Int64
	// waiting holds the names of the files in the wait queue, oldest first.
	waiting []string
	closers []func() error
}

func (p *project) file() string { return filepath.Join(p.dir, "sluice.yaml") }

func (p *project) open(parent string, s Scenario) (err error) {
	if p.dir, err = os.MkdirTemp(parent, s.Name); err != nil {
		return err
	}
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		n, _ := strconv.ParseInt(request.FormValue("n"), 10, 64) // zero if it is absent
		p.served.Add(max(1, n))
	}))
	p.closers = append(p.closers, func() error { service.Close(); return nil })
	if p.drop, err = contender.NewDrop(p.dir); err != nil {
		return err
	}
	if err := os.WriteFile(p.file(), []byte("name: wide\n"+strings.ReplaceAll(s.yaml(p.size), "SERVICE", service.URL)), 0o644); err != nil {
		return err
	}
	p.fronts = map[string]front{viaCLI: cli{p}, viaGo: api{project: p}}
	if !s.alone {
		if err := p.up(); err != nil {
			return err
		}
		if err := p.join(s); err != nil {
			return err
		}
	}
	if s.prepare == nil {
		return nil
	}
	return s.prepare(p)
}

func (p *project) command(args ...string) (*exec.Cmd, *bytes.Buffer) {
	var stderr bytes.Buffer
	command := exec.CommandContext(p.ctx, p.binary, args...)
	command.Dir, command.Env, command.Stderr = p.dir, contender.Environ(p.dir), &stderr
	return command, &stderr
}

func (p *project) up() error {
	command, stderr := p.command("up")
	stdout, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	p.upPID = command.Process.Pid
	p.closers = append(p.closers, func() error {
		_ = command.Process.Signal(syscall.SIGTERM) // Wait tells of a process that is gone
		if err := command.Wait(); err != nil {
			return fmt.Errorf("run sluice up: %w\n%.2000s", err, stderr)
		}
		return nil
	})
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); !strings.HasPrefix(line, "ready") {
		return fmt.Errorf("start sluice up: it printed %q", line)
	}
	return nil
}

func (p *project) join(s Scenario) error {
	server, err := embedded.Open(p.ctx, embedded.Config{Dir: filepath.Join(p.dir, ".sluice")})
	if err != nil {
		return err
	}
	p.closers = append(p.closers, server.Close)
	file, err := flowfile.Load(p.file())
	if err != nil {
		return err
	}
	// This worker is not started: it gives a client that knows the flows, and the sweep.
	w, err := p.newWorker(worker.Config{Temporal: server.ClientOptions(), File: file})
	if err != nil {
		return err
	}
	p.engine = w.Engine()
	if s.inGo != nil {
		if w, err = p.newWorker(worker.Config{Project: "go", Temporal: server.ClientOptions(), Flows: []*flow.Node{s.inGo(p.size)}}); err != nil {
			return err
		}
		err = w.Start(p.ctx)
	}
	p.fronts[viaGo] = api{p, w}
	return err
}

func (p *project) newWorker(config worker.Config) (*worker.Worker, error) {
	w, err := worker.New(p.ctx, config)
	if err == nil {
		p.closers = append(p.closers, func() error { return w.Stop(p.ctx) })
	}
	return w, err
}

func (p *project) close() (err error) {
	for _, closer := range slices.Backward(p.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
