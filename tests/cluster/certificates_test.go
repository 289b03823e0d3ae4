//go:build services

package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// identity is a certificate and its key, also as PEM files.
type identity struct {
	certFile, keyFile string
	cert              *x509.Certificate
	key               ed25519.PrivateKey
}

// issue makes an identity for loopback. Without an issuer it is an authority.
func issue(t *testing.T, name string, issuer *identity) *identity {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true, IsCA: issuer == nil,
	}
	if issuer == nil {
		issuer = &identity{cert: template, key: key}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, public, issuer.key)
	require.NoError(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	dir := t.TempDir()
	id := &identity{certFile: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem"), key: key}
	id.cert, err = x509.ParseCertificate(signed)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(id.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600))
	require.NoError(t, os.WriteFile(id.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600))
	return id
}

// serverTLS returns the variables that put all of a server's ports behind TLS.
func serverTLS(t *testing.T, authority *identity) []string {
	server := issue(t, "temporal", authority)
	return []string{
		"TEMPORAL_TLS_SERVER_CERT=" + server.certFile, "TEMPORAL_TLS_SERVER_KEY=" + server.keyFile, "TEMPORAL_TLS_SERVER_CA_CERT=" + authority.certFile,
		"TEMPORAL_TLS_FRONTEND_CERT=" + server.certFile, "TEMPORAL_TLS_FRONTEND_KEY=" + server.keyFile,
		"TEMPORAL_TLS_CLIENT1_CA_CERT=" + authority.certFile, "TEMPORAL_TLS_CLIENT2_CA_CERT=" + authority.certFile,
		"TEMPORAL_TLS_INTERNODE_SERVER_NAME=127.0.0.1", "TEMPORAL_TLS_FRONTEND_SERVER_NAME=127.0.0.1",
	}
}
