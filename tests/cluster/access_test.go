//go:build services

package cluster

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/testservice/temporalserver"
	"github.com/sluiceflow/sluice/starter"
)

const guardedProject = `
name: guarded
store: store
inboxes:
  partner: {dir: in, ready: rename}
flows:
  load:
    on: {file: "{name}.txt"}
    stages:
      - {id: note, run: 'echo "key ${TEMPORAL_API_KEY:-unset}" >> "$LEDGER"', cancel: "true"}
      - {id: check, run: grep good "$SLUICE_FILE"}
  nightly:
    on: {schedule: "0 2 29 2 *"}
    stages:
      - {id: rest, run: "true"}
`

// loadGoodAndBad has a worker take two files, and checks that their runs are told apart.
func loadGoodAndBad(p *project) {
	p.up("a")
	p.drop("good.txt", "bad.txt")
	p.ended(2)
	for name, status := range map[string]flow.Status{"good.txt": flow.Success, "bad.txt": flow.Cancelled} {
		run := p.Files("--name", name)[0].Run
		assert.Equal(p.t, map[string]flow.Status{run: status}, p.ended(1, "--status", string(status)))
	}
}

func TestMutualTLS(t *testing.T) {
	authority := issue(t, "authority", nil)
	server := startServer(t, temporalserver.Config{
		Database: database, Namespaces: []string{namespace}, Env: append(serverTLS(t, authority), "TEMPORAL_TLS_REQUIRE_CLIENT_AUTH=true"),
	})
	presenting := func(id *identity) []string {
		return []string{"TEMPORAL_TLS_CLIENT_CERT_PATH=" + id.certFile, "TEMPORAL_TLS_CLIENT_KEY_PATH=" + id.keyFile}
	}
	member, stranger := issue(t, "member", authority), issue(t, "stranger", issue(t, "another authority", nil))
	plain := newProject(t, server, guardedProject)
	trusting := plain.with("TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + authority.certFile)
	p := trusting.with(presenting(member)...)
	loadGoodAndBad(p)

	for name, refused := range map[string]*project{
		"no TLS":                         plain,
		"no certificate":                 trusting,
		"another authority's":            trusting.with(presenting(stranger)...),
		"a server that it doesn't trust": p.with("TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + stranger.certFile),
	} {
		assert.Regexp(t, "^sluice: connect to Temporal at "+regexp.QuoteMeta(server.Address), refused.Run(1, "list").Stderr(), name)
	}
	assert.Empty(t, read[[]starter.Summary](p.with("TEMPORAL_NAMESPACE=default"), "list"))
	assert.Contains(t, p.with("TEMPORAL_NAMESPACE=misspelt").Run(1, "up").Stderr(), "Namespace misspelt is not found")

	p.Write("temporal.toml", fmt.Sprintf(`
[profile.production]
address = %q
namespace = %q
[profile.production.tls]
server_ca_cert_path = %q
client_cert_path = %q
client_key_path = %q
`, server.Address, namespace, authority.certFile, member.certFile, member.keyFile))
	profiled := projectAt(t, p.Dir).with("TEMPORAL_CONFIG_FILE="+p.Path("temporal.toml"), "TEMPORAL_PROFILE=production")
	assert.Len(t, read[[]starter.Summary](profiled, "list"), 2)

	// The Go client reads the same variables.
	for _, pair := range p.Env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	engine, err := starter.Dial(t.Context(), starter.Config{Project: "guarded"})
	require.NoError(t, err)
	defer engine.Close()
	records, err := engine.Files(t.Context(), starter.FileFilter{})
	require.NoError(t, err)
	assert.Len(t, records, 2)
}

func TestAPIKeyThatMayNotAddSearchAttributes(t *testing.T) {
	t.Parallel()
	authority, key := issue(t, "authority", nil), rand.Text()
	server := startServer(t, temporalserver.Config{Database: database, Namespaces: []string{namespace}, APIKey: key, Env: serverTLS(t, authority)})
	keyless := newProject(t, server, guardedProject).with("TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + authority.certFile)
	p := keyless.with("TEMPORAL_API_KEY=" + key)
	loadGoodAndBad(p)
	assert.Equal(t, []string{"unset", "unset"}, p.noted("key"), "stages must not see the key")

	for _, refused := range []*project{keyless, keyless.with("TEMPORAL_API_KEY=wrong")} {
		for _, command := range []string{"list", "up"} {
			assert.Contains(t, refused.Run(1, command).Stderr(), "unauthorized", command)
		}
	}

	roots := x509.NewCertPool()
	roots.AddCert(authority.cert)
	temporal := dial(t, client.Options{
		HostPort: server.Address, Credentials: client.NewAPIKeyStaticCredentials(key), ConnectionOptions: client.ConnectionOptions{TLS: &tls.Config{RootCAs: roots}},
	})
	listed, err := temporal.OperatorService().ListSearchAttributes(t.Context(), &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	require.NoError(t, err)
	assert.NotContains(t, listed.GetCustomAttributes(), starter.StatusAttribute)
}
