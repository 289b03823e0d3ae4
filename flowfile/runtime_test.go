package flowfile_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/flow"
)

const awkward = "-a 'b' \"c\" $(touch made) `d`\n../e?f=g&h#i"

func TestValuesReachACommandAsText(t *testing.T) {
	project := load(t, oneStage(`{id: s, run: [printf, "%s|", "${{ params.v }}"], env: {V: "${{ params.v }}"}, cancel: 'printf %s "$V"'}`))
	ctx := newContext(t, asJSON(t, flow.Params{"v": awkward}), `{}`)
	require.NoError(t, project.Catalog.Code("f/s").Execute(ctx))
	require.NoError(t, project.Catalog.Code("f/s").Cancel(ctx))
	assert.Equal(t, awkward+"|"+awkward, logOf(ctx))
	made, err := os.ReadDir(project.Dir)
	require.NoError(t, err)
	assert.Empty(t, made)
}

func TestOutputIsKeptWhenTheCommandFails(t *testing.T) {
	project := load(t, oneStage(`{id: s, run: [sh, -c, 'echo "$0" > "$SLUICE_OUTPUT"; exit 3', '{"id": 9223372036854775807, "old": null}']}`))
	ctx := newContext(t, `{}`, `{"old": 1}`)
	assert.EqualError(t, project.Catalog.Code("f/s").Execute(ctx), "exit status 3")
	assert.Equal(t, `{"set":{"id":9223372036854775807},"removed":["old"]}`, asJSON(t, ctx.Changes()))
}

func TestSecretsStayOutOfLogsErrorsAndData(t *testing.T) {
	t.Setenv("TOKEN", "hunter2 /+swordfish")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, r.RequestURI+" "+r.Header.Get("Authorization"))
	}))
	defer server.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	project := load(t, `
flows:
  f:
    stages:
      - id: inherited
        run: |
          echo "out $TOKEN"; echo "err $TOKEN" >&2
          echo "{\"$TOKEN\": [\"a $TOKEN\"]}" > "$SLUICE_OUTPUT"
          exit 1
      - id: echoed
        http:
          url: '${{ params.open }}/${{ secret("TOKEN") }}?t=${{ secret("TOKEN") }}'
          headers: {Authorization: 'Bearer ${{ secret("TOKEN") }}'}
      - {id: refused, http: {url: '${{ params.closed }}/${{ secret("TOKEN") }}'}}
      - {id: converted, run: [echo, '${{ int(secret("TOKEN")) }}']}
`)
	for id, failureType := range map[string]string{"inherited": "ExitError", "echoed": "HTTPError", "refused": "Error", "converted": "Error"} {
		ctx := newContext(t, asJSON(t, flow.Params{"open": server.URL, "closed": closed.URL}), `{}`)
		err := project.Catalog.Code("f/" + id).Execute(ctx)
		require.Error(t, err, id)
		failure := flow.NewFailure(err)
		assert.Equal(t, failureType, failure.Type)
		assert.Contains(t, failure.Message, "***")
		assert.NotRegexp(t, "hunter|swordfish", logOf(ctx)+asJSON(t, failure)+asJSON(t, ctx.Changes()))
	}
	t.Setenv("TOKEN", "")
	assert.ErrorContains(t, project.Catalog.Code("f/converted").Execute(newContext(t, `{}`, `{}`)), "TOKEN: it is not set")
}

func TestValuesReachARequestAsText(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, asJSON(t, []string{r.Method, r.URL.Path, r.URL.Query().Get("q"), r.Header.Get("Idempotency-Key"), string(body)}))
	}))
	defer server.Close()
	project := load(t, `
flows:
  f:
    stages:
      - id: s
        http: {url: "${{ params.base }}/a/${{ params.v }}?q=${{ params.v }}", json: {v: "${{ params.v }}", n: "${{ params.n }}"}}
        cancel: {http: {method: delete, url: "${{ params.base }}"}}
      - {id: header, http: {url: "${{ params.base }}", headers: {X-V: "${{ params.v }}"}}}
`)
	ctx := newContext(t, asJSON(t, flow.Params{"base": server.URL, "v": awkward, "n": int64(9007199254740993)}), `{}`)
	require.NoError(t, project.Catalog.Code("f/s").Execute(ctx))
	require.NoError(t, project.Catalog.Code("f/s").Cancel(ctx))
	sent := asJSON(t, flow.Params{"v": awkward, "n": int64(9007199254740993)})
	want := flow.Params{"status": 200, "body": []string{"POST", "/a/" + awkward, awkward, "k1", sent}}
	assert.JSONEq(t, asJSON(t, want), string(ctx.Changes().Set["s"]))
	assert.Contains(t, logOf(ctx), "DELETE "+server.URL)
	assert.ErrorContains(t, project.Catalog.Code("f/header").Execute(ctx), "invalid header field value")
}
