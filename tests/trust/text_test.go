package trust_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testcli"
	"github.com/sluiceflow/sluice/store"
)

// hostileTexts would each leave a file named ran, or break out of their place, if anything read them as more than text.
func hostileTexts() []string {
	return []string{
		"$(touch ran)`touch ran`; touch ran #",
		`'; touch ran; "; touch ran; \`,
		`--help ${{ secret("TOKEN") }} {{ .ID }} %s%n`,
		"one\ntouch ran\r\nX-Injected: yes",
		"\x1b[2J\x1b]0;title\a\u009b\u202e\x7f",
		`.. ?a=b&c=d#e %2e%2e%2f + "]-->x <script>&`,
		"x' OR WorkflowId != '",
	}
}

const relay = `
name: trust
inboxes:
  in: {dir: in, ready: rename}
flows:
  from_file:
    on: {file: "{text}.txt"}
    params: {text: null}
    stages:
      - {id: copy, run: 'cp "$SLUICE_FILE" "copies/$SLUICE_RUN"'}
      - {id: relay, use: relay}
  from_event:
    on: {event: note}
    stages:
      - {id: relay, use: relay, params: {text: "${{ event.data.text }}"}}
  from_output:
    params: {source: null}
    stages:
      - {id: write, run: [sh, -c, 'cp "$0" "$SLUICE_OUTPUT"', "${{ params.source }}"]}
      - {id: relay, use: relay, params: {text: "${{ data.text }}"}}
  relay:
    params: {text: null}
    env: {TEXT: "${{ params.text }}"}
    stages:
      - id: command
        run: [sh, -c, 'printf %s "$0" >"seen/$SLUICE_RUN.arg"; printf %s "$TEXT" >"seen/$SLUICE_RUN.env"', "${{ params.text }}"]
      - id: request
        http: {url: "MOCK/${{ run.id }}/${{ params.text }}/end?text=${{ params.text }}", json: {text: "${{ params.text }}"}}
      - id: header
        http: {url: "MOCK/${{ run.id }}", headers: {X-Text: "${{ params.text }}"}}
      - id: complain
        run: printf '%s\377\n' "$TEXT" >&2; exit 1
`

type request struct {
	*http.Request
	body []byte
}

// mock answers every request with its body, and keeps it under the first segment of its path.
type mock struct {
	*httptest.Server
	mu       sync.Mutex
	requests map[string][]request
}

func newMock(t *testing.T) *mock {
	m := &mock{requests: map[string][]request{}}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		m.mu.Lock()
		defer m.mu.Unlock()
		first := strings.Split(r.URL.Path, "/")[1]
		m.requests[first] = append(m.requests[first], request{r, body})
		if first == "refuse" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = fmt.Fprint(w, r.RequestURI, r.Header["Authorization"], string(body))
	}))
	t.Cleanup(m.Close)
	return m
}

func (m *mock) received(first string) []request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests[first]
}

