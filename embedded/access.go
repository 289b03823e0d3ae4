package embedded

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"
)

const (
	loopback = "127.0.0.1"
	// hostDomain ends the name that each host gives itself. Such names are never looked up.
	hostDomain       = ".sluice.invalid"
	handshakeTimeout = 10 * time.Second
)

// address is what a host tells the processes that join it.
type address struct {
	HostPort string `json:"host_port"`
	// Name tells this host from a later one on the same port, which may serve a copy of the
	// folder and so hold the same key.
	Name string `json:"name"`
}

// listen takes the preferred port if it is free, and any free one otherwise.
func listen(preferredPort int) (net.Listener, error) {
	if listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(preferredPort))); err == nil {
		return listener, nil
	}
	return net.Listen("tcp", net.JoinHostPort(loopback, "0"))
}

// newKey returns a private key and its self-signed certificate, in PEM.
func newKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Sluice embedded server"},
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		DNSNames:    []string{"localhost", "*" + hostDomain},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), nil
}

// tlsConfig suits both ends: each shows the folder's key and accepts no other. So a stranger can
// neither get in nor pose as the server on a port that a dead host left behind.
func (f folder) tlsConfig() (*tls.Config, error) {
	key, err := tls.LoadX509KeyPair(f.keyFile(), f.keyFile())
	if err != nil {
		return nil, fmt.Errorf("read key %s: %w", f.keyFile(), err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(key.Leaf)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		NextProtos:   []string{"h2"},
		Certificates: []tls.Certificate{key},
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}, nil
}

func (f folder) readAddress() (address, error) {
	var a address
	text, err := os.ReadFile(f.addressFile())
	if err != nil {
		return a, err
	}
	err = json.Unmarshal(text, &a)
	return a, err
}

// dialHost connects to the process that hosts the folder's server.
func (f folder) dialHost(ctx context.Context) (net.Conn, error) {
	a, err := f.readAddress()
	if err != nil {
		return nil, err
	}
	config, err := f.tlsConfig()
	if err != nil {
		return nil, err
	}
	config.ServerName = a.Name
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", a.HostPort)
}
