package cli_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sluiceflow/sluice/internal/testcli"
)

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode, string(content)
}

func TestMetricsAndHealth(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sweep: {every: 1s}\n"+gated+`
  each:
    stages:
      - {id: item, for_each: [1, 2, 3], run: "true", cancel: "true"}
      - {id: last, run: "false"}
`)
	up := p.Up("--metrics", "0", "--json")
	ready := testcli.Decode[struct {
		Ready       bool
		UI, Metrics string
	}](up)
	require.True(t, ready.Ready)
	require.NotEmpty(t, ready.UI)
	require.Regexp(t, `^http://127\.0\.0\.1:\d+/metrics$`, ready.Metrics)
	health := strings.TrimSuffix(ready.Metrics, "metrics") + "healthz"
	status, _ := get(t, health)
	assert.Equal(t, http.StatusOK, status)
	p.Run(1, "up", "--metrics", strings.Split(ready.Metrics, "/")[2]).Says("serve metrics")

	p.Run(4, "run", "each", "--id", "unlabelled")
	p.Run(0, "send", "nobody-expects-this")
	var metrics string
	testcli.Await(t, "a sweep", func() bool {
		_, metrics = get(t, ready.Metrics)
		return strings.Contains(metrics, `sluice_queue_depth{state="error"} 1`)
	})
	for _, line := range []string{
		`sluice_runs_total{flow="each",status="CANCELLED"} 1`,
		`sluice_run_duration_seconds_count{flow="each",status="CANCELLED"} 1`,
		`sluice_stages_total{flow="each",stage="last",status="FAILED"} 1`,
		`sluice_stage_duration_seconds_count{flow="each",stage="last",status="FAILED"} 1`,
		`sluice_queue_oldest_age_seconds{state="waiting"} 0`,
		`sluice_waits 0`,
	} {
		assert.Contains(t, metrics, line+"\n")
	}
	assert.Regexp(t, `sluice_stages_total\{flow="each",stage="item[^"]*",status="SUCCESS"\} 3`, metrics)
	assert.NotContains(t, metrics, "unlabelled")

	p.Run(0, "run", "gated", "--param", "gate=go", "--detach")
	p.AwaitText("ledger", "second began")
	up.Deliver(syscall.SIGTERM).Says("Waiting for 1 stage")
	status, _ = get(t, health)
	assert.Equal(t, http.StatusServiceUnavailable, status)
	p.Write("go", "")
	up.Expect(0)
}

func TestTracesReachTheCollector(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"flag", "variable"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			var spans testcli.Output
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
				assert.Equal(t, "/v1/traces", request.URL.Path)
				body, err := io.ReadAll(request.Body)
				var export collector.ExportTraceServiceRequest
				assert.NoError(t, err)
				assert.NoError(t, proto.Unmarshal(body, &export))
				for _, resource := range export.GetResourceSpans() {
					for _, scope := range resource.GetScopeSpans() {
						for _, span := range scope.GetSpans() {
							_, _ = io.WriteString(&spans, span.GetName()+"\n")
						}
					}
				}
			}))
			defer server.Close()
			p := newProject(t, gated)
			var up *testcli.Process
			if way == "flag" {
				up = p.Up("--traces", server.URL)
			} else {
				up = p.With("OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL).Up()
			}
			p.Run(0, "run", "gated")
			up.Deliver(syscall.SIGTERM).Expect(0)
			assert.Contains(t, spans.String(), "RunWorkflow:gated\n")
			assert.Regexp(t, `RunActivity:.*second`, spans.String())
		})
	}
}
