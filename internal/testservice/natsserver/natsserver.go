// Package natsserver runs the real NATS server, with JetStream, inside a test's process.
package natsserver

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testservice"
)

// Server is a NATS server that keeps its port and data when it is stopped and started.
type Server struct {
	URL string

	t       testing.TB
	options server.Options
	running *server.Server
}

// Start starts a server that lasts until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	port := testservice.FreePorts(t, 1)[0]
	s := &Server{
		URL:     fmt.Sprintf("nats://127.0.0.1:%d", port),
		t:       t,
		options: server.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true},
	}
	t.Cleanup(s.Stop)
	s.Resume()
	return s
}

// Stop stops the server.
func (s *Server) Stop() {
	if s.running != nil {
		s.running.Shutdown()
		s.running.WaitForShutdown()
		s.running = nil
	}
}

// Resume starts a server that was stopped.
func (s *Server) Resume() {
	s.t.Helper()
	var err error
	s.running, err = server.NewServer(s.options.Clone())
	require.NoError(s.t, err)
	s.running.Start()
	require.True(s.t, s.running.ReadyForConnections(time.Minute), "the NATS server did not start")
}

// Stream makes a stream that captures the subject, and returns a client that lasts until the test ends.
func (s *Server) Stream(name, subject string) jetstream.JetStream {
	s.t.Helper()
	connection, err := nats.Connect(s.URL, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond))
	require.NoError(s.t, err)
	s.t.Cleanup(connection.Close)
	client, err := jetstream.New(connection)
	require.NoError(s.t, err)
	_, err = client.CreateStream(s.t.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{subject}})
	require.NoError(s.t, err)
	return client
}