func TestTextStaysText(t *testing.T) {
	t.Parallel()
	server := newMock(t)
	p := testcli.New(t, strings.ReplaceAll(relay, "MOCK", server.URL)).With("TOKEN=not for the taking")
	p.Write("seen/.keep", "")
	p.Write("copies/.keep", "")
	up := p.Up()

	texts, names := map[string]string{}, hostileTexts()
	if runtime.GOOS == "linux" {
		names = append(names, "latin-1 \xe9\xff")
	}
	for i := range names {
		names[i] = strings.TrimLeft(names[i], ".") // an inbox leaves dot files alone
		p.Write("in/"+names[i]+".txt", names[i])
	}
	for i, text := range append(hostileTexts(), "../../ran", "sluice-file:../../ran/x") {
		param, output, source := fmt.Sprint("param", i), fmt.Sprint("output", i), fmt.Sprint("source", i)
		texts[param], texts[output] = text, text
		p.Write(source, asJSON(t, map[string]string{"text": text}))
		p.Run(0, "run", "relay", "--detach", "--id", param, "--param", "text="+text)
		p.Run(0, "run", "from_output", "--detach", "--id", output, "--param", "source="+source)
		p.Run(0, "send", "note", "--key="+text, "--id="+text, "--data", "@"+source)
	}
	runs := p.AwaitRuns(len(texts)*3/2 + len(names))
	var stored []string
	for _, record := range testcli.JSON[[]flow.Record](p, 0, "files", "--kind", "all") {
		if texts[record.Run] = record.Key; record.Kind == flow.FileArrival {
			content := p.Read("copies/" + record.Run)
			texts[record.Run], stored = store.EscapeName(content), append(stored, content)
			require.Equal(t, store.EscapeName(content+".txt"), record.Name)
			require.Equal(t, p.Path(".sluice/store/trust/files"), filepath.Dir(filepath.Dir(filepath.Dir(record.Path))))
		}
	}
	require.ElementsMatch(t, names, stored)
	require.Len(t, texts, len(runs))

	for run, text := range texts {
		require.Equal(t, text, p.Read("seen/"+run+".arg"))
		require.Equal(t, text, p.Read("seen/"+run+".env"))
		requireCarried(t, text, server.received(run))
		if strings.HasPrefix(run, "from_file") {
			requireReadable(t, p, run)
		}
	}
	for _, args := range [][]string{{"files", "--kind", "all"}, {"files", "--kind", "all", "--json"}, {"list"}} {
		requirePlain(t, p.Run(0, args...))
	}
	for _, text := range hostileTexts() {
		requirePlain(t, p.Run(2, "list", "--flow="+text))
		requirePlain(t, p.Run(1, "status", "--", text))
	}
	requirePlain(t, up)
	for _, dir := range []string{p.Dir, filepath.Dir(p.Dir), filepath.Dir(filepath.Dir(p.Dir))} {
		_, err := os.Lstat(filepath.Join(dir, "ran"))
		require.ErrorIs(t, err, os.ErrNotExist)
	}
}

// requireCarried checks that the text arrived whole in each place of a request, or was refused where it cannot stand.
func requireCarried(t *testing.T, text string, requests []request) {
	t.Helper()
	require.NotEmpty(t, requests, text)
	segments := strings.Split(requests[0].URL.EscapedPath(), "/")
	require.Len(t, segments, 4, text)
	segment, err := url.PathUnescape(segments[2])
	require.NoError(t, err)
	require.Equal(t, text, segment)
	require.Equal(t, url.Values{"text": {text}}, requests[0].URL.Query())
	var body map[string]string
	require.NoError(t, json.Unmarshal(requests[0].body, &body))
	require.Equal(t, map[string]string{"text": text}, body)

	if strings.ContainsFunc(text, unicode.IsControl) {
		require.Len(t, requests, 1, "%q cannot be a header", text)
	} else {
		require.Len(t, requests, 2, text)
		require.Equal(t, strings.TrimSpace(text), requests[1].Header.Get("X-Text"))
	}
}

func requireReadable(t *testing.T, p *testcli.Project, run string) {
	t.Helper()
	for _, args := range [][]string{{"status", run}, {"logs", run, "--json"}, {"graph", "--run", run}} {
		requirePlain(t, p.Run(0, args...))
	}
	picture := p.Run(0, "graph", "--run", run, "--format", "svg").Stdout()
	require.NoError(t, xml.Unmarshal([]byte(picture), &struct{}{}))
	require.NotContains(t, picture, "<script")
}

func requirePlain(t *testing.T, process *testcli.Process) {
	t.Helper()
	printed := process.Stdout() + process.Stderr()
	require.True(t, utf8.ValidString(printed), "%q", printed)
	require.False(t, strings.ContainsAny(printed, "\x1b\a\r\u009b\u202e\x7f"), "%q", printed)
}
