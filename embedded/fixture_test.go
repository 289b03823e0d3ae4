package embedded

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const (
	queue    = "test"
	patience = time.Minute
	tick     = 20 * time.Millisecond
	noPause  = time.Duration(0)
	roleVar  = "EMBEDDED_TEST_ROLE"
)

// TestMain lets the test binary play the other processes.
func TestMain(m *testing.M) {
	var err error
	switch os.Getenv(roleVar) {
	case "host":
		err = hostUntilEOF(os.Args[1])
	case "stranger":
		err = visitAsStranger(os.Args[1], os.Args[2:])
	default:
		// With the usual port taken, each host gets a new one.
		listener, err := listen(frontendPort)
		if err != nil {
			panic(err)
		}
		defer func() { _ = listener.Close() }()
		m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func hostUntilEOF(dir string) error {
	fmt.Println("opening")
	s, err := Open(context.Background(), Config{Dir: dir, UI: true})
	if err != nil {
		return err
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	return s.Close()
}

func command(t *testing.T, role string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), roleVar+"="+role)
	return cmd
}

// process is a server in another process.
type process struct {
	*exec.Cmd
	stdin  io.Closer
	stdout *bufio.Reader
	stderr syncBuffer
}

// spawn returns when the process is about to call Open.
func spawn(t *testing.T, dir string) *process {
	t.Helper()
	p := &process{Cmd: command(t, "host", dir)}
	p.Stderr = &p.stderr
	var err error
	p.stdin, err = p.StdinPipe()
	require.NoError(t, err)
	stdout, err := p.StdoutPipe()
	require.NoError(t, err)
	p.stdout = bufio.NewReader(stdout)
	require.NoError(t, p.Start())
	t.Cleanup(p.kill)
	p.expect(t, "opening")
	return p
}

func (p *process) expect(t *testing.T, want string) {
	t.Helper()
	line, _ := p.stdout.ReadString('\n')
	require.Equal(t, want, strings.TrimSpace(line), p.stderr.String())
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, cfg Config) *Server {
	t.Helper()
	s, err := Open(deadline(t), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func connect(t *testing.T, options client.Options) client.Client {
	t.Helper()
	options.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	c, err := client.DialContext(deadline(t), options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func work(t *testing.T, c client.Client) worker.Worker {
	t.Helper()
	w := worker.New(c, queue, worker.Options{})
	w.RegisterWorkflow(greet)
	w.RegisterWorkflow(waitForGo)
	w.RegisterActivity(hello)
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	return w
}

func hello(_ context.Context, name string) (string, error) { return "hello " + name, nil }

func greet(ctx workflow.Context, pause time.Duration) (greeting string, err error) {
	if err := workflow.Sleep(ctx, pause); err != nil {
		return "", err
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: 5 * time.Second})
	err = workflow.ExecuteActivity(ctx, hello, "world").Get(ctx, &greeting)
	return greeting, err
}

func waitForGo(ctx workflow.Context) (string, error) {
	signals := workflow.GetSignalChannel(ctx, "go")
	if err := workflow.Await(ctx, func() bool { return signals.Len() > 0 }); err != nil {
		return "", err
	}
	return greet(ctx, 0)
}

func start(t *testing.T, c client.Client, id string, workflowFunc any, args ...any) client.WorkflowRun {
	t.Helper()
	run, err := c.ExecuteWorkflow(deadline(t), client.StartWorkflowOptions{ID: id, TaskQueue: queue}, workflowFunc, args...)
	require.NoError(t, err)
	return run
}

func requireGreeting(t *testing.T, run client.WorkflowRun) {
	t.Helper()
	var greeting string
	require.NoError(t, run.Get(deadline(t), &greeting))
	require.Equal(t, "hello world", greeting)
}
