// Package trust_test starves the sluice binary, feeds it bad input and tries its doors as another user.
package trust_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
)

func TestMain(m *testing.M) { testcli.Main(m) }

// loader copies each file into the ledger. The run of held.csv stays in its first stage until the file hold is gone.
const loader = `
name: trust
sweep: {every: 2s}
inboxes:
  in: {dir: in, ready: rename}
flows:
  load:
    on: {file: "{name}.csv"}
    params: {name: null}
    env: {NAME: "${{ params.name }}"}
    stages:
      - id: pause
        run: while [ "$NAME" = held ] && [ -e hold ]; do touch holding; sleep 0.1; done
      - id: copy
        run: cat "$SLUICE_FILE" >>"$LEDGER"
`

// load is a project that serves loader. Its ledger is outside its folder, which a test can then starve.
type load struct {
	*testcli.Project
	t       *testing.T
	outside *testcli.Project
	sent    []string
}

func newLoad(t *testing.T, dir string) *load {
	require.NoError(t, os.Mkdir(dir+"/in", 0o755))
	outside := testcli.New(t, "")
	return &load{Project: testcli.NewIn(t, dir, loader).With("LEDGER=" + outside.Path("ledger")), t: t, outside: outside}
}

func (l *load) send(name string) {
	l.Write("in/"+name+".csv", name+"\n")
	l.sent = append(l.sent, name)
}

func (l *load) sendSeveral(prefix string) {
	for i := range 5 {
		l.send(fmt.Sprint(prefix, i))
	}
}

// hold returns once a run is in the middle of a stage.
func (l *load) hold() {
	l.Write("hold", "")
	l.send("held")
	testcli.Await(l.t, "the stage that holds", func() bool {
		_, err := os.Stat(l.Path("holding"))
		return err == nil
	})
}

func (l *load) release() { require.NoError(l.t, os.Remove(l.Path("hold"))) }

// requireNoLoss waits until each file has been loaded, once and by a run that succeeded.
func (l *load) requireNoLoss() {
	l.t.Helper()
	runs := l.AwaitRuns(len(l.sent))
	for _, run := range runs {
		if run.Status != flow.Success {
			require.Fail(l.t, "a run did not succeed", l.Status(run.ID).String())
		}
	}
	require.Len(l.t, runs, len(l.sent))
	require.ElementsMatch(l.t, l.sent, l.outside.Lines("ledger"))
	files := l.Files()
	require.Len(l.t, files, len(l.sent))
	for _, file := range files {
		require.Equal(l.t, flow.StateConsumed, file.State, file.Name)
	}
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}
