package embedded

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// visitAsStranger returns an error if the data folder or one of the addresses lets it in.
func visitAsStranger(dir string, addresses []string) error {
	if _, err := os.ReadDir(dir); !errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("listing the data folder gave %v", err)
	}
	if _, err := Open(context.Background(), Config{Dir: dir}); err == nil {
		return errors.New("joined the server")
	}
	pem, err := newKey()
	if err != nil {
		return err
	}
	ownKey, err := tls.X509KeyPair(pem, pem)
	if err != nil {
		return err
	}
	for _, address := range addresses {
		for name, creds := range map[string]credentials.TransportCredentials{
			"no TLS":      insecure.NewCredentials(),
			"no key":      credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}),
			"another key": credentials.NewTLS(&tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{ownKey}}),
		} {
			conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(creds))
			if err != nil {
				return err
			}
			if _, err := workflowservice.NewWorkflowServiceClient(conn).GetSystemInfo(context.Background(), &workflowservice.GetSystemInfoRequest{}); err == nil {
				return fmt.Errorf("%s answered a call with %s", address, name)
			}
		}
		if response, err := http.Get("http://" + address + "/api/v1/namespaces/default/workflows"); err == nil && response.StatusCode != http.StatusUnauthorized {
			return fmt.Errorf("%s answered HTTP with %s", address, response.Status)
		}
	}
	return nil
}

func TestEnvConnectsEnvconfig(t *testing.T) {
	s := open(t, Config{Dir: t.TempDir()})
	for _, pair := range s.Env() {
		key, value, _ := strings.Cut(pair, "=")
		t.Setenv(key, value)
	}
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{DisableFile: true})
	require.NoError(t, err)
	c := connect(t, options)
	work(t, c)
	requireGreeting(t, start(t, c, "from outside", greet, noPause))
}

func TestEnvConnectsTheTemporalCLI(t *testing.T) {
	if _, err := exec.LookPath("temporal"); err != nil {
		t.Skip("the temporal CLI is not on the PATH")
	}
	s := open(t, Config{Dir: t.TempDir()})
	start(t, connect(t, s.ClientOptions()), "seen", waitForGo)
	cmd := exec.CommandContext(deadline(t), "temporal", "workflow", "describe", "--workflow-id", "seen")
	cmd.Env = append(s.Env(), "HOME="+t.TempDir())
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	require.Contains(t, string(output), "waitForGo")
}

type browser struct {
	*http.Client
	origin string
}

func newBrowser(t *testing.T, s *Server) browser {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	link, err := url.Parse(s.UIURL())
	require.NoError(t, err)
	return browser{&http.Client{Jar: jar}, "http://" + link.Host}
}

// visit sends a GET, or a POST if there is a body. headers holds names and values in turn.
func (b browser) visit(t *testing.T, path, body string, headers ...string) (int, string) {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(deadline(t), method, b.origin+strings.TrimPrefix(path, b.origin), strings.NewReader(body))
	require.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := b.Do(request)
	require.NoError(t, err)
	text, err := io.ReadAll(response.Body)
	require.NoError(t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(text)
}

func (b browser) expect(t *testing.T, want int, path, body string, headers ...string) string {
	t.Helper()
	status, text := b.visit(t, path, body, headers...)
	require.Equal(t, want, status, text)
	return text
}

const workflowsAPI = "/api/v1/namespaces/default/workflows"

func TestUILetsInOnlyItsLink(t *testing.T) {
	s, other := open(t, Config{Dir: t.TempDir(), UI: true}), open(t, Config{Dir: t.TempDir(), UI: true})
	b, sameBrowser := newBrowser(t, s), newBrowser(t, other)
	sameBrowser.Client = b.Client

	b.expect(t, http.StatusUnauthorized, "/", "")
	b.expect(t, http.StatusUnauthorized, workflowsAPI+"?token=wrong", "")
	b.expect(t, http.StatusForbidden, s.UIURL(), "", "Host", "example.com:8233")
	require.Contains(t, b.expect(t, http.StatusOK, s.UIURL(), ""), "<html")
	require.Contains(t, b.expect(t, http.StatusOK, "/api/v1/settings", ""), `"DisableNewsFetch":true`)
	b.expect(t, http.StatusForbidden, workflowsAPI+"/x/terminate", "{}", "Sec-Fetch-Site", "same-site")

	sameBrowser.expect(t, http.StatusUnauthorized, workflowsAPI, "")
	sameBrowser.expect(t, http.StatusOK, other.UIURL(), "")
	b.expect(t, http.StatusOK, workflowsAPI, "")
}

func TestUIOfAJoinerCancelsTerminatesAndResets(t *testing.T) {
	dir := t.TempDir()
	host, s := open(t, Config{Dir: dir}), open(t, Config{Dir: dir, UI: true})
	require.Empty(t, host.UIURL())
	c := connect(t, s.ClientOptions())
	work(t, c)
	b := newBrowser(t, s)
	b.expect(t, http.StatusOK, s.UIURL(), "")

	cancelled := start(t, c, "a", waitForGo)
	b.expect(t, http.StatusOK, workflowsAPI+"/a/cancel", "{}")
	require.True(t, temporal.IsCanceledError(cancelled.Get(deadline(t), nil)))

	require.NoError(t, host.Close())
	terminated := start(t, c, "b", waitForGo)
	b.expect(t, http.StatusOK, workflowsAPI+"/b/terminate", "{}")
	require.True(t, temporal.IsTerminatedError(terminated.Get(deadline(t), nil)))

	finished := start(t, c, "c", greet, noPause)
	requireGreeting(t, finished)
	b.expect(t, http.StatusOK, workflowsAPI+"/c/reset", `{"workflowTaskFinishEventId": 4, "requestId": "again"}`)
	requireGreeting(t, c.GetWorkflow(t.Context(), "c", ""))
	latest, err := c.DescribeWorkflowExecution(deadline(t), "c", "")
	require.NoError(t, err)
	require.NotEqual(t, finished.GetRunID(), latest.WorkflowExecutionInfo.Execution.RunId)
	require.Equal(t, enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED, latest.WorkflowExecutionInfo.Status)
}
