package flowfile_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/flowtest"
)

func TestAStageThatFailsAfterItsWorkIsUndone(t *testing.T) {
	t.Setenv("TOKEN", "swordfish")
	cutShort := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Query().Get("status"))
		w.Header().Set("Content-Length", "100")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "{")
	}))
	defer cutShort.Close()
	for action, want := range map[string]flow.Status{
		`run: 'echo { > "$SLUICE_OUTPUT"'`:                                      flow.Cancelled,
		`run: 'head -c 1048577 /dev/zero > "$SLUICE_OUTPUT"'`:                   flow.Cancelled,
		`run: 'rm "$SLUICE_OUTPUT"; mkdir "$SLUICE_OUTPUT"'`:                    flow.Cancelled,
		`run: 'echo "{\"sluice:a\": 1}" > "$SLUICE_OUTPUT"'`:                    flow.Cancelled,
		`run: exit 1, recover: 'echo { > "$SLUICE_OUTPUT"'`:                     flow.Cancelled,
		`http: {url: '` + cutShort.URL + `/${{ secret("TOKEN") }}?status=200'}`: flow.Cancelled,
		`http: {url: '` + cutShort.URL + `?status=500'}`:                        flow.Failed,
		`run: 'echo { > "$SLUICE_OUTPUT"; exit 1'`:                              flow.Failed,
	} {
		// The undo's own output is malformed too, which does not take back its work.
		project := load(t, oneStage(`{id: s, `+action+`, cancel: 'touch undone; echo { > "$SLUICE_OUTPUT"'}`))
		report := flowtest.New(t, project.Flows...).Run("f", nil)
		assert.Equal(t, flow.Cancelled, report.Status, action)
		assert.Equal(t, want, report.Stage("s").Status, action)
		_, err := os.Stat(filepath.Join(project.Dir, "undone"))
		require.Equal(t, want == flow.Cancelled, err == nil, action)
	}
}
