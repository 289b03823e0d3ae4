package trust_test

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"

	"github.com/sluiceflow/sluice/internal/codec"
	"github.com/sluiceflow/sluice/internal/history"
	"github.com/sluiceflow/sluice/internal/testcli"
)

const careless = `
name: trust
flows:
  job:
    env: {TOKEN: '${{ secret("API_TOKEN") }}'}
    stages:
      - id: print
        run: printf %s "$TOKEN" >given; echo "out $TOKEN"; echo "err $TOKEN" >&2; printf %s "$TOKEN" | base64
        cancel: echo "undo $API_TOKEN" >&2; exit 1
      - id: in_pieces
        run: printf %.9s "$TOKEN"; sleep 0.1; echo "${TOKEN#?????????}"
      - id: write
        inline: true
        run: [sh, -c, 'printf "{\"value\": \"%s\", \"%s\": 1}" "$0" "$0" >"$SLUICE_OUTPUT"', '${{ secret("API_TOKEN") }}']
      - id: compressed
        run: 'printf "{\"large\": \"%040000d %s beside the secret\"}" 0 "$TOKEN" >"$SLUICE_OUTPUT"'
      - id: echoed
        http:
          url: 'MOCK/echo?token=${{ secret("API_TOKEN") }}'
          headers: {Authorization: 'Bearer ${{ secret("API_TOKEN") }}'}
          json: {token: '${{ secret("API_TOKEN") }}'}
      - id: failures
        parallel:
          - {id: refused, http: {url: 'MOCK/refuse/${{ secret("API_TOKEN") }}'}}
          - {id: not_a_program, run: ['${{ secret("API_TOKEN") }}']}
          - {id: not_json, run: 'echo "$TOKEN" >"$SLUICE_OUTPUT"'}
          - {id: not_a_number, run: [echo, '${{ int(secret("API_TOKEN")) }}']}
`

func TestSecretsAreKeptNowhere(t *testing.T) {
	t.Parallel()
	// Each escaped form of the secret keeps its first word.
	const word = "Zq7hunter2Xw"
	const secret = word + " &/+=?"
	server := newMock(t)
	p := testcli.New(t, strings.ReplaceAll(careless, "MOCK", server.URL)).With("API_TOKEN=" + secret)
	up := p.Up("--verbose")
	shown := []*testcli.Process{p.Run(5, "run", "job", "--id", "one")}

	require.Equal(t, secret, p.Read("given"))
	require.Equal(t, url.Values{"token": {secret}}, server.received("echo")[0].URL.Query())
	require.Len(t, server.received("refuse"), 1)

	events, err := history.Fetch(t.Context(), p.Client(), "trust:one", "")
	require.NoError(t, err)
	recorded := spelledOut(t, &historypb.History{Events: events})
	require.Contains(t, recorded, "*** beside the secret")

	shown = append(shown, p.Run(0, "status", "one"), p.Run(0, "status", "one", "--json"), p.Run(0, "graph", "--run", "one"), p.Run(0, "logs", "one"), up)
	require.Contains(t, shown[4].Stdout(), "out ***")
	up.Kill()
	require.NotEmpty(t, testcli.Containing(t, p.Path(".sluice"), "out ***"))
	for _, form := range []string{word, base64.StdEncoding.EncodeToString([]byte(word))} {
		require.NotContains(t, recorded, form)
		for _, process := range shown {
			require.NotContains(t, process.Stdout()+process.Stderr(), form)
		}
		require.Empty(t, testcli.Containing(t, p.Path(".sluice"), form))
	}
}

// spelledOut returns a history as text, with every payload decompressed.
func spelledOut(t *testing.T, events *historypb.History) string {
	text := events.String()
	require.NoError(t, proxy.VisitPayloads(t.Context(), events, proxy.VisitPayloadsOptions{
		Visitor: func(_ *proxy.VisitPayloadsContext, payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
			for _, payload := range payloads {
				text += codec.Converter().ToString(payload)
			}
			return payloads, nil
		},
	}))
	return text
}
