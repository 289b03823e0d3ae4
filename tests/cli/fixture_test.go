// Package cli_test tests the command line's own behaviour against the real binary.
package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
)

// newProject makes a folder named shop, with sluice on its PATH. It writes the project file unless yaml is empty.
func newProject(t *testing.T, yaml string) *testcli.Project {
	t.Helper()
	p := testcli.At(t, filepath.Join(t.TempDir(), "shop"))
	p.Env = []string{"PATH=" + filepath.Dir(p.Binary) + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TERM=xterm"}
	p.OwnSession = true
	require.NoError(t, os.Mkdir(p.Dir, 0o755))
	if yaml != "" {
		p.Write("sluice.yaml", yaml)
	}
	return p
}

// report runs a command that prints a run's report.
func report(p *testcli.Project, code int, args ...string) flow.Report {
	return testcli.Decode[flow.Report](p.Run(code, append(args, "--json")...))
}

// gated is a project whose stages and undos write to the file named ledger, and go on only once their gate's file exists.
const gated = `
flows:
  gated:
    params: {gate: open, undo_gate: open}
    env: {GATE: "${{ params.gate }}", UNDO_GATE: "${{ params.undo_gate }}"}
    stages:
      - id: first
        run: echo "$SLUICE_RUN first by ${WHO:-run}" >> ledger
        cancel: |
          echo "$SLUICE_RUN undo began" >> ledger
          until [ "$UNDO_GATE" = open ] || [ -e "$UNDO_GATE" ]; do sleep 0.05; done
          echo "$SLUICE_RUN undone" >> ledger
      - id: second
        run: |
          echo "$SLUICE_RUN second began" | tee -a ledger
          until [ "$GATE" = open ] || [ -e "$GATE" ]; do sleep 0.05; done
          echo "$SLUICE_RUN second ended" | tee -a ledger
      - id: third
        run: echo "$SLUICE_RUN third by ${WHO:-run}" >> ledger
`
