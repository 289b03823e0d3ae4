//go:build services

// Package cluster runs the sluice binary against a stock Temporal server on PostgreSQL.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/internal/testservice/postgres"
	"github.com/sluiceflow/sluice/internal/testservice/temporalserver"
)

// namespace is not Temporal's default one, so that a call which ignores the setting finds nothing.
const namespace = "shop"

// The tests share these, each under a project name of its own, unless they stop or reconfigure them.
var (
	database *postgres.Server
	shared   *temporalserver.Server
)

func TestMain(m *testing.M) {
	if err := withServices(func() { m.Run() }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withServices(use func()) (err error) {
	if database, err = postgres.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, database.Close()) }()
	shared, err = temporalserver.Start(context.Background(), temporalserver.Config{Database: database, Namespaces: []string{namespace}})
	if err != nil {
		return err
	}
	use()
	return shared.Close()
}

func startServer(t *testing.T, config temporalserver.Config) *temporalserver.Server {
	t.Helper()
	server, err := temporalserver.Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Temporal's log ends:\n%s", tail(server.Log()))
		}
		assert.NoError(t, server.Close())
	})
	return server
}

func tail(log string) string { return log[max(0, len(log)-6000):] }
