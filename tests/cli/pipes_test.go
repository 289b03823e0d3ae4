package cli_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

func TestAClosedPipeEndsOnlyCommandsThatRead(t *testing.T) {
	t.Parallel()
	p := newProject(t, `
flows:
  f:
    strategy: ignore_on_error
    stages:
      - {id: signal, run: 'sh -c ''kill -PIPE $$'' || echo "$SLUICE_RUN $?" >> ledger'}
      - {id: fail, run: exit 1}
`)
	reader, closed, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	defer func() { _ = closed.Close() }()
	start := func(args ...string) *exec.Cmd {
		command := p.Command(args...)
		command.Stdout, command.Stderr = closed, closed
		require.NoError(t, command.Start())
		t.Cleanup(func() { _ = command.Process.Kill() })
		return command
	}
	end := func(command *exec.Cmd) string {
		_ = command.Wait() // the state says how it went
		return command.ProcessState.String()
	}

	assert.Equal(t, "exit status 3", end(start("run", "f", "--id", "r")))
	assert.Equal(t, []string{"r 141"}, p.Lines("ledger"))
	assert.Equal(t, "exit status 3", end(start("retry", "r")))
	assert.Equal(t, "exit status 0", end(start("cancel", "r")))
	assert.Equal(t, flow.Cancelled, p.Status("r").Status)
	assert.Equal(t, "exit status 1", end(start("retry", "unknown")))
	assert.Equal(t, "signal: broken pipe", end(start("status", "r")))

	up := start("up")
	p.Run(0, "run", "f", "--id", "served", "--detach")
	p.AwaitLine("ledger", "served 141")
	require.NoError(t, up.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, "exit status 0", end(up))
}
