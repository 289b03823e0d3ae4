package cli_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
)

const beyondASCII = `
inboxes:
  entrée: {dir: in, ready: rename}
flows:
  prüfen:
    stages: [{id: étape, task_queue: größe, run: 'echo "$SLUICE_RUN"'}]
  读取:
    on: {file: "*.csv"}
    stages:
      - {id: warten, wait: {event: payé}}
      - {id: note, run: echo file >> ledger}
  nächtlich:
    on: {schedule: "@every 1s"}
    stages: [{id: note, run: echo schedule >> ledger}]
`

func TestNamesCanHoldAnyLetter(t *testing.T) {
	t.Parallel()
	p := newProject(t, beyondASCII)
	folder := filepath.Join(filepath.Dir(p.Dir), "données")
	require.NoError(t, os.Rename(p.Dir, folder))
	p.Dir = folder
	p.Run(0, "run", "prüfen", "--id", "hôte")

	ready := testcli.Decode[struct{ Project, UI string }](p.Up("--json"))
	assert.Equal(t, "données", ready.Project)
	onACluster := newProject(t, "name: 订单\n"+beyondASCII).With(p.TemporalEnv()...)
	onACluster.Up()
	for _, project := range []*testcli.Project{p, onACluster} {
		assert.Equal(t, flow.Success, report(project, 0, "run", "prüfen", "--id", "zürich-1").Status)
		assert.Contains(t, project.Run(0, "logs", "zürich-1").Stdout(), "zürich-1")
		project.Write("in/é.csv", "rows")
		project.Run(0, "send", "payé")
		project.AwaitLine("ledger", "file")
		project.AwaitLine("ledger", "schedule")
	}

	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	visit := func(address string) string {
		response, err := (&http.Client{Jar: jar}).Get(address)
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, response.StatusCode, "%s", body)
		return string(body)
	}
	visit(ready.UI)
	link, err := url.Parse(ready.UI)
	require.NoError(t, err)
	assert.Contains(t, visit("http://"+link.Host+"/api/v1/namespaces/default/workflows/"+url.QueryEscape("données:zürich-1")), "prüfen")
}
