//go:build services

package trust_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
)

func TestEnvConnectsTheTemporalCLI(t *testing.T) {
	t.Parallel()
	p := testcli.NewIn(t, t.TempDir()+"/it's a folder", `
name: trust
flows:
  job:
    stages:
      - {id: first, run: "true", cancel: echo undone >ledger}
      - {id: pause, wait: {event: never}}
`)
	p.Up()
	p.Run(0, "run", "job", "--id", "one", "--detach")
	p.AwaitStage("one", "pause", flow.Waiting)

	shell := exec.Command("sh", "-ec", `eval "$("$0" env)"; temporal workflow describe -w trust:one; temporal workflow cancel -w trust:one`, p.Binary)
	shell.Dir, shell.Env = p.Dir, p.Env
	output, err := shell.CombinedOutput()
	require.NoError(t, err, string(output))
	require.Regexp(t, `Type +job`, string(output))
	p.Run(4, "run", "job", "--id", "one")
	require.Equal(t, []string{"undone"}, p.Lines("ledger"))
}
